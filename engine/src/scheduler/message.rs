//! What can be said to an actor, and what it answers.

use phaseline_plans::instance::{Instance, Note, Purpose, Refusal, Request};
use phaseline_plans::names::InstanceId;
use phaseline_plans::run::{Event, Ticket};
use tokio::sync::{mpsc, oneshot};

use super::view::View;
use crate::base::error::Error;

/// How to reach an actor.
#[derive(Clone)]
pub(super) struct Address {
    pub mailbox: mpsc::UnboundedSender<Message>,
    pub view: View,
}

pub(super) enum Message {
    Admit(Box<Submission>, oneshot::Sender<Result<Answer, Error>>),
    /// Run the instance's tasks from now on.
    Drive(oneshot::Sender<View>),
    /// The reply comes once all earlier messages are on disk.
    Observe(oneshot::Sender<View>),
    /// Another process has changed the instance, or has gone.
    Look,
    Event(Event),
    /// The reply comes once the note is on disk, and only if the attempt still counts.
    Note(Ticket, Note, Option<oneshot::Sender<()>>),
}

/// What applying a message has come to. Its sender is told once that is on disk.
pub(super) enum Handled {
    Answered(Answer),
    Done,
    /// It was a note of an attempt that no longer counts.
    Dropped,
}

impl Message {
    pub fn reply(self, handled: Handled, committed: Result<(), &Error>, view: &View) {
        match (self, handled) {
            (Self::Admit(_, reply), Handled::Answered(answer)) => {
                _ = reply.send(committed.map(|()| answer).map_err(Error::clone));
            }
            (Self::Drive(reply) | Self::Observe(reply), _) => _ = reply.send(view.clone()),
            (Self::Note(_, _, Some(reply)), Handled::Done) if committed.is_ok() => _ = reply.send(()),
            _ => {}
        }
    }
}

pub(crate) struct Submission {
    pub request: Request,
    pub expects: Expectation,
    /// Set the instance going, too.
    pub drive: bool,
}

/// The instance against which a request was decided. If it is no longer so, the decision must be made again.
#[derive(PartialEq, Eq)]
pub(crate) enum Expectation {
    /// The request means the same whatever has come before it.
    Anything,
    NoInstance,
    /// It is the instance with this UID, whatever it has been asked since.
    Uid(String),
    Generation {
        uid: String,
        generation: u64,
    },
}

impl Expectation {
    pub fn of(instance: Option<&Instance>) -> Self {
        match instance {
            Some(Instance { head, .. }) => {
                Self::Generation { uid: head.uid.clone(), generation: head.generation }
            }
            None => Self::NoInstance,
        }
    }

    pub fn holds_for(&self, instance: Option<&Instance>) -> bool {
        match self {
            Self::Anything => true,
            Self::Uid(uid) => instance.is_some_and(|instance| instance.head.uid == *uid),
            Self::NoInstance | Self::Generation { .. } => *self == Self::of(instance),
        }
    }
}

pub(crate) enum Answer {
    Accepted(Accepted),
    Refused(Refusal),
    /// The expectation does not hold, and nothing has changed.
    Stale,
}

pub(crate) struct Accepted {
    pub(super) id: InstanceId,
    pub(super) uid: String,
    /// The number of the stored receipt, if the request needed one.
    pub(super) number: Option<u64>,
    pub(super) plans: Vec<String>,
    /// The request is met once the instance is gone.
    pub(super) uninstalls: bool,
    pub(super) view: View,
}

impl Accepted {
    pub(super) fn new(instance: &Instance, number: Option<u64>, view: View) -> Self {
        let receipt = number.and_then(|number| instance.head.receipt(number));
        Self {
            id: instance.head.id.clone(),
            uid: instance.head.uid.clone(),
            number,
            plans: receipt.map(|receipt| receipt.plans.clone()).unwrap_or_default(),
            uninstalls: receipt.is_some_and(|receipt| receipt.purpose == Purpose::Uninstall),
            view,
        }
    }
}
