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
    // The rest of its line leaves no quote or bracket open, or the text would not begin on the next.
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        let closed = r#"[^'"\\`(){}\n]|\$\([\w ./-]*\)|\{\w*\}"#;
        let rest = format!(r#"(?:[ \t;&|<>](?:{closed}|'[^'\n]*'|"(?:{closed}|')*")*)?"#);
        Regex::new(&format!(r#"^<<(-?)[ \t]*('[^'\n]+'|"[\w .-]+"|\\?[\w.-]+)({rest})\n"#))
            .expect("it is valid")
    });
    let (opening, [dash, word, rest]) = OPENING.captures(&script[start..])?.extract();
    let delimiter = word.strip_prefix('\\').or(word.strip_prefix(['\'', '"']).map(|it| &it[..it.len() - 1]));
    let (is_quoted, delimiter) = (delimiter.is_some(), delimiter.unwrap_or(word));

    let mut lines = script[start + opening.len()..].split_inclusive('\n');
    let mut text = String::new();
    for line in lines.by_ref() {
        let bare = if dash.is_empty() { line } else { line.trim_start_matches('\t') }.trim_end_matches('\n');
        if bare == delimiter {
            break;
        }
        // Bash may take either of these for the end.
        let is_joined = !is_quoted
            && bare.strip_suffix('\\').is_some_and(|it| !it.is_empty() && delimiter.starts_with(it));
        if is_joined || bare.strip_prefix(delimiter).is_some_and(|after| after.contains(')')) {
            return None;
        }
        text += line;
    }
    let script = [&script[..start], "</dev/null", rest, "\n"].into_iter().chain(lines).collect();
    Some(Cut { script, expanded: (!is_quoted).then(|| text.replace("\\\\", " ").replace("\\\n", "")) })
}
