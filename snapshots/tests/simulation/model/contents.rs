//! What each object must be like.
//!
//! Once a task is complete, its object is as that task rendered it. It may be otherwise only through
//! what has begun since: another use of the task, a stranger's edit, or a takeover or a prune that
//! was allowed. Each of those adds exactly what it leaves to the list of what may be found.

use phaseline::ObjectRef;

use super::revisions::Revision;
use super::runs::Run;
use super::{Instance, Model, Verdict, demand};
use crate::packages::Task;
use crate::parts::{self, Inputs, Part};

#[derive(Debug)]
pub struct Expectation {
    source: Source,
    object: ObjectRef,
    /// `None` if the instance is to have no such object.
    content: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    /// A task that has started, and may not have written anything yet.
    Started {
        run: u64,
        slot: usize,
    },
    Completed {
        run: u64,
    },
    SomebodyElse,
}

impl Instance {
    pub(super) fn inputs<'a>(&'a self, revision: &'a Revision) -> Inputs<'a> {
        let (namespace, name) = self.owner.split_once('/').unwrap();
        let version = revision.blueprint.version;
        Inputs { namespace, name, version, v: revision.value("V"), w: revision.value("W"), now: 0 }
    }

    pub(super) fn inputs_of<'a>(&'a self, run: &'a Run) -> Inputs<'a> {
        let mut inputs = self.inputs(self.revision(run.row.revision));
        inputs.now = run.row.started_at / 1000;
        if let Some(v) = run.row.overrides.get("V") {
            inputs.v = v;
        }
        inputs
    }
}

impl Model {
    /// A task is about to run, for the first time or again.
    pub(super) fn expect_task(&mut self, owner: &str, id: u64, slot: usize) {
        let instance = &self.instances[owner];
        let run = &instance.runs[&id];
        let inputs = instance.inputs_of(run);
        let source = Source::Started { run: id, slot };
        let applied = |part: Part| Expectation {
            source,
            object: part.object(&inputs),
            content: Some(part.content(&inputs)),
        };
        let mut expected = Vec::new();
        match run.slots()[slot].task {
            Task::Apply(Part::Job | Part::Migration | Part::Brief) => {}
            Task::Apply(part) => {
                expected.push((part, applied(part)));
                let note = run.slots().iter().position(|slot| slot.task == Task::Apply(Part::Note));
                match note {
                    Some(note) if part.is_web() && run.has_completed(note) => {
                        self.tally.count("tasks resumed after a later one wrote their object");
                    }
                    Some(_) if part.is_web() => expected.push((Part::Note, applied(Part::Draft))),
                    _ => {}
                }
            }
            Task::Toggle(part) if instance.revision(run.row.revision).is_on() => {
                expected.push((part, applied(part)))
            }
            Task::Toggle(part) => {
                if part == Part::Kept || self.has_tenants(&part.object(&inputs), instance) {
                    // It stays as it is, with any edit that a stranger has made.
                    let live = self.live(&part.object(&inputs));
                    let content = live.as_ref().map(|live| parts::content(live).to_owned());
                    expected.push((part, Expectation { content, ..applied(part) }));
                }
                expected.push((part, Expectation { content: None, ..applied(part) }));
            }
            Task::Probe | Task::Pipe | Task::Child(_) | Task::Backup(_) => {}
        }
        let has_own_values = !run.row.overrides.is_empty();
        let instance = self.instance_mut(owner);
        for (part, expectation) in expected {
            if part == Part::Dated && !has_own_values {
                instance.dated.insert(expectation.object.clone());
            }
            instance.expected.entry(part).or_default().push(expectation);
        }
    }

    /// A task is complete, so what came before its last start no longer accounts for anything.
    pub(super) fn rely_on_task(&mut self, owner: &str, id: u64, slot: usize) {
        let instance = self.instance_mut(owner);
        let (Task::Apply(part) | Task::Toggle(part)) = instance.runs[&id].slots()[slot].task else { return };
        let Some(expected) = instance.expected.get_mut(&part) else { return };
        let is_own = |it: &Expectation| it.source == Source::Started { run: id, slot };
        let Some(last) = expected.iter().rposition(is_own) else { return };
        let first = expected[..last].iter().rposition(|it| !is_own(it)).map_or(0, |other| other + 1);
        expected.drain(..first);
        expected.retain(|it| is_own(it) || it.source == Source::SomebodyElse);
        expected[0].source = Source::Completed { run: id };
    }

    /// Something other than a task of `owner` has left the object with this content.
    pub(super) fn excuse(&mut self, owner: &str, object: &ObjectRef, content: Option<&str>) {
        let Some(instance) = self.instances.get_mut(owner) else { return };
        for expected in instance.expected.values_mut() {
            if expected.iter().any(|it| it.object == *object) {
                let content = content.map(str::to_owned);
                expected.push(Expectation { source: Source::SomebodyElse, object: object.clone(), content });
            }
        }
    }

    pub(super) fn check_contents(&self, instance: &Instance) -> Verdict {
        for (part, expected) in &instance.expected {
            let Source::Completed { run } = expected[0].source else { continue };
            // A Toggle leaves a Namespace in place if it cannot learn what that holds.
            if *part == Part::Space
                && self.was_refused_a_list
                && expected.iter().any(|it| it.content.is_none())
            {
                continue;
            }
            let found = |object: &ObjectRef| {
                let live = if self.is_held_by(object, instance) { self.live(object) } else { None };
                live.map(|live| parts::content(&live).to_owned())
            };
            let Some(met) = expected.iter().find(|it| found(&it.object) == it.content) else {
                let Expectation { object, content, .. } = &expected[0];
                let found = found(object);
                return Err(format!(
                    "{} has {found:?} in {object}, where run {run} calls for {content:?}",
                    instance.owner
                ));
            };
            self.tally.count("objects against their revision");
            self.tally.count_if(met.source == Source::SomebodyElse, "objects that somebody else changed");
            self.tally.count_if(matches!(part, Part::Note | Part::Dated), "objects that use now");
            let has_own_values = instance.runs[&run].row.overrides.contains_key("V");
            self.tally.count_if(has_own_values, "objects with one-run values");
        }
        Ok(())
    }

    /// A Job has succeeded. That of an upgrade or a backup has run in that very run.
    pub(super) fn check_job(&self, instance: &Instance, run: &Run, part: Part) -> Verdict {
        if part == Part::Brief {
            self.tally.count("Jobs that remove themselves");
            // It is still there if the cluster has refused to let it go.
            let live = self.live(&part.object(&instance.inputs_of(run))).unwrap_or_default();
            let has_succeeded =
                run.has_seen_brief_job || live["status"]["conditions"][0]["type"] == "Complete";
            return demand(has_succeeded, || "its Job was not seen to succeed".into());
        }
        if !matches!(part, Part::Job | Part::Migration) {
            return Ok(());
        }
        let inputs = instance.inputs_of(run);
        let job = part.object(&inputs);
        let live = self.live(&job).unwrap_or_default();
        let has_succeeded = live["status"]["conditions"][0]["type"] == "Complete";
        demand(has_succeeded && parts::content(&live) == part.content(&inputs), || {
            format!("{job} has not succeeded")
        })?;
        match (part, run.plan()) {
            (Part::Migration, _) => self.tally.count("Jobs of an upgrade"),
            (_, "backup") => self.tally.count("Jobs of a backup"),
            _ => return Ok(()),
        }
        demand(run.jobs.iter().any(|(created, _)| *created == job), || {
            format!("{job} is that of an earlier run")
        })
    }
}
