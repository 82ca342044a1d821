//! What a running task tells its instance, beside how it has ended.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Cause, Delta, Instance, News, Obligation, PipeRecord, Recorded, Repair, Role, Work};
use crate::chart::Release;
use crate::names::{ObjectKey, ObjectRef};
use crate::operator::{DEPLOY, UPGRADE};
use crate::run::{Part, Ticket};
use crate::time::Time;

#[derive(Clone, Debug)]
pub enum Note {
    /// These are about to be applied, or have been.
    Record(Vec<Recorded>),
    /// These are gone, or not ours.
    Forget(Vec<ObjectKey>),
    /// These outputs of a Pipe were made from this.
    Pipe(Vec<ObjectKey>, PipeRecord),
    ChildAdded(String),
    ChildRemoved(String),
    NamespaceCreated,
    /// The task found its Job or Pipe done, by this run if that is known.
    Reused(Option<u64>),
    /// An adoption found nothing, so `deploy` has to run after all.
    NothingAdopted,
    /// An adoption has found a chart's objects running, so the plan that follows must be `upgrade`.
    ChartAdopted,
    /// The run renders its chart with this.
    Release(Arc<Release>),
    /// What the task's kind wants to find in its next attempt.
    Keep(Option<Arc<Value>>),
    /// No descendant forbids the rollback that the policy asks for.
    RollBack,
    /// Something forbids it, for this reason.
    NoRollback(String),
    /// An object that had drifted has been applied again, or could not be.
    Repaired(Repair),
    Warning(String),
    Removed(ObjectRef),
    /// The removal leaves these in place.
    Kept(Vec<ObjectRef>),
    /// The removal of a child leaves these in place, or is expected to. They also count as [`Kept`](Self::Kept).
    LeftByChild(Vec<ObjectRef>),
    /// The removal no longer expects these to stay.
    NotKept(Vec<ObjectRef>),
}

impl Instance {
    /// Takes a note from an attempt, and tells whether that attempt still counts.
    pub fn note(&mut self, ticket: Ticket, note: Note, now: Time, delta: &mut Delta) -> bool {
        let Some(record) = self.recent_runs.last_mut().filter(|record| record.run.is_running(ticket)) else {
            return false;
        };
        let obligation = record.obligation;
        match note {
            Note::Record(entries) => {
                if !self.inputs.contains_key(&ticket.run) {
                    Arc::make_mut(&mut self.inputs).insert(ticket.run, record.stored_inputs());
                    delta.inputs.insert(ticket.run);
                }
                for entry in entries {
                    let key = entry.object.key();
                    if self.inventory.record(entry) {
                        delta.objects.insert(key);
                    }
                }
                // The desired revision may no longer want what a run of an earlier one applies.
                delta.recheck_leftovers |= record.revision.number != self.head.revision.number;
            }
            Note::Forget(keys) => {
                for key in keys {
                    if self.pipes.remove_mut(&key) {
                        delta.pipes.insert(key.clone());
                    }
                    if self.inventory.remove(&key) {
                        delta.objects.insert(key);
                    }
                }
            }
            Note::Pipe(outputs, made_from) => {
                for key in outputs {
                    self.pipes.insert_mut(key.clone(), made_from.clone());
                    delta.pipes.insert(key);
                }
            }
            Note::ChildAdded(name) if self.head.children.contains(&name) => {}
            Note::ChildAdded(name) => self.head_mut(delta).children.push(name),
            Note::ChildRemoved(name) => self.head_mut(delta).children.retain(|child| *child != name),
            Note::NamespaceCreated => self.head_mut(delta).create_namespace = false,
            Note::Reused(run) => {
                Arc::make_mut(&mut record.reused).insert(ticket.slot.number(), run);
                delta.parts.insert((ticket.run, Part::Plan));
            }
            Note::NothingAdopted => self.deploy_after(obligation, delta),
            Note::ChartAdopted => {
                let is_deploy =
                    |it: &&mut Obligation| it.role == Role::Install && it.work == Work::Plan(DEPLOY.into());
                for deploy in self.head_mut(delta).obligations.iter_mut().filter(is_deploy) {
                    deploy.work = Work::Plan(UPGRADE.into());
                }
            }
            Note::Release(release) => {
                record.release = Some(release);
                Arc::make_mut(&mut self.inputs).insert(ticket.run, record.stored_inputs());
                delta.inputs.insert(ticket.run);
            }
            Note::Keep(note) => record.edit_memo(ticket.slot.number(), delta, |memo| memo.note = note),
            Note::RollBack => {
                let record = record.clone();
                if let Err(refusal) = self.remedy(&record, now, delta) {
                    self.note(ticket, Note::NoRollback(refusal.to_string()), now, delta);
                }
            }
            // The run that has failed is the one that stays in the status.
            Note::NoRollback(reason) => {
                if let Some(failed) = self.recent_runs.iter_mut().rfind(|record| record.work.is_in_history())
                {
                    failed.warn(Part::Plan, format!("it is not rolled back: {reason}"), delta);
                }
            }
            Note::Repaired(repair) => self.record_a_repair(repair, delta),
            Note::Warning(text) => record.warn(Part::Task(ticket.slot), text, delta),
            Note::Removed(object) => {
                delta.notices.push(record.notice(Part::Task(ticket.slot), News::Removed(object)))
            }
            Note::Kept(objects) | Note::LeftByChild(objects) | Note::NotKept(objects)
                if objects.is_empty() => {}
            Note::Kept(objects) => self.add_kept(obligation, objects, delta),
            Note::LeftByChild(objects) => {
                self.head_mut(delta).left_behind.extend(objects.iter().cloned());
                self.add_kept(obligation, objects, delta);
            }
            Note::NotKept(objects) => self.remove_kept(obligation, objects.into_iter().collect(), delta),
        }
        true
    }

    fn add_kept(&mut self, removal: u64, objects: Vec<ObjectRef>, delta: &mut Delta) {
        if let Some(removal) = self.head_mut(delta).obligations.iter_mut().find(|it| it.id == removal) {
            removal.kept.extend(objects);
            removal.kept.sort();
            removal.kept.dedup();
        }
    }

    fn remove_kept(&mut self, removal: u64, objects: BTreeSet<ObjectRef>, delta: &mut Delta) {
        let head = self.head_mut(delta);
        head.left_behind.retain(|object| !objects.contains(object));
        if let Some(removal) = head.obligations.iter_mut().find(|it| it.id == removal) {
            removal.kept.retain(|object| !objects.contains(object));
        }
    }

    fn deploy_after(&mut self, adoption: u64, delta: &mut Delta) {
        let work = Work::Plan(DEPLOY.to_owned());
        let Some(adoption) = self.head.obligation(adoption).cloned() else { return };
        if self.head.obligations.iter().any(|it| it.role == Role::Install && it.work == work) {
            return;
        }
        let head = self.head_mut(delta);
        let deploy = Obligation::new(head.next_obligation, work, Role::Install, Cause::Install);
        head.next_obligation += 1;
        head.obligations.push(Obligation {
            requests: adoption.requests,
            permissions: adoption.permissions,
            ..deploy
        });
    }
}
