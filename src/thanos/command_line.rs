//! A container's command line, as its program would get it. What cannot be known stays unknown.

/// Stands for the value of a variable that cannot be looked up. No real argument can contain it.
pub const UNKNOWN: char = '\0';

pub struct CommandLine(Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagValue<'a> {
    Absent,
    Known(&'a str),
    Unknown,
}

impl CommandLine {
    /// `arguments` are a container's command and args; `env` gives those of its variables that are known.
    pub fn new<'a>(
        arguments: impl IntoIterator<Item = &'a str>,
        env: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let arguments: Vec<_> =
            arguments.into_iter().map(|argument| expand_references(argument, &env)).collect();
        let is_dash_c = |word: &&String| {
            let options =
                word.strip_prefix('-').filter(|options| options.bytes().all(|c| c.is_ascii_lowercase()));
            options.is_some_and(|options| options.contains('c') && options.len() <= 5)
        };
        let is_shell = |word: &String| {
            matches!(word.rsplit('/').next(), Some("sh" | "ash" | "bash" | "dash" | "zsh" | "-c"))
        };
        let mut rest =
            arguments.iter().skip_while(|word| !is_dash_c(word)).skip_while(|word| word.starts_with('-'));
        let Some(script) = rest.next().filter(|_| arguments.iter().any(is_shell)) else {
            return Self(arguments);
        };
        let passes_flags = rest.any(|word| word.contains("--"));
        Self(shell_words(script, &env).into_iter().chain(passes_flags.then(|| UNKNOWN.into())).collect())
    }

    pub fn words(&self) -> &[String] {
        &self.0
    }

    /// Each that the flag is given. `name` is without its dashes.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().enumerate().filter_map(move |(index, word)| {
            match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
                "" => self.0.get(index + 1).map(String::as_str),
                rest => rest.strip_prefix('='),
            }
        })
    }

    /// A flag that is given several values is unknown: a script may choose.
    pub fn flag(&self, name: &str) -> FlagValue<'_> {
        let mut values = self.values(name);
        match values.next() {
            Some(value) if !value.contains(UNKNOWN) && values.all(|other| other == value) => {
                FlagValue::Known(value)
            }
            Some(_) => FlagValue::Unknown,
            None => FlagValue::Absent,
        }
    }

    /// The value that the program goes by, if it can be known.
    pub fn flag_or<'a>(&'a self, name: &str, default: &'a str) -> Option<&'a str> {
        match self.flag(name) {
            FlagValue::Known(value) => Some(value),
            FlagValue::Absent if !self.may_hide_flags() => Some(default),
            FlagValue::Absent | FlagValue::Unknown => None,
        }
    }

    /// The port of a flag that takes an address. Its host may be unknown, as a pod's own IP address is.
    pub fn port_or(&self, name: &str, default: u16) -> Option<u16> {
        let mut ports = self.values(name).map(|address| address.rsplit_once(':')?.1.parse().ok());
        match ports.next() {
            Some(port) if ports.all(|other| other == port) => port,
            None if !self.may_hide_flags() => Some(default),
            _ => None,
        }
    }

    /// Whether a flag that takes no value is seen to be on.
    pub fn has_switch(&self, name: &str) -> bool {
        self.0.iter().any(|word| word.strip_prefix("--") == Some(name))
    }

    /// In a variable, in a script that was not split, or in a file that is named after an `@`, which Thanos reads.
    pub fn may_hide_flags(&self) -> bool {
        const TAKE_A_VALUE: [&str; 4] =
            ["--label", "--objstore.config", "--receive.local-endpoint", "--tracing.config"];
        let is_thanos =
            |word: &String| word == "receive" || word.ends_with("thanos") || word.starts_with("--");
        let arguments = &self.0[self.0.iter().position(is_thanos).unwrap_or(0)..];
        let is_hidden = |(index, word): (usize, &String)| {
            let is_value =
                arguments[..index].last().is_some_and(|flag| TAKE_A_VALUE.contains(&flag.as_str()));
            word.starts_with('@') || (word.starts_with(UNKNOWN) && !is_value)
        };
        let is_script = |word: &String| {
            !word.starts_with('-') && word.split_whitespace().any(|part| part.starts_with("--"))
        };
        arguments.iter().enumerate().any(is_hidden) || self.0.iter().any(is_script)
    }
}

/// Kubernetes's `$(NAME)`. In a script, one that it does not know runs a command.
pub fn expand_references(text: &str, env: &impl Fn(&str) -> Option<String>) -> String {
    substitute(text, |rest| match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
        Some((name, rest)) => (env(name), rest),
        None => (Some("$".into()), rest.strip_prefix('$').unwrap_or(rest)),
    })
}

fn shell_words(script: &str, env: &impl Fn(&str) -> Option<String>) -> Vec<String> {
    // Past any of these, only a shell could tell what the program gets.
    const OPERATORS: [char; 8] = ['`', '|', '&', ';', '(', ')', '<', '>'];
    let mut lexer = shlex::Shlex::new(script);
    let raw: Vec<_> = lexer.by_ref().collect();
    let is_assigned =
        |name: &str| raw.iter().any(|word| word.strip_prefix(name).is_some_and(|rest| rest.starts_with('=')));
    let look_up = |name: &str| if is_assigned(name) { None } else { env(name) };
    let (mut words, mut is_plain) = (Vec::new(), !lexer.had_error);
    for word in &raw {
        let word = word.trim_end_matches([';', '&', '\r']);
        is_plain &= !word.contains(OPERATORS);
        let word = word.replace(OPERATORS, &UNKNOWN.to_string());
        let expanded = substitute(&word, |rest| {
            let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
            let (name, rest) = braced.unwrap_or(rest.split_at(end));
            (look_up(name), rest)
        });
        if word.starts_with('$') {
            words.extend(expanded.split_whitespace().map(String::from));
        } else if !expanded.is_empty() {
            words.push(expanded);
        }
    }
    words.extend((!is_plain).then(|| UNKNOWN.into()));
    words
}

/// `variable` gets what follows a `$`, and returns its value and the text after it.
fn substitute<'a>(mut text: &'a str, variable: impl Fn(&'a str) -> (Option<String>, &'a str)) -> String {
    // Variables can repeat each other, and no flag that matters is this long.
    const LONGEST_VALUE: usize = 4_096;
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once('$') {
        let (value, rest) = variable(rest);
        expanded += before;
        expanded += &value.filter(|value| value.len() <= LONGEST_VALUE).unwrap_or(UNKNOWN.into());
        text = rest;
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn factor(arguments: &[&str]) -> Option<String> {
        let env = |name: &str| {
            [("RF", "5"), ("MORE", "--a --rf=4")].iter().find(|(n, _)| *n == name).map(|(_, v)| (*v).into())
        };
        CommandLine::new(arguments.iter().copied(), env).flag_or("rf", "1").map(Into::into)
    }

    #[test]
    fn arguments_are_read_as_kubernetes_passes_them() {
        for (arguments, expected) in [
            (&["receive", "--rf=3"][..], Some("3")),
            (&["receive", "--rf", "3"], Some("3")),
            (&["receive", "--rf-other=3", "--label=--rf=2"], Some("1")),
            (&["receive", "--rf=$(RF)"], Some("5")),
            (&["receive", "--rf=$(SECRET)"], None),
            (&["receive", "--label", "$(SECRET)"], Some("1")),
            (&["receive", "$(SECRET)"], None),
            (&["receive", "@/etc/flags"], None),
            (&["receive", "--some-switch", "@/etc/flags"], None),
            (&["receive", "--some-switch", "$(SECRET)"], None),
            (&["thanos", "$(SECRET)", "--other=1"], None),
            (&["sh", "-ce", "thanos receive --rf=3"], Some("3")),
            (&["bash", "-euo", "pipefail", "-c", "--", "thanos receive --rf=3"], Some("3")),
            (&["bash", "-ceo", "pipefail", "thanos receive --rf=3"], None),
            (&["sh", "-c", "exec thanos receive \"$@\"", "sh", "--rf=3"], None),
            (&["su", "thanos", "--command", "thanos receive --rf=3"], None),
        ] {
            assert_eq!(factor(arguments).as_deref(), expected, "{arguments:?}");
        }
    }

    #[test]
    fn a_port_is_known_even_if_its_host_is_not() {
        for (argument, expected) in [
            ("--address=[$(POD_IP)]:10903", Some(10_903)),
            ("--address=$(POD_IP):10903", Some(10_903)),
            ("--address=0.0.0.0:$(PORT)", None),
            ("--address=$(ADDRESS)", None),
            ("--other", Some(10_902)),
        ] {
            assert_eq!(
                CommandLine::new(["receive", argument], |_| None).port_or("address", 10_902),
                expected,
                "{argument}"
            );
        }
    }

    #[test]
    fn a_script_is_read_as_a_shell_would_or_not_at_all() {
        for (script, expected) in [
            ("exec thanos receive \\\n  --rf=\"3\"\n# --rf=1", Some("3")),
            ("thanos receive --rf=3; echo done # --rf=1", Some("3")),
            ("thanos receive --rf=${RF}", Some("5")),
            ("thanos receive $MORE", Some("4")),
            ("echo $HOME; thanos receive", Some("1")),
            ("RF=2; thanos receive --rf=$RF", None),
            ("thanos receive --rf=${RF:-3}", None),
            ("thanos receive --rf=$(cat /etc/rf)", None),
            ("thanos receive --rf=`cat /etc/rf`", None),
            ("thanos receive \"$@\"", None),
            ("if x; then thanos receive --rf=3; else thanos receive --rf=1; fi", None),
            ("thanos receive 'unclosed", None),
            ("thanos receive --some-switch $EXTRA", None),
            ("thanos receive --rf=3 2>&1 | tee log", Some("3")),
            ("cd /data && thanos receive", Some("1")),
            ("thanos receive --rf=3|tee log", None),
            ("thanos receive --rf=3;true", None),
            ("(thanos receive --rf=3)", None),
            ("cat flags | xargs thanos receive", None),
        ] {
            assert_eq!(factor(&["/bin/sh", "-ec", script]).as_deref(), expected, "{script}");
        }
    }
}
