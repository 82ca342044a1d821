//! The record of the work that has really been done in the cluster, in order.
//!
//! On the real node, each Job and command of a workload appends an entry to a file. A command's entry
//! starts with `$`. Elsewhere nothing runs, so each Job that appears in the cluster makes an entry.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::migration_checks::text;

#[derive(Default)]
pub struct Journal {
    /// Without a file, the Jobs are the journal.
    file: Option<PathBuf>,
    job_uids: RefCell<BTreeSet<String>>,
    job_entries: RefCell<Vec<String>>,
    /// How many entries the test has taken.
    taken: Cell<usize>,
    /// How many times a command may have been repeated since then.
    allowed_repeats: Cell<usize>,
}

impl Journal {
    pub fn in_file(file: PathBuf) -> Self {
        Self { file: Some(file), ..Self::default() }
    }

    /// Gives an entry to each Job that is new. A Job that has been started anew has a new UID.
    pub fn note_jobs(&self, objects: &[Value]) {
        let mut jobs: Vec<_> = objects.iter().filter(|object| object["kind"] == "Job").collect();
        // The simulated cluster numbers its objects as it creates them.
        jobs.sort_by_key(|job| uid(job).trim_start_matches("simulated-").parse::<u64>().ok());
        for job in jobs {
            if self.job_uids.borrow_mut().insert(uid(job).to_owned()) {
                self.job_entries.borrow_mut().push(entry_of(job));
            }
        }
    }

    /// A kill may interrupt a command, which then runs again.
    pub fn allow_a_repeated_command(&self) {
        self.allowed_repeats.set(self.allowed_repeats.get() + 1);
    }

    /// The entries since the last call, without the repeated commands that the kills account for.
    pub fn take(&self) -> Vec<String> {
        let mut entries = match &self.file {
            Some(file) => fs::read_to_string(file).unwrap_or_default().lines().map(String::from).collect(),
            None => self.job_entries.borrow().clone(),
        };
        let mut new = entries.split_off(self.taken.replace(entries.len()));
        let with_repeats = new.clone();
        new.dedup_by(|later, earlier| is_of_a_command(later) && later == earlier);
        let repeats = with_repeats.len() - new.len();
        assert!(repeats <= self.allowed_repeats.take(), "more repeats than kills: {with_repeats:?}");
        new
    }

    /// Checks the entries since the last call.
    #[track_caller]
    pub fn assert_has_gained(&self, expected: &[impl AsRef<str>]) {
        let mut expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
        if self.file.is_none() {
            expected.retain(|entry| !is_of_a_command(entry));
        }
        assert_eq!(self.take(), expected);
    }
}

fn is_of_a_command(entry: &str) -> bool {
    entry.starts_with('$')
}

fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

/// What the Job would write. The Jobs of release 0.1's fixture write nothing, and go by name and image.
fn entry_of(job: &Value) -> String {
    let container = &job["spec"]["template"]["spec"]["containers"][0];
    match container["env"][0]["value"].as_str() {
        Some(entry) => entry.to_owned(),
        None => format!("{} {}", text(&job["metadata"]["name"]), text(&container["image"])),
    }
}
