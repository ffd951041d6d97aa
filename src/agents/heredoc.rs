//! Cuts here-documents out of a script by the shell's own rule. The parser misreads many, and misses commands in some.

use std::sync::LazyLock;

use regex::Regex;

pub struct Cut {
    /// The script, with an empty input in the here-document's place.
    pub script: String,
    /// Its text, if the shell expands that.
    pub expanded: Option<String>,
}

/// For the one whose `<<` is at `start`. None if it cannot be told for sure where it ends.
pub fn cut(script: &str, start: usize) -> Option<Cut> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^<<(-?)[ \t]*('[^'\n]+'|"[\w .-]+"|\\?[\w.-]+)((?:[ \t;&|<>].*)?)\n"#)
            .expect("it is valid")
    });
    let (before, after) = script.split_at(start);
    let (opening, [dash, word, rest]) =
        OPENING.captures(after).filter(|found| is_closed(&found[3]))?.extract();
    let delimiter = word.strip_prefix('\\').or(word.strip_prefix(['\'', '"']).map(|it| &it[..it.len() - 1]));
    let (is_quoted, delimiter) = (delimiter.is_some(), delimiter.unwrap_or(word));

    let (mut lines, mut text) = (after[opening.len()..].split('\n'), String::new());
    while let Some(mut line) = lines.next().map(String::from) {
        while !is_quoted && ends_in_an_escape(&line) {
            line.pop();
            line += lines.next().unwrap_or_default();
        }
        let line = if dash.is_empty() { &line } else { line.trim_start_matches('\t') };
        if line == delimiter {
            break;
        }
        // A substitution that it is in may end here.
        if before.contains('(') && line.starts_with(delimiter) && line.contains(')')
            || before.contains('`') && line.contains('`')
        {
            return None;
        }
        text.extend([line, "\n"]);
    }
    let script = format!("{before}</dev/null{rest}\n{}", Vec::from_iter(lines).join("\n"));
    Some(Cut { script, expanded: (!is_quoted).then_some(text) })
}

/// With a quote or a bracket left open, the text would not begin on the next line.
fn is_closed(line: &str) -> bool {
    let count = |letter| line.matches(letter).count();
    shlex::split(line).is_some()
        && count('(') == count(')')
        && count('{') == count('}')
        && count('`') % 2 == 0
}

/// Whether it ends in a backslash that is not itself escaped.
pub fn ends_in_an_escape(text: &str) -> bool {
    text.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}
