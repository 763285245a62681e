//! A controller that has just started, and whose caches answer one after the other.

use super::script::*;

#[test]
fn a_harmful_template_stays_out_while_the_budgets_are_not_listed_yet() {
    let mut sim = start(Setup::example());
    sim.operate(Roll(MovesData)).operate(Scale(3)).run_for(600);
    sim.suffer(LeaderDiesAndListsLate(CacheKind::Budgets, 5)).run_for(300);
    assert_eq!(sim.members_on(MovesData), "");
}

#[test]
fn a_drained_pod_awaits_its_turn_while_the_budgets_are_not_listed_yet() {
    let mut sim = start(Setup::example());
    sim.suffer(Crash(pod("c-0"), 400)).run_for(10);
    sim.api.edit_set(0, |set| set.drain_annotation = "1".into());
    sim.run_for(30).suffer(LeaderDiesAndListsLate(CacheKind::Budgets, 5)).run_for(120);
    assert!(sim.routers[0].listed.contains(pod("a-1")));
    sim.operate(Mend).assert_loses_nothing();
}
