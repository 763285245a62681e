//! Set-ups that differ from the example in how writes reach a receiver.

use super::*;

fn routing_receivers() -> Setup {
    Setup { receivers_route: true, ..Setup::example() }
}

#[test]
fn a_receiver_that_only_writes_to_itself_is_not_evicted_beside_another_zone() {
    let mut sim = Simulation::new(routing_receivers(), 1);
    let connected_to = sim.connected_to.unwrap();
    let other = PodKey { set: (connected_to.set + 1) % 3, ordinal: 0 };
    sim.suffer(BadRequests(900)).run_for(200).suffer(Crash(other, 400)).run_for(10);
    sim.operate(DrainNode(connected_to.set as u32)).run_for(300);
    assert_eq!(sim.count_in_timeline("unreachable"), 0, "{}", sim.timeline.join("\n"));
    sim.assert_loses_nothing();
}

#[test]
fn a_pod_that_has_taken_writes_is_not_evicted_beside_another_zone_however_long_it_is_quiet() {
    let mut sim = Simulation::new(Setup::example(), 1);
    sim.suffer(Crash(pod("a-0"), 500)).run_for(10).operate(DrainNode(1));
    sim.suffer(FallsSick(pod("b-1"), Sickness::Deaf, 300)).run_for(290);
    assert_eq!((sim.unreachable(), sim.count_in_timeline("evicts b-1")), (vec!["b-1"], 0));
    sim.assert_passes();
}
