//! The `output` and `memo` records, and the variables of a run where other records hold them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline_plans::instance::{Basis, Memo, Signal};
use phaseline_plans::params::Values;
use phaseline_plans::variables::{Item, Outputs, OutputsByTask, Previous, Variables};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::is_default;

/// The outputs of one task, in a run or, without one, in the instance.
#[derive(Serialize, Deserialize)]
pub struct OutputRow {
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<u64>,
    pub task: String,
    outputs: OutputsRow,
}

impl OutputRow {
    pub fn of(run: Option<u64>, task: &str, outputs: &Outputs) -> Self {
        Self { run, task: task.to_owned(), outputs: OutputsRow::of(outputs) }
    }

    pub fn decode(self) -> (String, Arc<Outputs>) {
        (self.task, self.outputs.decode())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct OutputsRow {
    values: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    secret: BTreeSet<String>,
    /// Only the copy that a dry run works on has this.
    #[serde(default, skip_serializing_if = "is_default")]
    unknown: bool,
}

impl OutputsRow {
    fn of(outputs: &Outputs) -> Self {
        Self { values: outputs.values.clone(), secret: outputs.secret.clone(), unknown: outputs.is_unknown }
    }

    fn decode(self) -> Arc<Outputs> {
        Arc::new(Outputs { values: self.values, secret: self.secret, is_unknown: self.unknown })
    }

    pub fn of_all(outputs: &OutputsByTask) -> BTreeMap<String, Self> {
        outputs.iter().map(|(task, outputs)| (task.clone(), Self::of(outputs))).collect()
    }

    pub fn decode_all(rows: BTreeMap<String, Self>) -> OutputsByTask {
        rows.into_iter().map(|(task, row)| (task, row.decode())).collect()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PreviousRow {
    operator_version: String,
    app_version: String,
    texts: Values,
    typed: Map<String, Value>,
}

impl PreviousRow {
    pub fn of(previous: &Previous) -> Self {
        let Previous { operator_version, app_version, texts, typed } = previous.clone();
        Self { operator_version, app_version, texts, typed }
    }

    pub fn decode(self) -> Arc<Previous> {
        let Self { operator_version, app_version, texts, typed } = self;
        Arc::new(Previous { operator_version, app_version, texts, typed })
    }
}

/// An index and a value.
#[derive(Serialize, Deserialize)]
pub(super) struct ItemRow(usize, Arc<Value>);

impl ItemRow {
    pub fn of(item: &Item) -> Self {
        Self(item.index, item.value.clone())
    }

    pub fn decode(self) -> Item {
        Item { index: self.0, value: self.1 }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum BasisRow {
    Variables {
        #[serde(default, skip_serializing_if = "is_default")]
        run: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        previous: Option<Box<PreviousRow>>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        outputs: BTreeMap<String, OutputsRow>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        item: Option<ItemRow>,
    },
    Manifest(Value),
}

impl BasisRow {
    pub fn of(basis: &Basis) -> Self {
        match basis {
            Basis::Manifest(manifest) => Self::Manifest(manifest.clone()),
            Basis::Variables(variables) => Self::Variables {
                run: variables.run,
                previous: variables.previous.as_deref().map(PreviousRow::of).map(Box::new),
                outputs: OutputsRow::of_all(&variables.outputs),
                item: variables.item.as_ref().map(ItemRow::of),
            },
        }
    }

    pub fn decode(self) -> Arc<Basis> {
        Arc::new(match self {
            Self::Manifest(manifest) => Basis::Manifest(manifest),
            Self::Variables { run, previous, outputs, item } => Basis::Variables(Variables {
                run,
                previous: previous.map(|row| row.decode()),
                outputs: OutputsRow::decode_all(outputs),
                item: item.map(ItemRow::decode),
            }),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SignalRow {
    name: String,
    payload: Value,
    by: Option<String>,
}

impl SignalRow {
    pub fn of(signal: &Signal) -> Self {
        let Signal { name, payload, by } = signal.clone();
        Self { name, payload, by }
    }

    pub fn decode(self) -> Signal {
        Signal { name: self.name, payload: self.payload, by: self.by }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemoRow {
    pub run: u64,
    slot: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<Arc<Value>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    signals: Vec<SignalRow>,
    #[serde(default, skip_serializing_if = "is_default")]
    first_round: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outputs: Option<OutputsRow>,
}

impl MemoRow {
    pub fn of(run: u64, slot: usize, memo: &Memo) -> Self {
        Self {
            run,
            slot,
            note: memo.note.clone(),
            signals: memo.signals.iter().map(SignalRow::of).collect(),
            first_round: memo.first_round,
            outputs: memo.outputs.as_deref().map(OutputsRow::of),
        }
    }

    pub fn decode(self) -> (usize, Memo) {
        let memo = Memo {
            note: self.note,
            signals: self.signals.into_iter().map(SignalRow::decode).collect(),
            first_round: self.first_round,
            outputs: self.outputs.map(OutputsRow::decode),
        };
        (self.slot, memo)
    }
}
