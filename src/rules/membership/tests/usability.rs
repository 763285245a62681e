use super::world::*;
use crate::{
    rules::reason::{ChangeReason, Reason},
    thanos::{Algorithm, Hashrings},
};

const PLACEHOLDER: &str = r#"[{"hashring":"main","endpoints":[],"algorithm":"hashmod"}]"#;

fn sharded(size: u32) -> String {
    format!(
        r#"[{{"hashring":"main","algorithm":"ketama","shuffle_sharding_config":{{"shard_size":{size}}}}}]"#
    )
}

#[test]
fn a_ring_is_the_placeholder_until_it_is_usable_and_after_it_is_scaled_to_nothing() {
    let mut world = World::unstarted(READY_ONLY, &sharded(3), &[("r", 2)]);
    assert_eq!(world.pass().wait(600).json(), PLACEHOLDER);
    world.assert_warns("is a placeholder and takes no writes: it would have fewer than 3 members");
    assert!(world.scale("r", 3).turn("r-2", Available).wait(5).json().contains(r#""shard_size":3"#));
    assert_eq!(world.scale("r", 0).json(), PLACEHOLDER);
}

#[test]
fn the_floor_holds_a_dead_member_without_limit() {
    let mut world = World::new(DYNAMIC, &[("r", 3)]);
    assert_eq!(world.turn("r-0", Missing).wait(86_400).reason("r-0"), (Reason::Unusable, None));
    world.assert_warns(r#"a change to ring "main" is held"#);
}

#[test]
fn a_scale_down_past_the_floor_goes_as_far_as_the_floor() {
    let mut world = World::new(READY_ONLY, &[("r", 6)]);
    assert_eq!(world.scale("r", 2).members(), ["r-0", "r-1", "r-2"]);
    assert_eq!(world.turn("r-2 r-3 r-4 r-5", Missing).report().quorum, Some(true));
}

#[test]
fn a_drain_past_the_floor_is_held_whole() {
    let mut world = World::new(READY_ONLY, &[("r", 6)]);
    assert_eq!(world.drain("r", "all").wait(3_600).writes, 0);
    assert_eq!(
        world.scale("new", 3).turn("new-0 new-1 new-2", Available).wait(5).members(),
        ["new-0", "new-1", "new-2"]
    );
}

#[test]
fn an_unknown_replication_factor_keeps_three_members_unless_fewer_are_meant() {
    let mut world = World::new("--allow-dynamic-scaling", &[("r", 3)]);
    world.assert_warns("--replication-factor");
    assert_eq!(world.turn("r-0", Unready).wait(3_600).size(), 3);
    assert_eq!(world.turn("r-0", Available).scale("r", 1).size(), 1);
    // Growing again must not make the working ring count as unusable.
    assert_eq!(world.scale("r", 5).turn("r-1 r-2", Missing).wait(3_600).members(), ["r-0"]);
}

#[test]
fn the_replication_factor_comes_from_receivers_that_read_the_file() {
    let mut world = World::new("--allow-dynamic-scaling", &[("r", 6)]);
    assert_eq!(world.edit("r", |set| set.routers = router(5, Algorithm::Ketama)).scale("r", 4).size(), 5);
}

#[test]
fn hashmod_is_published_without_zones() {
    let mut world = World::new(ZONED, &[("a", 2), ("b", 2)]);
    assert!(world.json().contains(r#""az":"b""#));
    assert!(
        !world.edit("a", |set| set.routers = router(3, Algorithm::Hashmod)).json().contains(r#""az":"b""#)
    );
    world.assert_warns("published without az");
}

#[test]
fn a_zone_too_small_to_load_waits_while_the_others_grow() {
    let flags = "--allow-only-ready-replicas --replication-factor=5 --use-az-aware-hashring";
    let mut world = World::new(flags, &[("a", 5)]);
    world.scale("b", 1).scale("a", 6).turn("b-0 a-5", Available).wait(120);
    assert_eq!((world.has("a-5"), world.reason("b-0")), (true, (Reason::Unusable, None)));
    assert_eq!(world.scale("b", 2).turn("b-1", Available).wait(5).size(), 8);
}

#[test]
fn settings_that_the_members_cannot_carry_wait_while_membership_goes_on() {
    let mut world = World::new(READY_ONLY, &[("r", 5)]);
    assert_eq!(world.set_base(&sharded(6)).writes, 0);
    world.assert_warns("fewer members than its shard_size of 6");
    assert_eq!(world.scale("r", 4).size(), 4);
    assert!(world.scale("r", 6).turn("r-5", Available).wait(5).json().contains(r#""shard_size":6"#));
    assert_eq!(world.scale("r", 4).size(), 6);
}

#[test]
fn a_ring_taken_over_in_a_state_that_kills_routers_becomes_the_placeholder() {
    let mut world = World::unstarted(READY_ONLY, r#"[{"hashring":"main"}]"#, &[("r", 1)]);
    let left_behind = r#"[{"hashring":"main","endpoints":["r-0.svc.default.svc.cluster.local:10901"]}]"#;
    world.published.rings = Hashrings::read(left_behind).unwrap();
    assert_eq!(world.pass().size(), 1, "routers with other flags may be using it");
    assert_eq!(world.turn("r-0", Unready).json(), PLACEHOLDER);
}

#[test]
fn endpoints_by_hand_serve_until_the_stateful_set_can() {
    let mut world =
        World::unstarted(READY_ONLY, r#"[{"hashring":"main","endpoints":["x.y:1","y.y:1","z.y:1"]}]"#, &[]);
    assert_eq!(world.pass().scale("r", 3).turn("r-0 r-1", Available).wait(30).members(), ["x", "y", "z"]);
    assert_eq!(world.turn("r-2", Available).wait(5).members(), ["r-0", "r-1", "r-2"]);
}

#[test]
fn another_port_replaces_all_addresses_in_one_write() {
    let mut world = World::new(READY_ONLY, &[("r", 4)]);
    world.policy.addressing.port = 7.try_into().unwrap();
    assert_eq!((world.restart().json().matches(":7\"").count(), world.size(), world.writes), (4, 4, 1));
}

#[test]
fn without_a_base_the_published_file_stands_in_but_a_placeholder_stays() {
    let mut world = World::new(READY_ONLY, &[("r", 5)]);
    let base = r#"[{"hashring":"new","tenants":["t"],"algorithm":"ketama"},{"hashring":"main"}]"#;
    world.set_base(base).base = None;
    world
        .restart()
        .edit("n", |set| set.ring = Some("new".into()))
        .scale("n", 3)
        .turn("n-0 n-1 n-2", Available);
    assert_eq!(world.scale("r", 3).wait(600).members(), ["r-0", "r-1", "r-2"]);
    assert_eq!(world.set_base(base).wait(5).size(), 6);
}

#[test]
fn a_wild_replica_count_stops_only_its_own_ring() {
    let mut world = World::new(STATIC, &[("r", 5)]);
    world.set_base(r#"[{"hashring":"other","tenants":["t"]},{"hashring":"main"}]"#);
    world
        .edit("o", |set| set.ring = Some("other".into()))
        .scale("o", 3)
        .turn("o-0 o-1 o-2", Available)
        .scale("o", 2_000_000_000);
    world.assert_warns("2000000000 replicas of StatefulSet o there are more than 10000 candidates");
    assert_eq!(world.scale("r", 4).size(), 7);
}

#[test]
fn a_file_past_one_mebibyte_stops_only_the_ring_that_grew() {
    let mut world = World::new(STATIC, &[("r", 5)]);
    world.set_base(r#"[{"hashring":"other","tenants":["t"]},{"hashring":"main"}]"#);
    world.edit("o", |set| (set.ring, set.service) = (Some("other".into()), "s".repeat(60))).scale("o", 9_000);
    world.assert_warns(r#"ring "other" is left as it is: the file would pass"#);
    assert_eq!(world.scale("r", 4).size(), 4);
}

#[test]
fn a_base_that_is_too_large_by_itself_changes_nothing() {
    let mut world = World::new(STATIC, &[("r", 5)]);
    // Go's escapes make six bytes of each of these.
    world.set_base(&format!(
        r#"[{{"hashring":"new","tenants":["{}"]}},{{"hashring":"main"}}]"#,
        "&".repeat(200_000)
    ));
    world.assert_warns("shorten the base");
    assert_eq!(world.writes, 0);
}

#[test]
fn a_decision_that_is_never_written_leaves_no_trace_and_hides_nothing() {
    let mut world = World::new(READY_ONLY, &[("r", 6)]);
    world.turn("r-0 r-1", Unready).now = world.now + std::time::Duration::from_secs(30);
    let dropped = world.decide();
    assert_eq!(dropped.changes[0].pods_by(ChangeReason::Unavailable), ["r-0", "r-1"]);
    assert_eq!((world.report().ready, world.report().quorum), (Some(4), Some(false)));
    assert_eq!(world.turn("r-0 r-1", Available).writes, 0);
    assert_eq!(world.published.record, Record::default());
}

#[test]
fn a_pod_keeps_the_address_that_it_was_created_with() {
    let mut world = World::new(READY_ONLY, &[("r", 4)]);
    world.pods.iter_mut().for_each(|(name, pod)| pod.host = Some(format!("{name}.svc")));
    assert_eq!(world.edit("r", |set| set.service = "new".into()).wait(600).writes, 0);
    world.turn("r-3", NotRunning).turn("r-3", Available).wait(5);
    assert!(world.json().contains("r-3.new.") && world.json().contains("r-2.svc.") && world.size() == 4);
}

#[test]
fn a_file_that_was_taken_over_with_strings_keeps_them_unless_objects_are_needed() {
    for (flags, has_objects) in [
        ("", false),
        ("--endpoint-format=object", true),
        ("--capnproto-port=1", true),
        ("--use-az-aware-hashring", true),
    ] {
        let mut world =
            World::unstarted(&format!("{STATIC} {flags}"), r#"[{"hashring":"main"}]"#, &[("r", 5)]);
        world.published = World::new(&format!("{STATIC} --endpoint-format=string"), &[("r", 5)]).published;
        assert_eq!(world.scale("r", 4).json().contains("address"), has_objects, "{flags}");
    }
}

#[test]
fn an_endpoint_that_is_listed_twice_counts_once() {
    let base = r#"[{"endpoints":["a:1","a:1","b:1"],"algorithm":"ketama","shuffle_sharding_config":{"shard_size":3}}]"#;
    let mut world = World::unstarted("--replication-factor=1", base, &[]);
    assert_eq!(world.pass().size(), 0);
    world.assert_warns(r#"lists "a:1" more than once"#);
}
