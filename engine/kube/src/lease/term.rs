//! One term as leader: renewing the Lease, noticing that it is lost, and resigning.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use phaseline::Engine;
use serde_json::Value;
use tokio::time::{sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::seat::{Expiry, Seat};
use crate::errors::Fault;
use crate::sync::lock;

/// A Lease that cannot be released in this time is left to lapse.
const RELEASE_WITHIN: Duration = Duration::from_secs(10);

/// The right to lead, won in an [`Election`](crate::Election). It renews itself for as long as a clone
/// of it lives, and once it has lapsed it never holds again.
#[derive(Clone)]
pub struct Lease(Arc<Term>);

struct Term {
    seat: Seat,
    expiry: Mutex<Expiry>,
    lost: CancellationToken,
}

impl Lease {
    pub(super) fn begin(seat: Seat, expiry: Expiry) -> Self {
        let interval = seat.duration / 5;
        let term = Arc::new(Term { seat, expiry: Mutex::new(expiry), lost: CancellationToken::new() });
        tokio::spawn(keep_renewing(Arc::downgrade(&term), interval));
        Self(term)
    }

    /// Whether no other replica can have taken over yet.
    pub fn is_held(&self) -> bool {
        let expiry = *self.expiry();
        if expiry.has_passed() {
            self.0.lost.cancel();
        }
        !self.0.lost.is_cancelled()
    }

    /// Returns once it has lapsed, been taken, or been released.
    pub async fn lost(&self) {
        while self.is_held() {
            let deadline = self.expiry().steady;
            _ = timeout_at(deadline, self.0.lost.cancelled()).await;
        }
    }

    /// Runs `work` to its end, or drops it and gives `None` as soon as the lease is lost. If the lease
    /// is lost already, `work` does not begin.
    pub async fn while_held<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.lost() => None,
            output = work => Some(output),
        }
    }

    /// Ends the term in order: gives the engine's working tasks `grace` to finish, stops the engine, and
    /// [releases](Self::release) the lease. The grace ends when the lease is lost, because nothing can be
    /// committed from then on. The next leader takes up whatever is unfinished.
    pub async fn resign(&self, engine: &Engine, grace: Duration) {
        if self.while_held(engine.drain(grace)).await.is_none() {
            engine.shutdown().await;
        }
        self.release().await;
    }

    /// Lets the next replica take over at once. Stop the engine first, or use [`resign`](Self::resign).
    /// If the server does not answer within ten seconds, the lease is left to lapse.
    pub async fn release(&self) {
        self.0.lost.cancel();
        let vacate = async {
            // A renewal that is still on its way makes the first try conflict.
            if self.seat().vacate().await.is_err() {
                _ = self.seat().vacate().await;
            }
        };
        _ = timeout(RELEASE_WITHIN, vacate).await;
    }

    pub(crate) fn seat(&self) -> &Seat {
        &self.0.seat
    }

    /// Fails if the lease has lapsed by this process's own clocks.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        if self.is_held() { Ok(()) } else { Err(self.depose()) }
    }

    /// Asks the server, and gives the Lease if it is still ours.
    pub(crate) async fn confirm(&self) -> Result<Value, Fault> {
        match self.seat().read().await? {
            Some(lease) if self.seat().holds(&lease) => Ok(lease),
            _ => Err(self.depose()),
        }
    }

    /// Ends the term, and gives the fault that says so.
    pub(crate) fn depose(&self) -> Fault {
        self.0.lost.cancel();
        Fault::answer(503, b"this process no longer holds the lease", None)
    }

    async fn renew(&self) -> Result<(), Fault> {
        self.check()?;
        let current = self.confirm().await?;
        let expiry = self.seat().claim(Some(current)).await?;
        // An answer that comes after the lease has lapsed must not revive it.
        self.check()?;
        *self.expiry() = expiry;
        Ok(())
    }

    fn expiry(&self) -> MutexGuard<'_, Expiry> {
        lock(&self.0.expiry)
    }
}

async fn keep_renewing(term: Weak<Term>, interval: Duration) {
    loop {
        sleep(interval).await;
        let Some(lease) = term.upgrade().map(Lease).filter(Lease::is_held) else { return };
        // A renewal that fails is tried again at the next turn, until the lease lapses.
        _ = timeout(interval * 2, lease.renew()).await;
    }
}
