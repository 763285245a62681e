//! In a round the leader scrapes and probes every Ready member of a group once. The next begins only when it is over.

use std::collections::BTreeMap;

use super::{
    evidence::Evidence,
    marks::{Look, Marks, Peers},
    scrapes::{Pace, PodScrapes, Sample, ScrapeTarget, WantedScrapes},
};
use crate::{
    model::Warning,
    rules::group::{Group, GuardedPod},
    time::Time,
    words::Excerpt,
};

#[derive(Debug, Default)]
pub struct Rounds {
    /// Of the round under way, or of the last one.
    began: Time,
    is_under_way: bool,
    pub finished: usize,
    members: BTreeMap<String, Member>,
    /// A write port that took no connection at any member in the last round.
    blocked_port: Option<u16>,
    /// The gRPC port of some member took one.
    probes_connect: bool,
}

/// It lasts while the same process stays Ready.
#[derive(Debug)]
struct Member {
    target: ScrapeTarget,
    ready: Time,
    /// Its last answer in a round.
    sample: Option<Sample>,
    marks: Marks,
}

impl Rounds {
    /// Ends the round if every member has been heard. `should_get_writes` is asked of each then.
    pub fn observe(&mut self, group: &Group, evidence: &Evidence, should_get_writes: impl Fn(&str) -> bool) {
        self.follow_members(group);
        if !self.is_under_way {
            return;
        }
        let mut answers = Vec::new();
        for (name, member) in &self.members {
            let pod = &group.pods[name.as_str()];
            match evidence.scrapes_of(pod) {
                Some(scrapes) if scrapes.heard_at >= self.began.max(member.ready) => {
                    answers.push((pod, scrapes))
                }
                _ => return,
            }
        }

        // A member that has never taken a write is no measure of the others, unless none has.
        let has_traffic = answers.iter().any(|(_, scrapes)| scrapes.has_taken_writes());
        let mut looks = Vec::new();
        for ((name, member), &(pod, scrapes)) in self.members.iter_mut().zip(&answers) {
            looks.push(Look {
                is_peer: member.marks.verdict().is_none() && scrapes.has_taken_writes() == has_traffic,
                should_get_writes: should_get_writes(name),
                ..member.look(pod, scrapes, evidence)
            });
        }
        let peers = Peers::new(&looks);
        for ((member, look), (pod, _)) in self.members.values_mut().zip(&looks).zip(&answers) {
            member.marks.add(peers.judge(look));
            if pod.is_released() {
                member.marks = Marks::default();
            }
        }
        self.blocked_port = blocked_port(&looks, evidence);
        self.probes_connect = looks.iter().any(|look| look.probe.is_some_and(|probe| probe.grpc.is_some()));
        self.is_under_way = false;
        self.finished += 1;
    }

    /// Begins the next round if it is due.
    pub fn ask(&mut self, pace: Pace, group: &Group, evidence: &Evidence, wanted: &mut WantedScrapes) {
        if !self.is_under_way
            && self.has_members()
            && evidence.clock.has_reached(self.began + pace.of_rounds(evidence.policy))
        {
            self.began = evidence.clock.now();
            self.is_under_way = true;
        }
        for member in self.members.values() {
            wanted.add_probed(
                member.target.clone(),
                self.began.max(member.ready),
                evidence.routers.write_ports,
            );
        }
        // No write shows whether queries reach a pod that has left.
        for (&name, pod) in group.pods.iter().filter(|(name, _)| group.queried_until(name).is_some()) {
            let ready = pod.pod.filter(|_| pod.ready_since().is_some());
            if let Some(target) = ready.and_then(|pod| ScrapeTarget::new(name, pod, pod.http_port)) {
                wanted.add_probed(target, self.began, evidence.routers.write_ports);
            }
        }
    }

    /// Whether its last probe took no connection, although others do.
    pub fn is_cut_off(&self, pod: &GuardedPod, evidence: &Evidence) -> bool {
        self.probes_connect
            && evidence
                .scrapes_of(pod)
                .and_then(|scrapes| scrapes.probe)
                .is_some_and(|probe| probe.grpc.is_none())
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn marks_of(&self, pod: &str) -> Option<&Marks> {
        Some(&self.members.get(pod)?.marks)
    }

    pub fn all_marks(&self) -> impl Iterator<Item = &Marks> {
        self.members.values().map(|member| &member.marks)
    }

    pub fn warning(&self, group: &Group) -> Option<Warning> {
        Some(Warning::ProbeBlocked { ring: Excerpt::new(group.name()), port: self.blocked_port? })
    }

    fn follow_members(&mut self, group: &Group) {
        let ready_member = |pod: &GuardedPod| pod.ready_since().filter(|_| pod.is_member);
        self.members.retain(|name, member| {
            group.pods.get(name.as_str()).is_some_and(|guarded| {
                ready_member(guarded) == Some(member.ready)
                    && guarded.pod.is_some_and(|pod| member.target.is_receiver_of(pod))
            })
        });
        for (&name, guarded) in &group.pods {
            if !self.members.contains_key(name)
                && let (Some(ready), Some(pod)) = (ready_member(guarded), guarded.pod)
                && let Some(target) = ScrapeTarget::new(name, pod, pod.http_port)
            {
                self.members
                    .insert(name.into(), Member { target, ready, sample: None, marks: Marks::default() });
            }
        }
    }
}

impl Member {
    fn look(&mut self, pod: &GuardedPod, scrapes: &PodScrapes, evidence: &Evidence) -> Look {
        let mut writes = None;
        if let Some(sample) = scrapes.current() {
            let earlier = self.sample.replace(sample.clone());
            writes = earlier.and_then(|earlier| sample.writes_since(&earlier));
        }
        Look {
            probe: scrapes.probe,
            answers: scrapes.current().is_some(),
            writes,
            head_series: scrapes.latest().and_then(|sample| sample.counters.head_series).unwrap_or(0),
            is_cleared_by_routers: evidence.routers_clear(pod, scrapes.wrote_before.max(self.ready)),
            ..Look::default()
        }
    }
}

fn blocked_port(looks: &[Look], evidence: &Evidence) -> Option<u16> {
    let ports = evidence.routers.write_ports;
    // Where the scrapes fail too, another warning says so.
    let probes: Vec<_> = looks.iter().filter(|look| look.answers).filter_map(|look| look.probe).collect();
    if probes.is_empty() {
        None
    } else if probes.iter().all(|probe| probe.grpc.is_none()) {
        Some(ports.grpc)
    } else if probes.iter().all(|probe| probe.capnproto_connects == Some(false)) {
        ports.capnproto
    } else {
        None
    }
}
