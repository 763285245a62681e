//! `status`: why is this pod not in the ring?

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, bail, ensure};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{Uri, body::Bytes};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

use super::terminal::{self, ring_name};
use crate::{
    cli::{Flags, Output, StatusArgs},
    cluster::{Api, ApiError, Permission, Resource, Tasks, Verb, how_to_grant},
    controller::Observer,
    membership::{ReaderGroup, Reason, RingReport, Rollout},
    observe::status::{Role, Status},
    time::Time,
    words::{printable, span},
};

const ASK_DEADLINE: Duration = Duration::from_secs(10);
const MAX_STATUS_BYTES: usize = 64 << 20;

pub async fn run(flags: &Flags, args: &StatusArgs) -> anyhow::Result<()> {
    let status = match &args.url {
        Some(url) => (ask_daemon(url).await).with_context(|| {
            format!("cannot get the daemon's status from {url}; check --url and any port-forward")
        })?,
        None => read_cluster(flags, args.user.as_deref()).await?,
    };
    terminal::print(&match args.output {
        Output::Json => serde_json::to_string_pretty(&status)? + "\n",
        Output::Table => describe(&status, Time::now())?,
    })?;
    ensure!(status.is_ready(), "this may not be how the rings stand; see the problems listed");
    Ok(())
}

async fn ask_daemon(url: &Uri) -> anyhow::Result<Status> {
    let ask = async {
        let response =
            Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>().get(url.clone()).await?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let body = Limited::new(response.into_body(), MAX_STATUS_BYTES)
            .collect()
            .await
            .map_err(anyhow::Error::from_boxed)?;
        serde_json::from_slice(&body.to_bytes()).context("its answer is no status")
    };
    tokio::time::timeout(ASK_DEADLINE, ask).await.context("it does not answer")?
}

async fn read_cluster(flags: &Flags, user: Option<&str>) -> anyhow::Result<Status> {
    let api = flags.api().await?;
    let mut tasks = Tasks::default();
    let mut observer = Observer::start(
        &api,
        &flags.target()?,
        flags.base()?,
        &flags.budget_owner()?,
        flags.policy(),
        &mut tasks,
    );
    observer.answered(&mut tasks).await?;
    if let Some(error) = observer.cluster.sets.view().error.as_ref().filter(|error| error.denied.is_empty()) {
        bail!("{error}");
    }
    let (now, published) = (Time::now(), observer.live());
    let decision = observer.decide(&published, now);
    let mut status = observer.status(decision, &published, Role::Observer, now);

    let subject = user.map_or_else(|| Ok(api.clone()), |user| api.impersonating(user))?;
    status.missing_permissions = missing_permissions(&subject, flags, &flags.generated()?.name)
        .await
        .context("cannot check permissions")?;
    Ok(status)
}

async fn missing_permissions(
    api: &Api,
    flags: &Flags,
    generated: &str,
) -> Result<BTreeSet<Permission>, ApiError> {
    let may = async |permission: Permission| {
        // A Role may confine these to one name, which a create does not have yet.
        let is_named = matches!(permission.resource, Resource::ConfigMaps | Resource::Leases)
            && permission.verb != Verb::Create;
        api.may(permission, is_named.then_some(generated)).await
    };
    let mut missing = BTreeSet::new();
    for permission in flags.permissions() {
        let has_substitute =
            permission == Resource::Pods.to(Verb::Patch) && may(Resource::Pods.to(Verb::Update)).await?;
        if !has_substitute && !may(permission).await? {
            missing.insert(permission);
        }
    }
    Ok(missing)
}

fn describe(status: &Status, now: Time) -> anyhow::Result<String> {
    let source = match status.role {
        Role::Observer => {
            "read from the cluster; timers are estimates, and --url shows the daemon's own".into()
        }
        role => format!("reported by the daemon ({})", role),
    };
    let mut sections = vec![format!("Mode {}, {source}.\n", status.mode)];
    if let Some(since) = status.stale_since {
        sections.push(format!("STALE since {since}: what follows is as it was last seen.\n"));
    }
    if !status.rings.is_empty() {
        let header = ["RING", "MEMBERS", "READY", "DESIRED", "QUORUM", "ROLLOUT"];
        sections.push(terminal::table(header, status.rings.iter().map(ring_row))?);
    }

    if !status.readers.is_empty() {
        let row = |group: &ReaderGroup| {
            [group.workload.clone(), format!("{}/{}", group.ready, group.pods), group.flags.to_string()]
        };
        sections.push(terminal::table(["READERS", "READY", "FLAGS"], status.readers.iter().map(row))?);
    }

    let mut notable = Vec::new();
    for ring in &status.rings {
        for pod in ring.pods.iter().filter(|pod| pod.reason != Reason::Healthy) {
            let ends = pod.until.map_or("-".into(), |until| format!("in {}", span(until.since(now))));
            notable.push([
                pod.name.clone(),
                ring_name(&ring.name),
                pod.state.to_string(),
                pod.pod.to_string(),
                ends,
                pod.explanation.to_string(),
            ]);
        }
    }
    if !notable.is_empty() {
        sections.push(terminal::table(["POD", "RING", "STATE", "CONDITION", "ENDS", "REASON"], notable)?);
    }

    let mut missing: Vec<_> = status.missing_permissions.iter().map(Permission::to_string).collect();
    if !missing.is_empty() {
        missing.push(how_to_grant(&status.missing_permissions));
    }
    let problems = status
        .problems
        .iter()
        .map(|problem| format!("since {}: {}", problem.since, problem.message))
        .collect();
    for (title, lines) in
        [("Problems", &problems), ("Warnings", &status.warnings), ("Missing permissions", &missing)]
    {
        if !lines.is_empty() {
            sections.push(
                lines.iter().fold(format!("{title}:\n"), |text, line| text + "  " + &printable(line) + "\n"),
            );
        }
    }
    Ok(sections.join("\n"))
}

fn ring_row(ring: &RingReport) -> [String; 6] {
    let quorum = match ring.quorum {
        _ if ring.waiting => "not published",
        _ if ring.members == 0 => "placeholder",
        Some(true) => "holds",
        Some(false) => "LOST",
        None => "unknown",
    };
    let unfinished = ring.rollouts.iter().filter(|(_, rollout)| **rollout != Rollout::Done);
    let unfinished: Vec<_> = unfinished.map(|(set, rollout)| format!("{set}: {rollout}")).collect();
    let rollout = match (ring.rollouts.is_empty(), unfinished.is_empty()) {
        (true, _) => "-".into(),
        (false, true) => "done".into(),
        (false, false) => unfinished.join("; "),
    };
    let ready = ring.ready.map_or("-".into(), |ready| ready.to_string());
    [ring_name(&ring.name), ring.members.to_string(), ready, ring.desired.to_string(), quorum.into(), rollout]
}
