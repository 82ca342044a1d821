//! Shows one reason for a task that waits for several objects.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::Journal;
use crate::base::sync::lock;

/// What each of several objects waits for. The first speaks for all.
pub struct Reasons<'a> {
    journal: &'a dyn Journal,
    open: Mutex<BTreeMap<usize, Option<String>>>,
}

impl<'a> Reasons<'a> {
    pub fn new(journal: &'a dyn Journal, objects: usize) -> Self {
        Self { journal, open: Mutex::new((0..objects).map(|index| (index, None)).collect()) }
    }

    pub fn set(&self, index: usize, reason: Option<String>) {
        let mut open = lock(&self.open);
        match reason {
            Some(reason) => open.insert(index, Some(reason)),
            None => open.remove(&index),
        };
        match (open.values().next(), open.len()) {
            (Some(Some(first)), 1) => self.journal.waiting(first.clone()),
            (Some(Some(first)), count) => self.journal.waiting(format!("{first}; and {} more", count - 1)),
            _ => {}
        }
    }
}
