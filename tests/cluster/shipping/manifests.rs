use std::{collections::BTreeSet, fs, sync::Once};

use serde_json::{Value, json};
use testbed::{FILE, RING_LABEL, eventually, eventually_eq, members_of, yaml_documents};

use super::{read, tool, try_tool};
use crate::*;

const NAME: &str = "thanos-receive-controller";
const GENERATED: &str = "thanos-receive-hashrings-generated";

/// It enforces the `restricted` Pod Security level, in a cluster that knows the monitoring kinds.
pub fn restricted_namespace() -> Namespace<'static> {
    static DEFINITIONS: Once = Once::new();
    let ns = ControlPlane::shared().empty_namespace();
    DEFINITIONS.call_once(|| {
        for definition in yaml_documents(&read("tests/data/crds.yaml")) {
            ns.plane.admin.call(
                "POST",
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                &definition,
            );
        }
        eventually("the new kinds", || {
            ["servicemonitors", "prometheusrules"].iter().all(|kind| ns.get(kind).is_some())
        });
    });
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    ns.plane.admin.call("PATCH", &format!("/api/v1/namespaces/{}", ns.name), &labels);
    ns
}

fn kustomize(folder: &str) -> String {
    tool("kustomize", &format!("build manifests/{folder}"))
}

pub fn helm(namespace: &str, values: &str) -> Result<Vec<Value>, String> {
    let arguments = format!("template {NAME} manifests/chart --namespace={namespace} {values}");
    Ok(yaml_documents(&try_tool("helm", &arguments)?).into_iter().filter(Value::is_object).collect())
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
}

/// Creates the objects with strict validation, and has each Deployment's pod admitted.
pub fn install(ns: &Namespace, objects: &[Value]) {
    for object in objects {
        ns.create(object);
        if object["kind"] == "Deployment" || object["kind"] == "Job" {
            let pod = json!({"metadata": {"name": "trial"}, "spec": object["spec"]["template"]["spec"]});
            ns.plane.admin.call("POST", &ns.url("pods?dryRun=All"), &pod);
        }
    }
}

/// The arguments of one of a Deployment's containers, under its account, for use on loopback.
fn arguments(ns: &Namespace, deployment: &Value, container: &str) -> String {
    let pod = &deployment["spec"]["template"]["spec"];
    let containers =
        [&pod["initContainers"], &pod["containers"]].into_iter().filter_map(Value::as_array).flatten();
    let args = containers.filter(|c| c["name"] == container).flat_map(|c| c["args"].as_array().unwrap());
    let args =
        args.map(|argument| argument.as_str().unwrap().replace("$(NAMESPACE)", &ns.name)).collect::<Vec<_>>();
    let token = ns.token(pod["serviceAccountName"].as_str().unwrap());
    format!(
        "{} {} --internal-addr=127.0.0.1:0",
        args.join(" "),
        ns.kubeconfig_flag(&ns.plane.url(), json!({"token": token}))
    )
}

pub fn start(ns: &Namespace, objects: &[Value]) -> Daemon {
    Daemon::spawn(ns, &mut program().command(&arguments(ns, find(objects, "Deployment", NAME), "controller")))
}

pub fn deploy_receivers(ns: &Namespace) {
    let mut set = stateful_set("r", 4);
    set["metadata"]["labels"][RING_LABEL] = json!("default");
    let pod = &mut set["spec"]["template"]["spec"];
    pod["securityContext"] = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    pod["containers"][0]["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    ns.deploy(&set);
}

/// Installs the objects, and has the controller publish a ring and then a scale-down, lacking nothing.
fn does_its_job(ns: &Namespace, objects: &[Value], generated: &str) {
    install(ns, objects);
    deploy_receivers(ns);
    let daemon = start(ns, objects);
    eventually_eq(|| members_of(&ns.file_of(generated)), r(4));
    ns.scale("r", 3);
    eventually_eq(|| members_of(&ns.file_of(generated)), r(3));
    eventually_eq(|| ns.list("events?fieldSelector=reason=RingChanged").len(), 2);
    assert_eq!((daemon.get("/readyz").1.as_str(), ns.list("leases").len()), ("ready\n", 1));
}

fn guarding_budgets(ns: &Namespace) -> usize {
    ns.list("poddisruptionbudgets?labelSelector=controller.receive.thanos.io/generated").len()
}

#[test]
fn the_top_kustomization_does_its_job_with_the_guard_on() {
    let objects = yaml_documents(&format!("{}---\n{}", kustomize(""), kustomize("monitoring")));
    let ns = restricted_namespace();
    does_its_job(&ns, &objects, GENERATED);
    eventually_eq(|| guarding_budgets(&ns), 1);
}

#[test]
fn the_chart_does_its_job_by_default_with_the_guard_on() {
    let ns = restricted_namespace();
    does_its_job(&ns, &helm(&ns.name, "").unwrap(), GENERATED);
    eventually_eq(|| guarding_budgets(&ns), 1);
}

#[test]
fn the_chart_does_its_job_with_all_options() {
    let keys =
        |path| yaml_documents(&read(path))[0].as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    assert_eq!(keys("tests/data/all-values.yaml"), keys("manifests/chart/values.yaml"));

    let ns = restricted_namespace();
    let objects = helm(&ns.name, "--values=tests/data/all-values.yaml").unwrap();
    assert!(objects.iter().all(|object| object["metadata"]["labels"]["team"] == "metrics"));
    let pod = &find(&objects, "Deployment", NAME)["spec"]["template"];
    let (context, spread) = (&pod["spec"]["securityContext"], &pod["spec"]["topologySpreadConstraints"][0]);
    assert_eq!((&context["runAsUser"], &context["runAsNonRoot"]), (&json!(1234), &json!(true)));
    assert_eq!(spread["labelSelector"]["matchLabels"]["app.kubernetes.io/name"], NAME);
    assert_eq!(pod["metadata"]["labels"]["cost-center"], "42");
    does_its_job(&ns, &objects, "rings-generated");
    let ring = &serde_json::from_str::<Value>(&ns.file_of("rings-generated")).unwrap()[0];
    assert_eq!((&ring["tenants"][0], &ring["endpoints"][0]["az"]), (&json!("a'b\"c: {{ d }}"), &json!("r")));
    assert_contains(
        &ns.get("pods/r-0").unwrap()["metadata"]["annotations"].to_string(),
        "lastControllerUpdate",
    );
    assert_eq!(
        ns.get("configmaps/rings-generated").unwrap()["metadata"]["labels"],
        json!({"team": "metrics"})
    );
    eventually_eq(|| guarding_budgets(&ns), 1);
}

#[test]
fn the_hook_finds_the_controller_under_its_own_role_and_passes_only_a_finished_rollout() {
    let ns = restricted_namespace();
    let objects =
        helm(&ns.name, "--set=waitHook.enabled=true,waitHook.timeout=0s,extraArgs={--reconnect-delay=0}")
            .unwrap();
    does_its_job(&ns, &objects, GENERATED);
    let mut controller = find(&objects, "Deployment", NAME)["spec"]["template"].clone();
    (controller["kind"], controller["metadata"]["name"]) = (json!("Pod"), json!("controller"));
    ns.create(&controller);
    let hook = || program().run(&arguments(&ns, find(&objects, "Job", &format!("{NAME}-wait")), "wait"));
    eventually_eq(|| hook().code, 0);
    ns.unready("r-0");
    assert_contains(&hook().stderr, "2 of 3 pods updated and available");
}

#[test]
fn values_from_the_last_release_render_the_same_and_an_account_of_your_own_needs_none_of_ours() {
    let newer = "waitHook serviceAccount rbac networkPolicy podSecurityContext securityContext commonLabels podLabels env \
                 topologySpreadConstraints manageReplicas replicasPolicy zones.fromNodes";
    let reused: Vec<_> = newer.split_whitespace().map(|key| format!("{key}=null")).collect();
    assert_eq!(helm("ns", &format!("--set={}", reused.join(","))), helm("ns", ""));

    let objects =
        helm("ns", "--set=serviceAccount.create=false,serviceAccount.name=own,rbac.create=false").unwrap();
    assert!(objects.iter().all(|object| {
        !["ServiceAccount", "Role", "RoleBinding"].contains(&object["kind"].as_str().unwrap())
    }));
    assert_eq!(find(&objects, "Deployment", NAME)["spec"]["template"]["spec"]["serviceAccountName"], "own");
}

/// `verb resource`, for all that the Role grants.
fn grants(objects: &[Value]) -> BTreeSet<String> {
    let rules = find(objects, "Role", NAME)["rules"].as_array().unwrap().iter();
    let verbs = |rule: &Value| {
        rule["verbs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|verb| format!("{verb} {}", rule["resources"][0]))
            .collect::<Vec<_>>()
    };
    rules.flat_map(verbs).map(|grant| grant.replace('"', "")).collect()
}

#[test]
fn the_charts_role_grants_only_what_the_values_need() {
    let writes = |values: &str| {
        let grants = grants(&helm("ns", values).unwrap()).into_iter();
        grants
            .filter(|grant| !["get", "list", "watch"].iter().any(|read| grant.starts_with(read)))
            .collect::<Vec<_>>()
    };
    let least = "--set=leaderElection=false,replicas=1,events=false,manageDisruptions=false";
    assert_eq!(writes(least), ["create configmaps", "update configmaps"]);
    assert_eq!(
        writes(&format!("{least},annotatePods.enabled=true")),
        ["create configmaps", "patch pods", "update configmaps"]
    );
    assert_eq!(
        writes("--set=dryRun=true,annotatePods.enabled=true,manageDisruptions=true,manageReplicas=true"),
        [""; 0]
    );
}

#[test]
fn the_charts_smallest_forms_are_accepted_and_run() {
    for (values, role) in
        [("leaderElection=false,replicas=1,events=false,mode=static", "leader"), ("dryRun=true", "dry-run")]
    {
        let ns = restricted_namespace();
        let objects = helm(&ns.name, &format!("--set={values}")).unwrap();
        install(&ns, &objects);
        deploy_receivers(&ns);
        let daemon = start(&ns, &objects);
        eventually_eq(|| daemon.metric(r#"hashring_nodes{name="default"}"#), Some(4.0));
        assert_eq!((daemon.get("/readyz").0, &daemon.status()["role"]), (200, &json!(role)));
    }
}

#[test]
fn the_chart_refuses_values_that_make_no_sense() {
    for (values, words) in [
        ("mode=readyonly", "mode"),
        ("replicaCount=2", "replicaCount"),
        ("leaderElection=false", "replicas=1"),
        ("serviceAccount.create=false", "set serviceAccount.name"),
        (
            "manageReplicas=true,manageDisruptions=false,replicasPolicy.enabled=false",
            "manageDisruptions=true",
        ),
        ("manageReplicas=true", "replicasPolicy.statefulSets"),
        (
            "manageReplicas=true,replicasPolicy.statefulSets={r} --kube-version=1.29.4",
            "set replicasPolicy.enabled=false",
        ),
    ] {
        assert_contains(&helm("ns", &format!("--set={values}")).unwrap_err(), words);
    }
}

#[test]
fn the_chart_and_the_kustomize_base_render_the_same_objects() {
    let from_kustomize = yaml_documents(&format!("{}---\n{}", kustomize("base"), kustomize("monitoring")));
    let from_helm = helm("ns", "--set=monitoring.enabled=true,manageDisruptions=false").unwrap();
    assert_eq!(from_helm.len(), from_kustomize.len());
    // The chart knows the ConfigMaps' names, and confines its Role to them.
    assert_eq!(grants(&from_helm), grants(&from_kustomize));
    for mut object in from_helm.into_iter().filter(|object| object["kind"] != "Role") {
        object["metadata"].as_object_mut().unwrap().remove("namespace");
        let twin = find(
            &from_kustomize,
            object["kind"].as_str().unwrap(),
            object["metadata"]["name"].as_str().unwrap(),
        );
        // The chart confines the alerts and the dashboard to its release.
        if object["kind"] == "PrometheusRule" || object["metadata"]["labels"]["grafana_dashboard"] == "1" {
            assert_eq!(object["metadata"], twin["metadata"]);
        } else {
            assert_eq!(&object, twin);
        }
    }
    let image = format!("image: {NAME}:{}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(kustomize("example").matches(&image).count(), 3);
}

#[test]
fn the_example_carries_a_ring_of_three_zones_to_a_routers_file() {
    let ns = restricted_namespace();
    let rendered = kustomize("example").replace("namespace: thanos\n", &format!("namespace: {}\n", ns.name));
    let objects = yaml_documents(&rendered);
    install(&ns, &objects);
    // Under server-side apply, Argo CD compares a claim template as a whole.
    let set = find(&objects, "StatefulSet", "thanos-receive-ingester-a");
    let live = ns.get("statefulsets/thanos-receive-ingester-a").unwrap();
    for key in ["apiVersion", "kind"] {
        assert_eq!(set["spec"]["volumeClaimTemplates"][0][key], live["spec"]["volumeClaimTemplates"][0][key]);
    }
    let monitoring =
        kustomize("example/monitoring").replace("namespace: thanos\n", &format!("namespace: {}\n", ns.name));
    install(&ns, &yaml_documents(&monitoring));
    let selector =
        &ns.get("servicemonitors/thanos-receive-router").unwrap()["spec"]["selector"]["matchLabels"];
    assert_eq!(*selector, ns.get("services/thanos-receive-router").unwrap()["metadata"]["labels"]);
    let daemon = start(&ns, &objects);

    let folder = ns.scratch("hashrings");
    fs::create_dir(&folder).unwrap();
    let router = find(&objects, "Deployment", "thanos-receive-router");
    let sidecar = |name| arguments(&ns, router, name).replace("/var/lib/hashrings", folder.to_str().unwrap());
    assert_eq!(program().run(&sidecar("first-sync")).code, 0);
    let _sync = Daemon::spawn(&ns, &mut program().command(&sidecar("sync")));

    let ingesters =
        ["a", "b", "c"].map(|zone| pods(&format!("thanos-receive-ingester-{zone}"), 0..2)).concat();
    ingesters.iter().for_each(|pod| ns.ready(pod));
    let file = || fs::read_to_string(folder.join(FILE)).unwrap();
    eventually_eq(|| members_of(&file()), ingesters);
    let address =
        format!("thanos-receive-ingester-c-1.thanos-receive-ingester.{}.svc.cluster.local:10901", ns.name);
    assert_contains(&file(), &json!({"address": address, "az": "thanos-receive-ingester-c"}).to_string());

    eventually_eq(|| guarding_budgets(&ns), 1);
    ns.patch(
        "statefulsets/thanos-receive-ingester-c",
        json!({"spec": {"template": {"metadata": {"annotations": {"new": "template"}}}}}),
    );
    eventually("the rollout to be the controller's", || daemon.status()["disruptions"][0]["outdated"] == 2);

    let flags =
        "--manage-disruptions --replication-factor=3 --hashrings-algorithm=ketama --use-az-aware-hashring";
    assert_eq!(
        program().run_with_input(&format!("plan {flags} --strict -o json -f -"), &rendered).stdout,
        file()
    );
}

/// A chart that depends on ours under this name.
fn parent_chart(alias: &str) -> tempfile::TempDir {
    let parent = tempfile::tempdir().unwrap();
    let place = |path: &str| parent.path().join(path);
    ["charts", "templates"].iter().for_each(|folder| fs::create_dir(place(folder)).unwrap());
    tool("cp", &format!("-R manifests/chart {}", place("charts").join(NAME).display()));
    let version = env!("CARGO_PKG_VERSION");
    let dependency =
        json!({"name": NAME, "alias": alias, "version": version, "condition": format!("{alias}.enabled")});
    let chart =
        json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    fs::write(place("Chart.yaml"), chart.to_string()).unwrap();
    fs::write(place("templates/_helpers.tpl"), r#"{{ define "controller.name" }}clash{{ end }}"#).unwrap();
    parent
}

#[test]
fn any_alias_gives_names_that_kubernetes_takes() {
    for alias in ["receiveController", "receive_controller_", &"A".repeat(70)] {
        let (parent, ns) = (parent_chart(alias), restricted_namespace());
        let values = ["waitHook", "networkPolicy", "monitoring"]
            .map(|part| format!("{alias}.{part}.enabled=true"))
            .join(",");
        let text =
            tool("helm", &format!("template all {} -n {} --set={values}", parent.path().display(), ns.name));
        install(&ns, &yaml_documents(&text).into_iter().filter(Value::is_object).collect::<Vec<_>>());
        assert_eq!(ns.list("services").len(), 1);
    }
}

#[test]
fn the_hook_fits_a_mesh_and_a_scale_down_argo_cd_skips_it_and_dns_works_on_openshift() {
    let objects =
        helm("ns", "--set=waitHook.enabled=true,networkPolicy.enabled=true,podAnnotations.mesh=off").unwrap();
    let hook = find(&objects, "Job", &format!("{NAME}-wait"));
    assert_eq!(hook["spec"]["template"]["metadata"]["annotations"], json!({"mesh": "off"}));
    assert_eq!(hook["metadata"]["annotations"]["argocd.argoproj.io/hook"], "Skip");
    assert_contains(&hook["spec"].to_string(), "--timeout=2h");
    assert_contains(
        &find(&objects, "NetworkPolicy", NAME)["spec"]["egress"].to_string(),
        r#"{"port":5353,"protocol":"UDP"}"#,
    );
}

#[test]
fn the_quickstart_passes_a_strict_plan_and_can_retire_its_pods() {
    let rendered = kustomize("quickstart");
    let plan = |more| {
        let flags = "--manage-disruptions --use-az-aware-hashring --store-delay=1m --strict";
        program().run_with_input(&format!("plan {flags} {more} -f -"), &rendered)
    };
    assert_eq!(plan("").stdout.lines().next(), Some("ring default: new, 6 members"));
    let smaller = plan("--scale=thanos-receive-ingester-a=1");
    assert_eq!((smaller.code, smaller.stdout.matches("by retiring").count()), (0, 3), "{}", smaller.stderr);

    let ns = restricted_namespace();
    let objects =
        yaml_documents(&rendered.replace("namespace: thanos\n", &format!("namespace: {}\n", ns.name)));
    let is_workload = |object: &Value| object["kind"] == "Deployment" || object["kind"] == "ServiceAccount";
    install(&ns, &objects.into_iter().filter(is_workload).collect::<Vec<_>>());
}

#[test]
fn the_chart_works_as_a_subchart_beside_templates_of_common_names() {
    let parent = parent_chart(NAME);
    let render = |values: &str| tool("helm", &format!("template all {} {values}", parent.path().display()));
    assert!(
        render("--set=global.a=b").contains("name: all-thanos-receive-controller")
            && !render("").contains("clash")
    );
    assert_eq!(render(&format!("--set={NAME}.enabled=false")).trim(), "");
    assert_eq!(
        helm("ns", "--set=enabled=false,manageDisruptions=true,monitoring.enabled=true").unwrap(),
        [Value::Null; 0]
    );
}

#[test]
fn the_image_takes_a_digest_and_a_whole_number_as_its_tag() {
    let image = |values: &str| {
        let objects = helm("ns", values)?;
        Ok::<_, String>(
            find(&objects, "Deployment", NAME)["spec"]["template"]["spec"]["containers"][0]["image"].clone(),
        )
    };
    assert_eq!(image("--set=image.tag=1234567").unwrap(), format!("{NAME}:1234567"));
    assert_eq!(
        image("--values=tests/data/all-values.yaml").unwrap(),
        format!("example.org/controller:20261225@sha256:{}", "0123456789abcdef".repeat(4))
    );
    assert_contains(&image("--set-json=image.tag=1.10").unwrap_err(), "put image.tag in quotes");
}

#[test]
fn actionlint_passes_the_workflows() {
    assert_eq!(
        try_tool("actionlint", ".github/workflows/ci.yaml .github/workflows/release.yaml"),
        Ok(String::new())
    );
}

#[test]
fn only_githubs_own_actions_get_a_token_that_writes() {
    let workflow = &yaml_documents(&read(".github/workflows/release.yaml"))[0];
    assert_eq!(workflow["permissions"], json!({"contents": "read"}));
    let jobs = workflow["jobs"].as_object().unwrap().values();
    let writers = jobs.filter(|job| job["permissions"].to_string().contains("write"));
    let steps = writers.flat_map(|job| job["steps"].as_array().unwrap());
    let owners = steps.filter_map(|step| step["uses"].as_str()?.split('/').next());
    assert_eq!(owners.collect::<BTreeSet<_>>(), ["actions"].into());
}
