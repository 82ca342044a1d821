//! What has happened between two states of an instance. A process that follows another's run sees only its
//! states, and tells of the transitions from these.

use super::{Instance, News, Notice, RunRecord};
use crate::run::{Part, Status};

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
        let standing = |record: &Self, part| (record.run.status(part), record.run.message(part));
        let plan_before = before.map_or((Status::Pending, None), |before| standing(before, Part::Plan));
        let plan_now = standing(self, Part::Plan);
        let mut transitions = Vec::new();
        if plan_before.0 != Status::InProgress && plan_now.0 == Status::InProgress {
            transitions.push((Part::Plan, (Status::InProgress, None)));
        }
        for slot in self.run.plan.slots() {
            let part = Part::Task(slot);
            // A loop that has got its items since has moved the slots behind it.
            let is_comparable = |before: &&Self| slot.number() < before.run.plan.slots().len();
            let was = before.filter(is_comparable).map(|before| standing(before, part));
            let now = standing(self, part);
            if now.0 != Status::Pending && was.as_ref() != Some(&now) {
                transitions.push((part, now));
            }
        }
        if plan_now != plan_before && self.run.ending().is_some() {
            transitions.push((Part::Plan, plan_now));
        }

        let is_new = |warning: &&String| before.is_none_or(|before| !before.warnings.contains(warning));
        let warnings =
            self.warnings.iter().filter(is_new).map(|text| (Part::Plan, News::Warning(text.clone())));
        let transitions = transitions
            .into_iter()
            .map(|(part, (status, message))| (part, News::Transition(status, message)));
        warnings.chain(transitions).map(|(part, news)| self.notice(part, news)).collect()
    }
}
