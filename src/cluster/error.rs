//! Why a call failed, in a form that callers can branch on and operators can act on.

use std::{fmt, time::Duration};

use super::{Permission, how_to_grant};
use crate::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub call: Permission,
    /// `namespace` or `namespace/name`.
    pub object: String,
    pub(super) failure: Failure,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Failure {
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

/// An error that has not gone away yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub since: Time,
    pub error: ApiError,
    /// What the Role is known to lack, if that is the cause.
    pub denied: Vec<Permission>,
}

impl ApiError {
    pub(super) fn code(&self) -> Option<u16> {
        match self.failure {
            Failure::Refused { code, .. } => Some(code),
            Failure::Silence | Failure::Transport(_) => None,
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

    pub(super) fn is_expired(&self) -> bool {
        self.code() == Some(410)
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused {
                code: status.code,
                retry_after: Duration::from_secs(status.details.map_or(0, |d| d.retry_after_seconds.into())),
                message: status.message,
            },
            // Each layer repeats the one below, and only the last says what happened.
            other => Self::Transport(anyhow::Error::new(other).root_cause().to_string()),
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cannot {} in {}: ", self.call, self.object)?;
        match &self.failure {
            Failure::Refused { code: 401, .. } => {
                write!(f, "the API server rejects the credentials; check the token")
            }
            Failure::Refused { code, message, .. } => write!(f, "the API server answered {code}, {message}"),
            Failure::Silence => write!(f, "the API server does not answer; check it and the network"),
            Failure::Transport(cause) => write!(f, "{cause}; check the API server and the network"),
        }
    }
}

impl std::error::Error for ApiError {}

impl Fault {
    /// Records `error` in `slot`, keeping the time at which the trouble began.
    pub fn raise(slot: &mut Option<Self>, error: ApiError, now: Time) -> &mut Self {
        let since = slot.as_ref().map_or(now, |fault| fault.since);
        let denied = error.is_forbidden().then_some(error.call).into_iter().collect();
        slot.insert(Self { since, error, denied })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.error)?;
        if !self.denied.is_empty() {
            write!(f, "; {}", how_to_grant(&self.denied))?;
        }
        Ok(())
    }
}
