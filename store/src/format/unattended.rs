//! What the `instance` record holds for unattended operation.

use std::collections::BTreeMap;

use phaseline_plans::instance::{Alert, AlertKind, Alerts, Cursor, DriftRecord, Drifted, Finding, Repair};
use phaseline_plans::time::Time;
use phaseline_plans::unattended::{DriftPolicy, Unattended, UnattendedTexts};
use serde::{Deserialize, Serialize};

use super::objects::RefRow;
use crate::store::StoreError;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UnattendedRow {
    schedules: BTreeMap<String, String>,
    windows: Vec<String>,
    time_zone: Option<String>,
    drift: DriftPolicy,
}

impl UnattendedRow {
    pub fn of(policy: &Unattended) -> Self {
        Self {
            schedules: policy
                .schedules
                .iter()
                .map(|(plan, timetable)| (plan.clone(), timetable.to_string()))
                .collect(),
            windows: policy.windows.iter().map(ToString::to_string).collect(),
            time_zone: (policy.zone != Default::default()).then(|| policy.zone.to_string()),
            drift: policy.drift,
        }
    }

    pub fn decode(self) -> Result<Unattended, StoreError> {
        let texts = UnattendedTexts {
            replaces_schedules: true,
            schedules: self.schedules,
            windows: Some(self.windows),
            zone: self.time_zone,
            drift: Some(self.drift),
        };
        Ok(Unattended::default().edited(&texts.check().map_err(StoreError::Damaged)?))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct CursorRow {
    since: u64,
    until: u64,
    owed_since: Option<u64>,
}

impl CursorRow {
    pub fn of(cursor: &Cursor) -> Self {
        Self { since: cursor.since.0, until: cursor.until.0, owed_since: cursor.owed_since.map(|at| at.0) }
    }

    pub fn decode(self) -> Cursor {
        Cursor { since: Time(self.since), until: Time(self.until), owed_since: self.owed_since.map(Time) }
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AlertsRow {
    pending: Vec<AlertRow>,
    raised: u64,
    failing_plans: Vec<String>,
    has_failed_to_converge: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct AlertRow {
    number: u64,
    at: u64,
    kind: AlertKind,
    plan: String,
    message: String,
    dropped: u64,
}

impl AlertsRow {
    pub fn of(alerts: &Alerts) -> Self {
        let row = |Alert { number, at, kind, plan, message, dropped }| AlertRow {
            number,
            at: at.0,
            kind,
            plan,
            message,
            dropped,
        };
        Self {
            pending: alerts.pending.iter().cloned().map(row).collect(),
            raised: alerts.raised,
            failing_plans: alerts.failing_plans.iter().cloned().collect(),
            has_failed_to_converge: alerts.has_failed_to_converge,
        }
    }

    pub fn decode(self) -> Alerts {
        let alert = |AlertRow { number, at, kind, plan, message, dropped }| Alert {
            number,
            at: Time(at),
            kind,
            plan,
            message,
            dropped,
        };
        Alerts {
            pending: self.pending.into_iter().map(alert).collect(),
            raised: self.raised,
            failing_plans: self.failing_plans.into_iter().collect(),
            has_failed_to_converge: self.has_failed_to_converge,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DriftRow {
    findings: Vec<FindingRow>,
    repairs: Vec<RepairRow>,
}

#[derive(Serialize, Deserialize)]
struct FindingRow {
    instance: String,
    object: RefRow,
    drift: Drifted,
    reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct RepairRow {
    at: u64,
    object: RefRow,
    succeeded: bool,
    message: String,
}

impl DriftRow {
    pub fn of(record: &DriftRecord) -> Self {
        let finding = |Finding { instance, object, drift, reason }| FindingRow {
            instance,
            object: RefRow::of(&object),
            drift,
            reason,
        };
        let repair = |Repair { at, object, has_succeeded, message }| RepairRow {
            at: at.0,
            object: RefRow::of(&object),
            succeeded: has_succeeded,
            message,
        };
        Self {
            findings: record.findings.iter().cloned().map(finding).collect(),
            repairs: record.repairs.iter().cloned().map(repair).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.repairs.is_empty()
    }

    pub fn decode(self) -> DriftRecord {
        let finding = |FindingRow { instance, object, drift, reason }| Finding {
            instance,
            object: object.decode(),
            drift,
            reason,
        };
        let repair = |RepairRow { at, object, succeeded, message }| Repair {
            at: Time(at),
            object: object.decode(),
            has_succeeded: succeeded,
            message,
        };
        DriftRecord {
            findings: self.findings.into_iter().map(finding).collect(),
            repairs: self.repairs.into_iter().map(repair).collect(),
        }
    }
}
