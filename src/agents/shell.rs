//! The commands in a shell script, wherever they stand in it.

use tree_sitter::{Node, Parser};

const MOST_BYTES: usize = 128 << 10;

/// Stands in a word for what is known only when it runs.
pub const UNKNOWN: char = '\u{fffc}';

#[derive(Default)]
pub struct Script {
    /// The words of each, without their quotes.
    pub commands: Vec<Vec<String>>,
    /// Whether it also does something outside any command's words: writes to a file, or sets a variable.
    pub has_more: bool,
}

/// None if it cannot be read for sure.
pub fn parse(text: &str) -> Option<Script> {
    // The parser takes this for a space, where the shell joins a word across it.
    let joins_a_word = text
        .as_bytes()
        .array_windows()
        .any(|[a, b, c, d]| [*b, *c] == *b"\\\n" && a.is_ascii_graphic() && d.is_ascii_graphic());
    if text.len() > MOST_BYTES || joins_a_word {
        return None;
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar is of this parser's version");
    let tree = parser.parse(text, None).filter(|tree| !tree.root_node().has_error())?;
    let (mut script, mut cursor) = (Script::default(), tree.walk());
    loop {
        script.take(cursor.node(), text)?;
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return Some(script);
                }
            }
        }
    }
}

impl Script {
    fn take(&mut self, node: Node, text: &str) -> Option<()> {
        let words = |node: Node, field| {
            node.children_by_field_name(field, &mut node.walk()).map(|it| word(it, text)).collect::<Vec<_>>()
        };
        match node.kind() {
            "command" => self.commands.push([words(node, "name"), words(node, "argument")].concat()),
            "declaration_command" | "variable_assignment" | "function_definition" => self.has_more = true,
            // In `git >log push`, the parser gives the command's later words to the redirection.
            "file_redirect" => {
                let mut words = words(node, "destination").into_iter();
                let target = words.next().unwrap_or_default();
                self.has_more |= target != "/dev/null" && target.parse::<u8>().is_err();
                if words.len() > 0 {
                    self.commands.last_mut()?.extend(words);
                }
                (!target.starts_with("/dev/tcp/") && !target.starts_with("/dev/udp/")).then_some(())?;
            }
            "heredoc_redirect" => {
                self.commands
                    .last_mut()
                    .into_iter()
                    .for_each(|command| command.extend(words(node, "argument")));
                // The parser does not look for backticks in a here-document.
                let whole = &text[node.byte_range()];
                let is_quoted = whole.trim_start_matches(['<', '-', ' ']).starts_with(['\'', '"', '\\']);
                (is_quoted || !whole.replace("\\`", "").contains('`')).then_some(())?;
            }
            // Nor in the default of a variable, or in other backticks.
            "expansion" => (!text[node.byte_range()].contains('`')).then_some(())?,
            "command_substitution" if text[node.byte_range()].starts_with('`') => {
                (!text[node.byte_range()].contains("\\`")).then_some(())?
            }
            _ => {}
        }
        Some(())
    }
}

fn word(node: Node, text: &str) -> String {
    let written = &text[node.byte_range()];
    match node.kind() {
        "command_name" | "concatenation" => {
            node.named_children(&mut node.walk()).map(|part| word(part, text)).collect()
        }
        "raw_string" => written.trim_matches('\'').into(),
        "string" => {
            let (mut whole, mut start) = (String::new(), node.start_byte() + 1);
            for unknown in
                node.named_children(&mut node.walk()).filter(|part| part.kind() != "string_content")
            {
                whole.extend([
                    text.get(start..unknown.start_byte()).unwrap_or_default(),
                    &UNKNOWN.to_string(),
                ]);
                start = unknown.end_byte();
            }
            (whole + text.get(start..node.end_byte() - 1).unwrap_or_default()).replace("\\\"", "\"")
        }
        "word" | "number" => written.replace('\\', "").replace(['*', '?', '[', '{'], &UNKNOWN.to_string()),
        _ => UNKNOWN.into(),
    }
}
