//! The flags of a running daemon, for a command to take over or to compare with its own.

use std::collections::BTreeMap;

use clap::Arg;

use super::{
    arguments, go_syntax,
    invocation::{Invocation, grammar, parse, usage_error},
};
use crate::thanos::UNKNOWN;

/// Of each pair the second wins, so a given one must displace an inherited one.
const RIVALS: [(&str, &str); 2] =
    [("allow-only-ready-replicas", "allow-dynamic-scaling"), ("label", "statefulset-label")];
/// They say how to reach the cluster, and nothing about the rings.
const PERSONAL: [&str; 3] = ["kubeconfig", "context", "namespace"];

/// Values by the flag's name. Flags that this version does not know are kept, and never used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DaemonFlags(BTreeMap<String, String>);

impl DaemonFlags {
    /// `None` for the command line of anything but a daemon, such as `sync`.
    pub fn read(words: &[String]) -> Option<Self> {
        let (flags, command) = Self::from_words(words)?;
        (command.is_none() && flags.0.contains_key("configmap-name") && flags.generated().is_some())
            .then_some(flags)
    }

    fn from_words(words: &[String]) -> Option<(Self, Option<String>)> {
        let translated = go_syntax::translate(&grammar(), words.to_vec()).ok()?;
        let flags = translated.arguments.iter().filter_map(|word| word.strip_prefix("--"));
        let values = flags
            .map(|flag| flag.split_once('=').unwrap_or((flag, "true")))
            .map(|(name, value)| (name.into(), value.into()));
        Some((Self(values.collect()), translated.command))
    }

    /// `None` also if its value comes from a Secret or the like.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.contains(UNKNOWN))
    }

    pub fn generated(&self) -> Option<&str> {
        self.0.get("configmap-generated-name").map(String::as_str)
    }

    pub fn is_dry_run(&self) -> bool {
        self.0.contains_key("dry-run")
    }

    /// `None` if it is unknown.
    pub fn namespace(&self) -> Option<&str> {
        if self.0.contains_key("namespace") { self.get("namespace") } else { Some("default") }
    }

    pub fn http_port(&self) -> u16 {
        self.get("internal-addr").and_then(|address| address.rsplit_once(':')?.1.parse().ok()).unwrap_or(8080)
    }

    fn value_or_default(&self, flag: &Arg) -> Option<String> {
        let default = || Some(flag.get_default_values().first()?.display().to_string());
        self.0.get(flag.get_long()?).cloned().or_else(default).filter(|value| value != "false")
    }
}

impl Invocation {
    /// As if the daemon's flags had been typed first, and `namespace` last.
    pub fn inheriting(&self, daemon: &DaemonFlags, namespace: &str) -> Result<Self, clap::Error> {
        let (given, grammar) = (self.given(), grammar());
        let mut arguments = Vec::new();
        for name in
            self.relevant(&grammar).filter_map(Arg::get_long).filter(|name| daemon.0.contains_key(*name))
        {
            let is_displaced =
                RIVALS.iter().any(|&(weaker, stronger)| name == stronger && given.0.contains_key(weaker));
            if !given.0.contains_key(name) && !is_displaced {
                let unknown = || {
                    usage_error(format!(
                        "the controller's --{name} comes from a variable that cannot be read here; pass --{name}"
                    ))
                };
                arguments.push(format!("--{name}={}", daemon.get(name).ok_or_else(unknown)?));
            }
        }
        parse(
            arguments
                .into_iter()
                .chain(self.arguments.clone())
                .chain([format!("--namespace={namespace}")])
                .map(Into::into),
        )
    }

    pub fn in_namespace(&self, namespace: &str) -> Result<Self, clap::Error> {
        self.inheriting(&DaemonFlags(BTreeMap::new()), namespace)
    }

    /// How the daemon has each flag that this command reads and has otherwise.
    pub fn differences(&self, daemon: &DaemonFlags) -> Vec<String> {
        let (given, grammar) = (self.given(), grammar());
        let difference = |flag: &Arg| {
            let (name, theirs) = (flag.get_long()?, daemon.value_or_default(flag));
            let is_comparable = theirs.as_ref().is_none_or(|value| !value.contains(UNKNOWN));
            (is_comparable && theirs != given.value_or_default(flag))
                .then(|| theirs.map_or(format!("no --{name}"), |value| format!("--{name}={value}")))
        };
        self.relevant(&grammar).filter_map(difference).collect()
    }

    fn given(&self) -> DaemonFlags {
        DaemonFlags::from_words(&self.arguments).map_or(DaemonFlags(BTreeMap::new()), |(flags, _)| flags)
    }

    fn relevant<'a>(&self, grammar: &'a clap::Command) -> impl Iterator<Item = &'a Arg> + use<'a> {
        let command = self.command.as_ref().map(arguments::Command::name);
        let is_personal = |flag: &Arg| flag.get_long().is_none_or(|name| PERSONAL.contains(&name));
        grammar.get_arguments().filter(move |flag| arguments::uses(command, flag) && !is_personal(flag))
    }
}
