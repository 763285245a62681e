//! Wires up the controller, its election and its HTTP routes.

use tokio::sync::watch;

use crate::{
    cli::flags::Flags,
    core::{HEARTBEAT, Leadership},
    daemon::{
        Reply, Runner,
        http::{self},
    },
    k8s::{Election, Tasks},
    status::metrics,
    time::Time,
};

pub async fn run(flags: &Flags) -> anyhow::Result<()> {
    let termination = super::termination()?;
    let settings = flags.core_settings()?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        mode = settings.target.policy.mode.to_string(),
        namespace = flags.namespace(),
        base = flags.base()?.name,
        generated = settings.target.generated.name,
        "starting"
    );
    let api = flags.api().await?;
    let listener = http::listen(&flags.daemon.internal_addr.0).await?;

    let mut tasks = Tasks::default();
    let election =
        flags.election().map(|timing| Election::new(&api, &settings.target.generated.name, timing));
    let leadership = match &election {
        Some(election) => election.start(&mut tasks),
        None => watch::channel(Leadership::uncontested()).1,
    };
    let runner = Runner::start(&api, settings, flags.pods_to_annotate(), leadership, &mut tasks);
    let status = runner.status();
    let permissions = flags.permissions();
    tasks.spawn(runner.run());
    tasks.spawn(http::serve(listener, move |path| {
        let status = status.borrow();
        match path {
            "/metrics" => Some(Reply::metrics(metrics::render(&status, &permissions))),
            "/status" => Some(Reply::json(&*status)),
            "/readyz" => Some(Reply::probe(status.is_ready(), status.readiness_in_words())),
            "/healthz" => {
                let is_alive = Time::now().since(status.time) < 2 * HEARTBEAT;
                Some(Reply::probe(is_alive, format!("the last pass was at {}\n", status.time)))
            }
            _ => None,
        }
    }));

    let result = tasks.supervise(termination).await;
    // Stop writing before anyone else may start.
    drop(tasks);
    if let Some(election) = election {
        election.release().await;
    }
    result
}
