//! What has happened between two states of an instance. A process that follows another's run sees only its
//! states, and tells of the transitions from these.

use super::{Instance, News, Notice, RunRecord};
use crate::run::{Part, Status};

/// How a part of a run stands at one moment.
#[derive(PartialEq)]
struct Reading {
    status: Status,
    message: Option<String>,
}

impl Reading {
    fn of(status: Status) -> Self {
        Self { status, message: None }
    }
}

impl Instance {
    /// A part that has changed several times since `earlier` gets one notice, of how it stands now.
    pub fn notices_since(&self, earlier: Option<&Self>) -> Vec<Notice> {
        let earlier_runs = earlier.map_or(&[][..], |earlier| &earlier.recent_runs);
        let mut notices = Vec::new();
        for record in self.recent_runs.iter().filter(|record| !record.work.is_repair()) {
            let before = earlier_runs.iter().find(|before| before.run.id() == record.run.id());
            notices.extend(record.notices_since(before));
        }
        notices
    }
}

impl RunRecord {
    fn notices_since(&self, before: Option<&Self>) -> Vec<Notice> {
        let is_new = |warning: &&String| before.is_none_or(|before| !before.warnings.contains(warning));
        let warnings = self.warnings.iter().filter(is_new);
        let mut notices: Vec<_> =
            warnings.map(|text| self.notice(Part::Plan, News::Warning(text.clone()))).collect();
        let mut tell = |part, Reading { status, message }| {
            notices.push(self.notice(part, News::Transition(status, message)))
        };

        let plan_before = before.map_or(Reading::of(Status::Pending), |before| before.reading(Part::Plan));
        let plan_now = self.reading(Part::Plan);
        if plan_before.status != Status::InProgress && plan_now.status == Status::InProgress {
            tell(Part::Plan, Reading::of(Status::InProgress));
        }
        for slot in self.run.plan.slots() {
            let part = Part::Task(slot);
            // A loop that has got its items since has added slots, which the earlier state lacks.
            let has_the_slot = |before: &&Self| slot.number() < before.run.plan.slots().len();
            let was = before.filter(has_the_slot).map(|before| before.reading(part));
            let now = self.reading(part);
            if now.status != Status::Pending && was.as_ref() != Some(&now) {
                tell(part, now);
            }
        }
        if plan_now != plan_before && self.run.ending().is_some() {
            tell(Part::Plan, plan_now);
        }
        notices
    }

    fn reading(&self, part: Part) -> Reading {
        Reading { status: self.run.status(part), message: self.run.message(part) }
    }
}
