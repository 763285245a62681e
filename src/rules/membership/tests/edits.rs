//! Edits of the base that move tenants.

use super::world::*;

const OWN_RING: &str = r#"[{"hashring":"own","tenants":["t"]},{"hashring":"main"}]"#;
const RENAMED: &str = r#"[{"hashring":"new"}]"#;

#[test]
fn a_tenants_ring_is_published_once_it_has_quorum_while_membership_goes_on() {
    for flags in [STATIC, READY_ONLY] {
        let mut world = World::new(flags, &[("r", 5)]);
        world.set_base(OWN_RING).label("o", Some("own")).scale("o", 3).turn("o-0", Available);
        assert_eq!(world.wait(86_400).restart().scale("r", 4).rings(), "main:4");
        world.assert_warns(r#"the edit of the base waits, because it would send "t" to ring "own""#);
        assert_eq!(world.turn("o-1 o-2", Available).wait(5).rings(), "own:3 main:4");
    }
}

#[test]
fn the_pods_may_also_come_first() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    world.label("o", Some("own")).scale("o", 3).turn("o-0 o-1 o-2", Available).wait(60);
    assert_eq!((world.set_base(OWN_RING).rings().as_str(), world.writes), ("own:3 main:3", 1));
}

#[test]
fn no_timer_sends_served_tenants_to_a_ring_that_never_gets_pods() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    assert_eq!(world.set_base(OWN_RING).wait(86_400).restart().wait(86_400).rings(), "main:3");
    world.assert_warns("the edit of the base waits, because");
}

#[test]
fn a_ring_is_renamed_in_one_write_in_either_order() {
    let (mut base_first, mut label_first) =
        (World::new(READY_ONLY, &[("r", 4)]), World::new(READY_ONLY, &[("r", 4)]));
    assert_eq!(base_first.set_base(RENAMED).wait(86_400).restart().wait(86_400).writes, 0);
    assert_eq!(label_first.label("r", Some("new")).wait(86_400).writes, 0);
    for world in [base_first.label("r", Some("new")), label_first.set_base(RENAMED)] {
        assert_eq!((world.wait(5).rings().as_str(), world.writes), ("new:4", 1));
    }
}

#[test]
fn a_label_that_names_another_ring_does_not_empty_its_own() {
    let mut world = World::new(READY_ONLY, &[("r", 3), ("o", 3)]);
    world.label("o", Some("own")).set_base(OWN_RING).wait(5);
    assert_eq!(world.label("o", Some("main")).wait(86_400).rings(), "own:3 main:6");
}

#[test]
fn a_glob_or_a_new_order_that_takes_served_tenants_waits_but_an_edit_that_harms_nobody_does_not() {
    let main = r#"{"hashring":"main","tenants":["team-a"]}"#;
    let empty =
        |tenant| format!(r#"{{"hashring":"empty","tenants":["{tenant}"],"tenant_matcher_type":"glob"}}"#);
    let mut world = World::unstarted(STATIC, &format!("[{main}]"), &[("r", 3)]);
    assert_eq!(world.pass().set_base(&format!("[{},{main}]", empty("team-*"))).rings(), "main:3");
    assert_eq!(world.set_base(&format!("[{main},{}]", empty("team-*"))).rings(), "main:3 empty:0");
    assert_eq!(world.set_base(&format!("[{},{main}]", empty("team-*"))).rings(), "main:3 empty:0");
    assert_eq!(world.set_base(&format!("[{},{main}]", empty("lab-*"))).rings(), "empty:0 main:3");
}

#[test]
fn a_nameless_ring_is_not_mistaken_for_its_new_neighbour() {
    let sharded = r#"{"algorithm":"ketama","endpoints":["a:1","b:1","c:1"],"shuffle_sharding_config":{"shard_size":3}}"#;
    let mut world = World::unstarted(STATIC, &format!("[{sharded}]"), &[]);
    world
        .pass()
        .set_base(&format!(r#"[{{"algorithm":"ketama","tenants":["x"],"endpoints":["d:1"]}},{sharded}]"#));
    assert_eq!(world.rings(), ":3");
    world.set_base(&format!(r#"[{sharded},{{"algorithm":"ketama","tenants":["x"],"endpoints":["d:1"]}}]"#));
    assert_eq!(world.rings(), ":3 :0");
}

#[test]
fn an_edit_that_hides_a_serving_ring_behind_a_placeholder_waits_without_limit() {
    for first in [r#""tenant":["t"]"#, r#""tenants":["*"],"tenant_matcher_type":"glob""#] {
        let mut world = World::new(READY_ONLY, &[("r", 3)]);
        world.set_base(&format!(r#"[{{"hashring":"own",{first}}},{{"hashring":"main"}}]"#));
        assert_eq!(world.wait(86_400).restart().wait(86_400).rings(), "main:3", "{first}");
    }
}

#[test]
fn with_a_querier_tenants_move_and_pods_join_only_once_it_has_found_them() {
    for (flags, has_querier, seconds) in
        [(READY_ONLY, true, 70), (DYNAMIC, true, 70), (READY_ONLY, false, 5), (STATIC, true, 0)]
    {
        let mut world = World::new(flags, &[("r", 3)]);
        world.pods.insert("query-x".into(), Pod { is_querier: has_querier, ..Pod::default() }.into());
        world.label("o", Some("own")).scale("o", 3).turn("o-0 o-1 o-2", Available).set_base(OWN_RING);
        if seconds > 0 {
            assert_eq!(world.scale("r", 4).turn("r-3", Available).wait(seconds - 1).rings(), "main:3");
            assert_eq!(world.wait(1).rings(), "own:3 main:4");
        } else {
            assert_eq!(world.rings(), "own:3 main:3");
        }
    }
}
