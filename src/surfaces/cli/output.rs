//! Data goes to standard output; hints and progress go to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use regex::{Captures, Regex};
use serde::Serialize;
use tabwriter::TabWriter;

/// Whoever read our output has had enough, as `head` does. It is no fault.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ClosedPipe;

pub fn bytes(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::from(error).context("cannot write to standard output"),
    })
}

pub fn line(text: impl Display) -> anyhow::Result<()> {
    bytes(format!("{text}\n").as_bytes())
}

pub fn lines(lines: impl Iterator<Item = anyhow::Result<String>>) -> anyhow::Result<()> {
    bytes(lines.map(|line| Ok(line? + "\n")).collect::<anyhow::Result<String>>()?.as_bytes())
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    line(serde_json::to_string(value)?)
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    let mut table = TabWriter::new(Vec::new());
    writeln!(table, "{}", header.join("\t"))?;
    for row in rows {
        writeln!(table, "{}", row.map(|cell| plain(&cell)).join("\t"))?;
    }
    bytes(&table.into_inner()?)
}

pub fn items(items: &[impl Serialize]) -> anyhow::Result<()> {
    line(format_args!(r#"{{"items":{},"next":null}}"#, serde_json::to_string(items)?))
}

pub fn fields(fields: Vec<(String, String)>) -> anyhow::Result<()> {
    let mut table = TabWriter::new(Vec::new());
    for (name, value) in fields {
        writeln!(table, "{}\t{}", plain(&name), plain(&value))?;
    }
    bytes(&table.into_inner()?)
}

/// Other people's text on one line, with nothing in it that a terminal would act on or hide.
pub fn plain(text: &str) -> String {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(\p{Extended_Pictographic}\x{fe0f})|[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]",
        )
        .expect("it is valid")
    });
    let line = text.replace(['\n', '\r', '\t'], " ");
    if line.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return line;
    }
    let shown = |found: &Captures| {
        found.get(1).map_or_else(|| found[0].escape_unicode().to_string(), |emoji| emoji.as_str().into())
    };
    HIDDEN.replace_all(&line, shown).into()
}

pub fn hint(text: impl Display) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{text}");
}

/// How many records of a log something has got through.
pub fn bar(doing: &str, size: Option<u64>) -> ProgressBar {
    let shown = if size.is_some() {
        "{wide_bar} {human_pos}/{human_len} records, {eta} left"
    } else {
        "{human_pos} records"
    };
    let bar = progress(&format!("{{spinner}} {doing} {shown}"));
    size.into_iter().for_each(|size| bar.set_length(size));
    bar
}

/// Shows on a terminal only, and clears itself when dropped.
pub fn progress(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

pub fn shortened(text: &str, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(most_bytes)])
    }
}

#[test]
fn plain_text_hides_nothing() {
    assert_eq!(
        plain("a\nb\x1b[2J\u{ad}\u{202e}\u{3164}x\u{fe0f} é❤️"),
        r"a b\u{1b}[2J\u{ad}\u{202e}\u{3164}x\u{fe0f} é❤️"
    );
}
