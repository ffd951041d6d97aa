//! Holds `docs/reference/` to the binary. With `UPDATE_CONTRACTS=1` these tests write it.

use clap::{Arg, Command, CommandFactory};
use docket::surfaces::cli::Cli;

use crate::support::*;

fn assert_current(name: &str, text: &str) {
    let path = format!("{}/docs/reference/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_CONTRACTS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == text, "run this test with UPDATE_CONTRACTS=1");
}

fn cell(text: impl ToString) -> String {
    text.to_string().replace('|', "\\|").replace('<', "&lt;").replace('\n', " ")
}

fn option(it: &Arg) -> String {
    let value =
        it.get_value_names().map_or(it.get_id().to_string().to_uppercase(), |names| names[0].to_string());
    let spelling = match it.get_long() {
        Some(long) if it.get_action().takes_values() => format!("--{long} {value}"),
        Some(long) => format!("--{long}"),
        None => value,
    };
    let default = it.get_default_values().first().map(|value| format!(" [default: {}]", value.display()));
    let variable = it.get_env().map(|name| format!(" [env: {}]", name.display()));
    let help = it.get_help().map(cell).into_iter().chain(variable).chain(default).collect::<String>();
    format!("| `{}` | {help} |\n", cell(spelling))
}

fn describe(command: &Command, name: &str, out: &mut String) {
    *out += &format!("\n## {name}\n\n{}.\n", cell(command.get_about().unwrap()).trim_end_matches('.'));
    if command.get_arguments().next().is_some() {
        *out += "\n| argument | is |\n|---|---|\n";
        out.extend(command.get_arguments().map(option));
    }
    command.get_subcommands().for_each(|it| describe(it, &format!("{name} {}", it.get_name()), out));
}

#[test]
fn the_command_lines_is_current() {
    let mut text = "# Command line reference\n\nThis is generated from the binary. A command's options hold for the commands under it too.\n".to_owned();
    describe(&Cli::command(), "docket", &mut text);
    assert_current("cli.md", &text);
}

#[test]
fn the_apis_is_current() {
    let site = Site::new();
    let openapi = site.serve().stranger().get("/openapi.json").json;
    let mut groups = std::collections::BTreeMap::<&str, String>::new();
    for (path, methods) in openapi["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let in_query =
                operation["parameters"].as_array().unwrap().iter().filter(|it| it["in"] == "query");
            let query: Vec<_> = in_query.map(|it| format!("`{}`", it["name"].as_str().unwrap())).collect();
            let [does, who] =
                ["summary", "description"].map(|field| cell(operation[field].as_str().unwrap()));
            let row =
                format!("| `{} {path}` | {does} | {who} | {} |\n", method.to_uppercase(), query.join(", "));
            *groups.entry(operation["tags"][0].as_str().unwrap()).or_default() += &row;
        }
    }
    let tables = groups.iter().map(|(tag, rows)| {
        format!("\n## {tag}\n\n| route | does | who | query |\n|---|---|---|---|\n{rows}")
    });
    let start = "# API reference\n\nThis is generated from `/openapi.json`, which has every field. [The HTTP API](../api.md) has the rules that routes share.\n";
    assert_current("api.md", &(start.to_owned() + &tables.collect::<String>()));
}
