//! The annotation by which an operator takes pods out of the ring ahead of a scale-down.

use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Drain {
    pub all: bool,
    ordinals: BTreeSet<u32>,
    /// The first word that is no ordinal. The others still count, or a typo would undo a drain.
    pub unreadable: Option<String>,
}

impl Drain {
    pub fn parse(annotation: &str) -> Self {
        let mut drain = Self::default();
        for word in annotation.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            match word.parse() {
                Ok(ordinal) => drop(drain.ordinals.insert(ordinal)),
                Err(_) if word.eq_ignore_ascii_case("all") => drain.all = true,
                Err(_) => drop(drain.unreadable.get_or_insert_with(|| word.into())),
            }
        }
        drain
    }

    pub fn covers(&self, ordinal: u32) -> bool {
        self.all || self.ordinals.contains(&ordinal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drain_reads_as_people_type_it() {
        let drained = |text| (0..4).filter(|&n| Drain::parse(text).covers(n)).collect::<Vec<_>>();
        assert_eq!(drained(" 3, 1,\r\n"), [1, 3]);
        assert_eq!(drained("ALL"), [0, 1, 2, 3]);
        assert_eq!(drained(""), [0; 0]);
        assert_eq!(drained("1,2-3"), [1]);
        assert_eq!(Drain::parse("1,2-3").unreadable.as_deref(), Some("2-3"));
    }
}
