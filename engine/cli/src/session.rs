//! Gets a command executed: by the process that holds the state folder or, if there is none or it
//! goes away, by becoming that process.

use std::fs::File;
use std::time::Duration;

use phaseline::simulation::Script;
use phaseline_kube::KubeCluster;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use crate::args::{Command, Global};
use crate::failure::{Exit, Failure};
use crate::folder::Folder;
use crate::holder::Holder;
use crate::output::{Printer, what_goes_on};
use crate::prepare::{prepare, read_text};
use crate::target::{self, Identity};
use crate::wire::{self, Answer, Call, Frame, Runner};

pub struct Session {
    global: Global,
    folder: Folder,
    cluster: Option<KubeCluster>,
    call: Call,
    /// Set once the request is recorded.
    runner: watch::Sender<Option<Runner>>,
}

impl Session {
    /// Checks all that can be checked without the store.
    pub async fn open(global: Global, mut command: Command) -> Result<Self, Failure> {
        prepare(&mut command)?;
        let faults = match &global.faults {
            Some(_) if !global.simulate => {
                return Err(Failure::refused("--faults is for the simulated cluster").help("add --simulate"));
            }
            Some(path) => Some(
                read_text(path)
                    .and_then(|text| Script::from_yaml(&path.display().to_string(), &text).map(|_| text))?,
            ),
            None => None,
        };
        let named = global.state.clone().map(Folder);
        let is_simulated =
            named.as_ref().map(Folder::cluster).transpose()?.flatten() == Some(Identity::Simulated);
        let config = match &named {
            _ if global.simulate => None,
            // A query of a folder that is named needs the kubeconfig for a default namespace at most.
            Some(_) if !command.acts() => {
                if is_simulated {
                    None
                } else {
                    target::config(&global).await.ok()
                }
            }
            _ => Some(target::config(&global).await?),
        };
        let folder = match named {
            Some(folder) => folder,
            None => {
                Folder::default_for(config.as_ref().map(|config| config.cluster_url.to_string()).as_deref())?
            }
        };
        let namespace =
            global.namespace.clone().or(config.as_ref().map(|config| config.default_namespace.clone()));
        let (cluster, identity) = match config.filter(|_| command.acts()) {
            Some(config) => {
                target::connect(config).await.map(|(cluster, identity)| (Some(cluster), Some(identity)))?
            }
            None => (None, global.simulate.then_some(Identity::Simulated)),
        };
        identity.iter().try_for_each(|identity| folder.check(identity))?;
        let call = Call {
            namespace: namespace.unwrap_or("default".into()),
            namespace_given: global.namespace.is_some(),
            cluster: identity.filter(|_| command.acts()),
            settings: global.settings.clone(),
            key: uuid::Uuid::new_v4().to_string(),
            accepted: None,
            live: false,
            faults,
            command,
        };
        Ok(Self { global, folder, cluster, call, runner: watch::Sender::new(None) })
    }

    /// If this process becomes the holder, the folder's lock is left in `lock`.
    pub async fn run(mut self, printer: &mut Printer, lock: &mut Option<File>) -> Result<Answer, Failure> {
        printer
            .begin(&self.global, self.global.simulate || self.folder.cluster()? == Some(Identity::Simulated));
        self.call.live = printer.is_live();
        let (serves, timeout, runner) =
            (self.call.command.serves(), self.call.command.timeout(), self.runner.subscribe());
        let timed_out = async {
            _ = runner.clone().wait_for(Option::is_some).await;
            sleep(timeout.unwrap_or(Duration::MAX)).await;
        };
        let [interrupt, terminate] = [SignalKind::interrupt(), SignalKind::terminate()].map(signal);
        let (mut interrupt, mut terminate) =
            (interrupt.map_err(Failure::refused)?, terminate.map_err(Failure::refused)?);
        let failure = tokio::select! {
            biased;
            answer = self.deliver(printer, lock) => return answer,
            () = timed_out => Failure::new(Exit::TimedOut, "the wait timed out; the plan is not cancelled"),
            _ = interrupt.recv() => Failure::new(Exit::Interrupted, "interrupted; nothing is lost"),
            _ = terminate.recv() => Failure::new(Exit::Interrupted, "terminated; nothing is lost"),
        };
        let runner = runner.borrow().unwrap_or(Runner::Nobody);
        if serves { Ok(Answer::Nothing) } else { Err(failure.help(what_goes_on(runner))) }
    }

    async fn deliver(&mut self, printer: &mut Printer, lock: &mut Option<File>) -> Result<Answer, Failure> {
        if !self.call.command.acts() && !self.folder.db().exists() {
            return self.hold(Holder::empty(&self.folder).await?, printer).await;
        }
        let mut complain_at = Some(Instant::now() + Duration::from_secs(5));
        loop {
            *lock = self.folder.try_lock()?;
            if lock.is_some() {
                return self
                    .hold(Holder::open(&self.folder, &self.call, self.cluster.clone()).await?, printer)
                    .await;
            }
            match self.folder.connect().await {
                Some(stream) => match self.visit(stream, printer).await {
                    Some(answer) => return answer,
                    None => complain_at = None,
                },
                None if complain_at.take_if(|at| *at < Instant::now()).is_some() => {
                    printer.warn(&format!("waiting for the process that holds {}", self.folder.0.display()));
                }
                None => {}
            }
            // The holder is starting, ending, or only reading for a moment.
            sleep(Duration::from_millis(10)).await;
        }
    }

    async fn hold(&mut self, holder: Holder, printer: &mut Printer) -> Result<Answer, Failure> {
        let (frames, mut inbox) = mpsc::unbounded_channel();
        // On a task of its own, so that a terminal that blocks does not stop the plans.
        let held = tokio::spawn(holder.hold(self.call.clone(), frames));
        while let Some(frame) = inbox.recv().await {
            self.take(frame, printer);
        }
        held.await.unwrap_or_else(|_| Err(Failure::new(Exit::Failed, "the command ended unexpectedly")))
    }

    /// `None` if the holder goes before it has answered.
    async fn visit(&mut self, stream: UnixStream, printer: &mut Printer) -> Option<Result<Answer, Failure>> {
        let (from, mut to) = stream.into_split();
        wire::send(&mut to, &self.call).await.ok()?;
        let mut from = BufReader::new(from).lines();
        loop {
            match wire::receive(&mut from).await? {
                Ok(Frame::Done(answer)) => return Some(*answer),
                Ok(frame) => self.take(frame, printer),
                Err(failure) => return Some(Err(failure)),
            }
        }
    }

    fn take(&mut self, frame: Frame, printer: &mut Printer) {
        match frame {
            Frame::Accepted { instance, runner } => {
                if self.call.command.serves() {
                    printer.serving(&self.folder.0, runner);
                }
                self.call.accepted = instance;
                self.runner.send_replace(Some(runner));
            }
            Frame::Warning(text) => printer.warn(&text),
            Frame::Notice(notice) => printer.notice(&notice),
            Frame::Trees(trees) => printer.draw(&trees),
            Frame::Done(_) => {}
        }
    }
}
