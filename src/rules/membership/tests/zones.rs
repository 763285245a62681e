//! Zones that come from the pods.

use super::world::*;
use crate::rules::reason::Reason;

fn by_pod(size: u32) -> World {
    World::new(&format!("{ZONED} --pod-az-annotation-key=zone"), &[("r", size)])
}

fn zones(world: &World) -> Vec<&str> {
    world.published.rings.endpoints().map(|endpoint| endpoint.az.as_str()).collect()
}

#[test]
fn members_move_to_their_own_zones_together() {
    let mut world = by_pod(4);
    assert_eq!(world.zone("r-0", Some("east")).wait(600).writes, 0);
    world.assert_warns("only some pods of StatefulSet r name a zone");
    world.scale("r", 5).turn("r-4", Available).zone("r-4", Some("west")).wait(5);
    assert_eq!(zones(&world), ["r"; 5]);
    assert_eq!(zones(world.zone("r-1 r-2 r-3", Some("east"))), ["east", "east", "east", "east", "west"]);
}

#[test]
fn zones_do_not_collapse_when_no_pod_names_one_any_more() {
    let mut world = by_pod(3);
    world.assert_warns(
        "no pod of StatefulSet r has a zone of its own; correct --pod-az-annotation-key=\"zone\"",
    );
    world.zone("r-0", Some("a")).zone("r-1", Some("b")).zone("r-2", Some("c")).zone("r-0 r-1", None);
    assert_eq!(zones(world.turn("r-2", Unready).wait(600)), ["a", "b", "c"]);
    assert_eq!(
        zones(world.turn("r-2", NotRunning).turn("r-2", Available).restart().wait(600)),
        ["a", "b", "c"]
    );
    world.assert_warns("no pod of StatefulSet r has a zone of its own");
}

#[test]
fn a_zone_comes_from_the_node_unless_the_pod_has_its_own_and_lasts_through_a_replacement() {
    let mut world = World::new(&format!("{READY_ONLY} --zones-from-nodes --manage-disruptions"), &[("r", 3)]);
    world.zone("r-2", Some("own")).enter("r-0", Some("a")).enter("r-1 r-2", Some("b"));
    assert_eq!((zones(&world), world.writes), (vec!["a", "b", "own"], 1));
    world.turn("r-0", Missing).wait(5).turn("r-0", NotRunning).wait(5).enter("r-0", Some("c"));
    assert_eq!(zones(world.turn("r-0", Available).wait(179)), ["a", "b", "own"]);
    assert_eq!(zones(world.wait(1)), ["c", "b", "own"]);
}

#[test]
fn a_member_keeps_its_zone_until_its_new_pod_has_one() {
    let mut world = by_pod(3);
    let before = world.zone("r-1 r-2", Some("west")).zone("r-0", Some("east")).json();
    assert!(before.contains(r#""az":"east""#));
    assert_eq!(world.turn("r-0", Missing).wait(5).turn("r-0", NotRunning).wait(5).json(), before);
    assert_eq!(world.turn("r-0", Available).wait(600).json(), before);
}

#[test]
fn a_new_pod_without_a_zone_does_not_become_a_zone_of_one() {
    let mut world = by_pod(3);
    world.zone("r-0 r-1 r-2", Some("east")).scale("r", 4).turn("r-3", Available).wait(600);
    assert_eq!(world.reason("r-3"), (Reason::NoZone, None));
    assert_eq!(zones(world.zone("r-3", Some("east"))), ["east"; 4]);
}

#[test]
fn the_quorum_in_the_status_is_that_of_the_published_zones() {
    let mut world = by_pod(6);
    world.zone("r-0 r-1", Some("a")).zone("r-2 r-3", Some("b")).zone("r-4 r-5", Some("c"));
    world.turn("r-0 r-1", Unready);
    ["r-2", "r-3"].iter().for_each(|pod| world.pods.get_mut(*pod).unwrap().zone = Some("a".into()));
    world.decide();
    assert_eq!(world.report().quorum, Some(true));
}
