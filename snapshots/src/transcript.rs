//! The lines of a scenario, in the order in which things happened.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use phaseline::upgrades::{Change, Proposal};
use phaseline::{News, Notice, Notices, Status};
use tokio::sync::Notify;
use tokio::time::Instant;

/// From what every cluster must agree on, down to what only the full transcript shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Heading,
    Outcome,
    Reason,
    Routine,
}

struct Line {
    at: Duration,
    weight: Weight,
    text: String,
    /// Words that may differ between clusters.
    detail: String,
}

pub struct Transcript {
    origin: Instant,
    state: Mutex<State>,
    pub grown: Notify,
}

#[derive(Default)]
struct State {
    lines: Vec<Line>,
    notices: Option<Notices>,
}

impl Transcript {
    pub fn new() -> Self {
        Self { origin: Instant::now(), state: Mutex::default(), grown: Notify::new() }
    }

    /// The time that the engine is to believe, such that its notices count from the start.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.origin.elapsed()
    }

    /// Notices are taken in before anything else is written or read, which keeps the order true.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(notice) = state.notices.as_mut().and_then(Notices::try_next) {
            state.lines.push(line(notice));
        }
        state
    }

    pub fn listen(&self, notices: Notices) {
        self.state().notices = Some(notices);
    }

    pub fn add(&self, weight: Weight, text: impl Into<String>, detail: impl Into<String>) {
        self.state().lines.push(Line {
            at: self.origin.elapsed(),
            weight,
            text: text.into(),
            detail: detail.into(),
        });
        self.grown.notify_waiters();
    }

    /// Whether a line since the last heading holds this text.
    pub fn has_under_the_last_heading(&self, text: &str) -> bool {
        let state = self.state();
        let mut lately = state.lines.iter().rev().take_while(|line| line.weight != Weight::Heading);
        lately.any(|line| format!("{}{}", line.text, line.detail).contains(text))
    }

    pub fn render(&self, lightest: Weight) -> String {
        let render = |Line { at, weight, text, detail }: &Line| match weight {
            Weight::Heading => format!("\n# {text}\n"),
            _ => format!("{:8.3}  {text}{}\n", at.as_secs_f64(), detail.replace('\n', "\n            ")),
        };
        self.state()
            .lines
            .iter()
            .filter(|line| line.weight <= lightest)
            .map(render)
            .collect::<String>()
            .trim_start()
            .to_owned()
    }

    /// The outcomes under each heading, sorted, since concurrent work has no fixed order in real time.
    pub fn outcomes(&self) -> Vec<String> {
        let state = self.state();
        let sections = state.lines.chunk_by(|_, next| next.weight != Weight::Heading);
        let sorted = sections.flat_map(|section| {
            let mut lines: Vec<_> = section.iter().filter(|line| line.weight <= Weight::Outcome).collect();
            lines.sort_by_key(|line| (line.weight, &line.text));
            lines
        });
        sorted.map(|line| line.text.clone()).collect()
    }
}

fn line(notice: Notice) -> Line {
    let at = SystemTime::from(notice.at).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let mut text = notice.to_string();
    let (weight, message) = match &notice.news {
        News::Transition { status: Status::Pending, .. } => (Weight::Reason, None),
        News::Transition { message, .. } if notice.path.len() == 1 => (Weight::Outcome, message.as_ref()),
        News::Transition { message: None, .. } | News::Removed(_) => (Weight::Routine, None),
        _ => (Weight::Reason, None),
    };
    let detail = text.split_off(text.len() - message.map_or(0, |message| message.len() + " ()".len()));
    Line { at, weight, text, detail }
}

/// Without its id, which differs from one telling to the next.
pub fn describe(proposal: &Proposal) -> String {
    let change = |Change { instance, from, hops, size, children, plans, .. }: &Change| {
        let version = |version: &Option<String>| version.clone().unwrap_or("none".into());
        let children = children.iter().map(|child| {
            format!(", child {} {} -> {}", child.instance, version(&child.from), version(&child.to))
        });
        let plans: Vec<_> = plans.iter().map(|run| format!("{} {}", run.instance, run.plan)).collect();
        format!(
            "{instance} {from} -> {} ({size}{}) [{}]",
            hops.join(" -> "),
            children.collect::<String>(),
            plans.join(", ")
        )
    };
    let changes: Vec<_> = proposal.changes.iter().map(change).collect();
    let obstacle = proposal.obstacle.iter().map(|obstacle| format!("; obstacle: {obstacle}"));
    format!(
        "proposal: {}; because {}{}",
        changes.join(", then "),
        proposal.reason,
        obstacle.collect::<String>()
    )
}
