//! Logs conditions that last, at a bounded rate: a warning once, a problem once a minute.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use tracing::Level;

use crate::time::Time;

/// No condition is logged more often than this, even if it comes and goes.
pub const QUIET_TIME: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Journal(HashMap<String, Logged>);

pub struct Entry<'a> {
    key: String,
    message: &'a str,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Warning,
    Problem { recovery: &'static str },
}

struct Logged {
    at: Time,
    kind: Kind,
    /// The log's last word on it is that it holds.
    is_open: bool,
}

impl<'a> Entry<'a> {
    pub fn warning(message: &'a str) -> Self {
        Self { key: message.into(), message, kind: Kind::Warning }
    }

    pub fn problem(key: String, message: &'a str, recovery: &'static str) -> Self {
        Self { key, message, kind: Kind::Problem { recovery } }
    }
}

impl Journal {
    /// Takes all conditions that hold now, and logs what is news.
    pub fn update<'a>(&mut self, entries: impl IntoIterator<Item = Entry<'a>>, now: Time) {
        for (level, message) in self.news(entries, now) {
            match level {
                Level::ERROR => tracing::error!("{message}"),
                Level::WARN => tracing::warn!("{message}"),
                _ => tracing::info!("{message}"),
            }
        }
    }

    fn news<'a>(&mut self, entries: impl IntoIterator<Item = Entry<'a>>, now: Time) -> Vec<(Level, &'a str)> {
        let mut lines = Vec::new();
        let mut holding = HashSet::new();
        for Entry { key, message, kind } in entries {
            let is_news = self.0.get(&key).is_none_or(|logged| {
                now.since(logged.at) >= QUIET_TIME && !(logged.is_open && kind == Kind::Warning)
            });
            if is_news {
                lines.push((if kind == Kind::Warning { Level::WARN } else { Level::ERROR }, message));
                self.0.insert(key.clone(), Logged { at: now, kind, is_open: true });
            }
            holding.insert(key);
        }
        self.0.retain(|key, logged| {
            if holding.contains(key) {
                return true;
            }
            if let (true, Kind::Problem { recovery }) = (std::mem::take(&mut logged.is_open), logged.kind) {
                lines.push((Level::INFO, recovery));
            }
            now.since(logged.at) < QUIET_TIME
        });
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines of ten minutes with a pass every second.
    fn lines(entry: impl Fn(u64) -> Option<Entry<'static>>) -> Vec<(Level, &'static str)> {
        let mut journal = Journal::default();
        (0..600)
            .flat_map(|second| journal.news(entry(second), Time::EPOCH + Duration::from_secs(second)))
            .collect()
    }

    fn problem() -> Entry<'static> {
        Entry::problem("key".into(), "broken", "mended")
    }

    #[test]
    fn a_warning_is_logged_once() {
        assert_eq!(lines(|_| Some(Entry::warning("odd"))), [(Level::WARN, "odd")]);
    }

    #[test]
    fn a_problem_is_logged_once_a_minute_and_when_it_ends() {
        let expected = [(Level::ERROR, "broken"), (Level::ERROR, "broken"), (Level::INFO, "mended")];
        assert_eq!(lines(|second| (second < 90).then(problem)), expected);
    }

    #[test]
    fn a_flapping_problem_costs_two_lines_a_minute() {
        assert_eq!(lines(|second| (second % 2 == 0).then(problem)).len(), 20);
    }
}
