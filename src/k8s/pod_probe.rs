//! Knocks at a receiver's write ports. It sends no request, so it needs no certificate and leaves no line in a log.

use std::{
    io::{Read, Write},
    net::{IpAddr, TcpStream},
    time::{Duration, Instant},
};

use crate::thanos::{Probe, WritePorts};

/// For the connection, and again for the answer.
const DEADLINE: Duration = Duration::from_secs(2);
/// A gRPC server answers it with its settings, and one with TLS hangs up. Either needs the process to run.
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// It runs on a thread of its own, so that no step of the loop adds to the time.
pub async fn probe(ip: IpAddr, ports: WritePorts) -> Option<Probe> {
    let knock = move || Probe {
        grpc: time_to_answer(ip, ports.grpc),
        capnproto_connects: ports.capnproto.map(|port| connect(ip, port).is_some()),
    };
    tokio::task::spawn_blocking(knock).await.ok()
}

fn connect(ip: IpAddr, port: u16) -> Option<TcpStream> {
    TcpStream::connect_timeout(&(ip, port).into(), DEADLINE).ok()
}

fn time_to_answer(ip: IpAddr, port: u16) -> Option<Duration> {
    let began = Instant::now();
    let mut stream = connect(ip, port)?;
    stream.set_read_timeout(Some(DEADLINE)).ok()?;
    // Only the time counts, and not how it ends.
    stream.write_all(HTTP2_PREFACE).and_then(|()| stream.read(&mut [0])).ok();
    Some(began.elapsed())
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpListener};

    use super::*;

    const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

    #[test]
    fn a_port_that_is_silent_takes_the_whole_deadline_and_a_closed_one_has_no_time() {
        let silent = TcpListener::bind((LOOPBACK, 0)).unwrap();
        assert!(time_to_answer(LOOPBACK, silent.local_addr().unwrap().port()) > Some(DEADLINE / 2));
        assert_eq!(time_to_answer(LOOPBACK, 0), None);
    }
}
