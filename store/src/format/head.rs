//! The `instance` record.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::instance::{Head, Inheritance, Life};
use phaseline_plans::names::InstanceId;
use phaseline_plans::time::Time;
use phaseline_plans::version::{Manager, OnFailure, Policy, Range, StepSize};
use serde::{Deserialize, Serialize};

use super::archived::ArchivedRow;
use super::objects::RefRow;
use super::obligation::ObligationRow;
use super::receipt::ReceiptRow;
use super::rollback::RolledBackRow;
use super::unattended::{AlertsRow, CursorRow, DriftRow, UnattendedRow};
use super::{Operators, RevisionRow, VERSION, is_default};
use crate::store::StoreError;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeadRow {
    format: u32,
    uid: String,
    generation: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lineage: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    children: Vec<String>,
    revision: RevisionRow,
    converged_revision: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_revisions: Vec<u64>,
    obligations: Vec<ObligationRow>,
    receipts: Vec<ReceiptRow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    catalogs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    policy: PolicyRow,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    upgrade_check: Option<Arc<serde_json::Value>>,
    #[serde(default, skip_serializing_if = "is_default")]
    leaving: bool,
    next_obligation: u64,
    next_receipt: u64,
    next_run: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    archived: ArchivedRow,
    #[serde(default, skip_serializing_if = "is_default")]
    create_namespace: bool,
    #[serde(default, skip_serializing_if = "is_default", with = "InheritanceRow")]
    inheritance: Inheritance,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    left_behind: Vec<RefRow>,
    #[serde(default, skip_serializing_if = "is_default")]
    has_dropped_adoption: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rolled_back: Option<RolledBackRow>,
    #[serde(default, skip_serializing_if = "is_default")]
    last_undo_run: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parent_revisions: Vec<(u64, u64)>,
    #[serde(default, skip_serializing_if = "is_default")]
    runner: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    cursors: BTreeMap<String, CursorRow>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    last_successes: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    alerts: AlertsRow,
    #[serde(default, skip_serializing_if = "DriftRow::is_empty")]
    drift: DriftRow,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Inheritance", rename_all = "camelCase")]
enum InheritanceRow {
    None,
    Fresh,
    Settled,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PolicyRow {
    version: Option<String>,
    app_version: Option<String>,
    channel: Option<String>,
    auto_upgrade: Option<StepSize>,
    #[serde(skip_serializing_if = "is_default")]
    on_failure: OnFailure,
    #[serde(skip_serializing_if = "is_default")]
    unattended: UnattendedRow,
    #[serde(skip_serializing_if = "is_default")]
    manager: Option<Arc<Manager>>,
}

impl PolicyRow {
    fn of(policy: &Policy) -> Self {
        Self {
            version: policy.version.as_ref().map(Range::to_string),
            app_version: policy.app_version.as_ref().map(Range::to_string),
            channel: policy.channel.clone(),
            auto_upgrade: policy.auto_upgrade,
            on_failure: policy.on_failure,
            unattended: UnattendedRow::of(&policy.unattended),
            manager: policy.manager.clone(),
        }
    }

    pub fn decode(self) -> Result<Policy, StoreError> {
        Ok(Policy {
            version: self.version.as_deref().map(Range::parse_or_literal),
            app_version: self.app_version.as_deref().map(Range::parse_or_literal),
            channel: self.channel,
            auto_upgrade: self.auto_upgrade,
            on_failure: self.on_failure,
            unattended: self.unattended.decode()?,
            manager: self.manager,
        })
    }
}

impl HeadRow {
    pub fn of(head: &Head) -> Self {
        Self {
            format: VERSION,
            uid: head.uid.clone(),
            generation: head.generation,
            lineage: head.lineage.clone(),
            children: head.children.clone(),
            revision: RevisionRow::desired(&head.revision),
            converged_revision: head.converged_revision,
            earlier_revisions: head.earlier_revisions.clone(),
            obligations: head.obligations.iter().map(ObligationRow::of).collect(),
            receipts: head.receipts.iter().map(ReceiptRow::of).collect(),
            catalogs: head.catalogs.clone(),
            policy: PolicyRow::of(&head.policy),
            upgrade_check: head.upgrade_check.clone(),
            leaving: head.life != Life::Installed,
            next_obligation: head.next_obligation,
            next_receipt: head.next_receipt,
            next_run: head.next_run,
            archived: ArchivedRow::of(&head.archived),
            create_namespace: head.create_namespace,
            inheritance: head.inheritance,
            left_behind: head.left_behind.iter().map(RefRow::of).collect(),
            has_dropped_adoption: head.has_dropped_adoption,
            rolled_back: head.rolled_back.as_ref().map(RolledBackRow::of),
            last_undo_run: head.last_undo_run,
            parent_revisions: head.parent_revisions.clone(),
            runner: head.runner.clone(),
            cursors: head
                .cursors
                .iter()
                .map(|(plan, cursor)| (plan.clone(), CursorRow::of(cursor)))
                .collect(),
            last_successes: head.last_successes.iter().map(|(plan, at)| (plan.clone(), at.0)).collect(),
            alerts: AlertsRow::of(&head.alerts),
            drift: DriftRow::of(&head.drift),
        }
    }

    /// The format of a record, if it says. A newer one is refused by its number alone, whatever else it holds.
    pub fn format_of(bytes: &[u8]) -> Result<Option<u32>, StoreError> {
        #[derive(Deserialize)]
        struct Envelope {
            format: u32,
        }
        match serde_json::from_slice(bytes) {
            Ok(Envelope { format }) if format > VERSION => Err(StoreError::NewerFormat(format)),
            Ok(Envelope { format }) => Ok(Some(format)),
            Err(_) => Ok(None),
        }
    }

    pub fn is_current(&self) -> bool {
        self.format == VERSION
    }

    pub fn digests(&self) -> Vec<&str> {
        let mut digests = self.revision.digests();
        digests.extend(self.obligations.iter().flat_map(ObligationRow::digests));
        digests
    }

    pub fn decode(self, id: &InstanceId, operators: &Operators) -> Result<Head, StoreError> {
        let obligations = self.obligations.into_iter().map(|row| row.decode(operators));
        Ok(Head {
            id: id.clone(),
            uid: self.uid,
            generation: self.generation,
            lineage: self.lineage,
            children: self.children,
            revision: Arc::new(self.revision.decode(operators)?),
            converged_revision: self.converged_revision,
            earlier_revisions: self.earlier_revisions,
            obligations: obligations.collect::<Result<_, _>>()?,
            receipts: self.receipts.into_iter().map(ReceiptRow::decode).collect(),
            catalogs: self.catalogs,
            policy: self.policy.decode()?,
            upgrade_check: self.upgrade_check,
            life: if self.leaving { Life::Leaving } else { Life::Installed },
            next_obligation: self.next_obligation,
            next_receipt: self.next_receipt,
            next_run: self.next_run,
            archived: Arc::new(self.archived.decode()),
            create_namespace: self.create_namespace,
            inheritance: self.inheritance,
            left_behind: self.left_behind.iter().map(RefRow::decode).collect(),
            has_dropped_adoption: self.has_dropped_adoption,
            rolled_back: self.rolled_back.map(RolledBackRow::decode),
            last_undo_run: self.last_undo_run,
            parent_revisions: self.parent_revisions,
            runner: self.runner,
            cursors: self.cursors.into_iter().map(|(plan, row)| (plan, row.decode())).collect(),
            last_successes: self.last_successes.into_iter().map(|(plan, at)| (plan, Time(at))).collect(),
            alerts: self.alerts.decode(),
            drift: self.drift.decode(),
        })
    }
}
