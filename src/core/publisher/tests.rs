//! Each case is a table: what happens, and what the publisher then asks for.

use Happening::*;
use k8s_openapi::api::core::v1::ConfigMap;

use super::*;
use crate::{
    core::configmap::ConfigMapRef,
    rules::ChangeReason,
    thanos::{Hashrings, Routers, check_file},
};

/// Files are named by their number of members.
#[derive(Clone, Copy, Debug)]
enum Happening {
    Want(usize),
    /// The same, on account of a pod.
    WantJoin(usize),
    Watch(usize),
    /// The version that the last write made.
    Echo(usize),
    Deleted,
    PodsHeard,
    Answer(u16),
    Millis(u64),
    TakeOver,
}

fn rings(size: usize) -> Hashrings {
    let endpoints: Vec<_> = (0..size).map(|n| format!("r-{n}:1")).collect();
    Hashrings::read(&format!(r#"[{{"endpoints":{endpoints:?}}}]"#)).unwrap()
}

fn decision(size: usize, reason: ChangeReason) -> MembershipDecision {
    MembershipDecision {
        file: check_file(rings(size), &Hashrings::default(), &Routers::default(), 999).ok(),
        changes: vec![RingChange { pods: [("r-0".into(), reason)].into(), ..RingChange::default() }],
        ..MembershipDecision::default()
    }
}

fn show(live: &mut View<HashringsMap>, size: Option<usize>, version: &str) {
    let map = size.map(|size| {
        let mut object =
            ConfigMap { data: Some([("f".into(), rings(size).to_json())].into()), ..ConfigMap::default() };
        object.metadata.resource_version = Some(version.into());
        (String::new(), ConfigMapRef { name: String::new(), key: "f".into() }.read_generated(object))
    });
    (live.objects, live.revision) = (Some(map.into_iter().collect()), live.revision + 1);
}

/// Starts in charge of a file of 3. Each row gives the action, and the size that counts as published.
#[track_caller]
fn play(effects: WriteMode, table: &[(Happening, &str, usize)]) {
    let (mut publisher, mut live) =
        (Publisher::new(Metadata::default(), Duration::from_secs(1), effects), View::default());
    let (mut now, mut heard_at) = (Time::EPOCH + Duration::from_hours(1), Time::EPOCH);
    let (mut wanted, mut in_flight) = (decision(3, ChangeReason::ScaleDown), None);
    show(&mut live, Some(3), "");
    publisher.adopt(&live);
    for (row, &(input, expected, size)) in table.iter().enumerate() {
        match input {
            Want(size) => wanted = decision(size, ChangeReason::ScaleDown),
            WantJoin(size) => wanted = decision(size, ChangeReason::Joined),
            Watch(size) => show(&mut live, Some(size), ""),
            Echo(size) => show(&mut live, Some(size), "written"),
            Deleted => show(&mut live, None, ""),
            PodsHeard => heard_at = now,
            Answer(code) => {
                let error = (code != 200).then(|| ApiError::refusal(code, Duration::ZERO));
                publisher.answered(in_flight.take().unwrap(), error.as_ref().map_or(Ok("written"), Err), now);
            }
            Millis(millis) => now = now + Duration::from_millis(millis),
            TakeOver => publisher.adopt(&live),
        }
        publisher.landed_after_all(&live);
        let clock = Clock::at(now);
        let action = match publisher.step(&wanted, &live, Some(heard_at), &clock) {
            PublishStep::Send(update) => {
                format!("Send {}", in_flight.insert(update).file.rings().endpoints().count())
            }
            PublishStep::Done(_) => "Done".into(),
            PublishStep::Nothing if clock.wake().is_some() => "Wait".into(),
            other => format!("{other:?}"),
        };
        let published = publisher.published.rings.endpoints().count();
        assert_eq!((action.as_str(), published), (expected, size), "row {row}: {input:?}");
    }
}

#[test]
fn one_write_at_a_time_and_later_changes_are_merged() {
    play(
        WriteMode::Real,
        &[
            (Want(4), "Send 4", 3),
            (Want(5), "Nothing", 3),
            (Answer(200), "Wait", 4),
            (Watch(4), "Wait", 4),
            (Want(6), "Wait", 4),
            (Millis(1_000), "Send 6", 4),
        ],
    );
}

#[test]
fn a_conflict_is_read_again_and_decided_afresh() {
    play(
        WriteMode::Real,
        &[
            (Want(4), "Send 4", 3),
            (Answer(409), "Reread(Generated)", 3),
            (Want(5), "Reread(Generated)", 3),
            (Watch(3), "Wait", 3),
            (Millis(500), "Send 5", 3),
        ],
    );
}

#[test]
fn a_write_whose_answer_is_lost_counts_once_the_watch_shows_it() {
    play(
        WriteMode::Real,
        &[
            (Want(4), "Send 4", 3),
            (Answer(504), "Wait", 3),
            (Watch(4), "Nothing", 4),
            (Millis(9_000), "Nothing", 4),
        ],
    );
}

#[test]
fn a_late_echo_is_not_taken_for_an_edit() {
    play(
        WriteMode::Real,
        &[
            (Want(4), "Send 4", 3),
            (Answer(200), "Wait", 4),
            (Millis(5_000), "Reread(Generated)", 4),
            (Watch(4), "Nothing", 4),
        ],
    );
}

#[test]
fn an_edit_is_repaired_while_in_charge_but_adopted_at_a_takeover() {
    play(WriteMode::Real, &[(Deleted, "Send 3", 3)]);
    play(WriteMode::Real, &[(Watch(7), "Send 3", 3), (Want(7), "Nothing", 3), (TakeOver, "Nothing", 7)]);
}

#[test]
fn a_join_needs_fresh_word_of_the_pods() {
    play(WriteMode::Real, &[(WantJoin(4), "Reread(Pods)", 3), (PodsHeard, "Send 4", 3)]);
}

#[test]
fn a_retry_needs_no_new_word_of_the_pods() {
    play(
        WriteMode::Real,
        &[
            (WantJoin(4), "Reread(Pods)", 3),
            (PodsHeard, "Send 4", 3),
            (Answer(429), "Wait", 3),
            (Millis(5_000), "Send 4", 3),
        ],
    );
}

#[test]
fn a_write_that_does_not_read_back_is_not_repeated_but_the_next_change_is_made() {
    play(
        WriteMode::Real,
        &[
            (Want(4), "Send 4", 3),
            (Answer(200), "Wait", 4),
            (Echo(9), "Nothing", 4),
            (Millis(9_000), "Nothing", 4),
            (Want(5), "Send 5", 4),
        ],
    );
}

#[test]
fn a_dry_run_goes_on_as_if_it_had_written() {
    play(WriteMode::DryRun, &[(WantJoin(4), "Done", 4), (Millis(1), "Nothing", 4), (Deleted, "Nothing", 4)]);
}
