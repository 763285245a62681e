//! One process of the controller: its core, its caches, and what is on its way to and from the network.

use std::time::Duration;

use crate::{
    core::{CacheKind, Call, Core, CoreSettings, HashringsMap, Outcome, View},
    model::{LiveBudget, Pod, SliceEntry, StatefulSet},
    sim::setup::Setup,
    status::Status,
    time::Time,
};

pub const ALL_CACHES: [CacheKind; 5] =
    [CacheKind::StatefulSets, CacheKind::Pods, CacheKind::Generated, CacheKind::Base, CacheKind::Budgets];
/// One way.
pub const LATENCY: Duration = Duration::from_millis(10);

pub struct ControllerProcess {
    pub core: Core,
    /// `None` for a standby that is not about to take over.
    pub leads_from: Option<Time>,
    pub views: Views,
    /// For each cache, the version that it has or is about to get.
    pub watched: [u64; 5],
    pub under_way: Vec<(Time, InFlight)>,
    pub wake: Time,
    pub status: Status,
}

#[derive(Default)]
pub struct Views {
    pub sets: View<StatefulSet>,
    pub pods: View<Box<Pod>>,
    pub slices: View<Vec<SliceEntry>>,
    pub generated: View<HashringsMap>,
    pub base: View<HashringsMap>,
    pub budgets: View<LiveBudget>,
}

pub enum InFlight {
    WatchEvent(CacheKind),
    Read { kind: CacheKind, began: Time },
    Call(Call),
    Answer(Box<Outcome>),
}

impl ControllerProcess {
    /// With empty memory. It reads the cluster at `start`.
    pub fn standby(setup: &Setup, start: Time) -> Self {
        let flags = crate::cli::parse(setup.flags().split_whitespace().map(Into::into)).unwrap().flags;
        Self {
            core: Core::new(CoreSettings { can_look_up_names: false, ..flags.core_settings().unwrap() }),
            leads_from: None,
            views: Views::default(),
            watched: [0; 5],
            under_way: ALL_CACHES.map(|kind| (start + LATENCY, InFlight::Read { kind, began: start })).into(),
            wake: start + LATENCY,
            status: Status::default(),
        }
    }

    pub fn leader(setup: &Setup, start: Time) -> Self {
        Self { leads_from: Some(start), ..Self::standby(setup, start) }
    }

    pub fn next_event(&self) -> Time {
        self.under_way.iter().map(|&(time, _)| time).fold(self.wake, Time::min)
    }

    pub fn delay_list(&mut self, late: CacheKind, delay: Duration) {
        for (time, event) in &mut self.under_way {
            if matches!(event, InFlight::Read { kind, .. } if *kind == late) {
                *time = *time + delay;
            }
        }
    }

    pub fn is_reading(&self, wanted: CacheKind) -> bool {
        self.under_way
            .iter()
            .any(|(_, event)| matches!(*event, InFlight::Read { kind, .. } if kind == wanted))
    }

    pub fn awaits_event(&self, wanted: CacheKind) -> bool {
        self.under_way.iter().any(|(_, event)| matches!(*event, InFlight::WatchEvent(kind) if kind == wanted))
    }
}
