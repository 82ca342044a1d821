//! The loop that owns one instance: take a batch of messages, apply them, commit, and only then
//! answer, tell and act. Loading after a crash is its ordinary first turn.
//!
//! If another process has committed first, the actor loads what that has written, and applies the batch again.

use std::collections::{BTreeMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use phaseline_plans::instance::{Action, Delta, Instance, Life, News, admit};
use phaseline_plans::names::InstanceId;
use phaseline_plans::plan::SlotIx;
use phaseline_plans::run::{Effect, Event, Report};
use phaseline_store::StoreError;
use tokio::sync::mpsc;
use tracing::Instrument;

use super::alarms::Alarms;
use super::attempt::Attempt;
use super::claim::RunnerClaim;
use super::message::{Accepted, Address, Handled, Message};
use super::supervisor::ActorSupervisor;
use super::view::View;
use super::window::{WindowWait, skip_the_wait};
use super::workers::Lane;
use super::{Answer, Scheduler, Submission};
use crate::base::error::Error;
use crate::base::notice::Notice;
use crate::base::status::Timestamp;
use crate::base::sync::heavy;
use crate::base::sync::publisher::Publisher;
use crate::kinds::{Assignment, InstanceCache, TaskContext, TaskError};

/// Keeps one instance's flood of messages from delaying its own commits without end.
const MAX_BATCH: usize = 4096;

pub(super) fn spawn(scheduler: &Arc<Scheduler>, id: &InstanceId) -> Address {
    let (mailbox, inbox) = mpsc::unbounded_channel();
    let published = Publisher::new(Ok(None));
    let address = Address { mailbox, view: View(published.listen()) };
    let actor = Actor {
        scheduler: scheduler.clone(),
        id: id.clone(),
        address: address.clone(),
        lane: Arc::new(scheduler.workers.lane()),
        instance_cache: Arc::default(),
        inbox,
        published,
        backlog: VecDeque::new(),
        instance: None,
        version: None,
        claim: RunnerClaim::new(scheduler.settings.store.clone()),
        followed: None,
        driving: false,
        must_derive_effects: true,
        run_of_attempts: 0,
        attempts: BTreeMap::new(),
        alarms: Alarms::default(),
        window: WindowWait::default(),
    };
    let span = tracing::info_span!(parent: None, "instance", namespace = id.namespace, name = id.name);
    scheduler.spawner.spawn(actor.live().instrument(span));
    address
}

struct Actor {
    scheduler: Arc<Scheduler>,
    id: InstanceId,
    address: Address,
    lane: Arc<Lane>,
    instance_cache: Arc<InstanceCache>,
    inbox: mpsc::UnboundedReceiver<Message>,
    published: Publisher<Result<Option<Instance>, Error>>,
    /// Messages that come before those in the inbox: a batch whose commit was overtaken.
    backlog: VecDeque<Message>,
    instance: Option<Instance>,
    /// What the store's version of the instance was when it was loaded.
    version: Option<u64>,
    claim: RunnerClaim,
    /// The other process that runs the instance, as listeners were last told.
    followed: Option<String>,
    /// Until somebody asks for that, the actor records requests and stops tasks, but starts none.
    driving: bool,
    /// The attempts and alarms may not match the state, as after a load. The next turn then derives all effects
    /// from the state, instead of taking only those of its own events.
    must_derive_effects: bool,
    /// The run that the attempts are of.
    run_of_attempts: u64,
    attempts: BTreeMap<SlotIx, Attempt>,
    alarms: Alarms,
    window: WindowWait,
}

/// A run that is being stopped is seen to its end, whether or not anybody has asked for that.
fn wants_it_run(instance: &Instance, driving: bool) -> bool {
    (driving && instance.has_work()) || instance.current().is_some_and(|record| record.run.is_winding_down())
}

impl Actor {
    async fn live(mut self) {
        let outcome = AssertUnwindSafe(self.serve()).catch_unwind().await;
        let Err(error) = outcome.unwrap_or(Err(Error::Stopped)) else { return };
        tracing::error!(%error, "the instance has stopped");
        self.attempts.clear();
        self.published.set(Err(error.clone()));
        self.scheduler.actors.lock().remove(&self.id);

        while let Some(message) = self.waiting_message() {
            match message {
                Message::Admit(_, reply) => _ = reply.send(Err(error.clone())),
                Message::Drive(reply) | Message::Observe(reply) => _ = reply.send(self.address.view.clone()),
                Message::Look | Message::Event(_) | Message::Note(..) => {}
            }
        }
    }

    async fn serve(&mut self) -> Result<(), Error> {
        self.load().await?;
        loop {
            let first = self.next_message().await;
            self.turn(first).await?;
            if self.is_idle() && self.backlog.is_empty() {
                let mut actors = self.scheduler.actors.lock();
                if self.inbox.is_empty() {
                    actors.remove(&self.id);
                    return Ok(());
                }
            }
        }
    }

    async fn next_message(&mut self) -> Option<Message> {
        if let Some(message) = self.backlog.pop_front() {
            return Some(message);
        }
        tokio::select! {
            biased;
            event = self.alarms.next() => Some(Message::Event(event)),
            message = self.inbox.recv() => message,
            () = self.window.end(&self.scheduler.settings.clock) => Some(Message::Look),
            () = self.claim.outlast_runner(self.instance.as_ref()) => Some(Message::Look),
        }
    }

    fn waiting_message(&mut self) -> Option<Message> {
        self.backlog.pop_front().or_else(|| self.inbox.try_recv().ok())
    }

    async fn load(&mut self) -> Result<(), Error> {
        let loaded = self.scheduler.repository.load_to_change(&self.id).await;
        (self.instance, self.version) = loaded.map_err(|error| self.report_store_error(error))?;
        Ok(())
    }

    /// Takes in what other processes have committed. Attempts that the new state still calls for go on undisturbed.
    async fn take_in_changes(&mut self) -> Result<(), Error> {
        let earlier = self.address.view.latest().or_else(|| self.instance.take());
        self.load().await?;
        self.must_derive_effects = true;
        let Some(instance) = &self.instance else {
            self.published.set(Ok(None));
            self.scheduler.broadcasts.changes.tell(&self.id);
            return Ok(());
        };
        let earlier = earlier.filter(|earlier| earlier.head.uid == instance.head.uid);
        match &earlier {
            Some(earlier) => instance.learn(&earlier.head.spec().secret_texts),
            None => self.attempts.clear(),
        }
        let notices = instance.notices_since(earlier.as_ref());
        self.publish(&mut Delta { head: true, notices, ..Delta::default() });
        Ok(())
    }

    /// Neither one instance's size nor another process's commit is a failure of the store.
    fn report_store_error(&self, error: StoreError) -> Error {
        if !matches!(error, StoreError::TooLarge(_) | StoreError::Overtaken) {
            self.scheduler.broadcasts.store_failure.send_replace(Some(error.clone()));
        }
        error.into()
    }

    fn is_idle(&self) -> bool {
        !self.instance.as_ref().is_some_and(|instance| wants_it_run(instance, self.driving))
    }

    /// Applies the messages that are waiting, commits once, and then answers their senders and acts.
    ///
    /// A commit can fail in two ways that do not stop the instance. If another process has committed first, the
    /// batch goes back into the backlog. If the state has become too large for the store, the batch is given up.
    async fn turn(&mut self, first: Option<Message>) -> Result<(), Error> {
        if let Some(first) = first {
            self.backlog.push_front(first);
        }
        if self.scheduler.repository.version(&self.id.to_string()) != self.version {
            self.take_in_changes().await?;
        }
        let mut delta = Delta::default();
        let mut batch = Vec::new();
        let mut had_request = false;
        // A request to drive stands even if the commit fails. A request that was not stored must not start anything.
        let mut drives_anyway = self.driving;
        // Whatever follows an uninstall is about another instance, and needs its own commit.
        while batch.len() < MAX_BATCH
            && !self.is_gone()
            && let Some(message) = self.waiting_message()
        {
            had_request |= matches!(message, Message::Admit(..));
            drives_anyway |= matches!(message, Message::Drive(_));
            let handled = self.apply(&message, &mut delta);
            self.advance(&mut delta);
            batch.push((message, handled));
        }

        let committed = self.commit(&mut delta).await;
        let outcome = match &committed {
            Err(Error::Store(StoreError::Overtaken)) => {
                self.driving = drives_anyway;
                for (message, _) in batch.into_iter().rev() {
                    self.backlog.push_front(message);
                }
                return self.take_in_changes().await;
            }
            Err(Error::Store(StoreError::TooLarge(why))) => {
                delta = Delta::default();
                self.driving = drives_anyway;
                self.fall_back((!had_request).then_some(why), &mut delta).await
            }
            other => other.clone(),
        };
        for (message, handled) in batch {
            message.reply(handled, committed.as_ref().copied(), &self.address.view);
        }
        if let Err(Error::Store(StoreError::Overtaken)) = outcome {
            self.backlog.push_back(Message::Look);
            return Ok(());
        }
        outcome?;
        self.act(delta.effects);
        if self.is_gone() {
            self.instance = None;
        }
        Ok(())
    }

    /// Lets the instance start and end what it can. The runner is named before, since only the runner may start a
    /// run, and again afterwards, since no work may be left.
    fn advance(&mut self, delta: &mut Delta) {
        let Some(instance) = &mut self.instance else { return };
        let was_ours = self.claim.is_ours(instance);
        self.claim.settle(instance, wants_it_run(instance, self.driving), delta);
        let starts_runs = self.driving && self.claim.is_ours(instance);
        let now = self.scheduler.now();
        let settings = &self.scheduler.settings;
        instance.advance(starts_runs, settings.history_limit, now, delta);
        if settings.is_dry_run && instance.current().is_none() {
            skip_the_wait(instance, now, delta);
            instance.advance(starts_runs, settings.history_limit, now, delta);
        }
        self.window.reconsider(instance, now, delta);
        self.claim.settle(instance, wants_it_run(instance, self.driving), delta);
        self.must_derive_effects |= !was_ours;
    }

    async fn commit(&mut self, delta: &mut Delta) -> Result<(), Error> {
        let Some(instance) = &mut self.instance else { return Ok(()) };
        if delta.recheck_leftovers {
            heavy(|| instance.mark_leftovers(delta));
        }
        let saved = self.scheduler.repository.save(instance, delta, self.version).await;
        saved.map_err(|error| self.report_store_error(error))?;
        self.tell_of_another_runner(delta);
        self.publish(delta);
        Ok(())
    }

    /// Without this, a command would wait for a process that was killed and say nothing.
    fn tell_of_another_runner(&mut self, delta: &mut Delta) {
        if self.is_idle() || self.scheduler.settings.stays_up {
            return;
        }
        if let Some(instance) = &self.instance
            && let Some(runner) = self.claim.other_runner(instance)
            && let Some(record) = instance.shown_run()
            && self.followed.replace(runner.to_owned()).as_deref() != Some(runner)
        {
            let text = format!(
                "process {runner} runs this instance; this one follows it, and takes over if it ends"
            );
            let path = vec![record.run.plan.name.clone()];
            delta.notices.push(phaseline_plans::instance::Notice {
                run: record.run.id(),
                path,
                news: News::Warning(text),
            });
        }
    }

    /// Goes back to what is stored, after a turn that was too large for the store. A request is
    /// merely refused; but tasks would do the same again, so they fail with the `cause`.
    async fn fall_back(&mut self, cause: Option<&String>, delta: &mut Delta) -> Result<(), Error> {
        join_all(std::mem::take(&mut self.attempts).into_values().map(Attempt::end)).await;
        self.forget_reports();
        self.must_derive_effects = true;
        self.load().await?;
        if let Some(cause) = cause {
            let effects =
                self.instance.as_ref().and_then(Instance::current).map(|record| record.run.effects());
            let running = effects.into_iter().flatten().find_map(|effect| match effect {
                Effect::Run(ticket) => Some(ticket),
                Effect::Suspend(_) | Effect::Stop { .. } | Effect::Alarm { .. } => None,
            });
            let ticket = running.ok_or_else(|| StoreError::TooLarge(cause.clone()))?;
            self.apply(
                &Message::Event(Event::Task(ticket, Report::Failed(TaskError::fatal(cause).failure))),
                delta,
            );
        }
        self.advance(delta);
        self.commit(delta).await
    }

    /// Drops the reports that wait in the mailbox. A task may have reported that it is done after a note
    /// that the failed commit has lost, and would complete with its objects unrecorded. The lock keeps the
    /// other messages in their order.
    fn forget_reports(&mut self) {
        let _senders = self.scheduler.actors.lock();
        let waiting: Vec<_> =
            self.backlog.drain(..).chain(std::iter::from_fn(|| self.inbox.try_recv().ok())).collect();
        let others = waiting.into_iter().filter(|it| !matches!(it, Message::Event(_) | Message::Note(..)));
        for message in others {
            _ = self.address.mailbox.send(message);
        }
    }

    fn is_gone(&self) -> bool {
        self.instance.as_ref().is_some_and(|instance| instance.head.life == Life::Gone)
    }

    fn apply(&mut self, message: &Message, delta: &mut Delta) -> Handled {
        match (message, &mut self.instance) {
            (Message::Admit(submission, _), _) => return Handled::Answered(self.admit(submission, delta)),
            (Message::Drive(_), _) => self.drive(),
            (Message::Observe(_) | Message::Look, _) => {}
            (Message::Event(_) | Message::Note(..), None) => return Handled::Dropped,
            (Message::Event(_) | Message::Note(..), Some(instance)) if !self.claim.is_ours(instance) => {
                return Handled::Dropped;
            }
            (Message::Event(event), Some(instance)) => {
                instance.feed(event.clone(), self.scheduler.now(), delta)
            }
            (Message::Note(ticket, note, _), Some(instance)) => {
                if !instance.note(*ticket, note.clone(), self.scheduler.now(), delta) {
                    return Handled::Dropped;
                }
            }
        }
        Handled::Done
    }

    fn admit(&mut self, Submission { request, expects, drive }: &Submission, delta: &mut Delta) -> Answer {
        if !expects.holds_for(self.instance.as_ref()) {
            return Answer::Stale;
        }
        let entropy = self.scheduler.settings.clock.entropy(&self.id);
        let now = self.scheduler.now();
        let admitted = match heavy(|| admit(self.instance.as_ref(), &self.id, &entropy, request, now, delta))
        {
            Ok(admitted) => admitted,
            Err(refusal) => return Answer::Refused(refusal),
        };
        let accepted = Accepted::new(
            self.instance.insert(admitted.instance),
            admitted.receipt,
            self.address.view.clone(),
        );
        if *drive && (accepted.number.is_some() || matches!(request.action, Action::Chore(_))) {
            self.drive();
        }
        Answer::Accepted(accepted)
    }

    fn drive(&mut self) {
        self.must_derive_effects |= !self.driving;
        self.driving = true;
    }

    /// Notices go out first, so that whoever sees a request end has been told all that led to it.
    fn publish(&mut self, delta: &mut Delta) {
        let Some(instance) = &self.instance else { return };
        let at = Timestamp::of(self.scheduler.now());
        let is_news = delta.head || !delta.notices.is_empty();
        let is_heard =
            self.scheduler.broadcasts.notices.receiver_count() > 0 || tracing::enabled!(tracing::Level::INFO);
        if !is_heard {
            delta.notices.clear();
        }
        for notice in delta.notices.drain(..) {
            let notice = Notice::new(at, &instance.head, notice);
            tracing::info!(run = notice.run, "{notice}");
            _ = self.scheduler.broadcasts.notices.send(Arc::new(notice));
        }
        self.published.set(Ok(Some(instance.clone())));
        if is_news {
            self.scheduler.broadcasts.changes.tell(&self.id);
        }
    }

    /// Carries out the effects of a committed turn: starts and stops attempts, and sets alarms.
    fn act(&mut self, mut effects: Vec<Effect>) {
        let ours = self.instance.as_ref().filter(|instance| self.claim.is_ours(instance));
        let Some((instance, record)) = ours.and_then(|instance| Some((instance, instance.current()?))) else {
            self.attempts.clear();
            self.alarms.clear();
            return;
        };
        // The new working run may have been parked, and the effects that it had meanwhile were not carried out.
        let is_another_run = std::mem::replace(&mut self.run_of_attempts, record.run.id()) != record.run.id();
        if std::mem::take(&mut self.must_derive_effects) || is_another_run {
            self.alarms.clear();
            // The state does not tell which attempts are over. One that stayed would keep its task from starting
            // again when its signal comes.
            effects.retain(|effect| matches!(effect, Effect::Suspend(_)));
            effects.extend(record.run.effects());
            if self.scheduler.settings.is_dry_run {
                // Nobody answers a dry run, so it takes each signal to come.
                for (ticket, _) in record.run.questions() {
                    _ = self.address.mailbox.send(Message::Event(Event::Task(ticket, Report::Woken)));
                }
            }
        }
        // A cancel is not over until `finally` has run.
        let may_start_tasks = self.driving || record.run.is_winding_down();
        let toolbox = self.scheduler.toolbox_of(instance);
        let context = |ticket, writes| {
            TaskContext::new(
                Assignment::new(instance, record, ticket),
                toolbox.clone(),
                self.instance_cache.clone(),
                ActorSupervisor::new(self.address.clone(), self.lane.clone(), ticket),
                self.scheduler.clone(),
                writes,
            )
        };
        // Later messages of the same batch may have overtaken an effect, so each is checked.
        for effect in effects {
            match effect {
                Effect::Suspend(ticket) => {
                    if self.attempts.get(&ticket.slot).is_some_and(|attempt| attempt.ticket == ticket) {
                        self.attempts.remove(&ticket.slot);
                    }
                }
                Effect::Stop { ticket, .. } if ticket.run != record.run.id() => {}
                Effect::Run(ticket) | Effect::Stop { ticket, .. }
                    if self.attempts.get(&ticket.slot).is_some_and(|a| a.ticket == ticket) => {}
                Effect::Run(ticket) if may_start_tasks && record.run.is_running(ticket) => {
                    self.attempts.insert(ticket.slot, Attempt::run(|writes| context(ticket, writes)));
                }
                Effect::Stop { ticket, patience } => {
                    let earlier = self.attempts.remove(&ticket.slot);
                    self.attempts.insert(
                        ticket.slot,
                        Attempt::stop(|writes| context(ticket, writes), earlier, patience),
                    );
                }
                Effect::Alarm { at, within, event } if may_start_tasks => {
                    let delay = at.since(self.scheduler.now()).min(within);
                    self.alarms.set(delay, event);
                }
                Effect::Run(_) | Effect::Alarm { .. } => {}
            }
        }
    }
}
