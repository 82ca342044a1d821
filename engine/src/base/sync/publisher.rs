//! A value, and subscribers who wait for it to change.
//!
//! It stands in for tokio's `watch`, which wakes its receivers in a random order. With that, no scenario would
//! give the same transcript twice.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::lock;

#[derive(Default)]
struct State<T> {
    value: T,
    changes: u64,
    closed: bool,
}

#[derive(Default)]
struct Shared<T> {
    state: Mutex<State<T>>,
    wake: Notify,
}

#[derive(Default)]
pub struct Publisher<T>(Arc<Shared<T>>);

#[derive(Clone)]
pub struct Subscriber<T> {
    shared: Arc<Shared<T>>,
    seen: u64,
}

impl<T> Publisher<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::new(State { value, changes: 0, closed: false }),
            wake: Notify::new(),
        }))
    }

    pub fn listen(&self) -> Subscriber<T> {
        Subscriber { shared: self.0.clone(), seen: lock(&self.0.state).changes }
    }

    pub fn set(&self, value: T) {
        lock(&self.0.state).value = value;
        self.wake();
    }

    pub fn wake(&self) {
        lock(&self.0.state).changes += 1;
        self.0.wake.notify_waiters();
    }
}

impl<T> Drop for Publisher<T> {
    fn drop(&mut self) {
        lock(&self.0.state).closed = true;
        self.0.wake.notify_waiters();
    }
}

impl<T: Clone> Subscriber<T> {
    pub fn get(&self) -> T {
        lock(&self.shared.state).value.clone()
    }

    /// The value, which now counts as seen.
    pub fn look(&mut self) -> T {
        let state = lock(&self.shared.state);
        self.seen = state.changes;
        state.value.clone()
    }

    /// Waits for a change since the last look; false if there will be none.
    pub async fn changed(&self) -> bool {
        loop {
            let woken = self.shared.wake.notified();
            match *lock(&self.shared.state) {
                State { changes, .. } if changes != self.seen => return true,
                State { closed: true, .. } => return false,
                _ => {}
            }
            woken.await;
        }
    }
}
