//! The HTTP port, as badly behaved clients use it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use crate::*;

/// Whatever the server says before it closes the connection.
fn answer(mut stream: TcpStream) -> String {
    stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    let mut answer = Vec::new();
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "the server kept the connection open");
    }
    String::from_utf8(answer).unwrap()
}

fn send(daemon: &Daemon, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(daemon.address()).unwrap();
    stream.write_all(request.as_bytes()).ok();
    stream
}

#[test]
fn slow_and_oversized_requests_keep_no_probe_out() {
    let ns = healthy(3);
    let (daemon, _) = running(&ns, READY_ONLY);
    let slow: Vec<_> = (0..100).map(|_| send(&daemon, "GET /healthz HTTP/1.1\r\nHost")).collect();
    assert_eq!(daemon.get("/healthz").0, 200);

    let oversized = send(&daemon, &format!("GET /healthz HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(100_000)));
    assert!(!answer(oversized).contains("200 OK"));
    assert_contains(
        &answer(send(&daemon, "POST /status HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n")),
        "405",
    );
    assert!(slow.into_iter().all(|stream| !answer(stream).contains("200 OK")));
    assert_eq!((daemon.get("/readyz").0, daemon.get("/debug/pprof").0), (200, 404));
}

#[test]
fn a_port_that_is_taken_is_named() {
    let ns = namespace();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let finished = program().run(&format!("{} --internal-addr={}", ns.flags(), taken.local_addr().unwrap()));
    assert_eq!(finished.code, 1);
    assert_contains(&finished.stderr, "choose another --internal-addr");
}
