//! Every router loads every ring, and none breaks a ring that serves.

use super::world::*;
use crate::{
    model::LocalEndpoint,
    thanos::Algorithm::{Hashmod, Ketama},
};

const TWO_RINGS: &str = r#"[{"hashring":"other","tenants":["t"]},{"hashring":"main"}]"#;
const MAIN: &str = r#"[{"hashring":"main"}]"#;

/// Before the first pass: the pods of "r" read the file, and those of "o" are plain.
fn beside_routers(flags: &str, routers: Vec<Router>, others: u32) -> World {
    let mut world = World::unstarted(flags, TWO_RINGS, &[("r", 3), ("o", others)]);
    world.sets.get_mut("o").unwrap().ring = Some("other".into());
    world.sets.get_mut("r").unwrap().routers = routers;
    world
}

#[test]
fn one_rings_routers_set_the_rules_for_all_rings() {
    assert_eq!(beside_routers("", router(3, Ketama), 1).pass().rings(), "other:0 main:3");
    let mut world = beside_routers("--use-az-aware-hashring", router(3, Hashmod), 3);
    assert_eq!(world.pass().json().matches(r#""az":"""#).count(), 6);
}

#[test]
fn neither_a_flag_nor_a_template_lowers_the_floor_of_running_routers() {
    for (flags, template) in [("--replication-factor=1", Vec::new()), ("", router(1, Ketama))] {
        let mut world = World::new(flags, &[("r", 3)]);
        world.router("router-x", router(3, Ketama), Available).edit("r", |set| set.routers = template);
        assert_eq!(world.scale("r", 2).size(), 3);
        world.assert_warns("the routers' flags differ");
    }
}

#[test]
fn a_factor_that_is_too_high_holds_a_scale_down_but_breaks_nothing_and_growth_goes_on() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    world.policy.routers.replication_factor = 5.try_into().ok();
    assert_eq!(world.restart().wait(86_400).writes, 0);
    world.assert_warns("(replication factor 5, algorithm unknown) cannot use ring \"main\"");
    assert_eq!(world.scale("r", 4).turn("r-3", Available).wait(5).size(), 4);
    assert_eq!(world.scale("r", 3).size(), 4);
}

#[test]
fn switching_zones_on_beside_hashmod_routers_changes_nothing() {
    let mut world = World::new(READY_ONLY, &[("a", 2), ("b", 2)]);
    world.router("router-x", router(3, Hashmod), Available).policy.zones = Zones::BySet;
    assert_eq!(world.restart().writes, 0);
    world.assert_warns("published without az");
}

#[test]
fn a_serving_ring_loses_its_zones_only_to_free_routers_of_which_none_can_start() {
    let has_zones = |flags: &str, routers: &[(_, _)]| {
        let mut world = World::new(&format!("{ZONED} {flags}"), &[("a", 2), ("b", 2)]);
        for (n, &(algorithm, condition)) in routers.iter().enumerate() {
            world.router(&format!("router-x{n}"), router(3, algorithm), condition);
        }
        assert_eq!(world.scale("a", 3).turn("a-2", Available).wait(65).size(), 5);
        world.json().contains(r#""az":"a""#)
    };
    assert!(!has_zones("", &[(Hashmod, Unready), (Hashmod, NotRunning)]));
    assert!(has_zones("", &[(Ketama, Unready), (Hashmod, Unready)]));
    assert!(has_zones("", &[(Hashmod, Available)]));
    assert!(has_zones("--hashrings-algorithm=ketama", &[(Hashmod, Unready)]));
}

#[test]
fn the_last_routers_stay_in_force_for_the_grace() {
    let mut world = World::new("", &[("r", 5)]);
    world.router("router-x", router(5, Ketama), Available).turn("router-x", Missing);
    assert_eq!(world.scale("r", 4).wait(599).size(), 5);
    assert_eq!(world.wait(1).size(), 4);
}

#[test]
fn another_files_router_counts_only_if_it_is_a_rings_own_pod() {
    let foreign = || vec![Router { has_generated_file: false, ..router(5, Ketama).remove(0) }];
    assert_eq!(World::new("", &[("r", 5)]).router("other-0", foreign(), Available).scale("r", 4).size(), 4);
    assert_eq!(World::new("", &[("r", 5)]).router("r-0", foreign(), Available).scale("r", 4).size(), 5);
}

#[test]
fn with_nothing_known_the_warnings_say_what_is_at_stake() {
    let mut world = World::unstarted("--use-az-aware-hashring", MAIN, &[("r", 3)]);
    world.pass().assert_warns("a scale-down below 3 would make routers");
    world.assert_warns("has zones or shards but names no algorithm");
}

#[test]
fn arguments_that_contradict_the_address_are_warned_of() {
    let receive = |port, declared_ports, endpoint: Option<&str>| Server::Receive {
        has_http_config: false,
        grpc_port: Some(port),
        declared_ports,
        local_endpoint: endpoint
            .map_or(LocalEndpoint::Unchecked, |address| LocalEndpoint::Address(address.into())),
    };
    let mut world = World::new(STATIC, &[("r", 3)]);
    for (server, words) in [
        (Server::OtherCommand("store"), "StatefulSet r runs `thanos store`"),
        (receive(10_907, vec![], None), "StatefulSet r serve gRPC on port 10907"),
        (receive(10_901, vec![], Some("r-0.svc:10901")), r#"StatefulSet r calls itself "r-0.svc:10901""#),
    ] {
        world.edit("r", |set| set.server = server).assert_warns(words);
    }
    let behind_a_proxy = receive(10_907, vec![10_901], Some("r-0.svc.default.svc.cluster.local:10901"));
    assert_eq!(world.edit("r", |set| set.server = behind_a_proxy).status.rule_warnings, []);
}
