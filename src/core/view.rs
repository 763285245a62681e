//! A local copy of some objects, together with how far it can be trusted.

use std::collections::BTreeMap;

use crate::{
    model::{ApiError, Permission, how_to_grant},
    time::Time,
};

pub struct View<T> {
    /// By name. `None` until the first complete read.
    pub objects: Option<BTreeMap<String, T>>,
    /// Why the objects may be out of date.
    pub error: Option<ApiError>,
    /// What the Role lacks for watching them, so that they are polled instead.
    pub polled_for_lack_of: Vec<Permission>,
    /// When the last complete read began.
    pub read_at: Time,
    /// When the API server last showed that it is still telling us of changes.
    pub heard_at: Time,
    /// Counts changes and complete reads.
    pub revision: u64,
}

impl<T> View<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.objects.iter().flat_map(BTreeMap::values)
    }

    /// The object, in a view of one name.
    pub fn only(&self) -> Option<&T> {
        self.iter().next()
    }

    /// Of objects that have just been read in full.
    pub fn read_at(objects: BTreeMap<String, T>, now: Time) -> Self {
        Self { objects: Some(objects), read_at: now, heard_at: now, ..Self::default() }
    }

    pub fn is_read_since(&self, time: Time) -> bool {
        self.objects.is_some() && self.read_at >= time
    }

    pub fn is_current(&self) -> bool {
        self.objects.is_some() && self.error.is_none()
    }

    pub fn current_objects(&self) -> Option<&BTreeMap<String, T>> {
        if self.error.is_none() { self.objects.as_ref() } else { None }
    }

    pub fn polling_warning(&self) -> Option<String> {
        let lacking = Some(&self.polled_for_lack_of).filter(|lacking| !lacking.is_empty())?;
        Some(format!("cannot watch, and so polls every 2s; {}", how_to_grant(lacking)))
    }

    /// Whether the first attempt to read has ended, for better or worse.
    pub fn has_answered(&self) -> bool {
        self.objects.is_some() || self.error.is_some()
    }
}

impl<T> Default for View<T> {
    fn default() -> Self {
        Self {
            objects: None,
            error: None,
            polled_for_lack_of: Vec::new(),
            read_at: Time::EPOCH,
            heard_at: Time::EPOCH,
            revision: 0,
        }
    }
}
