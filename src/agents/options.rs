//! What the options of HTTP and database clients say about where a command reaches.

use super::shell::UNKNOWN;

/// What an option is given, however that is written.
pub fn values<'a>(arguments: &'a [String], short: &'a str, long: &'a str) -> impl Iterator<Item = &'a str> {
    arguments.iter().enumerate().filter_map(move |(index, it)| match it == short || it == long {
        true => Some(arguments.get(index + 1).map_or("", String::as_str)),
        false => it.strip_prefix(short).or_else(|| it.strip_prefix(long)?.strip_prefix('=')),
    })
}

pub fn is_remote(host: &str) -> bool {
    !host.starts_with('/')
        && !matches!(host.split([':', ' ', '&', '/']).next(), Some("" | "localhost" | "127.0.0.1"))
}

/// For a database's client.
pub fn names_a_host(program: &str, arguments: &[String]) -> bool {
    let previous = std::iter::once("").chain(arguments.iter().map(String::as_str));
    previous.zip(arguments).filter_map(|(previous, word)| host_in(program, previous, word)).any(is_remote)
}

fn host_in<'a>(program: &str, previous: &'a str, word: &'a str) -> Option<&'a str> {
    let (option, value) = match word.split_once('=') {
        Some((option, value)) if option.starts_with("--") => (option, value),
        _ if word.starts_with("-h") => word.split_at(2),
        _ => (previous, word),
    };
    // Of short options that are written as one, the last takes the value.
    let option =
        option.strip_prefix("--").or_else(|| option.strip_prefix('-')?.get(option.len().saturating_sub(2)..));
    match (program, option.unwrap_or_default()) {
        (_, "h" | "host") => Some(value),
        ("redis-cli", option) if option != "u" => None,
        (
            _,
            "c" | "command" | "f" | "file" | "p" | "P" | "port" | "U" | "username" | "v" | "eval" | "execute",
        ) => None,
        ("mysql" | "mariadb", "e" | "u") => None,
        _ if value.starts_with(UNKNOWN) => Some(value),
        _ if let Some((_, host)) = value.split_once("host=") => Some(host),
        _ if let Some((_, rest)) = value.split_once("://") => rest.split('/').next()?.rsplit('@').next(),
        ("mongosh", _) if !value.ends_with(".js") => Some(value).filter(|it| it.contains(['/', '.'])),
        _ => None,
    }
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
    let has_fields = ["-f", "-F", "-if", "-iF", "--field", "--raw-field", "--input"]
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
