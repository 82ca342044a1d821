//! Migrates one instance from format 1, which release 0.1 wrote.
//!
//! The UID, the seed, and the ids of runs and receipts stay as they are, so nothing in the cluster has
//! to change. Steps, tasks and the history have the same form in both formats.

mod obligations;
mod revisions;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::instance::{
    Archived, Head, Life, Outcome, Purpose, Receipt, Shortfall, Work, approval_fingerprint,
};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::TaskSpec;
use phaseline_plans::spec::Spec;
use phaseline_plans::wants::pipe_outputs;

use self::obligations::{Obligations, permissions_of, work_of};
use self::revisions::Revisions;
use self::rows::{OldHead, OldPipe, OldReceipt, OldRun, OldSetback};
use super::objects::RefRow;
use super::obligation::{PermissionsRow, WorkRow};
use super::{
    HeadRow, ObjectRow, Operators, PipeRow, RunRow, SettingsRow, SpecRow, encode, head_row, object_item, rows,
};
use crate::store::{Commit, Record, StoreError, Table};

/// An instance as format 1 has it.
pub(crate) struct Stored {
    id: InstanceId,
    head: OldHead,
    /// The latest is last.
    runs: Vec<OldRun>,
    objects: Vec<(String, ObjectRow)>,
    pipes: Vec<(String, OldPipe)>,
}

fn named<T>(rows: BTreeMap<&str, T>) -> Vec<(String, T)> {
    rows.into_iter().map(|(item, row)| (item.to_owned(), row)).collect()
}

impl Stored {
    pub fn read(id: &InstanceId, records: &[Record]) -> Result<Self, StoreError> {
        let owner = id.to_string();

        Ok(Self {
            id: id.clone(),
            head: head_row(&owner, records)?,
            runs: rows(&owner, records, Table::Run)?.into_values().collect(),
            objects: named(rows(&owner, records, Table::Object)?),
            pipes: named(rows(&owner, records, Table::Pipe)?),
        })
    }

    pub fn digests(&self) -> Vec<&str> {
        let pinned = self.head.queue.iter().filter_map(|order| order.pinned.as_ref());
        let of_runs = self.runs.iter().map(|run| &run.spec);
        let specs = [&self.head.spec].into_iter().chain(&self.head.walk).chain(pinned).chain(of_runs);
        specs.flat_map(|spec| spec.tree.digests()).collect()
    }

    /// The one commit that turns the instance into format 2.
    pub fn migrate(self, operators: &Operators) -> Result<Commit, StoreError> {
        let mut commit = Commit::new(self.id.to_string());
        let revisions = Revisions::find(&self.head, &self.runs, operators)?;
        revisions.write_earlier(&mut commit);
        let obligations = Obligations::gather(&self.head, &self.runs, &revisions, operators)?;

        for (place, run) in self.runs.iter().enumerate() {
            let revision = revisions.of_run(run);
            let obligation = obligations.iter().find(|obligation| obligation.progress.run() == Some(run.id));
            let permissions = obligation.map_or_else(|| permissions_of(&run.order.work), |it| it.permissions);
            let row = RunRow {
                id: run.id,
                round: run.round,
                state: run.state.clone(),
                started_at: run.started_at,
                obligation: obligation.map_or(0, |obligation| obligation.id),
                work: WorkRow::of(&work_of(&run.order.work)),
                cause: run.order.cause,
                by_name: run.order.by_name,
                permissions: PermissionsRow::of(permissions),
                revision: revision.number,
                spec: SpecRow::of(&revision.spec),
                overrides: run.order.overrides.clone(),
                warnings: run.warnings.clone(),
                reused: BTreeMap::new(),
                runbook: None,
            };
            commit.write(Table::Run, place.to_string(), encode(row));
        }
        write_pipes(&mut commit, &self.id, &revisions.desired().spec, &self.pipes, &self.objects);
        for (item, mut object) in self.objects {
            object.predates_uid = true;
            commit.write(Table::Object, item, encode(object));
        }

        let old = self.head;
        let uninstall = obligations.iter().find(|obligation| obligation.work == Work::Uninstall);
        let uninstalling = uninstall.map(|obligation| obligation.requests.clone()).unwrap_or_default();
        let head = Head {
            generation: old.next_receipt,
            lineage: old.lineage,
            children: old.children,

            converged_revision: obligations
                .iter()
                .all(|it| !it.is_required())
                .then_some(revisions.desired().number),
            earlier_revisions: (1..revisions.desired().number).collect(),
            next_obligation: obligations.len() as u64 + 1,
            obligations,
            receipts: old.receipts.into_iter().map(|old| receipt(old, &uninstalling)).collect(),
            catalogs: old.catalogs,
            policy: old.policy.decode()?,
            upgrade_check: old.outlook,
            life: if old.leaving { Life::Leaving } else { Life::Installed },
            next_receipt: old.next_receipt,
            next_run: old.next_run,
            archived: Arc::new(old.archived.into_iter().map(Archived::of_an_unknown_plan).collect()),
            create_namespace: old.create_namespace,
            ..Head::new(self.id, old.uid, revisions.desired().clone())
        };
        commit.write(Table::Instance, "", encode(HeadRow::of(&head)));
        Ok(commit)
    }
}

/// Format 1 had a record for each Pipe task, and format 2 has one for each output that has been made.
fn write_pipes(
    commit: &mut Commit,
    id: &InstanceId,
    spec: &Spec,
    pipes: &[(String, OldPipe)],
    objects: &[(String, ObjectRow)],
) {
    for (name, _) in pipes {
        commit.write(Table::Pipe, name, None);
    }
    let was_renamed =
        pipes.iter().any(|(name, _)| spec.operator().tasks().all(|(_, task)| task.name != *name));
    for (_, task) in spec.operator().tasks() {
        let TaskSpec::Pipe(pipe) = &task.spec else { continue };
        let old = pipes.iter().find(|(name, _)| *name == task.name).map(|(_, old)| old);
        // Outputs with no record are taken as they are. That suits a task that has a new name, but
        // otherwise a missing record meant that the outputs were only partly written.
        if old.is_none() && was_renamed {
            continue;
        }
        for output in pipe_outputs(id, spec, pipe) {
            let item = object_item(&output.key());
            if objects.iter().any(|(known, _)| *known == item) {
                let settings =
                    old.map(|old| SettingsRow { set: old.set.clone(), effective: old.effective.clone() });
                let row = PipeRow {
                    output: (output.kind, output.name),
                    run: old.map(|old| old.run),
                    seed: spec.seed.id(),
                    settings: settings.unwrap_or_default(),
                    whole: old.is_some(),
                };
                commit.write(Table::Pipe, item, encode(row));
            }
        }
    }
}

/// Format 1 told an approval and an automatic upgrade by the form of their keys.
fn receipt(old: OldReceipt, uninstalling: &[u64]) -> Receipt {
    let approval = old.key.as_ref().and_then(|key| key.rsplit_once("/approves/"));
    let purpose = if uninstalling.contains(&old.number) {
        Purpose::Uninstall
    } else if old.key.as_ref().is_some_and(|key| key.starts_with("automatic/")) {
        Purpose::AutomaticUpgrade
    } else {
        Purpose::Other
    };
    let verdict = old.setback.map(|setback| match setback {
        OldSetback::Failed { plan, cause } => Outcome::Failed(Shortfall { plan, cause: Some(cause) }),
        OldSetback::Cancelled { plan } => Outcome::Failed(Shortfall { plan, cause: None }),
        OldSetback::Held { plan } => Outcome::Held(Shortfall { plan, cause: None }),
    });
    Receipt {
        number: old.number,
        key: approval.map(|(key, _)| key.to_owned()).or(old.key.clone()),
        fingerprint: approval.map(|(_, proposal)| approval_fingerprint(proposal)),
        parent_run: old.parent_run,
        purpose,
        plans: old.plans,
        stops: old.stops,
        verdict,
        goal: None,
        superseded: false,
        kept: old.kept.iter().map(RefRow::decode).collect(),
    }
}
