//! A request type for each verb. Each wraps a [`Request`], and passes on only the options that apply.

use phaseline_plans::instance::{self, APPROVAL, Addressee};
use phaseline_plans::names::InstanceId;
use phaseline_plans::package::Package;
use phaseline_plans::unattended::DriftPolicy;
use phaseline_plans::version::{OnFailure, StepSize};
use serde_json::{Value, json};

use super::request::{Request, Source, Verb};

/// Declares a verb's type, with those of `Request`'s options that are named. Every verb has `key`, `by` and `deferred`.
macro_rules! verb {
    ($(#[$doc:meta])* $name:ident: $($option:ident),*) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(Request);

        impl From<$name> for Request {
            fn from(request: $name) -> Self {
                request.0
            }
        }

        impl $name {
            option!(key);
            option!(by);
            option!(deferred);
            $(option!($option);)*
        }
    };
}

/// Passes on one of `Request`'s options. Those that are not listed take a flag.
macro_rules! option {
    (set) => { option!(set(name: impl Into<String>, value: impl Into<String>)); };
    (set_from_secret) => {
        option!(set_from_secret(name: impl Into<String>, secret: impl Into<String>, key: impl Into<String>));
    };
    (values) => { option!(values(values: serde_json::Map<String, Value>)); };
    (unset) => { option!(unset(name: impl Into<String>)); };
    (catalog) => { option!(catalog(catalog: impl Into<String>)); };
    (offer) => { option!(offer(package: Package)); };
    (version) => { option!(version(range: impl Into<String>)); };
    (app_version) => { option!(app_version(range: impl Into<String>)); };
    (channel) => { option!(channel(channel: impl Into<String>)); };
    (starting_version) => { option!(starting_version(version: impl Into<String>)); };
    (auto_upgrade) => { option!(auto_upgrade(largest: Option<StepSize>)); };
    (on_failure) => { option!(on_failure(policy: OnFailure)); };
    (schedule) => { option!(schedule(plan: impl Into<String>, timetable: impl Into<String>)); };
    (window) => { option!(window(window: impl Into<String>)); };
    (time_zone) => { option!(time_zone(name: impl Into<String>)); };
    (drift) => { option!(drift(policy: DriftPolicy)); };
    (key) => { option!(key(key: impl Into<String>)); };
    (by) => { option!(by(name: impl Into<String>)); };
    ($name:ident) => { option!($name(is_on: bool)); };
    ($name:ident($($argument:ident: $type:ty),*)) => {
        #[doc = concat!("As [`Request::", stringify!($name), "`].")]
        pub fn $name(self, $($argument: $type),*) -> Self {
            Self(self.0.$name($($argument),*))
        }
    };
}

verb! {
    /// Installs a package, as [`Request::install`] does.
    Install: set, set_from_secret, values, catalog, offer, version, app_version, channel, starting_version,
        auto_upgrade, on_failure, take_ownership, adopt, redeploy, regenerate, create_namespace, schedule,
        replace_schedules, window, time_zone, drift, now
}

verb! {
    /// Makes an instance have a package and exactly some values, as [`Request::ensure`] does.
    Ensure: set, set_from_secret, values, catalog, offer, version, app_version, channel, starting_version,
        auto_upgrade, on_failure, ignore_edges, allow_downgrade, force, prune, purge, skip_cleanup,
        take_ownership, adopt, redeploy, create_namespace, schedule, replace_schedules, window, time_zone,
        drift, now
}

verb! {
    /// Changes values, as [`Request::update`] does.
    Update: set, set_from_secret, values, unset, on_failure, force, prune, purge, skip_cleanup,
        take_ownership, regenerate, schedule, replace_schedules, window, time_zone, drift, now
}

verb! {
    /// Moves to another version, as [`Request::upgrade`] does.
    Upgrade: set, set_from_secret, values, unset, catalog, offer, version, app_version, channel, auto_upgrade,
        on_failure, ignore_edges, allow_downgrade, force, prune, purge, skip_cleanup, take_ownership,
        regenerate, schedule, replace_schedules, window, time_zone, drift, now
}

verb! {
    /// Makes a new revision that equals an earlier one, children included. It needs no catalog.
    ///
    /// It stops the runs of the later revisions, and runs the `undo` tasks of the steps that those have
    /// started. Then it runs the target's plan `rollback`, or else its `deploy`. With `force`, it also goes
    /// past irreversible steps. Asking again while it is unfinished goes on with it.
    Rollback: force, prune, take_ownership
}

verb! {
    /// Runs a plan by name, as [`Request::trigger`] does.
    Trigger: set, force, take_ownership, now
}

verb! {
    /// Stops the running plan, as [`Request::cancel`] does.
    Cancel: force
}

verb! {
    /// Cancels the requests with some keys, as [`Request::withdraw`] does.
    Withdraw:
}

verb! {
    /// Takes up all that stands failed, as [`Request::retry`] does.
    Retry: take_ownership, now
}

verb! {
    /// Removes an instance, as [`Request::uninstall`] does.
    Uninstall: force, purge, skip_cleanup, keep_objects, take_ownership, now
}

verb! {
    /// Changes an instance's policies, as [`Request::set_policy`] does.
    SetPolicy: catalog, version, app_version, channel, auto_upgrade, on_failure,
        schedule, replace_schedules, window, time_zone, drift
}

verb! {
    /// Carries out an upgrade's proposal, as [`Request::approve`] does.
    ApproveProposal: now
}

verb! {
    /// Answers the `Approval` task that waits. It is refused if none does, or if several do and it does not say which.
    ///
    /// The receipt of an approval waits for the run's outcome. That of a rejection is complete once the run has stopped.
    Decide:
}

verb! {
    /// Sends a signal to the task that [waits](crate::TaskContext::signal) for it. If none does yet, the
    /// working run keeps the signal for the first that asks. The receipt waits for that run's outcome.
    Signal:
}

impl Install {
    /// Names the instance and its package.
    pub fn new(id: InstanceId, package: impl Into<Source>) -> Self {
        Self(Request::install(id, package))
    }
}

impl Ensure {
    /// Names the instance and its package.
    pub fn new(id: InstanceId, package: impl Into<Source>) -> Self {
        Self(Request::ensure(id, package))
    }
}

impl Update {
    /// Names the instance.
    pub fn new(id: InstanceId) -> Self {
        Self(Request::update(id))
    }
}

impl Upgrade {
    /// Without a package, it goes to the highest version that the instance's constraints allow.
    pub fn new(id: InstanceId, package: Option<Source>) -> Self {
        Self(Request::upgrade(id, package))
    }
}

impl Rollback {
    /// Goes back to the last converged revision before the present one.
    pub fn new(id: InstanceId) -> Self {
        Self(Request::new(id, Verb::Rollback(None)))
    }

    /// Goes back to this revision instead.
    pub fn to(mut self, revision: u64) -> Self {
        self.0.verb = Verb::Rollback(Some(revision));
        self
    }

    /// Runs no `undo` task. It is the way past one that cannot succeed.
    pub fn skip_undo(mut self, skip: bool) -> Self {
        self.0.options.skip_undo = skip;
        self
    }
}

impl Trigger {
    /// Names the instance and the plan.
    pub fn new(id: InstanceId, plan: impl Into<String>) -> Self {
        Self(Request::trigger(id, plan))
    }
}

impl Cancel {
    /// Names the instance.
    pub fn new(id: InstanceId) -> Self {
        Self(Request::cancel(id))
    }
}

impl Withdraw {
    /// Names the instance, and the text with which the keys begin.
    pub fn new(id: InstanceId, prefix: impl Into<String>) -> Self {
        Self(Request::withdraw(id, prefix))
    }
}

impl Retry {
    /// Names the instance.
    pub fn new(id: InstanceId) -> Self {
        Self(Request::retry(id))
    }
}

impl Uninstall {
    /// Names the instance.
    pub fn new(id: InstanceId) -> Self {
        Self(Request::uninstall(id))
    }
}

impl SetPolicy {
    /// Names the instance.
    pub fn new(id: InstanceId) -> Self {
        Self(Request::set_policy(id))
    }
}

impl ApproveProposal {
    /// Names the proposal by its id.
    pub fn new(proposal: impl Into<String>) -> Self {
        Self(Request::approve(proposal))
    }
}

impl Signal {
    /// A signal with a null payload.
    pub fn new(id: InstanceId, name: impl Into<String>) -> Self {
        let signal = instance::Signal { name: name.into(), payload: Value::Null, by: None };
        Self(Request::new(id, Verb::Signal(Addressee::default(), signal)))
    }

    /// What the task gets: up to 4 KiB, as JSON. It is stored until the task completes.
    pub fn payload(self, payload: impl Into<Value>) -> Self {
        self.edit(|_, signal| signal.payload = payload.into())
    }

    /// Says which step it is for: `STEP` or `PHASE/STEP`, and in a loop also `STEP[ITEM]`.
    pub fn step(self, step: impl Into<String>) -> Self {
        self.edit(|to, _| to.step = Some(step.into()))
    }

    /// Says which run it is for, so that it cannot reach a later one.
    pub fn run(self, run: u64) -> Self {
        self.edit(|to, _| to.run = Some(run))
    }

    fn edit(mut self, edit: impl FnOnce(&mut Addressee, &mut instance::Signal)) -> Self {
        if let Verb::Signal(to, signal) = &mut self.0.verb {
            edit(to, signal);
        }
        self
    }
}

impl Decide {
    /// Lets the step complete.
    pub fn approve(id: InstanceId) -> Self {
        Self(Signal::new(id, APPROVAL).payload(json!({"approved": true})).0)
    }

    /// Fails the step.
    pub fn reject(id: InstanceId) -> Self {
        Self(Signal::new(id, APPROVAL).payload(json!({"approved": false})).0)
    }

    /// A remark for the history.
    pub fn comment(self, comment: impl Into<String>) -> Self {
        Self(Signal(self.0).edit(|_, signal| signal.payload["comment"] = comment.into().into()).0)
    }

    /// As [`Signal::step`].
    pub fn step(self, step: impl Into<String>) -> Self {
        Self(Signal(self.0).step(step).0)
    }

    /// As [`Signal::run`].
    pub fn run(self, run: u64) -> Self {
        Self(Signal(self.0).run(run).0)
    }
}
