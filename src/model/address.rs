//! How pods are named, and the addresses at which routers reach them.

use std::{fmt, num::NonZeroU16};

use crate::thanos::{Endpoint, EndpointFormat};

/// A StatefulSet's pod. It is displayed as the pod's name, and sorts in the order of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId<'a> {
    pub set: &'a str,
    pub ordinal: u32,
}

#[derive(Clone, Debug)]
pub struct Addressing {
    pub namespace: String,
    pub cluster_domain: String,
    pub port: NonZeroU16,
    pub capnproto_port: Option<NonZeroU16>,
    /// `None` leaves it to the published file.
    pub format: Option<EndpointFormat>,
}

/// The part of an address that comes from the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suffix<'a> {
    pub domain: &'a str,
    pub port: u16,
}

/// What look-ups say against `--cluster-domain`, where members are listed under another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DomainEvidence {
    /// The new names resolve, the old ones do not either, or this process looks nothing up.
    #[default]
    Lacking,
    Awaited,
    Against {
        old_domain: String,
    },
}

/// The addresses of a few available members, each as it is published and as the flags would have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LookUp {
    pub old_domain: String,
    pub addresses: Vec<[String; 2]>,
}

impl<'a> PodId<'a> {
    pub fn named(pod: &'a str) -> Option<Self> {
        let (set, ordinal) = pod.rsplit_once('-')?;
        let is_in_name = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-.".contains(&c);
        let is_plain = pod.bytes().all(is_in_name) && (ordinal == "0" || !ordinal.starts_with('0'));
        if is_plain { Some(Self { set, ordinal: ordinal.parse().ok()? }) } else { None }
    }
}

impl fmt::Display for PodId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.set, self.ordinal)
    }
}

impl Addressing {
    pub fn suffix(&self) -> Suffix<'_> {
        Suffix { domain: &self.cluster_domain, port: self.port.get() }
    }

    /// `host` is `HOSTNAME.SUBDOMAIN`.
    pub fn address(&self, host: &str, Suffix { domain, port }: Suffix) -> String {
        let dot = if domain.is_empty() { "" } else { "." };
        format!("{host}.{}.svc{dot}{domain}:{port}", self.namespace)
    }

    /// The reverse, for an address in this namespace.
    pub fn split<'a>(&self, address: &'a str) -> Option<(&'a str, Suffix<'a>)> {
        let (name, port) = address.rsplit_once(':')?;
        let (host, rest) = name.split_at(name.match_indices('.').nth(1)?.0);
        let rest = rest[1..].strip_prefix(&self.namespace)?.strip_prefix(".svc")?;
        let domain = if rest.is_empty() { rest } else { rest.strip_prefix('.')? };
        Some((host, Suffix { domain, port: port.parse().ok()? }))
    }

    /// The pod that `address` names, if it is one in this namespace.
    pub fn pod_at<'a>(&self, address: &'a str) -> Option<PodId<'a>> {
        let mut labels = address.split(['.', ':']);
        let (pod, _service) = (labels.next()?, labels.next()?);
        let is_host_name = pod.len() <= 63 && pod.starts_with(|c: char| c != '-');
        PodId::named(pod).filter(|_| is_host_name && labels.take(2).eq([self.namespace.as_str(), "svc"]))
    }

    pub fn pod_name_at<'a>(&self, address: &'a str) -> Option<&'a str> {
        self.pod_at(address).and(address.split('.').next())
    }

    pub fn endpoint(&self, address: &str, az: &str, format: EndpointFormat) -> Endpoint {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        Endpoint {
            address: address.into(),
            capnproto_address: self.capnproto_port.map(|port| format!("{host}:{port}")).unwrap_or_default(),
            az: az.into(),
            format,
            ..Endpoint::default()
        }
    }

    /// An endpoint that was written by hand, in the chosen format.
    pub fn reformat(&self, endpoint: &Endpoint, az: &str, format: EndpointFormat) -> Endpoint {
        match format {
            EndpointFormat::Object => Endpoint { az: az.into(), format, ..endpoint.clone() },
            EndpointFormat::String => self.endpoint(&endpoint.address, "", format),
        }
    }
}
