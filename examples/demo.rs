//! Plays two stories against a real control plane: a scale-up from 15 to 18, and a pod that flaps.
//!
//! `cargo run --example demo`; with `-- --keep` the cluster stays up afterwards.

use std::{
    env,
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

use testbed::{ControlPlane, Daemon, History, Namespace, Program, eventually, pods, stateful_set, tools};

/// Cargo builds no binary for an example, so the demo runs itself again as the controller.
const AS_CONTROLLER: &str = "DEMO_AS_CONTROLLER";
/// The two delays are 5s and 30s by default.
const FLAGS: &str =
    "--allow-only-ready-replicas --replication-factor=3 --scale-timeout=2s --removal-delay=5s";

struct Stage<'a> {
    namespace: &'a Namespace<'a>,
    controller: Daemon,
    history: History,
    began: Instant,
}

fn main() -> ExitCode {
    if env::var_os(AS_CONTROLLER).is_some() {
        return thanos_receive_controller::run();
    }
    let keep = match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => false,
        [flag] if flag == "--keep" => true,
        _ => {
            eprintln!("usage: cargo run --example demo [-- --keep]");
            return ExitCode::from(2);
        }
    };

    println!("Starting etcd, kube-apiserver and the StatefulSet controller on loopback.");
    let plane = ControlPlane::start();
    let namespace = plane.namespace();
    namespace.deploy(&stateful_set("receive", 15));
    println!("Starting the controller with {FLAGS}");
    let mut command = Program(env::current_exe().unwrap()).command(&format!("{} {FLAGS}", namespace.flags()));
    let history = namespace.history();
    let controller = Daemon::spawn(&namespace, command.env(AS_CONTROLLER, "1"));
    let stage = Stage { namespace: &namespace, controller, history, began: Instant::now() };
    println!(
        "\nOne sign a pod:  # in the ring   ! in the ring, unready   o Ready, waiting   . unready, not in \
         the ring"
    );

    stage.scale_up();
    stage.flap();
    println!("\nThe ring changed {} times after its first write.", stage.history.versions().len() - 1);
    if keep {
        stage.stay_up();
    }
    ExitCode::SUCCESS
}

impl Stage<'_> {
    fn scale_up(&self) {
        println!("\nFrom 15 to 18 replicas");
        self.ring_becomes(&pods("receive", 0..15), "the ring starts with 15 members");
        self.namespace.scale("receive", 18);
        self.when("receive-17", "unavailable", "scaled to 18; no new pod is Ready, so none is listed");
        for pod in ["receive-17", "receive-15"] {
            self.namespace.ready(pod);
            self.when(pod, "batching", &format!("{pod} is Ready, and waits for the others"));
        }
        self.namespace.ready("receive-16");
        self.when("receive-16", "settling", "receive-16 is Ready too");
        self.ring_becomes(&pods("receive", 0..18), "all three join in one write");
    }

    fn flap(&self) {
        const POD: &str = "receive-7";
        println!("\nA pod that flaps");
        for _ in 0..2 {
            self.namespace.unready(POD);
            self.when(POD, "tolerated", "receive-7 fails its probe");
            sleep(Duration::from_millis(800));
            self.namespace.ready(POD);
            self.when(POD, "healthy", "it is back; the blip cost nothing");
            sleep(Duration::from_millis(800));
        }
        let all = pods("receive", 0..18);
        let others: Vec<_> = all.iter().filter(|pod| *pod != POD).cloned().collect();
        self.namespace.unready(POD);
        self.when(POD, "tolerated", "it fails again, and stays down");
        self.ring_becomes(&others, "its downtime adds up to the removal delay: it leaves");
        self.namespace.ready(POD);
        self.ring_becomes(&all, "it has been Ready for 2s: it returns");
        self.namespace.unready(POD);
        self.ring_becomes(&others, "down for the whole delay again: it leaves");
        self.namespace.ready(POD);
        self.when(POD, "probation", "Ready again, but this time it must stay so for a minute");
    }

    fn when(&self, pod: &str, reason: &str, caption: &str) {
        eventually(caption, || self.controller.pod(pod, "reason") == reason);
        self.show("     ", caption);
    }

    fn ring_becomes(&self, members: &[String], caption: &str) {
        self.history.await_members(members);
        eventually(caption, || self.controller.status()["rings"][0]["members"] == members.len());
        self.show("WRITE", caption);
    }

    fn show(&self, mark: &str, caption: &str) {
        let ring = &self.controller.status()["rings"][0];
        let sign = |pod: &serde_json::Value| match (pod["state"] == "pending", pod["pod"] == "available") {
            (false, true) => '#',
            (false, false) => '!',
            (true, true) => 'o',
            (true, false) => '.',
        };
        let signs: String = ring["pods"].as_array().unwrap().iter().map(sign).collect();
        let seconds = self.began.elapsed().as_secs_f32();
        println!("{seconds:5.1}s  {signs:<18}  ring {}  {mark}  {caption}", ring["members"]);
    }

    fn stay_up(&self) {
        let kubectl = format!("{} -n {}", tools::find("kubectl").display(), self.namespace.name);
        let ready = r#"{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}"#;
        println!(
            "\nThe cluster stays up until Ctrl-C. No kubelet runs, so pods are Ready when you say so:\n"
        );
        println!("  export KUBECONFIG={}", self.namespace.plane.path("admin").display());
        println!("  {kubectl} scale statefulset receive --replicas=19");
        println!("  {kubectl} patch pod receive-18 --subresource=status -p '{ready}'");
        println!("  {kubectl} describe configmap generated");
        println!("  cargo run -q -- status --url={}", self.controller.address());
        loop {
            std::thread::park();
        }
    }
}
