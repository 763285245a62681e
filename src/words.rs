//! Small helpers for text that people read.

use std::{
    fmt::{
        Display, {self},
    },
    time::Duration,
};

/// The start of a user's text, for a message that may be made many times. `{:?}` quotes it.
#[derive(Clone, PartialEq, Eq)]
pub struct Excerpt(String);

impl Excerpt {
    pub fn new(text: &str) -> Self {
        Self(clip(text, 120))
    }
}

impl fmt::Debug for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

pub fn clip(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A list that stays one readable line, however large the ring.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 12;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn members(count: usize) -> String {
    self::count(count, "member")
}

pub fn count(count: usize, noun: &str) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

/// In the form that the series-per-pod annotation takes: `950`, `20.5k`, `1.50M`.
pub fn quantity(count: u64) -> String {
    match count {
        ..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

/// Rounded up to whole seconds, in the form that flags take: `45s`, `9m30s`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_millis().div_ceil(1000);
    match (seconds / 60, seconds % 60) {
        (0, seconds) => format!("{seconds}s"),
        (minutes, 0) => format!("{minutes}m"),
        (minutes, seconds) => format!("{minutes}m{seconds}s"),
    }
}

/// Escapes control characters, so that text from the cluster cannot steer a terminal or break a table.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// The same for JSON, which by itself escapes only the control characters below the space.
pub fn printable_json(json: String) -> String {
    let is_raw = |c: char| c.is_control() && c > ' ';
    if !json.contains(is_raw) {
        return json;
    }
    json.chars().map(|c| if is_raw(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(some_of(1..=2), "1, 2");
        assert!(some_of(1..=100).ends_with("11, 12 and 88 more"));
    }

    #[test]
    fn spans_read_like_flags() {
        assert_eq!([1, 60_000, 90_000].map(|ms| span(Duration::from_millis(ms))), ["1s", "1m", "1m30s"]);
    }

    #[test]
    fn control_characters_are_shown_and_other_text_is_kept() {
        assert_eq!(printable("é\t\x1b[2J\n"), r"é\t\u{1b}[2J\n");
    }
}
