//! What the flags of `thanos receive` say about the way from its head to the bucket.

use std::time::Duration;

use twox_hash::XxHash64;

use super::{
    command_line::{CommandLine, FlagValue},
    storage::{DataDir, Shipping, StorageSpec, StorageToken},
    version::Image,
};

const USUAL_BLOCK: Duration = Duration::from_hours(2);
const USUAL_RETENTION: Duration = Duration::from_hours(15 * 24);

/// A value that cannot be read counts as the one that puts samples at risk.
pub fn storage_spec(line: &CommandLine, image: Image, data_dir: Option<DataDir>) -> StorageSpec {
    let duration = |flag, default| match line.flag(flag) {
        FlagValue::Absent => Some(default),
        FlagValue::Known(text) => prometheus_duration(text),
        FlagValue::Unknown => None,
    };
    let is_given = |flag| !matches!(line.flag(flag), FlagValue::Absent | FlagValue::Known(""));
    let shipping = if line.may_hide_flags() {
        Shipping::Unknown
    } else if is_given("objstore.config") || is_given("objstore.config-file") {
        Shipping::ToBucket
    } else {
        Shipping::NoBucket
    };

    let shortest_block = duration("tsdb.min-block-duration", USUAL_BLOCK);
    let longest_block = duration("tsdb.max-block-duration", USUAL_BLOCK);
    // With a bucket, Thanos refuses to start on unequal durations unless it is told to ignore them.
    let has_unequal_blocks = shortest_block.is_none() || shortest_block != longest_block;
    let may_compact = line.has_switch("shipper.ignore-unequal-block-size")
        || (has_unequal_blocks && shipping != Shipping::ToBucket);

    StorageSpec {
        data_dir,
        is_ephemeral: false,
        shipping,
        may_compact,
        accepts_out_of_order: duration("tsdb.out-of-order.time-window", Duration::ZERO)
            != Some(Duration::ZERO),
        block_duration: shortest_block.unwrap_or(USUAL_BLOCK),
        longest_block: longest_block.unwrap_or(USUAL_BLOCK),
        retention: match duration("tsdb.retention", USUAL_RETENTION) {
            Some(Duration::ZERO) => None,
            retention => Some(retention.unwrap_or_default()),
        },
        image,
        token: token(line, data_dir, shipping),
        label_names: label_names(line),
    }
}

fn token(line: &CommandLine, data_dir: Option<DataDir>, shipping: Shipping) -> StorageToken {
    let path = line.flag_or("tsdb.path", "./data").unwrap_or_default();
    let text = format!("{path} {}", shipping == Shipping::ToBucket);
    StorageToken(XxHash64::oneshot(data_dir.map_or(0, |DataDir(hash)| hash), text.as_bytes()) as u32)
}

fn label_names(line: &CommandLine) -> Option<u32> {
    let mut names = Vec::new();
    for label in line.values("label") {
        names.push(label.split_once('=')?.0);
    }
    names.sort_unstable();
    names.push(line.flag_or("receive.tenant-label-name", "tenant_id")?);
    (!line.may_hide_flags()).then(|| XxHash64::oneshot(0, names.join(" ").as_bytes()) as u32)
}

/// Such as `1d12h`. Go's durations have no days.
fn prometheus_duration(text: &str) -> Option<Duration> {
    let numbers = text.split(char::is_alphabetic).filter(|number| !number.is_empty());
    let mut units = text.split(|c: char| c.is_ascii_digit()).filter(|unit| !unit.is_empty());
    let mut total = None;
    for number in numbers {
        let unit = match units.next() {
            Some("ms") => Duration::from_millis(1),
            Some("s") => Duration::from_secs(1),
            Some("m") => Duration::from_mins(1),
            Some("h") => Duration::from_hours(1),
            Some("d") => Duration::from_hours(24),
            Some("w") => Duration::from_hours(7 * 24),
            Some("y") => Duration::from_hours(365 * 24),
            None if text == "0" => Duration::ZERO,
            _ => return None,
        };
        total = Some(unit.checked_mul(number.parse().ok()?)?.checked_add(total.unwrap_or_default())?);
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::thanos::OutOfOrder;

    fn storage(args: &str) -> StorageSpec {
        storage_spec(
            &CommandLine::new(format!("receive {args}").split(' '), |_| None),
            Image::default(),
            None,
        )
    }

    #[test]
    fn a_bucket_is_known_by_either_flag_even_from_a_secret() {
        for (args, expected) in [
            ("--objstore.config=$(SECRET)", Shipping::ToBucket),
            ("--objstore.config-file /b", Shipping::ToBucket),
            ("--objstore.config-file=/b @flags", Shipping::Unknown),
            ("--objstore.config=", Shipping::NoBucket),
        ] {
            assert_eq!(storage(args).shipping, expected, "{args}");
        }
    }

    #[test]
    fn a_token_that_was_committed_stays_valid() {
        assert_eq!(storage("--tsdb.path=/data --log.level=debug").token.to_string(), "sa52576ab");
    }

    #[test]
    fn only_the_names_of_external_labels_count() {
        let names = |args| storage(args).label_names.unwrap();
        assert_eq!(names("--label=a=1 --label b=$(POD_IP)"), names("--label=b=2 --label=a=3"));
        assert_ne!(names("--label=a=1"), names("--label=b=1"));
        assert_eq!(names("--label=a=1"), names("--label=a=1 --receive.tenant-label-name=tenant_id"));
        assert_ne!(names("--label=a=1"), names("--label=a=1 --receive.tenant-label-name=tenant"));
    }

    #[test]
    fn a_pod_may_compact_with_the_flag_or_with_unequal_blocks_and_no_bucket() {
        for (args, expected) in [
            ("--objstore.config-file=/b --shipper.ignore-unequal-block-size", true),
            ("--objstore.config-file=/b --no-shipper.ignore-unequal-block-size", false),
            (
                "--objstore.config-file=/b --tsdb.min-block-duration=$(A) --tsdb.max-block-duration=$(A)",
                false,
            ),
            ("--tsdb.max-block-duration=1d", true),
            ("--tsdb.max-block-duration=$(UNKNOWN)", true),
            ("--tsdb.max-block-duration=1h60m", false),
        ] {
            assert_eq!(storage(args).may_compact, expected, "{args}");
        }
    }

    #[test]
    fn any_window_that_is_not_plainly_zero_accepts_out_of_order_samples() {
        for (window, minor_version, expected) in [
            ("0", None, OutOfOrder::Refused),
            ("0d0s", Some(42), OutOfOrder::Refused),
            ("30m", Some(41), OutOfOrder::FlushedWhileActive),
            ("1d", None, OutOfOrder::FlushedWhileActive),
            ("$(UNKNOWN)", None, OutOfOrder::FlushedWhileActive),
            ("99999999999y", None, OutOfOrder::FlushedWhileActive),
            ("30m", Some(42), OutOfOrder::FlushedWhenIdle),
            ("30m --tsdb.retention=0d", Some(42), OutOfOrder::FlushedWhenIdle),
            ("30m --tsdb.retention=6h", Some(42), OutOfOrder::FlushedWhenIdle),
            ("30m --tsdb.retention=4h", Some(42), OutOfOrder::DeletedWhenIdle),
            ("30m --tsdb.retention=1d --tsdb.max-block-duration=12h", Some(42), OutOfOrder::DeletedWhenIdle),
            ("30m --tsdb.retention=$(UNKNOWN)", Some(42), OutOfOrder::DeletedWhenIdle),
        ] {
            let flag = format!("--tsdb.out-of-order.time-window={window}");
            assert_eq!(storage(&flag).out_of_order(minor_version), expected, "{window}");
        }
    }
}
