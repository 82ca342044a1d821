//! What has been fetched for the requests of one fleet. Each catalog and each tarball is read once, so every
//! entry sees the same versions, both when it is checked and when it is applied.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use crate::base::sync::lock;

/// Clones share what they hold.
pub struct Memo<T>(Arc<Mutex<BTreeMap<String, Arc<OnceLock<T>>>>>);

impl<T: Clone> Memo<T> {
    /// Whoever asks for a key that is being fetched waits for that.
    pub fn get_or_fetch(&self, key: String, fetch: impl FnOnce() -> T) -> T {
        let cell = lock(&self.0).entry(key).or_default().clone();
        cell.get_or_init(fetch).clone()
    }
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Memo<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
