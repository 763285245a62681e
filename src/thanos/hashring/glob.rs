//! Tenant patterns, as Go's `filepath.Match` reads them.

use std::{iter::Peekable, ops::RangeInclusive, str::Chars};

/// Stands for "any character" in an example, and is in no real tenant's name.
pub(super) const ANYTHING: char = '\u{1}';

pub(super) struct Glob(Vec<Part>);

enum Part {
    Literal(char),
    AnyOne,
    AnyRun,
    Class { is_negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Glob {
    /// `None` if it is malformed.
    pub fn parse(pattern: &str) -> Option<Self> {
        let (mut parts, mut rest) = (Vec::new(), pattern.chars().peekable());
        while let Some(next) = rest.next() {
            parts.push(match next {
                '*' => Part::AnyRun,
                '?' => Part::AnyOne,
                '[' => Part::class(&mut rest)?,
                '\\' => Part::Literal(rest.next()?),
                literal => Part::Literal(literal),
            });
        }
        Some(Self(parts))
    }

    pub fn matches(&self, tenant: &str) -> bool {
        let (mut parts, mut rest) = (self.0.as_slice(), tenant);
        // What follows the last `*`, and the text that it has not taken yet.
        let mut last_run: Option<(&[Part], &str)> = None;
        loop {
            match (parts, rest.chars().next()) {
                ([], None) => return true,
                ([Part::AnyRun, later @ ..], _) => {
                    parts = later;
                    last_run = Some((later, rest));
                }
                ([part, later @ ..], Some(c)) if part.takes(c) => {
                    parts = later;
                    rest = &rest[c.len_utf8()..];
                }
                _ => {
                    let Some((later, text)) = last_run else { return false };
                    let Some(text) = text.strip_prefix(|c| c != '/') else { return false };
                    parts = later;
                    rest = text;
                    last_run = Some((later, text));
                }
            }
        }
    }

    /// What every match starts with.
    pub fn prefix(&self) -> String {
        self.0.iter().map_while(|part| if let Part::Literal(c) = part { Some(*c) } else { None }).collect()
    }

    /// A tenant that it matches.
    pub fn example(&self) -> String {
        let example = |part: &Part| match part {
            Part::Literal(c) => *c,
            Part::Class { is_negated: false, ranges } => *ranges[0].start(),
            _ => ANYTHING,
        };
        self.0.iter().map(example).collect()
    }
}

impl Part {
    fn class(rest: &mut Peekable<Chars>) -> Option<Self> {
        let bound = |rest: &mut Peekable<Chars>| match rest.next()? {
            '-' | ']' => None,
            '\\' => rest.next(),
            c => Some(c),
        };
        let (is_negated, mut ranges) = (rest.next_if_eq(&'^').is_some(), Vec::new());
        while ranges.is_empty() || rest.next_if_eq(&']').is_none() {
            let low = bound(rest)?;
            ranges.push(low..=if rest.next_if_eq(&'-').is_some() { bound(rest)? } else { low });
        }
        Some(Self::Class { is_negated, ranges })
    }

    fn takes(&self, c: char) -> bool {
        match self {
            Self::Literal(literal) => c == *literal,
            Self::AnyOne | Self::AnyRun => c != '/',
            Self::Class { is_negated, ranges } => {
                ranges.iter().any(|range| range.contains(&c)) != *is_negated
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_go_calls_malformed_is_malformed() {
        for pattern in ["team-[a", "[", "[]", "[]a]", "[^]", "[a-]", "[-a]", r"a\", r"[a\", "x*["] {
            assert!(Glob::parse(pattern).is_none(), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_matches_as_in_go_and_matches_its_own_example() {
        for (pattern, matching, other) in [
            ("team-*", "team-", "team-a/b"),
            ("*-é*x", "a-b-éxx", "a-éxy"),
            ("lab-?", "lab-é", "lab-"),
            ("[a-c][^0-9]", "b-", "b7"),
            (r"\*[\]]", "*]", "a]"),
        ] {
            let glob = Glob::parse(pattern).unwrap();
            assert!(
                glob.matches(matching) && !glob.matches(other) && glob.matches(&glob.example()),
                "{pattern}"
            );
        }
    }
}
