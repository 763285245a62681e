//! What the ports on which a receiver takes writes show from outside.

use std::time::Duration;

/// Thanos's default.
pub const CAPNPROTO_PORT: u16 = 19_391;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WritePorts {
    pub grpc: u16,
    /// Only where routers use it.
    pub capnproto: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// Until the port's first byte or its hang-up. `None` if it took no connection.
    pub grpc: Option<Duration>,
    /// `None` if it was not tried.
    pub capnproto_connects: Option<bool>,
}
