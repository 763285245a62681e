//! Compares each Ready member with its peers in one round, and adds the rounds up to a verdict.
//!
//! Each signal is compared by itself. So one that no member shows, such as a probe that a NetworkPolicy blocks, marks
//! nobody.

use std::time::Duration;

use crate::{
    rules::blocked::Mark,
    thanos::{Probe, Writes},
};

/// A member is slow if it takes longer than this, and longer than so many times its peers' median.
const SLOW: Duration = Duration::from_millis(250);
const SLOW_FACTOR: u32 = 5;
/// If the average peer gets fewer series in a round, a member may own none of them.
const ENOUGH_SERIES: u64 = 10;
/// So many marks in so many rounds make a member sick, and that many rounds without one end it.
const MARKS_OF_THE_SICK: usize = 2;
pub const ROUNDS_TO_JUDGE: usize = 3;

/// What one member has shown in one round.
#[derive(Default)]
pub struct Look {
    /// Whether the others are compared with it.
    pub is_peer: bool,
    pub probe: Option<Probe>,
    pub answers: bool,
    /// Since its answer in an earlier round, if there was one.
    pub writes: Option<Writes>,
    pub head_series: u64,
    /// Routers have had their time to find it, and nothing else explains a lack of writes.
    pub should_get_writes: bool,
    /// Routers forward, and none has failed since its last write.
    pub is_cleared_by_routers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Marked(Mark),
    Sound,
    /// The round says nothing about its writes.
    Undecided,
}

/// What the peers of a round show together.
#[derive(Default)]
pub struct Peers {
    count: usize,
    /// Both are sorted. Only a probe that connects has a time.
    probe_times: Vec<Duration>,
    write_times: Vec<Duration>,
    capnproto_connections: usize,
    writing: usize,
    written_series: u64,
}

/// Of one member.
#[derive(Debug, Default)]
pub struct Marks {
    /// The newest round first.
    rounds: [Option<Mark>; ROUNDS_TO_JUDGE],
    is_sick: bool,
}

impl Look {
    fn probe_time(&self) -> Option<Duration> {
        self.probe?.grpc
    }

    fn write_time(&self) -> Option<Duration> {
        self.writes?.time
    }

    fn capnproto_connects(&self) -> Option<bool> {
        self.probe?.capnproto_connects
    }

    fn most_written_series(&self) -> u64 {
        self.writes.map_or(0, |writes| writes.samples.min(self.head_series))
    }

    fn shows_a_write(&self) -> bool {
        self.writes.is_some_and(|writes| writes.samples > 0 || writes.came_by_grpc)
    }
}

impl Peers {
    pub fn new(looks: &[Look]) -> Self {
        let mut peers = Self::default();
        for look in looks.iter().filter(|look| look.is_peer) {
            peers.count += 1;
            peers.probe_times.extend(look.probe_time());
            peers.write_times.extend(look.write_time());
            peers.capnproto_connections += usize::from(look.capnproto_connects() == Some(true));
            peers.writing += usize::from(look.shows_a_write());
            peers.written_series = peers.written_series.saturating_add(look.most_written_series());
        }
        peers.probe_times.sort();
        peers.write_times.sort();
        peers
    }

    pub fn judge(&self, look: &Look) -> Finding {
        if self.is_slow(look, look.probe_time(), &self.probe_times) {
            Finding::Marked(Mark::SlowProbe)
        } else if self.is_slow(look, look.write_time(), &self.write_times) {
            Finding::Marked(Mark::SlowWrites)
        } else if self.is_cut_off(look) {
            Finding::Marked(Mark::CutOff)
        } else if look.shows_a_write() || (!look.answers && look.is_cleared_by_routers) {
            Finding::Sound
        } else if !self.expect_a_write_of(look) {
            Finding::Undecided
        } else if !look.answers {
            Finding::Marked(Mark::NoAnswer)
        } else if look.writes.is_some() {
            Finding::Marked(Mark::NoWrite)
        } else {
            Finding::Undecided
        }
    }

    /// Whether `some` are at least half of this member's peers.
    fn are_most(&self, some: usize, look: &Look) -> bool {
        some > 0 && 2 * some >= self.count - usize::from(look.is_peer)
    }

    fn is_slow(&self, look: &Look, time: Option<Duration>, times: &[Duration]) -> bool {
        let Some(time) = time.filter(|&time| time > SLOW) else { return false };
        // A slow member's own time sorts after the median, and so does not move it.
        let others = times.len() - usize::from(look.is_peer);
        self.are_most(others, look) && time > times[(others - 1) / 2].saturating_mul(SLOW_FACTOR)
    }

    fn is_cut_off(&self, look: &Look) -> bool {
        let Some(probe) = look.probe else { return false };
        let lacks_grpc = probe.grpc.is_none() && self.are_most(self.probe_times.len(), look);
        let lacks_capnproto =
            probe.capnproto_connects == Some(false) && self.are_most(self.capnproto_connections, look);
        (lacks_grpc || lacks_capnproto) && !look.writes.is_some_and(|writes| writes.came_by_grpc)
    }

    fn expect_a_write_of(&self, look: &Look) -> bool {
        look.should_get_writes
            && !look.is_cleared_by_routers
            && self.are_most(self.writing, look)
            && self.written_series >= ENOUGH_SERIES * self.count as u64
    }
}

impl Mark {
    pub fn is_slow(self) -> bool {
        matches!(self, Self::SlowProbe | Self::SlowWrites)
    }

    fn is_idle(self) -> bool {
        matches!(self, Self::NoWrite | Self::NoAnswer)
    }
}

impl Marks {
    pub fn add(&mut self, finding: Finding) {
        let rests_on_writes = self.latest().is_some_and(|mark| mark.is_idle() || mark == Mark::SlowWrites);
        // Or the pause of a rare sender would clear it.
        if finding == Finding::Undecided && rests_on_writes {
            return;
        }
        // A rare write can reach the peers in one round, and this member in the next.
        if finding == Finding::Sound && !self.is_sick {
            self.rounds = self.rounds.map(|mark| mark.filter(|mark| !mark.is_idle()));
        }
        self.rounds.rotate_right(1);
        self.rounds[0] = if let Finding::Marked(mark) = finding { Some(mark) } else { None };
        let marks = self.rounds.iter().flatten().count();
        self.is_sick = marks >= MARKS_OF_THE_SICK || (self.is_sick && marks > 0);
    }

    /// Of the last round.
    pub fn latest(&self) -> Option<Mark> {
        self.rounds[0]
    }

    pub fn are_any(&self) -> bool {
        self.rounds.iter().any(Option::is_some)
    }

    /// What was last seen of it, if it is sick.
    pub fn verdict(&self) -> Option<Mark> {
        if self.is_sick { self.rounds.into_iter().flatten().next() } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::{Finding::*, *};
    use crate::rules::blocked::Mark::*;

    fn sound() -> Look {
        let time = Some(Duration::from_millis(2));
        Look {
            is_peer: true,
            probe: Some(Probe { grpc: time, capnproto_connects: Some(true) }),
            answers: true,
            writes: Some(Writes { samples: 1_000, came_by_grpc: true, time }),
            head_series: 1_000,
            should_get_writes: true,
            is_cleared_by_routers: false,
        }
    }

    fn probed(millis: Option<u64>, capnproto_connects: bool, look: Look) -> Look {
        let probe =
            Probe { grpc: millis.map(Duration::from_millis), capnproto_connects: Some(capnproto_connects) };
        Look { probe: Some(probe), ..look }
    }

    fn idle() -> Look {
        Look { writes: Some(Writes::default()), ..sound() }
    }

    fn writing_to_itself() -> Look {
        Look { writes: Some(Writes { samples: 1_000, ..Writes::default() }), ..sound() }
    }

    /// Of the first of five members.
    fn finding(first: Look, others: impl Fn(usize) -> Look) -> Finding {
        let looks: Vec<_> = [first].into_iter().chain((0..4).map(others)).collect();
        Peers::new(&looks).judge(&looks[0])
    }

    #[test]
    fn what_marks_one_member_marks_none_if_most_of_its_peers_show_it_too() {
        let stuck = || Look {
            writes: Some(Writes { time: Some(Duration::from_secs(5)), ..Writes::default() }),
            ..sound()
        };
        let cases: [(&dyn Fn() -> Look, Mark); 6] = [
            (&|| probed(Some(251), true, sound()), SlowProbe),
            (&stuck, SlowWrites),
            (&|| probed(None, true, writing_to_itself()), CutOff),
            (&|| probed(Some(2), false, writing_to_itself()), CutOff),
            (&idle, NoWrite),
            (&|| Look { answers: false, writes: None, ..sound() }, NoAnswer),
        ];
        for (look, mark) in cases {
            assert_eq!(finding(look(), |peer| if peer < 2 { look() } else { sound() }), Marked(mark));
            let among_its_like = finding(look(), |peer| if peer < 3 { look() } else { sound() });
            assert!(!matches!(among_its_like, Marked(_)), "{mark:?}");
        }
    }

    #[test]
    fn slow_is_over_a_quarter_of_a_second_and_over_five_times_the_median() {
        for (own, peers, expected) in [(250, 1, Sound), (500, 100, Sound), (501, 100, Marked(SlowProbe))] {
            assert_eq!(
                finding(probed(Some(own), true, sound()), |_| probed(Some(peers), true, sound())),
                expected
            );
        }
    }

    #[test]
    fn a_member_that_routers_reach_is_not_cut_off_and_one_that_may_get_no_writes_is_not_idle() {
        assert_eq!(finding(probed(None, true, sound()), |_| sound()), Sound);
        assert_eq!(finding(Look { should_get_writes: false, ..idle() }, |_| sound()), Undecided);
        assert_eq!(finding(Look { is_cleared_by_routers: true, ..idle() }, |_| sound()), Undecided);
        assert_eq!(
            finding(Look { head_series: 0, ..idle() }, |_| Look { head_series: 12, ..sound() }),
            Undecided
        );
        let one_series = || Look { writes: Some(Writes { samples: 5, ..Writes::default() }), ..sound() };
        assert_eq!(finding(idle(), |_| one_series()), Undecided);
        assert_eq!(Peers::new(&[idle()]).judge(&idle()), Undecided);
    }

    #[test]
    fn two_marks_in_three_rounds_make_a_member_sick_and_three_rounds_without_one_end_that() {
        // Slow, idle, sound and undecided rounds, and after which of them it is sick.
        for (rounds, expected) in [
            ("s..s..", "------"),
            ("s.s...", "--SSS-"),
            ("ss???", "-SSS-"),
            ("i????i????", "-----SSSSS"),
            ("i.i.i.", "------"),
            ("ii.??", "-SSS-"),
        ] {
            let mut marks = Marks::default();
            let verdicts = rounds.chars().map(|round| {
                marks.add(match round {
                    's' => Marked(SlowProbe),
                    'i' => Marked(NoWrite),
                    '.' => Sound,
                    _ => Undecided,
                });
                if marks.verdict().is_some() { 'S' } else { '-' }
            });
            assert_eq!(verdicts.collect::<String>(), expected, "{rounds}");
        }
    }
}
