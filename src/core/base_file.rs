//! The base as the rules get it. While it is missing or broken, that is the last good one.

use super::{configmap::HashringsMap, view::View};
use crate::{
    thanos::{FileError, Hashrings},
    time::Time,
};

#[derive(Default)]
pub struct BaseFile {
    pub last_good: Option<Hashrings>,
    /// Why the live one cannot be used, and since when.
    pub error: Option<(FileError, Time)>,
}

impl BaseFile {
    pub fn observe(&mut self, view: Option<&View<HashringsMap>>, now: Time) {
        let Some(view) = view.filter(|view| view.objects.is_some()) else { return };
        let since = self.error.take().map_or(now, |(_, since)| since);
        match view.file() {
            Ok(rings) => self.last_good = Some(rings),
            Err(error) => self.error = Some((error, since)),
        }
    }
}
