//! What the leader has found out about the members, which `wait` cannot see for itself.

use std::time::Duration;

use crate::{
    cli::{
        Invocation,
        commands::{
            discovery::{Daemon, Site, daemons_in},
            leader, terminal,
        },
    },
    status::Status,
    time::Time,
};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(2);

pub struct LeaderStatus<'a> {
    site: &'a Site,
    /// As it was typed.
    invocation: &'a Invocation,
    /// The controller's pods, once those of the site may have been replaced.
    daemons: Option<Vec<Daemon>>,
    asked_at: Time,
    leader: LeaderContact,
}

enum LeaderContact {
    NeverReached,
    Reached(Box<Status>),
    /// Its successor may know of an unreachable member.
    Lost(String),
}

impl<'a> LeaderStatus<'a> {
    pub fn new(site: &'a Site, invocation: &'a Invocation) -> Self {
        Self { site, invocation, daemons: None, asked_at: Time::EPOCH, leader: LeaderContact::NeverReached }
    }

    /// Asks, unless the last answer is recent and from after `not_before`.
    pub async fn refresh(&mut self, not_before: Option<Time>) {
        let site = self.site;
        let now = Time::now();
        let is_guarded =
            site.daemons.first().is_some_and(|daemon| daemon.flags.get("manage-disruptions") == Some("true"));
        if !is_guarded || (now < self.asked_at + ASK_AGAIN_AFTER && Some(self.asked_at) > not_before) {
            return;
        }
        let is_first = std::mem::replace(&mut self.asked_at, now) == Time::EPOCH;
        let answer = leader::ask(&site.home, self.daemons.as_ref().unwrap_or(&site.daemons)).await;
        match (answer, &self.leader) {
            (Ok(status), _) if status.stale_since.is_none() && !status.is_starting => {
                self.leader = LeaderContact::Reached(status.into())
            }
            (Ok(_), _) => self.leader = LeaderContact::Lost("it cannot see the cluster".into()),
            (Err(why), LeaderContact::NeverReached) if is_first => {
                terminal::note(&format!(
                    "note: cannot ask the controller itself, so the timer decides: {why}"
                ));
            }
            (Err(_), LeaderContact::NeverReached) => {}
            (Err(why), _) => {
                self.leader = LeaderContact::Lost(why);
                self.daemons = daemons_in(&site.home, self.invocation).await.ok().or(self.daemons.take());
            }
        }
    }

    pub fn status(&self) -> Option<&Status> {
        if let LeaderContact::Reached(status) = &self.leader { Some(status) } else { None }
    }

    pub fn complaint(&self) -> Option<String> {
        let LeaderContact::Lost(why) = &self.leader else { return None };
        Some(format!("the controller cannot be asked whether writes arrive: {why}"))
    }
}
