//! Plays a Thanos pod on loopback: its HTTP port with counters or badly, and its gRPC port as far as a probe goes.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::Duration,
};

use serde_json::json;

use crate::Namespace;

#[derive(Clone)]
pub enum Behaviour {
    /// The counters that are named here rise with every answer.
    Counting(&'static [Counter]),
    /// Sends a byte now and then.
    Slow,
    Endless,
    Garbage,
    Unauthorized,
    /// As Go's server answers plain HTTP.
    Tls,
    RedirectTo(SocketAddr),
}

#[derive(Clone, Copy)]
pub enum Counter {
    Taken,
    Forwarded,
    Failed,
}

#[derive(Clone)]
pub struct MetricsPage {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Clone)]
struct State {
    behaviour: Behaviour,
    counters: [u64; 3],
    config_hash: f64,
    padding_bytes: usize,
    lines: String,
    requests: usize,
    probe_delay: Duration,
}

impl MetricsPage {
    /// At an address of its own, on Thanos's usual ports.
    pub fn start(behaviour: Behaviour) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0x7f17_0001);
        let bind = || {
            let ip = std::net::Ipv4Addr::from_bits(NEXT.fetch_add(1, Ordering::Relaxed));
            Some((TcpListener::bind((ip, 10_902)).ok()?, TcpListener::bind((ip, 10_901)).ok()?))
        };
        let (listener, grpc) =
            std::iter::repeat_with(bind).take(10_000).flatten().next().expect("a free loopback address");
        let state = State {
            behaviour,
            counters: [0; 3],
            config_hash: 0.0,
            padding_bytes: 0,
            lines: String::new(),
            requests: 0,
            probe_delay: Duration::ZERO,
        };
        let page = Self { address: listener.local_addr().unwrap(), state: Arc::new(state.into()) };
        let server = page.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.answer(stream));
            }
        });
        let state = page.state.clone();
        thread::spawn(move || {
            for _hung_up_on in grpc.incoming() {
                let delay = state.lock().unwrap().probe_delay;
                thread::sleep(delay);
            }
        });
        page
    }

    pub fn delay_probes(&self, delay: Duration) {
        self.state.lock().unwrap().probe_delay = delay;
    }

    pub fn behave(&self, behaviour: Behaviour) {
        self.state.lock().unwrap().behaviour = behaviour;
    }

    pub fn load(&self, config_hash: f64) {
        self.state.lock().unwrap().config_hash = config_hash;
    }

    /// Adds this much of other metrics, as many tenants do.
    pub fn pad(&self, bytes: usize) {
        self.state.lock().unwrap().padding_bytes = bytes;
    }

    /// Adds these lines, in which `RISING` stands for a number that rises with every answer.
    pub fn show(&self, lines: &str) {
        self.state.lock().unwrap().lines = lines.into();
    }

    pub fn requests(&self) -> usize {
        self.state.lock().unwrap().requests
    }

    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        let State {
            behaviour,
            counters: [taken, forwarded, failed],
            config_hash,
            padding_bytes,
            lines,
            requests,
            ..
        } = {
            let mut state = self.state.lock().unwrap();
            state.requests += 1;
            if let Behaviour::Counting(rising) = state.behaviour {
                rising.iter().for_each(|&counter| state.counters[counter as usize] += 1);
            }
            state.clone()
        };
        let status = match behaviour {
            Behaviour::Unauthorized => "401 Unauthorized".into(),
            Behaviour::Tls => "400 Bad Request".into(),
            Behaviour::RedirectTo(other) => format!("302 Found\r\nLocation: http://{other}/metrics"),
            _ => "200 OK".to_owned(),
        };
        write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n")?;
        let filler = "prometheus_tsdb_head_series{tenant=\"one-of-very-many-tenants\"} 12345\n".repeat(1_000);
        match behaviour {
            Behaviour::Slow => loop {
                stream.write_all(b"#")?;
                thread::sleep(Duration::from_millis(200));
            },
            Behaviour::Endless => loop {
                stream.write_all(filler.as_bytes())?;
            },
            Behaviour::Garbage => stream.write_all(b"\x00\xff<html>grpc_server_handled_total{\n"),
            Behaviour::Unauthorized | Behaviour::Tls | Behaviour::RedirectTo(_) => Ok(()),
            Behaviour::Counting(_) => {
                for (side, code, value) in
                    [("client", "OK", forwarded), ("client", "Unavailable", failed), ("server", "OK", taken)]
                {
                    writeln!(
                        stream,
                        r#"grpc_{side}_handled_total{{grpc_code="{code}",grpc_method="RemoteWrite"}} {value}"#
                    )?;
                }
                writeln!(stream, "prometheus_tsdb_head_samples_appended_total {}", 100 * taken)?;
                (0..padding_bytes.div_ceil(filler.len()))
                    .try_for_each(|_| stream.write_all(filler.as_bytes()))?;
                writeln!(stream, "{}", lines.replace("RISING", &requests.to_string()))?;
                writeln!(stream, "thanos_receive_config_hash {config_hash:e}")
            }
        }
    }
}

impl Namespace<'_> {
    /// Gives a pod that exists this IP address.
    pub fn place(&self, pod: &str, address: SocketAddr) {
        let ip = address.ip().to_string();
        self.patch(&format!("pods/{pod}/status"), json!({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}}));
    }
}
