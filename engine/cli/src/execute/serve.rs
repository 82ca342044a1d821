//! The commands that stay up.

use std::convert::Infallible;
use std::time::Duration;

use futures::FutureExt;

use super::Execution;
use crate::args::{Serving, Ui};
use crate::demo;
use crate::failure::Failure;
use crate::webhook::Webhook;
use crate::wire::{Answer, Frame, Runner};

impl Execution<'_> {
    pub(super) async fn serve(&self, check_interval: Duration, serving: &Serving) -> Result<Answer, Failure> {
        let webhook = Webhook::of(serving)?;
        let notices = self.engine.notices();
        self.engine.resume().await?;
        self.send(Frame::Accepted { request: None, runner: self.runner });
        // These futures are large, and unboxed they would overflow the stack of a debug build.
        let duties = futures::future::select_all([
            self.keep_checking(check_interval).boxed(),
            self.engine.run_unattended().boxed(),
            self.keep_alerting(webhook).boxed(),
        ]);
        match self.follow(notices, None, duties).await {}
    }

    /// A process that only stands by leaves the alerts to a holder that serves.
    async fn keep_alerting(&self, webhook: Option<Webhook>) -> Infallible {
        let stands_by = matches!(self.runner, Runner::Serve { .. });
        match webhook {
            Some(webhook) if !stands_by => {
                self.engine.deliver_alerts(|alert| webhook.clone().post(alert)).await
            }
            _ => std::future::pending().await,
        }
    }

    /// Looking at a plan does not start it, so nothing is resumed.
    pub(super) async fn stay_up_for_the_web_view(&self, ui: &Ui) -> Result<Answer, Failure> {
        self.send(Frame::Accepted { request: None, runner: self.runner });
        match &ui.demo_folder {
            Some(folder) => match Box::pin(demo::play(self.engine, folder)).await? {},
            None => std::future::pending().await,
        }
    }
}
