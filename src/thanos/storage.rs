//! Where a receiver keeps its samples, and what becomes of them, by its flags.

use std::{fmt, time::Duration};

use super::version::Image;

/// From this minor version on, Thanos looks at each head once in the longest block duration, also at an idle one.
const FLUSHES_IDLE_TENANTS: u32 = 42;

/// What the image, arguments and volumes of `thanos receive` say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StorageSpec {
    /// `None` unless `--tsdb.path` is seen to be on a claim that outlives the pod.
    pub data_dir: Option<DataDir>,
    /// That path is seen to go with the pod, as on an `emptyDir`.
    pub is_ephemeral: bool,
    pub shipping: Shipping,
    /// Thanos never uploads a block that it has compacted itself.
    pub may_compact: bool,
    pub accepts_out_of_order: bool,
    /// `--tsdb.min-block-duration`
    pub block_duration: Duration,
    /// `--tsdb.max-block-duration`
    pub longest_block: Duration,
    /// `None` keeps samples for ever.
    pub retention: Option<Duration>,
    pub image: Image,
    pub token: StorageToken,
    /// A hash of the names of its external labels, if they can be read.
    pub label_names: Option<u32>,
}

/// Stands for a data path and whether there is a bucket, or for the names of labels. Users commit it, so its hash must never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StorageToken(pub u32);

/// What it costs to replace a pod with one from another template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum StorageHarm {
    #[strum(to_string = "moves --tsdb.path, so each replaced pod would lose sight of its samples")]
    MovesData,
    #[strum(to_string = "has no bucket, so no replaced pod would upload its samples")]
    DropsBucket,
    #[strum(
        to_string = "replaces pods that have no volume claim and no bucket, which would destroy all their samples"
    )]
    DestroysSamples,
    #[strum(
        to_string = "has other names in --label or --receive.tenant-label-name, so queries could count each series twice"
    )]
    RenamesLabels,
}

impl StorageSpec {
    /// Those that come of the difference between the two.
    pub fn harms_of_replacing_with(&self, new: &Self) -> Vec<StorageHarm> {
        let mut harms = Vec::new();
        if self.data_dir.is_some() && new.data_dir != self.data_dir {
            harms.push(StorageHarm::MovesData);
        } else if self.shipping == Shipping::ToBucket && new.shipping == Shipping::NoBucket {
            harms.push(StorageHarm::DropsBucket);
        }
        if self.label_names.zip(new.label_names).is_some_and(|(old, new)| old != new) {
            harms.push(StorageHarm::RenamesLabels);
        }
        harms
    }

    /// What accepts that harm of a template with this storage.
    pub fn token_for(&self, harm: StorageHarm) -> StorageToken {
        match (harm, self.label_names) {
            (StorageHarm::RenamesLabels, Some(names)) => StorageToken(names),
            _ => self.token,
        }
    }

    pub fn out_of_order(&self, minor_version: Option<u32>) -> OutOfOrder {
        if !self.accepts_out_of_order {
            OutOfOrder::Refused
        } else if minor_version < Some(FLUSHES_IDLE_TENANTS) {
            OutOfOrder::FlushedWhileActive
        } else if self.retention.is_some_and(|retention| retention < self.time_to_idle_flush()) {
            OutOfOrder::DeletedWhenIdle
        } else {
            OutOfOrder::FlushedWhenIdle
        }
    }

    /// It takes two and a half of the longest blocks at most. The rest is to spare.
    pub fn time_to_idle_flush(&self) -> Duration {
        self.longest_block.saturating_mul(3)
    }

    /// For how long a sample can stay in the head of a tenant that goes on writing.
    pub fn time_in_head(&self, minor_version: Option<u32>) -> Duration {
        let until_due = self.block_duration.saturating_mul(3) / 2;
        if minor_version < Some(FLUSHES_IDLE_TENANTS) {
            until_due
        } else {
            until_due.saturating_add(self.longest_block)
        }
    }
}

impl fmt::Display for StorageToken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // The letter keeps YAML from reading it as a number.
        write!(f, "s{:08x}", self.0)
    }
}

/// A hash of the volume's name and the path within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataDir(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shipping {
    ToBucket,
    NoBucket,
    /// The command line may have flags that cannot be seen.
    #[default]
    Unknown,
}

/// What becomes of out-of-order samples. No restart flushes them, and any restart can lose them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutOfOrder {
    Refused,
    /// They are written out only while their tenant gets new samples, as up to Thanos 0.41.
    FlushedWhileActive,
    FlushedWhenIdle,
    /// `--tsdb.retention` ends before that flush, and the tenant goes with its head.
    DeletedWhenIdle,
}
