//! Times as people type them.

use docket_contracts::Time;

const EXPECTED: &str = "must be a time such as 2030-01-31T09:00:00Z, or a day such as 2030-01-31";

pub fn start_of(text: &str) -> Result<Time, &'static str> {
    text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).map_err(|_| EXPECTED)
}

pub fn end_of(text: &str) -> Result<Time, &'static str> {
    text.parse().or_else(|_| format!("{text}T23:59:59.999Z").parse()).map_err(|_| EXPECTED)
}

/// From a number of seconds, or a span such as `90m` or `7d`.
pub fn seconds(text: &str) -> Result<u32, &'static str> {
    let of_a_span = || {
        let span = text.parse::<jiff::Span>().ok()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
        span.ok()?.as_secs().try_into().ok()
    };
    text.parse().ok().or_else(of_a_span).ok_or("must be a number of seconds, or a span such as 90m or 7d")
}

/// In its one largest unit.
pub fn span(seconds: u64) -> String {
    let (size, unit) = [(86_400, "d"), (3600, "h"), (60, "m")]
        .into_iter()
        .find(|(size, _)| seconds >= *size)
        .unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}
