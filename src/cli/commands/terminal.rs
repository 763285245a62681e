//! Printing for people and pipes.

use std::io::{ErrorKind, Write};

use anyhow::Context;
use tabwriter::TabWriter;

use crate::words::printable;

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes one line to standard error, whatever it holds.
pub fn note(line: &str) {
    writeln!(std::io::stderr(), "{}", printable(line)).ok();
}

/// Aligned columns, as kubectl prints them. Nothing if there are no rows.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<String> {
    table_without_empty_columns(header, rows.into_iter().map(|row| row.map(Some)).collect())
}

pub fn table_without_empty_columns<const N: usize>(
    header: [&str; N],
    rows: Vec<[Option<String>; N]>,
) -> anyhow::Result<String> {
    if rows.is_empty() {
        return Ok(String::new());
    }
    let shown: Vec<_> = (0..N).filter(|&column| rows.iter().any(|row| row[column].is_some())).collect();
    let mut columns = TabWriter::new(Vec::new()).padding(3);
    for row in [header.map(|title| Some(title.into()))].into_iter().chain(rows) {
        let cells: Vec<_> =
            shown.iter().map(|&column| printable(row[column].as_deref().unwrap_or("-"))).collect();
        writeln!(columns, "{}", cells.join("\t"))?;
    }
    Ok(String::from_utf8(columns.into_inner()?)?)
}

/// A ring's name as a table cell.
pub fn ring_name(name: &str) -> String {
    if name.is_empty() { "<unnamed>".into() } else { name.into() }
}
