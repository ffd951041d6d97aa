//! The commands in a shell script, wherever they stand in it.

use tree_sitter::{Node, Parser, Tree};

use super::heredoc::{self, ends_in_an_escape};

const MOST_BYTES: usize = 128 << 10;
/// Each here-document, and each substitution in one, takes a pass of its own.
const MOST_PASSES: usize = 64;

/// Stands in a word for what is known only when it runs.
pub const UNKNOWN: char = '\u{fffc}';

#[derive(Default)]
pub struct Script {
    /// The words of each, without their quotes.
    pub commands: Vec<Vec<String>>,
    /// Whether it also does something outside any command's words: writes to a file, or sets a variable.
    pub has_more: bool,
    /// Where a command ends, and its index: of those so far, the one that a redirection belongs to.
    last_to_end: (usize, usize),
}

/// None if it cannot be read for sure.
pub fn parse(text: &str) -> Option<Script> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar is of this parser's version");
    let mut passes = 0..MOST_PASSES;
    let mut read = |text: &str| {
        passes.next().filter(|_| text.len() <= MOST_BYTES).and_then(|_| parser.parse(text, None))
    };
    let (mut script, mut texts) = (Script::default(), vec![text.to_owned()]);
    while let Some(text) = texts.pop() {
        let tree = read(&text)?;
        if let Some(opening) = descendants(tree.root_node()).find(|node| opens_a_heredoc(*node)) {
            let heredoc::Cut { script, expanded } = heredoc::cut(&text, opening.start_byte())?;
            texts
                .extend(substitutions(&expanded.unwrap_or_default(), &mut read)?.into_iter().chain([script]));
        } else if let Some(joined) = without_continuations(&text, &tree) {
            texts.push(joined);
        } else if descendants(tree.root_node())
            .any(|node| node.kind() == "word" && text[node.byte_range()].contains("\n\\"))
        {
            // The parser takes a line that begins with a backslash for more of the line before.
            texts.push(text.replace("\n\\", "\n \\"));
        } else {
            (!tree.root_node().has_error()).then_some(())?;
            script.last_to_end = (0, script.commands.len());
            descendants(tree.root_node()).try_for_each(|node| script.take(node, &text))?;
        }
    }
    Some(script)
}

/// It and all within it, in the order of the text.
fn descendants(top: Node) -> impl Iterator<Item = Node> {
    let mut cursor = top.walk();
    std::iter::successors(Some(top), move |_| {
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                cursor.goto_parent().then_some(())?;
            }
        }
        Some(cursor.node())
    })
}

fn opens_a_heredoc(node: Node) -> bool {
    matches!(node.kind(), "<<" | "<<-") && node.parent().is_none_or(|it| it.kind() != "binary_expression")
}

/// None if it has none. The parser takes a backslash and a line's end for a space, where the shell drops both.
fn without_continuations(text: &str, tree: &Tree) -> Option<String> {
    let is_literal = |at: usize| {
        let around = tree.root_node().descendant_for_byte_range(at, at + 1);
        around.is_some_and(|it| matches!(it.kind(), "comment" | "raw_string"))
            || ends_in_an_escape(&text[..at])
    };
    let (mut joined, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices("\\\n").filter(|(at, _)| !is_literal(*at)) {
        joined += &text[std::mem::replace(&mut done, at + 2)..at];
    }
    (done > 0).then(|| joined + &text[done..])
}

/// What the shell runs in order to expand a here-document's text, each as a script.
fn substitutions(text: &str, read: &mut impl FnMut(&str) -> Option<Tree>) -> Option<Vec<String>> {
    let is_live = |(at, _): &(usize, &str)| !ends_in_an_escape(&text[..*at]);
    text.match_indices('`').find(is_live).is_none().then_some(())?;
    let whole = |(at, _): (usize, &str)| {
        let rest = format!(": {}", &text[at..]);
        let tree = read(&rest)?;
        let found = tree.root_node().descendant_for_byte_range(2, 3)?.parent()?;
        matches!(found.kind(), "command_substitution" | "arithmetic_expansion")
            .then(|| rest[..found.end_byte()].to_owned())
    };
    text.match_indices("$(").filter(is_live).map(whole).collect()
}

impl Script {
    fn take(&mut self, node: Node, text: &str) -> Option<()> {
        let words = |node: Node, field| {
            node.children_by_field_name(field, &mut node.walk()).map(|it| word(it, text)).collect::<Vec<_>>()
        };
        match node.kind() {
            "command" => {
                self.last_to_end = self.last_to_end.max((node.end_byte(), self.commands.len()));
                self.commands.push([words(node, "name"), words(node, "argument")].concat());
            }
            // It has the same effect on the commands that follow.
            "variable_assignment" if text[node.byte_range()].starts_with("PGHOST=") => {
                self.commands.push(vec!["env".into(), format!("PGHOST={}", words(node, "value").concat())]);
                self.has_more = true;
            }
            "declaration_command" | "variable_assignment" | "function_definition" => self.has_more = true,
            // In `git >log push`, the parser gives the command's later words to the redirection.
            "file_redirect" => {
                let mut words = words(node, "destination").into_iter();
                let target = words.next().unwrap_or_default();
                self.has_more |= target != "/dev/null" && target.parse::<u8>().is_err();
                if words.len() > 0 {
                    self.commands.get_mut(self.last_to_end.1)?.extend(words);
                }
                (!target.starts_with("/dev/tcp/") && !target.starts_with("/dev/udp/")).then_some(())?;
            }
            // The parser misses substitutions in a pattern or quotes within `${…}`, and backticks there or in others.
            "expansion" => {
                let found = descendants(node)
                    .filter(|it| matches!(it.kind(), "command_substitution" | "arithmetic_expansion"));
                let written = &text[node.byte_range()];
                (!written.contains('`')
                    && (!written.contains("$(") || written.matches("$(").count() == found.count()))
                .then_some(())?
            }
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
