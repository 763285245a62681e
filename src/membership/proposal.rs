//! Combines joins and removals into the best ring that Thanos can use.

use super::{
    Cause,
    draft::{Draft, SeatIndex, Terms, Zoning},
    joining::{self, Admission},
    leaving::{self, Restraint},
    ring::RingPass,
    roster::{Role, Seat},
};

/// What the rules make of a ring under one set of terms.
pub(super) struct Proposal<'a> {
    pub draft: Draft<'a>,
    pub admission: Admission,
}

impl<'a> RingPass<'a> {
    /// New zones or new settings may not suit the members. Those then wait, while membership goes on.
    pub fn best_proposal<'s>(
        &self,
        seats: &'s [Seat<'s>],
        wanted: Terms<'s>,
        restraint: Restraint,
    ) -> Proposal<'s>
    where
        'a: 's,
    {
        let first = self.propose(seats, wanted, restraint);
        let (Err(defect), Some(published)) = (first.draft.check(), self.published) else { return first };
        if published.endpoints.is_empty() {
            return first;
        }
        let fallback = [
            (self.base, Zoning::AsPublished),
            (published, Zoning::Current),
            (published, Zoning::AsPublished),
        ]
        .into_iter()
        .map(|(settings, zoning)| self.propose(seats, Terms { settings, zoning, ..wanted }, restraint))
        .find(|proposal| proposal.draft.check().is_ok());
        fallback.map_or(first, |mut fallback| {
            fallback.draft.obstacle = Some(defect);
            fallback
        })
    }

    fn propose<'s>(&self, seats: &'s [Seat<'s>], terms: Terms<'s>, restraint: Restraint) -> Proposal<'s> {
        let start = Draft::new(seats, terms);
        let with = |joiners: &[SeatIndex]| {
            let mut draft = start.clone();
            draft.add(joiners);
            leaving::remove_unwanted(&mut draft);
            leaving::remove_unavailable(&mut draft, restraint);
            draft
        };
        let admission = joining::admit(&start, self.pass);
        let mut draft = with(&admission.joiners);

        if let (Err(defect), false) = (draft.check(), admission.joiners.is_empty()) {
            // It is usually a new zone that is still too small, so let the others grow.
            let mut to_old_zones = admission.joiners.clone();
            to_old_zones.retain(|&index| start.sizes().of(start.zone(index)) > 0);
            draft =
                Some(with(&to_old_zones)).filter(|draft| draft.check().is_ok()).unwrap_or_else(|| with(&[]));
            draft.hold_as_unusable(&admission.joiners, defect);
        }
        let is_superseded = |seat: &Seat| seat.role == Role::Leaving(Cause::Superseded);
        if !seats.iter().any(Seat::is_staying)
            && draft.find(is_superseded).iter().any(|&index| draft.lists(index))
        {
            // The old addresses may be the same pods by another name, so swap all at once or not at all.
            draft = with(&[]);
        }
        if !draft.quorum_holds() && !self.members().is_empty() {
            let rescued = with(&joining::rescuers(&start, self.pass.now));
            if rescued.quorum_holds() && rescued.check().is_ok() {
                draft = rescued;
            }
        }
        Proposal { draft, admission }
    }
}
