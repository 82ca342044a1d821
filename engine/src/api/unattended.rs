//! The engine's methods for a process that stays up.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use phaseline_plans::names::InstanceId;

use super::describe::status;
use super::engine::Engine;
use crate::base::error::Error;
use crate::base::status::{Alert, InstanceStatus};
use crate::features::upgrades::Proposal;
use crate::features::{unattended, upgrades};

/// What a list or a scrape needs of one instance.
#[doc(hidden)]
#[non_exhaustive]
pub struct Overview {
    pub status: InstanceStatus,
    pub proposal: Option<Proposal>,
    /// It has work, and no process is known to be running that.
    pub is_abandoned: bool,
    /// A slot has passed, and no process has queued its plan.
    pub has_missed_a_slot: bool,
    /// The plans, asked for by name or by a schedule, that have failed and have not completed since.
    pub failing_plans: Vec<String>,
}

impl Engine {
    /// Runs the instances' [schedules](crate::Request::schedule) and carries out their policies for
    /// [drift](crate::Request::drift), until the future is dropped.
    ///
    /// An engine does that from its start, unless [`Builder::resume`](crate::Builder::resume) was unset. If it is
    /// doing so already, this waits to take over.
    pub async fn run_unattended(&self) -> Infallible {
        unattended::attend(Arc::clone(&self.scheduler)).await
    }

    /// Hands `send` each failure, recovery and wait for an approval, until the future is dropped.
    ///
    /// An alert is stored with the transition that it tells of, and is forgotten once `send` has succeeded. So it
    /// is delivered at least once, even across a crash, and a slow `send` holds up no plan. After an error it is sent
    /// again, with pauses of up to a minute. Each instance's alerts come in order, and it keeps 20 at most.
    ///
    /// ```no_run
    /// # async fn tell(engine: phaseline::Engine) {
    /// engine
    ///     .deliver_alerts(async |alert| {
    ///         println!("{} of {}: {}", alert.kind, alert.instance, alert.message);
    ///         Ok::<(), std::io::Error>(())
    ///     })
    ///     .await;
    /// # }
    /// ```
    pub async fn deliver_alerts<E: Display, F: Future<Output = Result<(), E>>>(
        &self,
        send: impl FnMut(Alert) -> F,
    ) -> Infallible {
        unattended::deliver(&self.scheduler, send).await
    }

    /// It is `None` if there is no such instance.
    #[doc(hidden)]
    pub async fn overview(&self, id: &InstanceId) -> Result<Option<Overview>, Error> {
        const LONGEST_DELAY: Duration = Duration::from_secs(60);
        let now = self.scheduler.now();
        Ok(self.scheduler.snapshot(id).await?.map(|instance| Overview {
            status: status(&instance, now),
            proposal: upgrades::standing_proposal(&instance),
            is_abandoned: instance.has_work() && !self.scheduler.is_running(&instance),
            has_missed_a_slot: instance
                .head
                .next_slot(now)
                .is_some_and(|slot| now.since(slot) > LONGEST_DELAY),
            failing_plans: instance.head.alerts.failing_plans.iter().cloned().collect(),
        }))
    }

    /// Names every instance, without loading any.
    #[doc(hidden)]
    pub async fn ids(&self) -> Result<Vec<InstanceId>, Error> {
        Ok(self.scheduler.repository.instances(phaseline_store::Table::Instance, None).await?)
    }
}
