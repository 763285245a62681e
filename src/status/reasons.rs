//! The codes of membership, and a change of a ring, in words.

use std::fmt;

use strum::VariantArray;

use crate::{
    rules::{ChangeReason, Reason, membership::RingChange},
    words::{members, some_of},
};

impl Reason {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Healthy => "a healthy member",
            Self::Kept => "stays, because these flags never remove a member for being unavailable",
            Self::Tolerated => "leaves unless it recovers within the removal delay",
            Self::Replacement => "is being replaced, and stays while quorum holds",
            Self::Budget => "is due to leave, but more would be out than --max-unavailable allows",
            Self::OutOfMemory => {
                "was killed for lack of memory, and stays because the others are short of it too"
            }
            Self::Orphaned => {
                "its StatefulSet is gone or names no ring; it stays for --disruption-grace, and while the ring needs it"
            }
            Self::Unusable => "waits, because Thanos could not use the ring after this change",
            Self::Frozen => "nothing changes while the pods cannot be seen",
            Self::Leaving => "leaves with the next write",
            Self::AwaitsTurn => "leaves once it may stop, and routers have loaded the last removal",
            Self::Unavailable => "joins once its pod is up",
            Self::Out => "left for being unavailable, and returns once it is available",
            Self::Settling => "is up, and must stay so a little longer",
            Self::Probation => "keeps leaving, so it must stay available for longer",
            Self::Batching => "waits for the other new pods, to join in one write",
            Self::Balancing => "waits for the other zones to grow as well",
            Self::Drained => "is kept out by the drain annotation",
            Self::Retiring => {
                "is beyond the replicas annotation, and goes once its samples are in the bucket"
            }
            Self::Joining => "joins with the next write",
            Self::NoZone => "names no zone, unlike the other pods of its StatefulSet",
            Self::NoDnsName => {
                "joins once its Service has an entry for it; check serviceName and the Service's selector"
            }
            Self::NotReceive => "runs another Thanos command, and so never joins",
            Self::UntriedTemplate => {
                "is from a template that has taken no write yet, which one zone tries first"
            }
            Self::StorageChange => "is from a template that moves the data or has no bucket; see the warning",
            Self::TooSlow => {
                "was slow or unreachable when it left; look at its disk and its node, then delete the pod"
            }
        }
    }
}

impl ChangeReason {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Joined => "joined",
            Self::Returned => "returned",
            Self::ScaleDown => "left, scaled away",
            Self::Unavailable => "left, unavailable",
            Self::Drained => "left, drained",
            Self::Retiring => "left, retiring",
            Self::Orphaned => "left, StatefulSet gone",
            Self::Superseded => "left, superseded",
            Self::Rewritten => "changed zone or form",
            Self::Settings => "settings changed",
        }
    }
}

impl fmt::Display for RingChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ring {:?} ", self.ring)?;
        match (self.members_before, self.members_after) {
            (_, None) => write!(f, "is no longer in the base")?,
            (_, Some(0)) => write!(f, "is a placeholder without members")?,
            (None, Some(after)) => write!(f, "starts with {}", members(after))?,
            (Some(before), Some(after)) if before == after => write!(f, "stays at {}", members(after))?,
            (Some(before), Some(after)) => write!(f, "goes from {before} to {}", members(after))?,
        }
        for &reason in ChangeReason::VARIANTS {
            let names = match reason {
                ChangeReason::Settings => self.settings.iter().map(String::as_str).collect(),
                _ => self.pods_by(reason),
            };
            if !names.is_empty() {
                write!(f, "; {}: {}", reason.in_words(), some_of(names))?;
            }
        }
        Ok(())
    }
}
