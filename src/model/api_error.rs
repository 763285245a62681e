//! Why a call failed, in a form that callers can branch on and operators can act on.

use std::{collections::BTreeSet, fmt, time::Duration};

use super::permission::{Permission, Resource, how_to_grant};
use crate::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub call: Permission,
    /// `namespace` or `namespace/name`.
    pub object: String,
    pub kind: ApiErrorKind,
    /// When calls of this kind began to fail.
    pub since: Time,
    /// What the Role is known to lack, if that is the cause.
    pub denied: BTreeSet<Permission>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ApiErrorKind {
    Refused {
        code: u16,
        message: String,
        retry_after: Duration,
    },
    /// No answer in time.
    Silence,
    /// The connection failed, or what came over it made no sense.
    Transport(String),
}

impl ApiError {
    pub fn new(call: Permission, object: String, kind: ApiErrorKind, now: Time) -> Self {
        // Admission policies and quotas answer 403 too, but only an authorizer has these words.
        let words = format!(" cannot {} resource ", call.verb);
        let is_denied =
            matches!(&kind, ApiErrorKind::Refused { code: 403, message, .. } if message.contains(&words));
        Self { call, object, kind, since: now, denied: is_denied.then_some(call).into_iter().collect() }
    }

    /// Takes the place of the error in `slot`, keeping the time at which the first began.
    pub fn raise(self, slot: &mut Option<Self>) {
        *slot = Some(Self { since: slot.as_ref().map_or(self.since, |first| first.since), ..self });
    }

    pub fn code(&self) -> Option<u16> {
        match self.kind {
            ApiErrorKind::Refused { code, .. } => Some(code),
            ApiErrorKind::Silence | ApiErrorKind::Transport(_) => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The object changed, or came to exist, after it was read.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn retry_after(&self) -> Duration {
        if let ApiErrorKind::Refused { retry_after, .. } = self.kind { retry_after } else { Duration::ZERO }
    }

    pub fn is_expired(&self) -> bool {
        self.code() == Some(410)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cannot {} in {}: ", self.call, self.object)?;
        match &self.kind {
            ApiErrorKind::Refused { code: 401, .. } => {
                write!(f, "the API server rejects the credentials; check the token")
            }
            ApiErrorKind::Refused { code, message, .. } => {
                write!(f, "the API server answered {code}, {message}")
            }
            ApiErrorKind::Silence if self.call.resource == Resource::PodProxy => {
                write!(f, "the pod does not answer")
            }
            ApiErrorKind::Silence => write!(f, "the API server does not answer; check it and the network"),
            ApiErrorKind::Transport(cause) => write!(f, "{cause}; check the API server and the network"),
        }?;
        if !self.denied.is_empty() {
            write!(f, "; {}", how_to_grant(&self.denied))?;
        }
        Ok(())
    }
}

impl std::error::Error for ApiError {}

#[cfg(test)]
impl ApiError {
    pub fn refusal(code: u16, retry_after: Duration) -> Self {
        Self::refusal_at(Time::EPOCH, code, retry_after)
    }

    pub fn refusal_at(since: Time, code: u16, retry_after: Duration) -> Self {
        let kind = ApiErrorKind::Refused { code, message: String::new(), retry_after };
        Self::new(Resource::ConfigMaps.to(super::permission::Verb::Update), String::new(), kind, since)
    }
}
