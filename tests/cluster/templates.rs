//! Templates that would harm the samples, and ordinary set-ups that must not be taken for slips.

use serde_json::json;
use testbed::{eventually, eventually_eq, managed_stateful_set, storing};

use crate::{
    commands::plan::{base, offline},
    disruptions::terminating,
    scaling::{deployed, flags},
    *,
};

const CONTAINER: &str = "/spec/template/spec/containers/0";
const BUCKET: &str = "--objstore.config-file=/bucket.yaml";

fn set_with(arguments: &[&str]) -> Value {
    let mut set = storing(managed_stateful_set("r", 4));
    let container = set.pointer_mut(CONTAINER).unwrap();
    container["args"] = json!([&["receive"], arguments].concat());
    let variable = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    container["env"] = json!([variable("POD_NAME", "metadata.name"), variable("POD_IP", "status.podIP")]);
    set
}

fn plan_live(ns: &Namespace, set: &Value) -> testbed::Finished {
    program().run_with_input(&format!("plan {} {} --live -f -", ns.flags(), flags("")), &set.to_string())
}

fn token(plan: &testbed::Finished) -> &str {
    plan.stderr.split("accept-storage=").nth(1).unwrap().split(' ').next().unwrap()
}

fn warnings_of(set: &Value, flags: &str) -> String {
    offline(flags, &json!([base(&json!([{"hashring": "main", "algorithm": "ketama"}])), set]).to_string())
        .stderr
}

#[test]
fn a_template_that_moves_the_data_or_drops_the_bucket_rolls_only_with_its_token() {
    for (arguments, cause) in [
        (&["--tsdb.path=/tmp/data", BUCKET][..], "moves --tsdb.path"),
        (&["--tsdb.path=/data/new", BUCKET], "moves --tsdb.path"),
        (&["--tsdb.path=/data"], "has no bucket"),
    ] {
        let ns = deployed(&set_with(&["--tsdb.path=/data", BUCKET]));
        let (daemon, _) = running(&ns, &flags(""));
        let mut set = set_with(arguments);
        let plan = plan_live(&ns, &set);
        assert_eq!(plan.code, 1);
        assert_contains(&plan.stderr, cause);
        let token = token(&plan);

        ns.patch("statefulsets/r", json!({"spec": {"template": set["spec"]["template"]}}));
        ns.unready("r-0");
        eventually("the hold", || daemon.status()["disruptions"][0]["rollout_held"] == true);
        eventually("the budget to guard unready pods", || {
            let budget = &ns.list("poddisruptionbudgets")[0];
            budget["spec"]["unhealthyPodEvictionPolicy"] == "IfHealthyBudget"
                && budget["status"]["currentHealthy"] == 3
                && budget["status"]["observedGeneration"] == budget["metadata"]["generation"]
        });
        assert_eq!(ns.try_evict("r-0"), 429);
        ns.ready("r-0");
        eventually_eq(|| ns.try_evict("r-1"), 429);
        assert_contains(
            &program().run(&format!("wait {} {} --timeout=0", ns.flags(), flags(""))).stderr,
            token,
        );
        assert_eq!(terminating(&ns).len(), 0);

        set["metadata"]["annotations"]["controller.receive.thanos.io/accept-storage"] = token.into();
        assert_eq!(plan_live(&ns, &set).code, 0);
        ns.patch("statefulsets/r", json!({"metadata": {"annotations": set["metadata"]["annotations"]}}));
        ns.await_terminating("r-3");
    }
}

#[test]
fn new_names_of_labels_need_a_token_of_their_own() {
    const LABEL: &str = "--label=replica=\"$(POD_NAME)\"";
    let ns = deployed(&set_with(&["--tsdb.path=/data", BUCKET, LABEL]));
    let with = |more: &[&str]| set_with(&[&["--tsdb.path=/data", BUCKET], more].concat());
    assert_eq!(plan_live(&ns, &with(&["--label=replica=\"x-$(POD_NAME)\""])).code, 0);
    for mut set in [
        with(&["--label=receive_replica=\"$(POD_NAME)\""]),
        with(&[LABEL, "--receive.tenant-label-name=tenant"]),
        set_with(&["--tsdb.path=/data/new", BUCKET]),
    ] {
        let plan = plan_live(&ns, &set);
        assert_eq!(plan.code, 1);
        assert_contains(&plan.stderr, "could count each series twice");
        set["metadata"]["annotations"]["controller.receive.thanos.io/accept-storage"] = token(&plan).into();
        assert_eq!(plan_live(&ns, &set).code, 0);
    }
}

#[test]
fn a_plan_says_what_a_rollout_costs_on_empty_dirs() {
    for (bucket, code, words) in
        [(BUCKET, 0, "each zone waits"), ("--x", 1, "would destroy all their samples")]
    {
        let mut set = set_with(&["--tsdb.path=/data", bucket]);
        set["spec"]["volumeClaimTemplates"] = json!([]);
        set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
        let ns = deployed(&set);
        eventually("the revision", || {
            ns.get("statefulsets/r").unwrap()["status"]["updateRevision"].is_string()
        });
        assert!(!plan_live(&ns, &set).stderr.contains(words));
        set.pointer_mut(CONTAINER).unwrap()["image"] = json!("thanos:2");
        let plan = plan_live(&ns, &set);
        assert_contains(&plan.stderr, words);
        assert_eq!(plan.code, code);
    }
}

#[test]
fn a_ring_without_a_bucket_beside_one_that_has_it_gets_a_warning() {
    let mut own = set_with(&["--tsdb.path=/data"]);
    own["metadata"]["name"] = "own".into();
    own["metadata"]["labels"]["controller.receive.thanos.io/hashring"] = "own".into();
    let rings = base(&json!([{"hashring": "own", "tenants": ["t"]}, {"hashring": "main"}]));
    let manifests = json!([rings, own, set_with(&["--tsdb.path=/data", BUCKET])]);
    assert_contains(&offline("", &manifests.to_string()).stderr, "StatefulSet own has no bucket, unlike r");
}

#[test]
fn a_pod_with_its_own_address_and_folder_is_scraped_and_retires() {
    let set = set_with(&["--http-address=[$(POD_IP)]:10902", "--tsdb.path=/data/$(POD_NAME)", BUCKET]);
    let scene = crate::scaling::scene_of(&set, "");
    scene.retire_until("flushing");
    scene.ns.await_terminating("r-3");
    assert_eq!(scene.daemon.warnings("storage_change"), Some(0.0));
}

#[test]
fn only_a_pod_that_reads_the_file_must_call_itself_by_its_listed_address() {
    let endpoint = "--receive.local-endpoint=127.0.0.1:10901";
    assert_eq!(warnings_of(&set_with(&[endpoint]), "--manage-disruptions"), "");
    assert_contains(
        &warnings_of(&set_with(&[endpoint, "--receive.hashrings-file=/f"]), ""),
        "[wrong_local_endpoint]",
    );
}

#[test]
fn pods_that_cannot_be_scraped_are_named_at_once() {
    let set = set_with(&["--http.config=/tls.yaml"]);
    assert_contains(
        &warnings_of(&set, "--manage-disruptions"),
        "no pod can retire; remove that flag [http_config]",
    );
    let ns = deployed(&set);
    let (daemon, _) = running(&ns, &flags(""));
    eventually_eq(|| daemon.warnings("http_config"), Some(1.0));
}

#[test]
fn a_slip_in_an_annotations_key_gets_the_nearest_known_one() {
    let mut set = set_with(&[]);
    set["metadata"]["annotations"]["controller.receive.thanos.io/replica"] = "3".into();
    assert_contains(
        &warnings_of(&set, "--manage-disruptions"),
        r#""controller.receive.thanos.io/replica", which is ignored; did you mean controller.receive.thanos.io/replicas?"#,
    );
}

#[test]
fn a_slip_in_the_zones_key_is_quoted() {
    let ns = healthy(3);
    let (daemon, _) = running(&ns, &format!("{READY_ONLY} --use-az-aware-hashring --pod-az-label-key=zoen"));
    eventually("the warning", || {
        daemon.status()["warnings"].to_string().contains(r#"--pod-az-label-key=\"zoen\""#)
    });
}

#[test]
fn a_zone_of_one_pod_beside_zones_of_three_gets_a_warning() {
    let warnings = |last| {
        let sets = [("a", 3), ("b", 3), ("c", last)].map(|(name, replicas)| stateful_set(name, replicas));
        warnings_of(&json!(sets), "--use-az-aware-hashring")
    };
    assert_contains(&warnings(1), r#"each pod of zone "c" gets at least twice the series"#);
    assert_eq!(warnings(2), "");
}

#[test]
fn a_plan_against_the_routers_present_file_shows_lost_zones_before_they_move_series() {
    let ns = namespace();
    ["a", "b", "c"].iter().for_each(|zone| ns.deploy(&stateful_set(zone, 2)));
    ns.put_file(testbed::BASE, r#"[{"hashring":"main","algorithm":"ketama"}]"#);
    let plan = |more: &str| program().run(&format!("plan {} {READY_ONLY} {more}", ns.flags()));
    let present = ns.scratch("present.json");
    std::fs::write(&present, plan("--use-az-aware-hashring -o json").stdout).unwrap();
    drop(running(&ns, READY_ONLY));

    let against = format!("--strict --against={}", present.display());
    assert_eq!(
        plan(&format!("{against} --use-az-aware-hashring")).stdout,
        "ring main: no change, 6 members\n"
    );
    let without_zones = plan(&against);
    assert_contains(&without_zones.stdout, "series copies that move: ");
    assert_contains(&without_zones.stderr, "[few_zones]");
    std::fs::write(&present, "[{").unwrap();
    assert_contains(&plan(&against).stderr, "cannot compare with ");
}
