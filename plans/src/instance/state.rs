//! What follows from the list of obligations: what waits for what, and whether the instance has converged.

use serde::{Deserialize, Serialize};

use super::{
    Delta, Head, Inheritance, Instance, Obligation, ObligationEvent, Progress, Role, Shortfall, Standing,
    Work,
};

/// Whether an instance is what it was asked to be. A plan that was only asked for by name, such as a
/// backup, has no bearing on it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum State {
    /// Every plan that the desired revision calls for has completed.
    Converged,
    /// One of those plans failed or was cancelled, and has not been made good.
    Failed,
    /// Some of those plans have yet to complete, and none stands failed.
    #[default]
    InProgress,
}

impl Head {
    /// The one judgement of success. Every exit status, table, condition and metric derives from it.
    pub fn state(&self) -> State {
        if self.failures().next().is_some() {
            State::Failed
        } else if self.required().next().is_some() {
            State::InProgress
        } else {
            State::Converged
        }
    }

    /// The required plans that stand failed.
    pub fn failures(&self) -> impl Iterator<Item = &Shortfall> {
        self.required().filter_map(Obligation::shortfall)
    }

    pub fn required(&self) -> impl Iterator<Item = &Obligation> {
        self.obligations.iter().filter(|obligation| obligation.is_required())
    }

    pub fn obligation(&self, id: u64) -> Option<&Obligation> {
        self.obligations.iter().find(|obligation| obligation.id == id)
    }

    /// The work that must complete before any other change can be carried out.
    pub fn owed(&self) -> Option<&Work> {
        let owed = self.obligations.iter().filter(|obligation| obligation.is_owed());
        owed.min_by_key(|obligation| stage(obligation)).map(|obligation| &obligation.work)
    }

    /// Whether an install or an upgrade has yet to complete.
    pub fn is_moving(&self) -> bool {
        self.obligations.iter().any(|obligation| obligation.role >= Role::Upgrade || obligation.is_hop())
    }

    /// The obligations whose turn it is, once no run is working. A hop takes no time, so it goes first.
    pub(super) fn ready(&self) -> impl Iterator<Item = &Obligation> {
        let ready = self.obligations.iter().filter(|obligation| {
            matches!(obligation.progress, Progress::Queued { .. })
                && self.prerequisites(obligation).next().is_none()
        });
        ready
            .clone()
            .filter(|obligation| obligation.is_hop())
            .chain(ready.filter(|obligation| !obligation.is_hop()))
    }

    fn prerequisites<'a>(&'a self, obligation: &'a Obligation) -> impl Iterator<Item = &'a Obligation> {
        self.obligations
            .iter()
            .filter(move |other| other.id != obligation.id && must_follow(obligation, other))
    }

    /// The failure that keeps an obligation from ever getting its turn, if there is one. It searches the
    /// prerequisites, and theirs in turn.
    pub(super) fn blocker<'a>(&'a self, obligation: &'a Obligation) -> Option<&'a Shortfall> {
        let mut seen = vec![obligation];
        let mut next = 0;
        while let Some(&waiting) = seen.get(next) {
            next += 1;
            for prerequisite in self.prerequisites(waiting) {
                // An overtaken obligation goes by itself, when the others have completed.
                if let Some(shortfall) = prerequisite.shortfall() {
                    if !is_overtaken(prerequisite) {
                        return Some(shortfall);
                    }
                } else if seen.iter().all(|known| known.id != prerequisite.id) {
                    seen.push(prerequisite);
                }
            }
        }
        None
    }

    /// Draws the consequences of a change to the list.
    fn reconsider(&mut self) {
        let only_overtaken_remain =
            self.required().all(|obligation| is_overtaken(obligation) || obligation.work == Work::Prune);
        if only_overtaken_remain {
            self.obligations.retain(|obligation| !is_overtaken(obligation));
        }
        let has_failure = self.failures().next().is_some();
        for index in 0..self.obligations.len() {
            let is_blocked = has_failure && self.blocker(&self.obligations[index]).is_some();
            self.obligations[index].on(if is_blocked {
                ObligationEvent::Hold
            } else {
                ObligationEvent::Release
            });
        }
        // The next hop may have to wait for a window, and what has been reached so far counts meanwhile.
        let is_between_hops = self.required().any(Obligation::is_hop)
            && self.required().all(|obligation| obligation.is_hop() || obligation.work == Work::Prune);
        if is_between_hops {
            self.converged_revision = Some(self.revision.number);
        }
        if self.state() == State::Converged && self.life == super::Life::Installed {
            self.converged_revision = Some(self.revision.number);
            if self.inheritance == Inheritance::Fresh {
                self.inheritance = Inheritance::Settled;
            }
        }
    }
}

impl Instance {
    /// Every change to the obligations ends with this.
    pub fn reconsider(&mut self, delta: &mut Delta) {
        self.head_mut(delta).reconsider();
        if self.head.converged_revision == Some(self.head.revision.number) {
            self.last_converged = None;
        }
    }

    /// Whether a run is unfinished, or an obligation could start, now or in a window.
    pub fn has_work(&self) -> bool {
        self.unfinished_runs().next().is_some() || self.head.ready().next().is_some()
    }
}

fn is_overtaken(obligation: &Obligation) -> bool {
    matches!(obligation.progress, Progress::Failed { standing: Standing::Overtaken, .. })
}

/// The parts of an install or an upgrade go in this order.
fn stage(obligation: &Obligation) -> u8 {
    match obligation.work {
        Work::Adopt | Work::Undo(_) => 0,
        Work::MoveChildren => 2,
        _ => 1,
    }
}

/// Whether `obligation` may start only once `other` has completed.
fn must_follow(obligation: &Obligation, other: &Obligation) -> bool {
    match (&obligation.work, obligation.role) {
        (_, Role::Named) => false,
        // What is left over may still be serving, until every plan has made its replacement.
        (Work::Prune, _) => other.is_required() && other.work != Work::Prune,
        (Work::Hop(_), _) => {
            other.is_owed()
                || matches!(other.work, Work::Follow(_))
                || (other.is_hop() && other.id < obligation.id)
        }
        (Work::Undo(own), _) => other.is_owed() && matches!(&other.work, Work::Undo(it) if it.run > own.run),
        (_, Role::Install | Role::Upgrade) => other.is_owed() && stage(other) < stage(obligation),
        (_, Role::Change) => other.is_owed() || (obligation.after == Some(other.id) && !other.is_abandoned()),
    }
}
