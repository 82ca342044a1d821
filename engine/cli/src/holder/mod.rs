//! The process that has the store open. It executes its own command, and those of others.

mod guests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::OptionFuture;
use phaseline::simulation::{Script, SimulatedCluster};
use phaseline::store::{StoreError, Table};
use phaseline::{Engine, Error, SledStore, Store};
use phaseline_kube::controller::Controller;
use phaseline_kube::{KubeCluster, Lease, SharedStore};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::args::{Command, Settings};
use crate::board::Board;
use crate::execute::Execution;
use crate::failure::{Exit, Failure};
use crate::folder::Folder;
use crate::place::Place;
use crate::target::Identity;
use crate::wire::{Answer, Call, Frame, Runner};

/// By what right this process uses a store.
pub enum Tenure {
    /// It has the folder's lock.
    Lock,
    /// It writes to the cluster store, beside any other process, for as long as the lease holds.
    Lease(Lease, Arc<SharedStore>),
    /// It only reads this one, which needs no holding.
    Reader(Arc<dyn Store>),
}

pub struct Holder {
    pub engine: Engine,
    pub board: Arc<Board>,
    store: Arc<dyn Store>,
    place: Place,
    controller: Option<Controller>,
    lease: Option<Lease>,
    folder: Folder,
    settings: Settings,
    simulation: Option<SimulatedCluster>,
    /// What this process is to the others.
    role: Runner,
    /// This command has tied the folder to its cluster.
    newly_bound: bool,
    /// No other process can be running plans. On the cluster store, others may be.
    is_alone: bool,
    /// Set before the engine stops. What fails from then on is for the next holder to do.
    pub leaving: Arc<AtomicBool>,
}

impl Holder {
    pub async fn open(
        folder: &Folder,
        place: Place,
        call: &Call,
        mut cluster: Option<KubeCluster>,
        tenure: Tenure,
    ) -> Result<Self, Failure> {
        let in_folder = |error: StoreError| Failure {
            message: format!("{}: {error}", folder.db().display()),
            ..error.into()
        };
        let holds = !matches!(tenure, Tenure::Reader(_));
        let (store, lease): (Arc<dyn Store>, Option<Lease>) = match tenure {
            Tenure::Lock => (Arc::new(SledStore::open(folder.db()).map_err(in_folder)?), None),
            Tenure::Lease(lease, store) => (store, Some(lease)),
            Tenure::Reader(store) => (store, None),
        };
        if let Some(lease) = &lease {
            cluster = cluster.map(|cluster| cluster.fenced(lease.clone()));
        }
        let mut controller = cluster.clone().and_then(|cluster| controller(&call.command, cluster));
        if let Some(lease) = &lease {
            controller = controller.map(|controller| controller.leading_by(lease.clone()));
        }
        let newly_bound = match &call.cluster {
            Some(cluster) if holds && call.command.writes() => folder.bind(cluster)?,
            _ => false,
        };
        let settings = if holds { folder.remember(&call.settings)? } else { call.settings.clone() };
        let simulation = match call.cluster {
            Some(Identity::Simulated) => {
                Some(SimulatedCluster::open(store.clone()).await.map_err(in_folder)?)
            }
            _ => None,
        };
        let mut builder = Engine::builder(store.clone())
            .store_location(&place.location)
            .cache(folder.cache())
            .stays_up(call.command.serves())
            .resume(false);
        if let Some(simulation) = &simulation {
            builder = builder.cluster(simulation.clone());
        }
        if let Some(cluster) = cluster {
            builder = builder.cluster(cluster);
        }
        if let Some(controller) = &controller {
            builder = controller.prepare(builder);
        }
        if let Some(runs) = settings.history_limit {
            builder = builder.history_limit(runs);
        }
        if let Some(image) = &settings.pipe_image {
            builder = builder.pipe_image(image);
        }
        let pid = std::process::id();
        let role = if call.command.serves() { Runner::Serve { pid } } else { Runner::Command { pid } };
        let engine = builder.start().await?;
        Ok(Self {
            board: Arc::new(Board::new(engine.clone(), controller.clone())),
            engine,
            store,
            place,
            controller,
            is_alone: holds && lease.is_none(),
            lease,
            folder: folder.clone(),
            settings,
            simulation,
            role,
            newly_bound,
            leaving: Arc::default(),
        })
    }

    /// Executes this process's own call. If that may take long, it executes those of other processes meanwhile.
    /// One of them becomes the holder once this call has ended.
    pub async fn hold(self, call: Call, frames: mpsc::UnboundedSender<Frame>) -> Result<Answer, Failure> {
        let holder = Arc::new(self);
        let mut server = JoinSet::new();
        if holder.is_alone
            && call.command.needs_the_cluster()
            && call.command.writes()
            && !call.command.no_wait()
        {
            server.spawn(holder.clone().serve_guests(holder.folder.listen()?));
        }
        let answer = tokio::select! {
            biased;
            Some(()) = OptionFuture::from(holder.lease.as_ref().map(Lease::lost)) => Err(lost_lease()),
            answer = holder.execute(call, Runner::Nobody, frames) => answer,
            Some(Err(error)) = OptionFuture::from(holder.controller.clone().map(|it| it.run(holder.engine.clone()))) => {
                Err(Failure::refused(error).help("`controller manifests` prints the definitions and the rights that it needs"))
            }
            error = holder.engine.store_failure() => if holder.lease.as_ref().is_some_and(|lease| !lease.is_held()) {
                // A commit may be the first to notice that the lease has lapsed.
                Err(lost_lease())
            } else {
                Err(Failure::new(Exit::Failed, Error::from(error)).help("nothing that was acknowledged is lost; resume when the store is well"))
            },
        };
        holder.leaving.store(true, Ordering::SeqCst);
        server.shutdown().await;
        // A command that was refused must not leave an empty folder tied to its cluster.
        if holder.newly_bound && answer.is_err() {
            holder.engine.shutdown().await;
            if holder.engine.instances(None).await.is_ok_and(|instances| instances.is_empty()) {
                holder.folder.unbind();
            }
        }
        answer
    }

    async fn execute(
        &self,
        call: Call,
        runner: Runner,
        frames: mpsc::UnboundedSender<Frame>,
    ) -> Result<Answer, Failure> {
        if let Some(cluster) = &call.cluster {
            self.folder.check(cluster)?;
        }
        if !call.command.accepts_an_empty_store() {
            self.check_store_is_not_empty(&call.command, &frames).await?;
        }
        if let Some((simulation, faults)) = self.simulation.as_ref().zip(call.faults.as_ref()) {
            simulation.script(Script::from_yaml("--faults", faults)?);
        }
        if runner != Runner::Nobody
            && call.settings != Settings::default()
            && self.folder.remember(&call.settings)? != self.settings
        {
            _ = frames.send(Frame::Warning(
                "the new settings take effect when the process that holds the state has ended".into(),
            ));
        }
        let is_idle = self.is_alone && runner == Runner::Nobody;
        Execution { engine: &self.engine, call: &call, runner, is_idle, frames }.run().boxed().await
    }

    /// A store that has never held an instance counts as missing, whichever command made its folder.
    /// Its export is refused, since that would replace a good backup with an empty one.
    async fn check_store_is_not_empty(
        &self,
        command: &Command,
        frames: &mpsc::UnboundedSender<Frame>,
    ) -> Result<(), Failure> {
        let is_in_folder = self.folder.has_store();
        if is_in_folder && self.folder.is_marked_used() {
            return Ok(());
        }
        if self.holds_anything().await? {
            if is_in_folder && matches!(command, Command::Gc) {
                self.folder.mark_used()?;
            }
            return Ok(());
        }
        let Place { name, options, .. } = &self.place;
        let missing = format!("the store does not exist: there is no state in {name}");
        if matches!(command, Command::Export { .. }) {
            return Err(Failure::refused(missing).help(format!("check {options}; nothing was written")));
        }
        _ = frames.send(Frame::Warning(missing));
        Ok(())
    }

    /// An instance's packages outlast it, until `gc`.
    async fn holds_anything(&self) -> Result<bool, StoreError> {
        for table in [Table::Instance, Table::Package] {
            if !self.store.owners(table, "", 1).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// It is `None` for any command but `controller run`.
pub fn controller(command: &Command, cluster: KubeCluster) -> Option<Controller> {
    let Command::Control { share, tenancy, check_interval, .. } = command else { return None };
    let mut controller = Controller::new(cluster).check_interval(*check_interval);
    for namespace in &share.namespaces {
        controller = controller.namespace(namespace);
    }
    if let Some(selector) = &share.selector {
        controller = controller.selector(selector);
    }
    if let Some(account) = &tenancy.tenant_service_account {
        controller = controller.tenant_service_account(account);
    }
    for host in &tenancy.source_hosts {
        controller = controller.allow_source_host(host);
    }
    Some(controller)
}

fn lost_lease() -> Failure {
    Failure::new(Exit::Failed, "this process has lost the lease")
        .help("nothing is lost: another process goes on with its work, or the same command does when it is given again")
}
