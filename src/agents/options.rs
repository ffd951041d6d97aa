//! What the options of HTTP and database clients say about where a command reaches.

use super::shell::UNKNOWN;

/// What an option is given, however that is written.
pub fn values<'a>(arguments: &'a [String], short: &'a str, long: &'a str) -> impl Iterator<Item = &'a str> {
    arguments.iter().enumerate().filter_map(move |(index, it)| match it == short || it == long {
        true => Some(arguments.get(index + 1).map_or("", String::as_str)),
        false => it.strip_prefix(short).or_else(|| it.strip_prefix(long)?.strip_prefix('=')),
    })
}

pub fn names_a_host(arguments: &[String]) -> bool {
    let statements: Vec<_> =
        values(arguments, "-c", "--command").chain(values(arguments, "-e", "--eval")).collect();
    let written = arguments.iter().filter(|it| !statements.contains(&it.as_str())).filter_map(|it| {
        let in_a_url = it.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit('@').next());
        in_a_url.or(it.split_once("host=").map(|(_, host)| host)).or(it.starts_with(UNKNOWN).then_some(it))
    });
    let is_local = |host: &str| {
        host.starts_with('/') || matches!(host.split([':', ' ']).next(), Some("" | "localhost" | "127.0.0.1"))
    };
    !values(arguments, "-h", "--host").chain(written).all(is_local)
}

/// The last of its letters, as in `-sX POST`, may be curl's `-X`.
fn method(arguments: &[String]) -> &str {
    let given = arguments.iter().enumerate().filter_map(|(index, it)| {
        let value = it
            .strip_prefix("--request")
            .or(it.strip_prefix("--method"))
            .or(past_flags(it)?.strip_prefix('X'))?;
        Some(if value.is_empty() { arguments.get(index + 1)? } else { value.trim_start_matches('=') })
    });
    given.into_iter().find(|method| *method != "GET").unwrap_or("GET")
}

/// In a cluster of curl's short options, the first that takes a value, and all after it.
fn past_flags(argument: &str) -> Option<&str> {
    Some(
        argument
            .strip_prefix('-')?
            .trim_start_matches(|letter| "sSfLkvVgGiIjJlMnNOpqRZaB#012346".contains(letter)),
    )
}

/// For `gh api`, where a field makes it a POST.
pub fn only_gets(arguments: &[String]) -> bool {
    let has_fields = ["-f", "-F", "--field", "--raw-field", "--input"]
        .iter()
        .any(|start| arguments.iter().any(|it| it.starts_with(start)));
    method(arguments) == "GET" && !has_fields
}

/// Whether an argument gives a request a body.
fn sends(program: &str, argument: &str) -> bool {
    let long = ["--data", "--form", "--json", "--upload", "--config", "--post", "--body"];
    let short =
        program == "curl" && past_flags(argument).is_some_and(|it| it.starts_with(['d', 'F', 'T', 'K']));
    short || long.iter().any(|start| argument.starts_with(start))
}

/// For `curl` and `wget`.
pub fn only_fetches(program: &str, arguments: &[String]) -> bool {
    method(arguments) == "GET" && !arguments.iter().any(|it| sends(program, it))
}
