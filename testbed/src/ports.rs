//! Ports for programs that cannot be handed a socket.

use std::{
    net::TcpListener,
    process,
    sync::atomic::{AtomicU32, Ordering},
};

/// Below the range from which the kernel picks, so that no connection takes the port before the program listens.
/// Each process starts at a place of its own.
pub fn free_port() -> u16 {
    const FIRST: u32 = 10_000;
    const COUNT: u32 = 20_000;
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let start = process::id() % 100 * (COUNT / 100);
    let next = || (FIRST + (start + TRIED.fetch_add(1, Ordering::Relaxed)) % COUNT).try_into().unwrap();
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
