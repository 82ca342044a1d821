//! The policies by which an instance is looked after when nobody is there: schedules, windows and drift.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::calendar::{Timetable, Window, Zone};
use crate::time::Time;

const MOST_WINDOWS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unattended {
    /// By plan.
    pub schedules: BTreeMap<String, Timetable>,
    /// Without any, all times are alike.
    pub windows: Vec<Window>,
    pub zone: Zone,
    pub drift: DriftPolicy,
}

/// What is done when somebody else edits or deletes one of an instance's objects.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum DriftPolicy {
    /// Nothing watches the objects.
    #[default]
    Ignore,
    /// The status lists the object.
    Report,
    /// The object is applied again, as its revision had it.
    Repair,
}

/// What a request says of those policies, before it has been checked. What it leaves out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnattendedTexts {
    /// The schedules that the request does not name are removed.
    pub replaces_schedules: bool,
    /// By plan. An empty text removes the schedule.
    pub schedules: BTreeMap<String, String>,
    pub windows: Option<Vec<String>>,
    /// An empty text is UTC.
    pub zone: Option<String>,
    pub drift: Option<DriftPolicy>,
}

/// The same, once it has been checked.
#[derive(Clone, Debug, Default)]
pub struct UnattendedEdit {
    replaces_schedules: bool,
    schedules: BTreeMap<String, Option<Timetable>>,
    windows: Option<Vec<Window>>,
    zone: Option<Zone>,
    drift: Option<DriftPolicy>,
}

impl UnattendedTexts {
    pub fn check(&self) -> Result<UnattendedEdit, String> {
        let mut schedules = BTreeMap::new();
        for (plan, text) in &self.schedules {
            let timetable = (!text.is_empty()).then(|| text.parse()).transpose();
            schedules
                .insert(plan.clone(), timetable.map_err(|why| format!("the schedule of {plan}: {why}"))?);
        }
        let windows = match &self.windows {
            Some(texts) if texts.len() > MOST_WINDOWS => {
                return Err(format!("an instance may have {MOST_WINDOWS} windows at most"));
            }
            Some(texts) => Some(texts.iter().map(|text| text.parse()).collect::<Result<_, _>>()?),
            None => None,
        };
        let zone = match self.zone.as_deref() {
            Some("") => Some(Zone::default()),
            Some(name) => Some(name.parse()?),
            None => None,
        };
        Ok(UnattendedEdit {
            replaces_schedules: self.replaces_schedules,
            schedules,
            windows,
            zone,
            drift: self.drift,
        })
    }
}

impl UnattendedEdit {
    /// The plans that it gives a schedule.
    pub fn scheduled_plans(&self) -> impl Iterator<Item = &str> {
        self.schedules.iter().filter(|(_, timetable)| timetable.is_some()).map(|(plan, _)| plan.as_str())
    }

    /// The plans whose schedules it removes by name.
    pub fn unscheduled_plans(&self) -> impl Iterator<Item = &str> {
        self.schedules.iter().filter(|(_, timetable)| timetable.is_none()).map(|(plan, _)| plan.as_str())
    }
}

impl Unattended {
    pub fn edited(&self, edit: &UnattendedEdit) -> Self {
        let mut schedules = if edit.replaces_schedules { BTreeMap::new() } else { self.schedules.clone() };
        for (plan, timetable) in &edit.schedules {
            match timetable {
                Some(timetable) => schedules.insert(plan.clone(), timetable.clone()),
                None => schedules.remove(plan),
            };
        }
        Self {
            schedules,
            windows: edit.windows.as_ref().unwrap_or(&self.windows).clone(),
            zone: edit.zone.as_ref().unwrap_or(&self.zone).clone(),
            drift: edit.drift.unwrap_or(self.drift),
        }
    }

    /// What a child has of its root's policies.
    pub fn windows_alone(&self) -> Self {
        let zone = if self.windows.is_empty() { Zone::default() } else { self.zone.clone() };
        Self { windows: self.windows.clone(), zone, ..Self::default() }
    }

    /// Whether what needs a window may start now.
    pub fn is_open(&self, now: Time) -> bool {
        self.windows.is_empty() || self.windows.iter().any(|window| window.is_open(now, &self.zone))
    }

    /// When the next of the windows opens, whether or not one is open at that time.
    pub fn next_opening(&self, after: Time) -> Option<Time> {
        self.windows.iter().filter_map(|window| window.next_opening(after, &self.zone)).min()
    }
}
