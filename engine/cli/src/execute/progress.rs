//! Shows the caller what happens while it waits.

use std::pin::pin;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use phaseline::{Crash, Crashes, InstanceId, News, Notice, Notices};
use tokio::time::{Instant, sleep_until};

use super::Execution;
use super::long_waits::{Announced, begins_a_long_wait};
use crate::wire::Frame;

const REDRAW_AFTER: Duration = Duration::from_millis(80);
const ANNOUNCE_AFTER: Duration = Duration::from_millis(500);
/// No terminal has room for more.
const MOST_TREES: usize = 50;

impl Execution<'_> {
    /// Shows the progress of these instances, or of all, until `work` ends.
    pub(super) async fn follow<T>(
        &self,
        mut notices: Notices,
        roots: Option<&[InstanceId]>,
        work: impl Future<Output = T>,
    ) -> T {
        let draws_trees = self.call.live && roots.is_some();
        let pass_on = |notice: Notice| {
            let concerns = roots.is_none_or(|roots| roots.iter().any(|root| notice.concerns(root)));
            let is_in_tree = draws_trees && matches!(notice.news, News::Transition { .. });
            if concerns && !is_in_tree {
                self.send(Frame::Notice(notice));
            }
            concerns
        };
        // A process that stays up writes a log, which must hold nothing that a container wrote.
        let mut crashes = roots.map(|_| self.engine.crashes());
        let show = |crash: Crash| {
            if roots.unwrap_or_default().iter().any(|root| crash.concerns(root)) {
                self.send(Frame::Log(crash.instance.name, crash.log));
            }
        };
        let mut work = pin!(work);
        let mut redraw_at = draws_trees.then(Instant::now);
        let mut announced = Announced::default();
        // A step may have been waiting since before this command. A request that ends at once is not told of it.
        let mut announce_at = Some(Instant::now() + ANNOUNCE_AFTER);
        loop {
            tokio::select! {
                biased;
                outcome = &mut work => {
                    while let Some(notice) = notices.try_next() {
                        pass_on(notice);
                    }
                    while let Some(crash) = crashes.as_mut().and_then(Crashes::try_next) {
                        show(crash);
                    }
                    if notices.missed() > 0 {
                        self.warn(format!("{} transitions came too fast to be shown", notices.missed()));
                    }
                    return outcome;
                }
                () = sleep_until(redraw_at.unwrap_or_else(Instant::now)), if redraw_at.is_some() => {
                    redraw_at = None;
                    self.draw(roots.unwrap_or_default()).await;
                }
                () = sleep_until(announce_at.unwrap_or_else(Instant::now)), if announce_at.is_some() => {
                    announce_at = None;
                    self.announce_long_waits(roots.unwrap_or_default(), &mut announced).await;
                }
                Some(Some(crash)) = OptionFuture::from(crashes.as_mut().map(Crashes::next)) => show(crash),
                Some(notice) = notices.next() => {
                    if begins_a_long_wait(&notice) {
                        announce_at.get_or_insert_with(|| Instant::now() + REDRAW_AFTER);
                    }
                    if pass_on(notice) && draws_trees {
                        redraw_at.get_or_insert_with(|| Instant::now() + REDRAW_AFTER);
                    }
                }
            }
        }
    }

    async fn draw(&self, roots: &[InstanceId]) {
        let trees = join_all(roots.iter().take(MOST_TREES).map(|root| self.engine.tree(root))).await;
        self.send(Frame::Trees(trees.into_iter().flatten().collect()));
    }
}
