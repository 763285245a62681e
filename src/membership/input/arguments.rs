//! What a container's arguments give away about how it reads the hashrings file.

use crate::hashring::{Algorithm, RouterFlags};

/// `None` unless it reads the file: a plain ingester's flags say nothing about the routers.
/// `arguments` are a container's command and args; `env` looks up its literal variables.
pub fn router_flags<'a>(
    arguments: impl IntoIterator<Item = &'a str>,
    env: impl Fn(&str) -> Option<&'a str>,
) -> Option<RouterFlags> {
    // Splitting also finds the flags inside a `sh -c` script.
    let words: Vec<_> = (arguments.into_iter())
        .flat_map(|argument| {
            argument.split(|c: char| c.is_whitespace() || matches!(c, '=' | '"' | '\'' | '\\'))
        })
        .filter(|word| !word.is_empty())
        .collect();
    let value = |flag: &str| words.windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1]);
    let resolve = |value: &'a str| match value.strip_prefix('$') {
        Some(variable) => env(variable.trim_matches(['(', ')', '{', '}'])),
        None => Some(value),
    };
    value("--receive.hashrings-file")?;
    Some(RouterFlags {
        replication_factor: value("--receive.replication-factor")
            .and_then(resolve)
            .and_then(|n| n.parse().ok()),
        // Without the flag, Thanos uses hashmod.
        algorithm: resolve(value("--receive.hashrings-algorithm").unwrap_or("hashmod")).map(Algorithm::named),
    })
}

#[cfg(test)]
mod tests {
    use super::{Algorithm::*, *};
    use std::num::NonZeroUsize;

    const FILE: &str = "--receive.hashrings-file=/etc/hashrings.json";

    fn read(arguments: &[&str]) -> Option<(usize, Option<Algorithm>)> {
        let reader = router_flags(arguments.iter().copied(), |name| (name == "RF").then_some("5"))?;
        Some((reader.replication_factor.map_or(0, NonZeroUsize::get), reader.algorithm))
    }

    #[test]
    fn a_plain_ingester_says_nothing() {
        assert_eq!(
            read(&["--receive.replication-factor=1", "--receive.hashrings-file-refresh-interval=1m"]),
            None
        );
    }

    #[test]
    fn flags_are_found_however_they_are_passed() {
        assert_eq!(read(&[FILE, "--receive.replication-factor", "3"]), Some((3, Some(Hashmod))));
        let script = format!("exec thanos receive \\\n {FILE} --receive.hashrings-algorithm=\"ketama\"");
        assert_eq!(read(&["sh", "-c", &script]), Some((0, Some(Ketama))));
    }

    #[test]
    fn a_variable_counts_only_if_its_value_is_known() {
        let arguments =
            [FILE, "--receive.replication-factor=$(RF)", "--receive.hashrings-algorithm=$(SECRET)"];
        assert_eq!(read(&arguments), Some((5, None)));
    }
}
