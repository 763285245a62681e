//! No slip publishes an address that is known to be dead.

use super::world::*;
use crate::rules::reason::Reason;

fn ports(world: &World) -> Vec<&str> {
    world.published.rings.endpoints().map(|member| member.address.rsplit(':').next().unwrap()).collect()
}

#[test]
fn a_port_that_the_pods_contradict_is_held_while_membership_goes_on_under_the_old() {
    let mut world = World::new(READY_ONLY, &[("r", 4)]);
    world.policy.addressing.port = 10_910.try_into().unwrap();
    let server = Server::Receive {
        grpc_port: Some(10_901),
        declared_ports: vec![10_902],
        local_endpoint: crate::model::LocalEndpoint::Unchecked,
        has_http_config: false,
    };
    world.sets.get_mut("r").unwrap().server = server;
    world.put("r-4", Available);
    world.pods.values_mut().for_each(|pod| pod.misfit = Some(Misfit::OtherPort));
    assert_eq!(world.restart().wait(600).writes, 0);
    world.assert_warns("keeps its addresses, because its pods do not serve gRPC on --port");
    assert!(world.report().blocked.is_some());
    assert_eq!(ports(world.scale("r", 5).wait(5)), ["10901"; 5]);
    assert_eq!(world.turn("r-0", Missing).wait(60).writes, 1);

    // A pod that does serve the new port is listed with it.
    assert_eq!(ports(world.turn("r-0", Available).wait(5)), ["10910", "10901", "10901", "10901", "10901"]);
}

#[test]
fn a_port_that_is_declared_as_for_a_proxy_is_no_contradiction() {
    let server = Server::Receive {
        grpc_port: Some(10_901),
        declared_ports: vec![9_000],
        local_endpoint: crate::model::LocalEndpoint::Unchecked,
        has_http_config: false,
    };
    assert_eq!([9_000, 10_901, 9_001].map(|port| server.misfit(port)), [None, None, Some(Misfit::OtherPort)]);
}

#[test]
fn a_new_cluster_domain_waits_for_a_look_up_and_while_that_speaks_against_it() {
    let mut world = World::new(READY_ONLY, &[("r", 4)]);
    (world.policy.addressing.cluster_domain, world.domain_evidence) =
        ("cluster.locl".into(), DomainEvidence::Awaited);
    assert_eq!((world.restart().writes, world.report().blocked.is_some()), (0, false));
    let look_up = world.decision.as_ref().unwrap().look_up.clone().unwrap();
    assert_eq!(
        look_up.addresses[0],
        ["r-0.svc.default.svc.cluster.local:10901", "r-0.svc.default.svc.cluster.locl:10901"]
    );

    world.domain_evidence = DomainEvidence::Against { old_domain: look_up.old_domain };
    world.scale("r", 5).turn("r-4", Available).wait(5);
    world.assert_warns("not under --cluster-domain");
    assert_eq!(world.json().matches("cluster.local:").count(), 5);

    world.domain_evidence = DomainEvidence::Lacking;
    assert_eq!((world.pass().json().matches("cluster.locl:").count(), world.writes), (5, 2));
}

#[test]
fn a_pod_joins_only_with_an_entry_where_members_have_theirs_and_elsewhere_with_a_warning() {
    for flags in [STATIC, READY_ONLY] {
        let mut world = World::new(flags, &[("r", 3)]);
        world.enter("r-0 r-1 r-2", None).scale("r", 4).turn("r-3", Available).wait(600);
        assert_eq!(world.reason("r-3"), (Reason::NoDnsName, None));
        world.assert_warns("the Service svc has no entry for r-3");
        assert!(
            !world.enter("r-3", None).turn("r-3", NotRunning).turn("r-3", Available).wait(600).has("r-3")
        );
        assert!(world.enter("r-3", None).wait(5).has("r-3"));

        world.slices = Some([("of another Service".into(), Vec::new())].into());
        assert!(world.scale("r", 5).turn("r-4", Available).wait(5).has("r-4"));
        world.assert_warns("the Service svc has no entry for r-0");
    }
}

#[test]
fn a_slice_that_is_a_moment_behind_its_pod_causes_no_warning() {
    let mut world = World::new(&format!("{READY_ONLY} --zones-from-nodes"), &[("r", 3)]);
    world.enter("r-0 r-1 r-2", Some("x")).wait(600).turn("r-2", NotRunning).turn("r-2", Available);
    assert!(
        !world.wait(4).status.rule_warnings.iter().any(|warning| warning.to_string().contains("Service"))
    );
    assert!(world.wake.is_some());
    world.wait(1).assert_warns("the Service svc has no entry for r-2");
}

#[test]
fn a_pod_that_runs_another_thanos_command_never_joins() {
    for flags in [STATIC, READY_ONLY] {
        let mut world = World::unstarted(flags, r#"[{"hashring":"main"}]"#, &[("r", 3), ("store", 1)]);
        world.sets.get_mut("store").unwrap().server = Server::OtherCommand("store");
        world.pods.get_mut("store-0").unwrap().misfit = Some(Misfit::OtherCommand);
        assert_eq!(world.pass().wait(5).members(), ["r-0", "r-1", "r-2"]);
        assert_eq!(world.wait(600).reason("store-0"), (Reason::NotReceive, None));
    }
}
