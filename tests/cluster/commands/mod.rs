//! The operator commands.

mod discovery;
mod manifests;
pub mod plan;
mod status;
mod sync;
mod wait;

/// The cells of the table row that starts with `first`.
#[track_caller]
fn row<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    let cells =
        |line: &'a str| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>();
    let found = table.lines().map(cells).find(|cells| cells.first() == Some(&first));
    found.unwrap_or_else(|| panic!("no row {first:?} in:\n{table}"))
}
