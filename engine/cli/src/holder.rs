//! The process that has the store open. It executes its own command, and those of others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::OptionFuture;
use phaseline::simulation::{Script, SimulatedCluster};
use phaseline::store::{StoreError, Table};
use phaseline::{Engine, Error, SledStore, Store};
use phaseline_kube::controller::Controller;
use phaseline_kube::{KubeCluster, Lease, SharedStore};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::args::{Command, Settings};
use crate::board::Board;
use crate::execute::Execution;
use crate::failure::{Exit, Failure};
use crate::folder::Folder;
use crate::page;
use crate::place::Place;
use crate::target::Identity;
use crate::wire::{self, Answer, Call, Frame, Runner, Versioned};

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
        cluster: Option<KubeCluster>,
        tenure: Tenure,
    ) -> Result<Self, Failure> {
        let in_folder = |error: StoreError| Failure {
            message: format!("{}: {error}", folder.db().display()),
            ..error.into()
        };
        let holds = !matches!(tenure, Tenure::Reader(_));
        let (store, lease): (Arc<dyn Store>, _) = match tenure {
            Tenure::Lock => (Arc::new(SledStore::open(folder.db()).map_err(in_folder)?), None),
            Tenure::Lease(lease, store) => (store, Some(lease)),
            Tenure::Reader(store) => (store, None),
        };
        let cluster = cluster.map(|cluster| lease.iter().cloned().fold(cluster, KubeCluster::fenced));
        let controller = cluster.clone().and_then(|cluster| controller(&call.command, cluster));
        let controller =
            controller.map(|controller| lease.iter().cloned().fold(controller, Controller::leading_by));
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

    /// Executes this process's own call. If that may take long, others are served meanwhile; they
    /// take over once it has ended.
    pub async fn hold(self, call: Call, frames: mpsc::UnboundedSender<Frame>) -> Result<Answer, Failure> {
        let holder = Arc::new(self);
        let mut server = JoinSet::new();
        if holder.is_alone && call.command.acts() && call.command.writes() && !call.command.no_wait() {
            server.spawn(holder.clone().serve(holder.folder.listen()?));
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
        if !call.command.starts_afresh() {
            self.look_for_store(&call.command, &frames).await?;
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
    async fn look_for_store(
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

    async fn serve(self: Arc<Self>, listener: UnixListener) {
        let mut guests = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(guests.spawn(self.clone().attend(stream))),
                // Most likely out of file descriptors, which a guest's leaving mends.
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
            while guests.try_join_next().is_some() {}
        }
    }

    /// A guest that leaves ends its own waiting, and none of its plans.
    async fn attend(self: Arc<Self>, stream: UnixStream) -> Option<()> {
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
        let execute = async move {
            let needs_engine = call.as_ref().is_ok_and(|call| call.command.acts() || call.command.writes());
            let answer = async { self.execute(call?, self.role, frames.clone()).await }.await;
            if !(needs_engine && self.leaving.load(Ordering::SeqCst)) {
                _ = frames.send(Frame::Done(Box::new(answer)));
            }
            std::future::pending().await
        };
        let forward = async {
            loop {
                // Nothing piles up for a guest that is suspended. When it wakes, it calls again.
                tokio::time::timeout(
                    std::time::Duration::from_secs(60),
                    wire::send(&mut to, &outbox.recv().await?),
                )
                .await
                .ok()?
                .ok()?;
            }
        };
        tokio::select! {
            ended = execute => ended,
            ended = forward => ended,
            _ = from.next_line() => None,
        }
    }
}

/// It is `None` for any command but `controller run`.
pub fn controller(command: &Command, cluster: KubeCluster) -> Option<Controller> {
    let Command::Control { share, tenancy, check_interval, .. } = command else { return None };
    let controller = Controller::new(cluster).check_interval(*check_interval);
    let controller = share.namespaces.iter().fold(controller, Controller::namespace);
    let controller = share.selector.iter().fold(controller, Controller::selector);
    let controller =
        tenancy.tenant_service_account.iter().fold(controller, Controller::tenant_service_account);
    Some(tenancy.source_hosts.iter().fold(controller, Controller::allow_source_host))
}

fn lost_lease() -> Failure {
    Failure::new(Exit::Failed, "this process has lost the lease")
        .help("nothing is lost: another process goes on with its work, or the same command does when it is given again")
}
