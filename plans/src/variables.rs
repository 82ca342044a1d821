//! What a run learns as it goes, and what a template or an expression reads of that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::params::Values;

/// The inputs of rendering that do not follow from the revision.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variables {
    /// The run's id.
    pub run: u64,
    /// `None` before the instance has first converged.
    pub previous: Option<Arc<Previous>>,
    pub outputs: OutputsByTask,
    /// `None` outside a loop.
    pub item: Option<Item>,
}

pub type OutputsByTask = BTreeMap<String, Arc<Outputs>>;

/// The last converged revision, as it was when a run started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Previous {
    pub operator_version: String,
    pub app_version: String,
    /// Each parameter as it was written.
    pub texts: Values,
    /// Each parameter with its declared type.
    pub typed: Map<String, Value>,
}

/// One turn of a loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// Its place in the list, from 0.
    pub index: usize,
    pub value: Arc<Value>,
}

/// What one task gave when it last completed, or what a package gives its parent.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Outputs {
    pub values: BTreeMap<String, Value>,
    /// The keys whose values must not be shown.
    pub secret: BTreeSet<String>,
    /// A dry run has only pretended to run the task, so it has no values.
    pub is_unknown: bool,
}

impl std::fmt::Debug for Outputs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.values.keys()).finish()
    }
}

impl Outputs {
    pub fn unknown() -> Self {
        Self { is_unknown: true, ..Self::default() }
    }

    pub fn insert(&mut self, key: &str, value: Value, is_secret: bool) {
        self.values.insert(key.to_owned(), value);
        if is_secret {
            self.secret.insert(key.to_owned());
        } else {
            self.secret.remove(key);
        }
    }
}

impl Item {
    /// A short name for paths and messages: the item's `name`, the item itself, or else its index.
    pub fn label(&self) -> String {
        const LONGEST: usize = 63;
        let text = match self.value.get("name").unwrap_or(&self.value) {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => String::new(),
        };
        let is_fit = !text.is_empty() && text.len() <= LONGEST && !text.contains(char::is_control);
        if is_fit { text } else { format!("#{}", self.index) }
    }
}

impl Variables {
    /// Drops what is not read, so that what is stored with an object stays small. The item always stays.
    pub fn narrowed_to(&self, reads: &Reads) -> Self {
        let outputs = self.outputs.iter().filter(|(task, _)| reads.may_read_outputs_of(task));
        Self {
            run: if reads.run_id { self.run } else { 0 },
            previous: self.previous.clone().filter(|_| reads.previous),
            outputs: outputs.map(|(task, outputs)| (task.clone(), outputs.clone())).collect(),
            item: self.item.clone(),
        }
    }

    /// A task whose outputs are read, and which a dry run has only pretended to run.
    pub fn unknown_among(&self, reads: &Reads) -> Option<&str> {
        let mut unknown = self.outputs.iter().filter(|(_, outputs)| outputs.is_unknown);
        unknown.find(|(task, _)| reads.may_read_outputs_of(task)).map(|(task, _)| task.as_str())
    }

    pub fn has_a_secret_among(&self, reads: &Reads) -> bool {
        self.outputs.iter().any(|(task, outputs)| outputs.secret.iter().any(|key| reads.may_read(task, key)))
    }

    /// The outputs as one object, by task and then by key.
    pub(crate) fn outputs_as_json(&self) -> Value {
        self.outputs.iter().map(|(task, outputs)| (task.clone(), json!(outputs.values))).collect()
    }
}

/// Where in a package something is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub file: Arc<str>,
    pub line: usize,
}

/// A mention of a task's outputs. Without a key, it takes them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputUse {
    pub task: String,
    pub key: Option<String>,
    /// It only asks whether the output is there.
    pub is_test: bool,
    pub site: Site,
}

/// Which of the [`Variables`] a template or an expression reads, in any of its branches.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub outputs: Vec<OutputUse>,
    /// It takes the outputs as a whole, and so may read any.
    pub all_outputs: bool,
    /// The first mention of the loop's item or index.
    pub item: Option<Site>,
    pub previous: bool,
    pub run_id: bool,
}

impl Reads {
    pub fn include(&mut self, other: &Self) {
        self.outputs.extend(other.outputs.iter().cloned());
        self.all_outputs |= other.all_outputs;
        self.item = self.item.take().or_else(|| other.item.clone());
        self.previous |= other.previous;
        self.run_id |= other.run_id;
    }

    pub fn is_empty(&self) -> bool {
        !self.depends_on_other_tasks() && !self.previous && !self.run_id
    }

    /// Whether what it gives cannot be known before the run has got that far.
    pub fn depends_on_other_tasks(&self) -> bool {
        self.all_outputs || !self.outputs.is_empty() || self.item.is_some()
    }

    /// Whether it looks before it reads the outputs of this task.
    pub fn guards(&self, task: &str) -> bool {
        self.all_outputs || self.outputs.iter().any(|used| used.is_test && used.task == task)
    }

    fn may_read_outputs_of(&self, task: &str) -> bool {
        self.all_outputs || self.outputs.iter().any(|used| used.task == task)
    }

    pub fn may_read(&self, task: &str, key: &str) -> bool {
        let mut read = self.outputs.iter().filter(|used| used.task == task && !used.is_test);
        self.all_outputs || read.any(|used| used.key.as_deref().is_none_or(|wanted| wanted == key))
    }
}
