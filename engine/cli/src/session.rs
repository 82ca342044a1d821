//! Gets a command executed.
//!
//! One process at a time holds a state folder. If another does, the command is sent to it over the folder's socket.
//! If none does, or that one goes away, this process becomes the holder. On the cluster store, every process
//! executes its own command.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use phaseline::MemoryStore;
use phaseline::simulation::Script;
use phaseline_kube::KubeCluster;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use crate::args::{Command, Global, StoreKind};
use crate::board::Board;
use crate::cluster_store::ClusterStoreAccess;
use crate::demo;
use crate::failure::{DAMAGED, Exit, Failure};
use crate::fleet_file::FleetFile;
use crate::folder::Folder;
use crate::holder::{self, Holder, Tenure};
use crate::host;
use crate::http::{self, Backend, Pulse};
use crate::output::Printer;
use crate::place::Place;
use crate::prepare::{prepare, read_text};
use crate::target::{self, Identity};
use crate::webhook::Webhook;
use crate::wire::{self, Answer, Call, Frame, Runner, Versioned};

/// How long working tasks get to finish when `serve` is told to stop. It is less than the 30 s that Kubernetes gives a pod.
const GRACE: Duration = Duration::from_secs(10);

pub struct Session {
    global: Global,
    folder: Folder,
    cluster: Option<KubeCluster>,
    /// It is `None` if the state is in a folder.
    cluster_store: Option<ClusterStoreAccess>,
    pulse: Pulse,
    /// Set once this process holds the state.
    board: watch::Sender<Option<Arc<Board>>>,
    /// The demo's folder is removed with it.
    _demo: Option<TempDir>,
    /// Shared with the [`Holder`], once this process is one.
    leaving: Arc<AtomicBool>,
    call: Call,
    /// Set once the request is recorded.
    runner: watch::Sender<Option<Runner>>,
}

impl Session {
    /// Checks all that can be checked without the store.
    pub async fn open(mut global: Global, mut command: Command) -> Result<Self, Failure> {
        prepare(&mut command)?;
        command.serving().map(Webhook::of).transpose()?;
        let demo = match &mut command {
            Command::Ui(ui) if ui.demo => Some(demo::prepare(&mut global, ui)?),
            _ => None,
        };
        let fleet_file =
            if let Command::Apply(apply) = &command { Some(FleetFile::open(apply)?) } else { None };
        if let Some(file) = &fleet_file {
            file.choose_context(&mut global)?;
        }
        let faults = read_faults(&global)?;
        let in_cluster = global.storage.store == StoreKind::Cluster;
        if global.simulate && (in_cluster || command.share().is_some()) {
            return Err(Failure::refused("the controller and --store cluster need a real cluster")
                .help("leave out --simulate"));
        }
        let connects = command.needs_the_cluster() || in_cluster;
        let named = global.state.clone().map(Folder);
        let config = find_config(&global, named.as_ref(), connects, fleet_file.as_ref())?;
        check_impersonation(&command, config.as_ref())?;
        let folder = match named {
            Some(folder) => folder,
            None => {
                Folder::default_for(config.as_ref().map(|config| config.cluster_url.to_string()).as_deref())?
            }
        };
        let namespace =
            global.namespace.clone().or(config.as_ref().map(|config| config.default_namespace.clone()));
        let namespace = namespace.unwrap_or("default".into());
        if let (Command::Apply(apply), Some(file)) = (&mut command, fleet_file) {
            apply.fleet = Some(file.read(&namespace)?);
        }
        let (connection, identity) = match config {
            Some(config) if connects => {
                target::connect(config).await.map(|(cluster, identity)| (Some(cluster), Some(identity)))?
            }
            _ => (None, global.simulate.then_some(Identity::Simulated)),
        };
        let cluster_store = match &connection {
            Some(connection) if in_cluster => {
                Some(ClusterStoreAccess::new(connection.client.clone(), &global.storage, command.share())?)
            }
            _ => None,
        };
        let cluster = connection.map(|connection| connection.cluster);
        let folder = cluster_store
            .as_ref()
            .map_or(folder.clone(), |cluster_store| folder.for_cluster_store(&cluster_store.lease_name()));
        if let Some(identity) = &identity {
            folder.check(identity)?;
        }
        let call = Call {
            namespace,
            namespace_given: global.namespace.is_some(),
            cluster: if command.needs_the_cluster() { identity } else { None },
            settings: global.settings.clone(),
            key: uuid::Uuid::new_v4().to_string(),
            user: if command.writes() { host::user() } else { None },
            accepted: None,
            live: false,
            faults,
            command,
        };
        Ok(Self {
            global,
            folder,
            cluster,
            pulse: if in_cluster { Pulse::of_the_cluster_store() } else { Pulse::default() },
            cluster_store,
            board: watch::Sender::new(None),
            _demo: demo,
            leaving: Arc::default(),
            call,
            runner: watch::Sender::new(None),
        })
    }

    /// If this process becomes the holder, the folder's lock is left in `lock`.
    pub async fn run(mut self, printer: &mut Printer, lock: &mut Option<File>) -> Result<Answer, Failure> {
        printer
            .begin(&self.global, self.global.simulate || self.folder.cluster()? == Some(Identity::Simulated));
        self.call.live = printer.is_live();
        let stays_up = self.call.command.stays_up();
        let timeout = self.call.command.timeout();
        let runner = self.runner.subscribe();
        let timed_out = async {
            _ = runner.clone().wait_for(Option::is_some).await;
            sleep(timeout.unwrap_or(Duration::MAX)).await;
        };
        let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::refused)?;
        let mut terminate = signal(SignalKind::terminate()).map_err(Failure::refused)?;
        self.start_http(printer).await?;
        let ending = tokio::select! {
            biased;
            answer = self.deliver(printer, lock) => Ok(answer),
            () = timed_out => Err(Failure::new(Exit::TimedOut, "the wait timed out; the plan is not cancelled")),
            _ = interrupt.recv() => Err(Failure::new(Exit::Interrupted, "interrupted; nothing is lost")),
            _ = terminate.recv() => Err(Failure::new(Exit::Interrupted, "terminated; nothing is lost")),
        };
        let runner = runner.borrow().unwrap_or(Runner::Nobody);
        let help = match self.call.command {
            Command::Apply(_) => "applying again goes on from here".to_owned(),
            _ => printer.what_goes_on(runner),
        };
        self.leave(if stays_up && ending.is_err() { GRACE } else { Duration::ZERO }).await;
        ending.unwrap_or_else(|failure| if stays_up { Ok(Answer::Nothing) } else { Err(failure.help(help)) })
    }

    async fn start_http(&self, printer: &Printer) -> Result<(), Failure> {
        let backend = Backend {
            board: self.board.subscribe(),
            folder: self.cluster_store.is_none().then(|| self.folder.clone()),
            options: printer.options_for_any_namespace().to_owned(),
        };
        let lines = match (&self.call.command, self.call.command.serving()) {
            (Command::Ui(ui), _) => http::start_page(ui, backend).await?,
            (_, Some(serving)) => http::start(serving, backend, self.pulse.clone()).await?,
            (_, None) => Vec::new(),
        };
        for line in lines {
            printer.tell(&line);
        }
        Ok(())
    }

    /// Lets the tasks that are working finish, and hands over at once.
    async fn leave(&mut self, grace: Duration) {
        self.leaving.store(true, Ordering::SeqCst);
        let lease = self.cluster_store.as_mut().and_then(|cluster_store| cluster_store.lease.take());
        match (self.board.send_replace(None).map(|board| board.engine.clone()), lease) {
            (Some(engine), Some(lease)) => lease.resign(&engine, grace).await,
            (None, Some(lease)) => lease.release().await,
            (Some(engine), None) if !grace.is_zero() => engine.drain(grace).await,
            _ => {}
        }
    }

    fn place(&self) -> String {
        self.cluster_store.as_ref().map_or(self.folder.0.display().to_string(), |cluster_store| {
            format!("the cluster store {}", cluster_store.lease_name())
        })
    }

    /// Finds the process that is to execute the command, which may be this one, and gives its answer.
    async fn deliver(&mut self, printer: &mut Printer, lock: &mut Option<File>) -> Result<Answer, Failure> {
        match &self.cluster_store {
            Some(_) if self.call.command.writes() => return self.share_the_cluster_store(printer).await,
            Some(cluster_store) => {
                return self.hold(Tenure::Reader(Arc::new(cluster_store.snapshot().await?)), printer).await;
            }
            None if self.folder.has_store() => {}
            // Another process may have made the store and bound the folder since the line above, so look once more.
            None if self.folder.cluster()?.is_some() && !self.folder.has_store() => {
                let failure = Failure::refused(format!(
                    "the stored state is damaged: {} is missing",
                    self.folder.db().display()
                ));
                return Err(failure.help(DAMAGED));
            }
            None if self.call.command.creates_store() => {}
            None => return self.hold(Tenure::Reader(Arc::new(MemoryStore::new())), printer).await,
        }
        self.folder.create()?;
        // A controller cannot do its work through another process.
        let can_delegate = self.call.command.share().is_none();
        let warn_after = Duration::from_secs(if can_delegate { 5 } else { 0 });
        let mut warn_at = Some(Instant::now() + warn_after);
        loop {
            *lock = self.folder.try_lock()?;
            if lock.is_some() {
                return self.hold(Tenure::Lock, printer).await;
            }
            let stream = if can_delegate { self.folder.connect().await } else { None };
            match stream {
                Some(stream) => match self.send_to_the_holder(stream, printer).await {
                    Some(answer) => return answer,
                    None => warn_at = None,
                },
                None if warn_at.take_if(|at| *at < Instant::now()).is_some() => {
                    printer.warn(&format!("waiting for the process that holds {}", self.folder.0.display()));
                }
                None => {}
            }
            // The holder is starting, ending, or only reading for a moment.
            sleep(Duration::from_millis(10)).await;
        }
    }

    async fn share_the_cluster_store(&mut self, printer: &mut Printer) -> Result<Answer, Failure> {
        let command = &self.call.command;
        let cluster_store =
            self.cluster_store.as_mut().ok_or_else(|| Failure::refused("there is no cluster store"))?;
        cluster_store.make_namespace().await;
        self.folder.create()?;
        let (lease, store) = if command.serves() {
            let controller = self.cluster.clone().and_then(|cluster| holder::controller(command, cluster));
            cluster_store
                .lead(controller.map(|controller| controller.describe_share()), &self.pulse, printer)
                .await?
        } else {
            cluster_store.join().await?
        };
        self.hold(Tenure::Lease(lease, Arc::new(store)), printer).await
    }

    async fn hold(&mut self, tenure: Tenure, printer: &mut Printer) -> Result<Answer, Failure> {
        let place = match &self.cluster_store {
            Some(cluster_store) => {
                Place::in_cluster(cluster_store.lease_name(), &self.global.storage, self.call.command.share())
            }
            None => Place::in_folder(&self.folder),
        };
        let holder = Holder::open(&self.folder, place, &self.call, self.cluster.clone(), tenure).await?;
        self.board.send_replace(Some(holder.board.clone()));
        self.leaving = holder.leaving.clone();
        let (frames, mut inbox) = mpsc::unbounded_channel();
        // On a task of its own, so that a terminal that blocks does not stop the plans.
        let held = tokio::spawn(holder.hold(self.call.clone(), frames));
        while let Some(frame) = inbox.recv().await {
            self.on_frame(frame, printer);
        }
        held.await.unwrap_or_else(|_| Err(Failure::new(Exit::Failed, "the command ended unexpectedly")))
    }

    /// `None` if the holder goes before it has answered.
    async fn send_to_the_holder(
        &mut self,
        stream: UnixStream,
        printer: &mut Printer,
    ) -> Option<Result<Answer, Failure>> {
        let (from, mut to) = stream.into_split();
        wire::send(&mut to, &Versioned::V6(Box::new(self.call.clone()))).await.ok()?;
        let mut from = BufReader::new(from).lines();
        loop {
            match wire::receive(&mut from).await? {
                Ok(Frame::Done(answer)) => return Some(*answer),
                Ok(frame) => self.on_frame(frame, printer),
                Err(failure) => return Some(Err(failure)),
            }
        }
    }

    fn on_frame(&mut self, frame: Frame, printer: &mut Printer) {
        match frame {
            Frame::Accepted { request, runner } => {
                if self.call.command.serves() {
                    printer.tell(&match runner {
                        Runner::Nobody => {
                            format!("Serving {} as process {}.", self.place(), std::process::id())
                        }
                        Runner::Command { pid } | Runner::Serve { pid } => {
                            format!("Process {pid} holds {}; standing by to take over.", self.place())
                        }
                    });
                }
                self.call.accepted = request;
                self.runner.send_replace(Some(runner));
            }
            Frame::Warning(text) => printer.warn(&text),
            Frame::Help(text) => printer.help(&text),
            Frame::Notice(notice) => printer.notice(&notice),
            Frame::Log(instance, log) => printer.container_log(&instance, &log),
            Frame::Trees(trees) => printer.draw(&trees),
            Frame::Done(_) => {}
        }
    }
}

/// The text of the `--faults` file, once it is known to be a valid script.
fn read_faults(global: &Global) -> Result<Option<String>, Failure> {
    let Some(path) = &global.faults else { return Ok(None) };
    if !global.simulate {
        return Err(Failure::refused("--faults is for the simulated cluster").help("add --simulate"));
    }
    let text = read_text(path)?;
    Script::from_yaml(&path.display().to_string(), &text)?;
    Ok(Some(text))
}

/// Reads the kubeconfig, unless the command can do without. `named` is the folder that `--state` names.
fn find_config(
    global: &Global,
    named: Option<&Folder>,
    connects: bool,
    fleet_file: Option<&FleetFile>,
) -> Result<Option<kube::Config>, Failure> {
    let cluster_of_the_folder = named.map(Folder::cluster).transpose()?.flatten();
    if global.simulate {
        return Ok(None);
    }
    if named.is_some() && !connects {
        // Such a query takes only its default namespace from the kubeconfig, so it works without one.
        let is_simulated = cluster_of_the_folder == Some(Identity::Simulated);
        return Ok(if is_simulated { None } else { target::config(global).ok() });
    }
    // If the fleet file is faulty too, that is reported first, since the user can mend it without a cluster.
    let config = target::config(global)
        .map_err(|failure| fleet_file.and_then(|file| file.read("default").err()).unwrap_or(failure))?;
    Ok(Some(config))
}

/// A controller with tenants impersonates their accounts, and a request can impersonate only one user.
fn check_impersonation(command: &Command, config: Option<&kube::Config>) -> Result<(), Failure> {
    let impersonates = config.is_some_and(|config| config.auth_info.impersonate.is_some());
    let has_tenants =
        matches!(command, Command::Control { tenancy, .. } if tenancy.tenant_service_account.is_some());
    if impersonates && has_tenants {
        return Err(Failure::refused(
            "a controller with tenants cannot use a kubeconfig that impersonates somebody",
        ));
    }
    Ok(())
}
