//! Reads YAML or JSON one document at a time, so that memory does not grow with what is skipped.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, bail, ensure};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

const MAX_BYTES: u64 = 32 << 20;
const MAX_DOCUMENTS: usize = 100_000;
/// Of one document, which takes up to 200 bytes for each.
const MAX_VALUES: usize = 1_000_000;
const NOT_UTF_8: &str =
    "it is not UTF-8 text; convert UTF-16, which PowerShell's > writes, with `iconv -f UTF-16 -t UTF-8`";
const PASS_LESS: &str = "pass only the base, the StatefulSets and the routers";

/// Hands over each document, except those that plainly are of a kind that is not `wanted`.
pub fn read(
    path: &Path,
    wanted: fn(&str) -> bool,
    mut take: impl FnMut(Value) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let input: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    input.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than 32 MiB; {PASS_LESS}");
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')).context(NOT_UTF_8)?;
    let text = text.trim_start_matches('\u{feff}');

    // JSON is YAML too, except where objects follow each other, as `jq` prints them.
    let json = split_json(text);
    let is_json = json.is_some();
    let documents = json.unwrap_or_else(|| split_yaml(text));
    ensure!(documents.len() <= MAX_DOCUMENTS, "it has more than {MAX_DOCUMENTS} documents; {PASS_LESS}");
    let mut line = 1;
    for document in documents {
        let value = if is_json { parse_json(document) } else { parse_yaml(document, wanted) };
        take(value.with_context(|| format!("in the document that starts at line {line}"))?)?;
        line += document.matches('\n').count();
    }
    Ok(())
}

fn split_json(text: &str) -> Option<Vec<&str>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut documents, mut start) = (Vec::new(), 0);
    while let Some(document) = stream.next().filter(|_| documents.len() <= MAX_DOCUMENTS) {
        document.ok()?;
        documents.push(&text[start..stream.byte_offset()]);
        start = stream.byte_offset();
    }
    Some(documents)
}

/// YAML lets no content look like a marker at the start of a line.
fn split_yaml(text: &str) -> Vec<&str> {
    let is_marker = |&start: &usize| text[start + 3..].chars().next().is_none_or(char::is_whitespace);
    let starts = text.match_indices("\n---").map(|(index, _)| index + 1).filter(is_marker);
    let bounds: Vec<_> = [0].into_iter().chain(starts.take(MAX_DOCUMENTS)).chain([text.len()]).collect();
    bounds.windows(2).map(|bounds| &text[bounds[0]..bounds[1]]).collect()
}

fn parse_json(document: &str) -> anyhow::Result<Value> {
    ensure!(
        document.matches([',', ':', '[', '{']).count() <= MAX_VALUES,
        "it has more than {MAX_VALUES} values; {PASS_LESS}"
    );
    Ok(serde_json::from_str(document)?)
}

fn parse_yaml(document: &str, wanted: fn(&str) -> bool) -> anyhow::Result<Value> {
    let kind = document.lines().find_map(|line| line.strip_prefix("kind:")?.split_whitespace().next());
    let kind = kind
        .map(|kind| kind.trim_matches(['"', '\'']))
        .filter(|kind| kind.chars().all(char::is_alphanumeric));
    let is_list = kind.is_none_or(|kind| kind.ends_with("List"));
    // A directive belongs to the next document, and changes nothing that is read here.
    let is_blank = |line: &str| line.trim().is_empty() || line.starts_with(['#', '%']);
    if !(is_list || kind.is_some_and(wanted)) || document.lines().all(is_blank) {
        return Ok(Value::Null);
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        // Aliases of aliases could make a short text take any time.
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 50 * document.len() },
        // A list may hold anything, and what is not read must not stop the run.
        duplicate_keys: if is_list { DuplicateKeyPolicy::LastWins } else { DuplicateKeyPolicy::Error },
        ignore_binary_tag_for_string: true,
        strict_booleans: true,
        with_snippet: false,
    };
    match serde_saphyr::from_str_multiple_with_options(document, options) {
        Ok(values) => Ok(Value::Array(values)),
        Err(serde_saphyr::Error::Budget { .. }) => {
            bail!("it has more than {MAX_VALUES} values, or is nested too deeply; {PASS_LESS}")
        }
        Err(error) if document.contains("{{") => {
            Err(error).context("if this is a Helm template, pass the output of `helm template`")
        }
        Err(error) => Err(error.into()),
    }
}
