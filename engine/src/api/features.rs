//! The engine's methods for upgrades, previews, drift and rendering.

use std::convert::Infallible;
use std::time::Duration;

use phaseline_plans::names::InstanceId;

use super::engine::Engine;
use crate::admission::{self, Resolver};
use crate::base::error::Error;
use crate::base::request::Request;
use crate::base::sync::heavy;
use crate::features::drift::{self, Drift};
use crate::features::fleet::{self, Application, Fleet, Forecast};
use crate::features::offline::{self, Rendered};
use crate::features::preview::{self, Preview};
use crate::features::upgrades::{self, Check, Explanation, Proposal};

impl Engine {
    /// Reads the catalogs of the instances of one namespace, or of all; sets going the upgrades that
    /// their policies allow; and records a proposal for each that could go further.
    ///
    /// An instance whose catalog cannot be read is left as it is, with its proposal. Automatic
    /// upgrades that an earlier check left unfinished are taken up again. One that has to wait for a
    /// [window](Request::window) becomes a proposal, which a check within the window carries out.
    pub async fn check_upgrades(&self, namespace: Option<&str>) -> Result<Check, Error> {
        Check::start(&self.scheduler, namespace, false).await
    }

    /// As [`check_upgrades`](Self::check_upgrades), but the upgrades wait for no window.
    #[doc(hidden)]
    pub async fn check_upgrades_now(&self, namespace: Option<&str>) -> Result<Check, Error> {
        Check::start(&self.scheduler, namespace, true).await
    }

    /// [Checks for upgrades](Self::check_upgrades) now and then after every `interval`, until the
    /// future is dropped. An interval of zero means never. An upgrade that hangs holds up no later check.
    ///
    /// `tell` gets each warning, waiting proposal and failed upgrade, unless the last check had it too.
    pub async fn keep_checking_upgrades(
        &self,
        namespace: Option<&str>,
        interval: Duration,
        tell: impl FnMut(String),
    ) -> Infallible {
        upgrades::keep_checking(&self.scheduler, namespace, interval, tell).await
    }

    /// The proposals that the last checks recorded, in one namespace or in all.
    pub async fn proposals(&self, namespace: Option<&str>) -> Result<Vec<Proposal>, Error> {
        upgrades::proposals(&self.scheduler, namespace).await
    }

    /// Why an instance is not on the newest version. It reads the catalogs, and records nothing.
    pub async fn explain(&self, id: &InstanceId) -> Result<Explanation, Error> {
        upgrades::explain(&self.scheduler, id).await
    }

    /// What [`submit`](Self::submit) would lead to: the plans that would run, and the objects that would
    /// change.
    ///
    /// The request is carried out on a copy of the state, and every write to the cluster is a dry run. So
    /// nothing changes.
    ///
    /// # Errors
    ///
    /// A request that `submit` would refuse is refused in the same way. A plan that would fail is no error:
    /// the preview ends there, with its [`failure`](Preview::failure).
    pub async fn preview(&self, request: Request) -> Result<Preview, Error> {
        preview::of(&self.scheduler, request).await
    }

    /// Checks a whole fleet, and changes nothing. [`Application::run`] then applies it.
    #[doc(hidden)]
    pub async fn check_fleet(&self, fleet: Fleet, options: fleet::Options) -> Result<Application, Error> {
        Application::check(&self.scheduler, fleet, options).await
    }

    /// What applying a fleet would do.
    #[doc(hidden)]
    pub async fn preview_fleet(&self, fleet: Fleet, options: fleet::Options) -> Result<Vec<Forecast>, Error> {
        fleet::preview(&self.scheduler, fleet, options).await
    }

    /// The objects of an instance and its descendants that somebody else has edited or deleted, and
    /// those of which that is [unknown](crate::preview::Drifted::Unknown). Each is compared with what the
    /// run that wrote it applied. Fields that the package does not set are not compared.
    pub async fn drift(&self, id: &InstanceId) -> Result<Vec<Drift>, Error> {
        drift::of_family(&self.scheduler, id).await
    }

    /// The objects that a plan would apply, in the instance that an install would make and in its
    /// descendants. It asks no cluster and records nothing, and random values differ from call to call.
    ///
    /// ```
    /// # use phaseline::{Engine, InstanceId, MemoryStore, Package, Request};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), phaseline::Error> {
    /// # let package = Package::from_files([
    /// #     ("operator.yaml", "{name: db, operatorVersion: 1.0.0,
    /// #         tasks: [{name: config, kind: Apply, spec: {resources: [config.yaml]}}],
    /// #         plans: {deploy: {phases: [{name: main, steps: [{name: all, tasks: [config]}]}]}}}"),
    /// #     ("params.yaml", "parameters: [{name: SIZE, default: 1}]"),
    /// #     ("templates/config.yaml",
    /// #         "{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {size: '{{ .Params.SIZE }}'}}"),
    /// # ]);
    /// let engine = Engine::builder(MemoryStore::new()).start().await?;
    /// let install = Request::install(InstanceId::new("shop", "db"), package).set("SIZE", "3");
    /// let objects = engine.render(install, "deploy").await?;
    /// assert_eq!(objects[0].manifest["data"]["size"], "3");
    /// # Ok(())
    /// # }
    /// ```
    pub async fn render(&self, install: Request, plan: &str) -> Result<Vec<Rendered>, Error> {
        let values = install.options.values.clone();
        let mut resolver = Resolver::new(&self.scheduler.settings);
        let (id, tree) = admission::resolve(&self.scheduler, &mut resolver, install).await?;
        let locate = |operator: &_, problem| resolver.name_file(operator, problem);
        Ok(heavy(|| offline::render_plan(&id, &tree, values, plan, &locate))?)
    }
}
