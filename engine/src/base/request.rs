//! What a program can ask of the engine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use phaseline_plans::chart;
use phaseline_plans::declared::DeclaredValues;
use phaseline_plans::instance::{Addressee, Permissions, Signal};
use phaseline_plans::names::{InstanceId, ObjectRef};
use phaseline_plans::package::Package;
use phaseline_plans::params::DOCUMENT;
use phaseline_plans::sealed::SecretKey;
use phaseline_plans::unattended::{DriftPolicy, UnattendedTexts};
use phaseline_plans::version::{Manager, OnFailure, PartEdit, StepSize};

use super::catalog::Fetched;

/// Where a package comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Source {
    /// A folder or a gzipped tarball.
    Path(PathBuf),
    /// A gzipped tarball on a server, or `oci://HOST/PATH/NAME` with or without a tag or a digest. It needs the `http` feature.
    Url(String),
    /// An operator's name, to be looked up in the catalogs.
    Name(String),
    /// A package in memory.
    Package(Package),
}

impl From<Package> for Source {
    fn from(package: Package) -> Self {
        Self::Package(package)
    }
}

impl From<&Path> for Source {
    fn from(path: &Path) -> Self {
        Self::Path(path.to_owned())
    }
}

/// One thing to do to an instance, for [`Engine::submit`](crate::Engine::submit).
///
/// Start from a verb and add options. An option that means nothing to the verb is ignored. The types in
/// [`request`](crate::request) have only the options that apply, and also the newer verbs.
#[derive(Clone)]
#[must_use]
pub struct Request {
    /// The name is empty if the package is to give it.
    pub(crate) id: InstanceId,
    pub(crate) verb: Verb,
    pub(crate) options: RequestOptions,
}

/// Values and URLs may hold passwords, so it shows neither.
impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct(self.verb.as_ref())
            .field("id", &self.id)
            .field("sets", &self.options.values.keys())
            .finish_non_exhaustive()
    }
}

/// What a request left behind when it completed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Completion {
    /// What an uninstall or a prune kept, in the whole tree.
    pub kept: Vec<ObjectRef>,
    /// A later change replaced a value or the version that this request asked for, before the request's
    /// plans had completed. They have completed on that change, so what was asked for has not converged.
    pub superseded: bool,
}

#[derive(Clone, strum::AsRefStr)]
pub(crate) enum Verb {
    Install(Source),
    Ensure(Source),
    Update,
    Upgrade(Option<Source>),
    Trigger(String),
    Cancel,
    Withdraw(String),
    Retry,
    Uninstall,
    SetPolicy,
    Approve(String),
    /// To the revision of this number, or to the last converged one before the present.
    Rollback(Option<u64>),
    Signal(Addressee, Signal),
}

#[derive(Clone, Default)]
pub(crate) struct RequestOptions {
    pub values: BTreeMap<String, String>,
    pub unset: Vec<String>,
    pub catalogs: Vec<String>,
    pub offered: Vec<Package>,
    pub version: Option<String>,
    pub app_version: Option<String>,
    pub channel: Option<String>,
    pub starting_version: Option<String>,
    pub auto_upgrade: PartEdit<StepSize>,
    pub on_failure: Option<OnFailure>,
    pub unattended: UnattendedTexts,
    pub now: bool,
    pub skip_undo: bool,
    pub ignore_edges: bool,
    pub key: Option<String>,
    pub by: Option<String>,
    pub permissions: Permissions,
    pub prune: bool,
    pub force: bool,
    pub allow_downgrade: bool,
    pub create_namespace: bool,
    pub redeploy: bool,
    pub deferred: bool,
    /// Values for a package of either kind. `values` win over them, and `values_from` over both.
    pub declared: DeclaredValues,
    pub values_from: BTreeMap<String, SecretKey>,
    pub manager: Option<Arc<Manager>>,
    pub fetched: Fetched,
    /// The cluster may yet get what the request needs, so only what does not depend on it is checked.
    pub is_provisional: bool,
    pub cost: Cost,
}

/// How much the check of a request may cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Cost {
    /// What the stated limits allow.
    #[default]
    Any,
    /// Little. A request that needs more is refused.
    Small,
    /// Much, as an earlier check has shown.
    KnownToBeHigh,
}

impl Request {
    pub(super) fn new(id: InstanceId, verb: Verb) -> Self {
        Self { id, verb, options: RequestOptions::default() }
    }

    /// Installs a package and runs `deploy`. The same install again waits for the first, and a
    /// different one is refused.
    pub fn install(id: InstanceId, package: impl Into<Source>) -> Self {
        Self::new(id, Verb::Install(package.into()))
    }

    /// Installs a package as `OPERATOR-instance`.
    pub fn install_in(namespace: impl Into<String>, package: impl Into<Source>) -> Self {
        Self::install(InstanceId::new(namespace, ""), package)
    }

    /// Makes the instance have this package and exactly these values, by an install, an upgrade or
    /// an update. It is the call for a controller's `reconcile`: when nothing differs it writes
    /// nothing and asks the cluster nothing, and its receipt waits for the changes still under way.
    ///
    /// It retries no plan that has failed. Children stay pinned until the package itself changes,
    /// and a package given by name keeps its version for as long as the constraints admit it.
    ///
    /// ```
    /// # use phaseline::{Engine, InstanceId, MemoryStore, Package, Request};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), phaseline::Error> {
    /// # let package = Package::from_files([
    /// #     ("operator.yaml", "{name: db, operatorVersion: 1.0.0, plans: {deploy: {}}}"),
    /// #     ("params.yaml", "parameters: [{name: SIZE, default: 1}]"),
    /// # ]);
    /// # let engine = Engine::builder(MemoryStore::new()).start().await?;
    /// let wanted = Request::ensure(InstanceId::new("shop", "db"), package).set("SIZE", "3");
    /// assert_eq!(engine.submit(wanted.clone()).await?.plans(), ["deploy"]);
    /// assert!(engine.submit(wanted).await?.plans().is_empty());
    /// # Ok(())
    /// # }
    /// ```
    pub fn ensure(id: InstanceId, package: impl Into<Source>) -> Self {
        Self::new(id, Verb::Ensure(package.into()))
    }

    /// Changes values, and runs the plans that they trigger.
    pub fn update(id: InstanceId) -> Self {
        Self::new(id, Verb::Update)
    }

    /// Moves to another package, or with `None` to the highest version in the instance's catalogs
    /// that its constraints allow. Where the versions declare edges, it goes hop by hop.
    pub fn upgrade(id: InstanceId, package: Option<Source>) -> Self {
        Self::new(id, Verb::Upgrade(package))
    }

    /// Runs a plan by name. Values hold for that run alone.
    pub fn trigger(id: InstanceId, plan: impl Into<String>) -> Self {
        Self::new(id, Verb::Trigger(plan.into()))
    }

    /// Stops the running plan, children included. It is complete once all have stopped.
    pub fn cancel(id: InstanceId) -> Self {
        Self::new(id, Verb::Cancel)
    }

    /// Cancels the requests whose [key](Self::key) begins with this text, whether they run or are
    /// still queued. End your keys with a separator, so that `backup-1` does not match `backup-10`.
    pub fn withdraw(id: InstanceId, key: impl Into<String>) -> Self {
        Self::new(id, Verb::Withdraw(key.into()))
    }

    /// Takes up all that stands failed. A run goes on at its unfinished tasks, unless the values have
    /// changed since it started, in which case its plan runs anew.
    pub fn retry(id: InstanceId) -> Self {
        Self::new(id, Verb::Retry)
    }

    /// Runs `cleanup`, removes the objects and then the children, and forgets the instance.
    pub fn uninstall(id: InstanceId) -> Self {
        Self::new(id, Verb::Uninstall)
    }

    /// Changes an instance's constraints, catalogs or [`auto_upgrade`](Self::auto_upgrade), and
    /// recomputes its proposal. It upgrades nothing.
    pub fn set_policy(id: InstanceId) -> Self {
        Self::new(id, Verb::SetPolicy)
    }

    /// Carries out a [proposal](crate::upgrades::Proposal) exactly as it was shown, or is refused
    /// as stale. The receipt is that of the instance which moves last.
    pub fn approve(proposal: impl Into<String>) -> Self {
        Self::new(InstanceId::new("", ""), Verb::Approve(proposal.into()))
    }

    /// Sets a parameter. A list or a map is given as YAML.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.values.insert(name.into(), value.into());
        self
    }

    /// Gives a chart values, as a file of them would. Maps merge with what was given before.
    ///
    /// A chart takes [`set`](Self::set) and [`unset`](Self::unset) too. The name then is a path such as
    /// `image.tag`, and the value is read as by Helm's `--set`. Those win over these values.
    pub fn values(mut self, values: serde_json::Map<String, serde_json::Value>) -> Self {
        let earlier = self.options.values.get(DOCUMENT).and_then(|text| serde_json::from_str(text).ok());
        let mut all = earlier.unwrap_or_default();
        chart::values::overlay(&mut all, values);
        self.options.values.extend(chart::settings::as_request(all));
        self
    }

    /// Takes a value from a key of a Secret in the instance's namespace. The store gets the Secret's name and a
    /// keyed hash, and never the text. If the text has changed when the request is repeated, that is a change of the value.
    ///
    /// It is for an install, an update, an upgrade and [`ensure`](Self::ensure). For a chart, `name` is a path.
    pub fn set_from_secret(
        mut self,
        name: impl Into<String>,
        secret: impl Into<String>,
        key: impl Into<String>,
    ) -> Self {
        self.options.values_from.insert(name.into(), SecretKey { secret: secret.into(), key: key.into() });
        self
    }

    /// Gives a package its parameters, or a chart its values, whichever it turns out to be.
    #[doc(hidden)]
    pub fn declare_values(mut self, values: serde_json::Map<String, serde_json::Value>) -> Self {
        self.options.declared.add_json(values);
        self
    }

    /// Marks the instance as the controller's. With an account, all its calls to the cluster are made as that.
    #[doc(hidden)]
    pub fn for_the_controller(mut self, service_account: Option<String>) -> Self {
        self.options.manager = Some(Arc::new(Manager::Controller { service_account }));
        self
    }

    /// Has the request refused as [`Costly`](crate::RefusalKind::Costly) if checking it takes much time or memory.
    #[doc(hidden)]
    pub fn within_small_limits(mut self) -> Self {
        self.options.cost = Cost::Small;
        self
    }

    /// Has the request checked on the one thread that is kept for such requests, which bounds their memory.
    #[doc(hidden)]
    pub fn known_to_be_costly(mut self) -> Self {
        self.options.cost = Cost::KnownToBeHigh;
        self
    }

    /// Returns a parameter to its default.
    pub fn unset(mut self, name: impl Into<String>) -> Self {
        self.options.unset.push(name.into());
        self
    }

    /// Adds a [catalog](crate::catalog) in which to look for packages by name. The instance remembers its catalogs
    /// until a request names others.
    pub fn catalog(mut self, catalog: impl Into<String>) -> Self {
        self.options.catalogs.push(catalog.into());
        self
    }

    /// Offers a package to this request alone, as if a catalog had it.
    pub fn offer(mut self, package: Package) -> Self {
        self.options.offered.push(package);
        self
    }

    /// Constrains the `operatorVersion` to a range, such as `^1.2`; a bare `1.2.3` is exact. The
    /// instance keeps each constraint until a request replaces it, or lifts it with an empty text.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.options.version = Some(version.into());
        self
    }

    /// Constrains the `appVersion`, as [`version`](Self::version) does the other.
    pub fn app_version(mut self, version: impl Into<String>) -> Self {
        self.options.app_version = Some(version.into());
        self
    }

    /// Constrains the versions to those of a channel, as [`version`](Self::version) does to a range.
    pub fn channel(mut self, channel: impl Into<String>) -> Self {
        self.options.channel = Some(channel.into());
        self
    }

    /// Picks the version that an install begins with, and constrains no later one.
    pub fn starting_version(mut self, version: impl Into<String>) -> Self {
        self.options.starting_version = Some(version.into());
        self
    }

    /// The largest step that a [check](crate::Engine::check_upgrades) takes without asking. With
    /// `None`, the default, it only proposes.
    pub fn auto_upgrade(mut self, largest: Option<StepSize>) -> Self {
        self.options.auto_upgrade = largest.map_or(PartEdit::Clear, PartEdit::Set);
        self
    }

    /// What the instance does from now on when a plan that a change calls for fails.
    pub fn on_failure(mut self, policy: OnFailure) -> Self {
        self.options.on_failure = Some(policy);
        self
    }

    /// Has a plan run by itself from now on: by five-field cron, such as `0 3 * * *`, or at an interval, such as
    /// `@every 5m`. An empty text removes the plan's schedule. Other plans keep theirs.
    ///
    /// Each slot runs once. After downtime only the latest runs, and one that comes while the plan is running or
    /// queued merges with that run. See [`Engine::run_unattended`](crate::Engine::run_unattended).
    pub fn schedule(mut self, plan: impl Into<String>, timetable: impl Into<String>) -> Self {
        self.options.unattended.schedules.insert(plan.into(), timetable.into());
        self
    }

    /// Removes every [schedule](Self::schedule) that this request does not give.
    pub fn replace_schedules(mut self, replace: bool) -> Self {
        self.options.unattended.replaces_schedules = replace;
        self
    }

    /// Lets automatic upgrades and plans with `disruptive: true` start only within a window, such as
    /// `0 2 * * SUN=4h`. A request's windows replace the instance's. An empty text alone leaves it with none.
    pub fn window(mut self, window: impl Into<String>) -> Self {
        let windows = self.options.unattended.windows.get_or_insert_default();
        windows.extend(Some(window.into()).filter(|window| !window.is_empty()));
        self
    }

    /// The time zone of the schedules and windows, such as `Europe/Berlin`. At first, and with an empty text, it is UTC.
    pub fn time_zone(mut self, name: impl Into<String>) -> Self {
        self.options.unattended.zone = Some(name.into());
        self
    }

    /// What is done from now on when somebody else edits or deletes an object of the instance or of a descendant.
    pub fn drift(mut self, policy: DriftPolicy) -> Self {
        self.options.unattended.drift = Some(policy);
        self
    }

    /// Lets the plans that this request waits for start outside a [window](Self::window).
    pub fn now(mut self, now: bool) -> Self {
        self.options.now = now;
        self
    }

    /// Lets an upgrade go straight to its version, whatever edges are declared.
    pub fn ignore_edges(mut self, ignore: bool) -> Self {
        self.options.ignore_edges = ignore;
        self
    }

    /// Gives the request an idempotency key, which makes it safe to repeat. If one of the instance's last 32
    /// requests had the same key, this one gets that one's receipt and changes nothing. If the two differ in
    /// content, it is refused as [`KeyReused`](crate::RefusalKind::KeyReused).
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.options.key = Some(key.into());
        self
    }

    /// Says who asks. A revision that the request makes records it.
    pub fn by(mut self, name: impl Into<String>) -> Self {
        self.options.by = Some(name.into());
        self
    }

    /// Cancels the running plan first. With some verbs it does more:
    ///
    /// - A cancel drops an upgrade's remaining hops and releases the plans that wait behind it. The instance
    ///   stays failed.
    /// - An uninstall overrules the `requires` of other instances.
    /// - A [rollback](crate::request::Rollback) goes past irreversible steps.
    /// - An `ensure` is not refused for asking again for what was rolled back.
    pub fn force(mut self, force: bool) -> Self {
        self.options.force = force;
        self
    }

    /// After an update or upgrade, removes the objects and children that the package no longer has.
    pub fn prune(mut self, prune: bool) -> Self {
        self.options.prune = prune;
        self
    }

    /// Makes an uninstall or a prune remove what it would keep: PersistentVolumeClaims, CRDs,
    /// Namespaces and objects annotated `phaseline.dev/keep`.
    pub fn purge(mut self, purge: bool) -> Self {
        self.options.permissions.purge = purge;
        self
    }

    /// Makes an uninstall or a prune pass over `cleanup` plans.
    pub fn skip_cleanup(mut self, skip: bool) -> Self {
        self.options.permissions.skip_cleanup = skip;
        self
    }

    /// Makes an uninstall forget the instance and take its marks off its objects. It runs no `cleanup`
    /// and deletes nothing.
    pub fn keep_objects(mut self, keep: bool) -> Self {
        self.options.permissions.keep_objects = keep;
        self
    }

    /// Makes an update replace the random values and Pipe outputs, those of enabled children too, by running
    /// `deploy`. An install then does not go on with those of an earlier instance.
    pub fn regenerate(mut self, regenerate: bool) -> Self {
        self.options.permissions.regenerate = regenerate;
        self
    }

    /// Lets an upgrade lower a version, the instance's or a child's.
    pub fn allow_downgrade(mut self, allow: bool) -> Self {
        self.options.allow_downgrade = allow;
        self
    }

    /// Takes over objects that exist and are not this instance's. It holds for this request alone.
    pub fn take_ownership(mut self, take: bool) -> Self {
        self.options.permissions.take_ownership = take;
        self
    }

    /// Has an install take over what KUDO, Helm, or an engine whose state is lost has deployed under the
    /// instance's name: objects, finished Jobs, generated values and children. It then runs no `deploy`,
    /// unless it finds nothing or [`redeploy`](Self::redeploy) is set.
    pub fn adopt(mut self, adopt: bool) -> Self {
        self.options.permissions.adopt = adopt;
        self
    }

    /// Has an install that [adopts](Self::adopt) run `deploy` afterwards, which changes only what
    /// differs from the package and values that were given.
    pub fn redeploy(mut self, redeploy: bool) -> Self {
        self.options.redeploy = redeploy;
        self
    }

    /// Has an install create its namespace, if that is missing.
    pub fn create_namespace(mut self, create: bool) -> Self {
        self.options.create_namespace = create;
        self
    }

    /// Records the request without setting the instance going. It runs when its receipt is waited
    /// for, on [`Engine::resume`](crate::Engine::resume), or if the instance is running anyway.
    pub fn deferred(mut self, deferred: bool) -> Self {
        self.options.deferred = deferred;
        self
    }
}
