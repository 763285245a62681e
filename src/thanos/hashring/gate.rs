//! The last check, of the whole file. Only this module makes a [`Loadable`], and nothing else is written.

use super::{ring::Hashrings, ring::Ring, routers::Routers, usable::Defect};

#[derive(Clone, Debug, PartialEq)]
pub struct Loadable(Hashrings);

impl Loadable {
    pub fn rings(&self) -> &Hashrings {
        &self.0
    }

    /// This file, but with the rings that `keeps` picks as they are `published`.
    pub fn keeping(&self, published: &Hashrings, keeps: impl Fn(&Ring) -> bool, room: usize) -> Option<Self> {
        let rings =
            std::iter::zip(&*self.0.0, &*published.0).map(|(new, old)| if keeps(old) { old } else { new });
        self.0.routes_as(published).then(|| check_together(Hashrings(rings.cloned().collect()), room).ok())?
    }
}

/// A ring that is as `published` passes whatever its state, since writing it again harms nobody.
/// A router that cannot load a published ring holds it only to what it already meets.
pub fn check_file(
    rings: Hashrings,
    published: &Hashrings,
    routers: &Routers,
    room: usize,
) -> Result<Loadable, Defect> {
    if rings == *published && !rings.0.is_empty() {
        return Ok(Loadable(published.clone()));
    }
    for (ring, before) in std::iter::zip(&*rings.0, rings.counterparts(published)) {
        if before != Some(ring) && *ring != ring.placeholder() {
            let lenient =
                before.map(|before| routers.overlooking_zones_of(before).overlooking_size_of(before));
            lenient.as_ref().unwrap_or(routers).check(ring, &ring.zone_sizes())?;
        }
    }
    check_together(rings, room)
}

fn check_together(rings: Hashrings, room: usize) -> Result<Loadable, Defect> {
    let text = rings.to_json();
    if text.len() > room {
        return Err(Defect::TooLarge);
    }
    // Otherwise the file would be taken for an edit, and written again and again.
    if !Hashrings::read(&text)?.serves_as(&rings) {
        return Err(Defect::Unstable);
    }
    Ok(Loadable(rings))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        thanos::hashring::{read::FileError, usable::RouterFlags},
        words::Excerpt,
    };

    #[test]
    fn one_bad_ring_or_a_bad_pair_stops_the_whole_file() {
        let routers =
            Routers::new(RouterFlags { replication_factor: 2.try_into().ok(), algorithm: None }, []);
        let check = |rings: &[&str], room| {
            let rings = Hashrings(rings.iter().map(|ring| serde_json::from_str(ring).unwrap()).collect());
            check_file(rings, &Hashrings::default(), &routers, room).err()
        };
        let sharded = r#"{"endpoints":["a:1","b:1"],"shuffle_sharding_config":{"shard_size":2}}"#;
        assert_eq!(check(&[sharded, r#"{"algorithm":"hashmod"}"#], 999), None);
        assert_eq!(check(&[sharded, r#"{"endpoints":["a:1"]}"#], 999), Some(Defect::BelowFloor { floor: 2 }));
        assert_eq!(check(&[sharded, sharded], 999), Some(FileError::ShardedTwins(Excerpt::new("")).into()));
        assert_eq!(check(&[sharded], 9), Some(Defect::TooLarge));
        assert_eq!(check(&[], 999), Some(FileError::NoRings.into()));
    }
}
