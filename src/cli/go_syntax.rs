//! Turns the syntax of Go's `flag` package into clap's, so that existing arguments keep working.

use clap::{Arg, Command};

pub struct Translated {
    pub arguments: Vec<String>,
    /// The name of the subcommand among them.
    pub command: Option<String>,
}

pub fn translate(grammar: &Command, arguments: Vec<String>) -> Result<Translated, String> {
    let flags: Vec<&Arg> =
        grammar.get_subcommands().chain([grammar]).flat_map(Command::get_arguments).collect();
    let mut out = Translated { arguments: Vec::new(), command: None };
    let mut rest = arguments.into_iter().peekable();
    while let Some(word) = rest.next() {
        let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-')).filter(|flag| !flag.is_empty())
        else {
            if out.command.is_none() && grammar.find_subcommand(&word).is_some() {
                out.command = Some(word.clone());
            }
            out.arguments.push(word);
            continue;
        };
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let (name, value) = match name.strip_prefix('n').filter(|_| !word.starts_with("--")) {
            Some("") => ("namespace", value),
            // kubectl's `-nNAME`, which would hide a mistyped flag of the daemon.
            Some(rest) if out.command.is_some() && value.is_none() && !rest.starts_with("ame") => {
                ("namespace", Some(rest))
            }
            _ => (name, value),
        };
        let long = format!("--{name}");
        match flags.iter().find(|flag| flag.get_long() == Some(name)) {
            Some(flag) if !flag.get_action().takes_values() => {
                if let Some(next) = rest.peek().filter(|next| value.is_none() && boolean(next).is_some()) {
                    return Err(format!(
                        "'{word} {next}' is ambiguous: Go would read it as true and drop all later flags; \
                         write {long}={next}"
                    ));
                }
                let is_on = value
                    .map_or(Some(true), boolean)
                    .ok_or_else(|| format!("'{word}': {long} takes true or false"))?;
                out.arguments.retain(|earlier| *earlier != long);
                out.arguments.extend(is_on.then_some(long));
            }
            // A flag with several values, or a short one, is left to clap.
            Some(flag) if flag.get_num_args().is_some() && value.is_none() => out.arguments.push(long),
            Some(_) => out.arguments.push(match value.map(str::to_owned).or_else(|| rest.next()) {
                Some(value) => format!("{long}={value}"),
                None => long,
            }),
            None if is_short(name, &flags) => out.arguments.push(word),
            None => out.arguments.push(format!("--{flag}")),
        }
    }
    Ok(out)
}

/// `-o`, and also `-ojson`.
fn is_short(name: &str, flags: &[&Arg]) -> bool {
    let mut letters = name.chars();
    let (letter, value) = (letters.next(), letters.as_str());
    let takes_value =
        |flag: &&Arg| flag.get_possible_values().iter().any(|possible| possible.matches(value, false));
    value.is_empty() || flags.iter().filter(|flag| flag.get_short() == letter).any(takes_value)
}

fn boolean(word: &str) -> Option<bool> {
    match word {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}
