//! Executes the commands of guests: other processes, which find the state folder held and call on its socket.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Holder;
use crate::failure::Failure;
use crate::page;
use crate::wire::{self, Call, Frame, Versioned};

/// A guest that reads nothing for this long is dropped, so that frames do not pile up for one that is suspended.
/// When it wakes, it calls again.
const READ_WITHIN: Duration = Duration::from_secs(60);

impl Holder {
    pub(super) async fn serve_guests(self: Arc<Self>, listener: UnixListener) {
        let mut guests = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(guests.spawn(self.clone().serve_guest(stream))),
                // The process is most likely out of file descriptors, and gets one back when a guest leaves.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
            while guests.try_join_next().is_some() {}
        }
    }

    /// Returns once the guest has hung up. That ends its waiting, and none of its plans.
    async fn serve_guest(self: Arc<Self>, stream: UnixStream) -> Option<()> {
        let (from, mut to) = stream.into_split();
        let mut from = BufReader::new(from).lines();
        let (frames, mut outbox) = mpsc::unbounded_channel();
        let call = match wire::receive(&mut from).await? {
            Ok(Versioned::V6(call)) => Ok(*call),
            Ok(Versioned::Page(question)) => {
                return wire::send(&mut to, &page::answer(&self.board, *question).boxed().await).await.ok();
            }
            Err(failure) => Err(failure),
        };
        let execute = async {
            self.answer_guest(call, &frames).await;
            // The frames have yet to be forwarded.
            std::future::pending().await
        };
        let forward = async {
            loop {
                let frame = outbox.recv().await?;
                timeout(READ_WITHIN, wire::send(&mut to, &frame)).await.ok()?.ok()?;
            }
        };
        tokio::select! {
            ended = execute => ended,
            ended = forward => ended,
            _ = from.next_line() => None,
        }
    }

    async fn answer_guest(&self, call: Result<Call, Failure>, frames: &UnboundedSender<Frame>) {
        let needs_engine =
            call.as_ref().is_ok_and(|call| call.command.needs_the_cluster() || call.command.writes());
        let answer = match call {
            Ok(call) => self.execute(call, self.role, frames.clone()).await,
            Err(failure) => Err(failure),
        };
        // The command may have failed only because the engine is stopping. A guest that gets no answer sends its
        // call again, to the next holder.
        if needs_engine && self.leaving.load(Ordering::SeqCst) {
            return;
        }
        _ = frames.send(Frame::Done(Box::new(answer)));
    }
}
