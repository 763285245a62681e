use std::{ffi::OsString, time::Duration};

use super::{arguments::Command, flags::Flags, *};
use crate::model::{MaxUnavailable, Mode, RemovalDelay};

fn try_parse(line: &str) -> Result<Invocation, clap::Error> {
    let names = "--configmap-name=base --configmap-generated-name=generated";
    parse(format!("{names} {line}").split_whitespace().map(OsString::from))
}

fn flags(line: &str) -> Flags {
    try_parse(line).unwrap().flags
}

fn refusal(line: &str) -> String {
    let error = try_parse(line).unwrap_err();
    assert_eq!(error.exit_code(), 2);
    error.to_string()
}

#[test]
fn a_flag_takes_one_dash_or_two_and_the_last_one_wins() {
    for line in ["-port 7", "-port=7", "--port 7", "--port=7", "-port=1 --port 7"] {
        assert_eq!(flags(line).endpoints.port.get(), 7, "{line}");
    }
}

#[test]
fn booleans_are_read_as_go_reads_them() {
    for (value, mode) in [
        ("", Mode::Dynamic),
        ("=1", Mode::Dynamic),
        ("=t", Mode::Dynamic),
        ("=F", Mode::Static),
        ("=false", Mode::Static),
    ] {
        assert_eq!(
            flags(&format!("-allow-dynamic-scaling --allow-dynamic-scaling{value}")).policy().mode,
            mode,
            "{value}"
        );
    }
    assert!(refusal("--allow-dynamic-scaling=yes").contains("--allow-dynamic-scaling takes true or false"));
    assert!(refusal("--allow-dynamic-scaling false").contains("write --allow-dynamic-scaling=false"));
}

#[test]
fn dynamic_scaling_wins_over_ready_only() {
    assert_eq!(flags("--allow-dynamic-scaling --allow-only-ready-replicas").policy().mode, Mode::Dynamic);
}

#[test]
fn durations_are_read_as_go_reads_them() {
    for (text, millis) in [("1m30s", 90_000), ("0", 0), ("1.5s", 1_500), ("250ms", 250)] {
        assert_eq!(
            flags(&format!("-scale-timeout {text}")).policy().scale_timeout,
            Duration::from_millis(millis)
        );
    }
    for text in ["", "5", "5m0", "-1s", "1d", "99999999999999999999h"] {
        assert!(refusal(&format!("--scale-timeout={text}")).contains("--scale-timeout"), "{text}");
    }
    assert_eq!(flags("--removal-delay=never").policy().removal_delay, Some(RemovalDelay::Never));
}

#[test]
fn max_unavailable_is_a_share_or_a_count() {
    assert_eq!(flags("").policy().max_unavailable, MaxUnavailable::Percent(34));
    assert_eq!(flags("--max-unavailable=2").policy().max_unavailable, MaxUnavailable::Count(2));
    assert!(refusal("--max-unavailable=101%").contains("--max-unavailable"));
}

#[test]
fn empty_values_mean_absent_as_in_go() {
    let flags = flags(
        "-kubeconfig= -statefulset-label= -annotate-pods-label= -pod-az-annotation-key= -cluster-domain=",
    );
    assert_eq!(flags.selector().to_string(), "controller.receive.thanos.io=thanos-receive-controller");
    assert_eq!(flags.warnings().count(), 0);
}

#[test]
fn the_deprecated_label_wins_with_a_warning() {
    let flags = flags("--statefulset-label=old=1 --label=new=1");
    assert_eq!(flags.selector().to_string(), "old=1");
    assert!(flags.warnings().any(|warning| warning.contains("deprecated")));
}

#[test]
fn the_annotation_key_follows_the_label_unless_that_has_a_slash() {
    let key =
        |label| flags(&format!("--annotate-pods-on-change --label={label}=x")).pods_to_annotate().unwrap().1;
    assert_eq!(key("example.org"), "example.org/lastControllerUpdate");
    assert_eq!(key("app.kubernetes.io/name"), "controller.receive.thanos.io/lastControllerUpdate");
}

#[test]
fn an_empty_host_is_every_interface_of_either_family() {
    let addresses = flags("").daemon.internal_addr.0;
    assert_eq!(addresses, ["[::]:8080".parse().unwrap(), "0.0.0.0:8080".parse().unwrap()]);
}

#[test]
fn shared_flags_go_before_or_after_a_command() {
    for line in ["-namespace plan status -ojson", "status -o json --namespace plan"] {
        let invocation = try_parse(line).unwrap();
        assert_eq!(invocation.flags.namespace(), "plan");
        assert!(matches!(invocation.command, Some(Command::Status(StatusArgs { output: Output::Json, .. }))));
    }
}

#[test]
fn the_namespace_is_given_as_in_kubectl() {
    for line in ["status -n plan", "-n plan status", "status -n=plan", "status -nplan"] {
        assert_eq!(flags(line).namespace(), "plan", "{line}");
    }
}

fn daemon(line: &str) -> Option<DaemonFlags> {
    DaemonFlags::read(&line.split_whitespace().map(Into::into).collect::<Vec<_>>())
}

#[test]
fn a_command_inherits_what_it_is_not_given() {
    let daemon = daemon(
        "/controller -configmap-name b -configmap-generated-name=g --port=7 --allow-dynamic-scaling --scale-timeout=\0 \
         --kubeconfig=/theirs --from-a-later-version=1 --log.level=debug",
    );
    let inheriting = |line: &str| {
        parse(line.split_whitespace().map(Into::into))?.inheriting(daemon.as_ref().unwrap(), "ns")
    };
    assert!(inheriting("status").unwrap_err().to_string().contains("pass --scale-timeout"));
    assert_eq!(inheriting("wait").unwrap().flags.endpoints.port.get(), 7);
    for (given, mode) in [
        ("", Mode::Dynamic),
        ("--allow-only-ready-replicas", Mode::ReadyOnly),
        ("--allow-dynamic-scaling=false", Mode::Static),
    ] {
        let flags = inheriting(&format!("plan --scale-timeout=1s --port=8 {given}")).unwrap().flags;
        assert_eq!(
            (flags.policy().mode, flags.endpoints.port.get(), flags.namespace(), &flags.cluster.kubeconfig),
            (mode, 8, "ns", &None)
        );
    }
}

#[test]
fn only_a_daemon_counts_and_only_what_really_differs() {
    let names = "--configmap-name=base --configmap-generated-name=generated";
    assert_eq!([daemon(&format!("wait {names}")), daemon("sync --configmap-generated-name=g")], [None, None]);
    let daemon = daemon(&format!("{names} --port=10901 --replication-factor=3 --dry-run")).unwrap();
    assert_eq!(
        try_parse("plan --use-az-aware-hashring").unwrap().differences(&daemon),
        ["--replication-factor=3", "no --use-az-aware-hashring"]
    );
}

#[test]
fn plan_takes_several_files_and_standard_input() {
    for line in ["plan -f a - b", "plan -f a -f - --filename b", "plan --filename a - b -o json"] {
        let Some(Command::Plan(plan)) = try_parse(line).unwrap().command else { panic!("{line}") };
        assert_eq!(plan.files, ["a", "-", "b"].map(std::path::PathBuf::from), "{line}");
    }
}

#[test]
fn a_mistake_names_the_flag() {
    for (line, flag) in [
        ("-no-such-flag", "--no-such-flag"),
        ("--port=0", "--port"),
        ("--port", "--port"),
        ("--label=novalue", "--label"),
        ("--namespace=a/b", "--namespace"),
        ("--file-name=/etc/hashrings.json", "--file-name"),
        ("--replication-factor=0", "--replication-factor"),
        ("--internal-addr=8080", "--internal-addr"),
        ("--configmap-name=generated", "--configmap-generated-name must differ"),
        ("--endpoint-format=string --use-az-aware-hashring", "--endpoint-format"),
        ("--leader-elect-renew-deadline=15s", "--leader-elect-lease-duration"),
        ("wait --timeout=soon", "--timeout"),
        ("plan --live", "--filename"),
    ] {
        assert!(refusal(line).contains(flag), "{line}: {}", refusal(line));
    }
}
