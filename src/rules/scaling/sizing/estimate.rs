//! The one number for a ring's series that people are shown. No size is chosen by it.
//!
//! It moves only as far as the readings force it to, so no restart and no change of the ring moves it.

use std::{collections::VecDeque, time::Duration};

use super::{
    decision::TenantLoad,
    readings::{Reading, of_whole_ring},
};
use crate::time::Time;

/// The largest tenants are remembered this often and this long, to show which has grown.
const TENANTS_NOTED_EVERY: Duration = Duration::from_mins(10);
const TENANTS_KEPT_FOR: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub struct Estimate {
    pub series: Option<u64>,
    /// The largest first.
    tenants: Vec<(String, u64)>,
    earlier_tenants: VecDeque<(Time, Vec<(String, u64)>)>,
}

impl Estimate {
    /// `readings` has the smallest first. Just after a change of the ring, even the largest can be too low.
    pub fn observe(&mut self, readings: &[Reading], has_just_changed: bool, now: Time) {
        // A new member is the only one that has lost no series.
        let lowest = readings
            .iter()
            .find(|reading| reading.is_answering || (reading.is_new && reading.series.is_none()));
        let Some(mut series) = self.series.max(lowest.and_then(|reading| reading.series)) else { return };
        if let Some(largest) =
            readings.last().and_then(|reading| reading.series).filter(|_| !has_just_changed)
        {
            series = series.min(largest);
        }
        self.series = Some(series);

        let answered = readings.iter().filter_map(|reading| Some((reading.series?, reading)));
        let Some((own, nearest)) = answered.min_by_key(|(own, _)| own.abs_diff(series)) else { return };
        let share = nearest.share * own.max(1) as f64 / series.max(1) as f64;
        self.tenants =
            nearest.tenants.iter().map(|&(name, own)| (name.into(), of_whole_ring(own, share))).collect();
        if self.earlier_tenants.back().is_none_or(|(time, _)| now >= *time + TENANTS_NOTED_EVERY) {
            self.earlier_tenants.retain(|(time, _)| now < *time + TENANTS_KEPT_FOR);
            self.earlier_tenants.push_back((now, self.tenants.clone()));
        }
    }

    pub fn largest_tenants(&self) -> impl Iterator<Item = TenantLoad> {
        self.tenants.iter().map(|(name, series)| {
            let earlier = self.earlier_tenants[0].1.iter().find(|(earlier, _)| earlier == name);
            let earlier_series = earlier.map(|(_, series)| *series);
            TenantLoad { name: name.clone(), series: *series, earlier_series, limit: None }
        })
    }
}
