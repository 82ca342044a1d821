//! Drives an engine through a story.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::select;
use phaseline::simulation::{Script, SimulatedCluster};
use phaseline::upgrades::Proposal;
use phaseline::{
    Builder, Cluster, Engine, Error, InstanceId, MemoryCatalog, MemoryStore, ObjectRef, Package, Request,
};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::gates;
use crate::recorder::Recorder;
use crate::transcript::{Transcript, Weight, describe};

pub(crate) const NAMESPACE: &str = "test";

type Configure = Box<dyn Fn(Builder) -> Builder + Send + Sync>;

/// An engine on a store in memory, and the transcript of all that it does. Its clock starts at the beginning of 1970.
///
/// Nothing here panics or hangs: what goes wrong, or never happens, is a line in the transcript.
pub struct Scenario {
    engine: Engine,
    parts: Parts,
    simulation: Option<SimulatedCluster>,
    namespace: String,
    patience: Duration,
    /// Each waits for a request, and then writes down how it ended.
    waiters: JoinSet<()>,
    /// Keeps the schedules, and watches for drift.
    unattended: JoinSet<Infallible>,
}

/// What outlasts a crash.
struct Parts {
    store: MemoryStore,
    cluster: Arc<dyn Cluster>,
    catalog: MemoryCatalog,
    transcript: Arc<Transcript>,
    configure: Configure,
}

impl Parts {
    async fn start(&self) -> Engine {
        let recorder = Recorder {
            cluster: self.cluster.clone(),
            transcript: self.transcript.clone(),
            versions: Default::default(),
        };
        let builder = Engine::builder(self.store.clone()).cluster(recorder).catalog(self.catalog.clone());
        let builder = (self.configure)(builder).virtual_time(self.transcript.now()).resume(false);
        let engine = builder.start().await.expect("starting reads nothing unless it resumes");
        self.transcript.listen(engine.notices());
        engine
    }
}

fn run_unattended(engine: &Engine) -> JoinSet<Infallible> {
    let engine = engine.clone();
    JoinSet::from_iter([async move { engine.run_unattended().await }])
}

impl Scenario {
    /// A scenario on a simulated cluster. Run it on a paused clock.
    pub async fn simulated() -> Self {
        let cluster = SimulatedCluster::new();
        let scenario = Self::on(cluster.clone(), NAMESPACE, Duration::from_secs(24 * 3600)).await;
        Self { simulation: Some(cluster), ..scenario }
    }

    /// Sets how long a wait may last before the transcript says that it never ends.
    #[doc(hidden)]
    pub fn be_patient_for(&mut self, patience: Duration) {
        self.patience = patience;
    }

    /// A scenario on any cluster, in a namespace that exists. No wait lasts longer than `patience`.
    pub async fn on(cluster: impl Cluster, namespace: &str, patience: Duration) -> Self {
        let parts = Parts {
            store: MemoryStore::new(),
            cluster: Arc::new(cluster),
            catalog: MemoryCatalog::new(),
            transcript: Arc::new(Transcript::new()),
            configure: Box::new(|builder| builder),
        };
        let engine = parts.start().await;
        Self {
            unattended: run_unattended(&engine),
            engine,
            parts,
            simulation: None,
            namespace: namespace.into(),
            patience,
            waiters: JoinSet::new(),
        }
    }

    /// Sets up the engine, now and after every crash: with task kinds or limits, say.
    pub async fn configure(&mut self, configure: impl Fn(Builder) -> Builder + Send + Sync + 'static) {
        self.parts.configure = Box::new(configure);
        self.restart().await;
    }

    /// An instance in the scenario's namespace.
    pub fn id(&self, name: &str) -> InstanceId {
        InstanceId::new(&self.namespace, name)
    }

    /// The engine, for queries. There is a new one after a crash.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The cluster. What is done to it here does not show in the transcript.
    pub fn cluster(&self) -> &dyn Cluster {
        &*self.parts.cluster
    }

    /// Puts a package in the catalog.
    pub fn offer(&self, package: Package) {
        self.parts.catalog.add(package);
    }

    /// Replaces the simulated cluster's [`Script`]. On another cluster it does nothing.
    pub fn script(&self, yaml: &str) {
        match Script::from_yaml("script", yaml) {
            Ok(script) => {
                if let Some(cluster) = &self.simulation {
                    cluster.script(script);
                }
            }
            Err(problem) => self.note(format!("!! {problem}")),
        }
    }

    /// Begins a part of the story.
    pub fn heading(&self, text: &str) {
        self.parts.transcript.add(Weight::Heading, text, "");
    }

    /// Writes down something that the test has observed.
    pub fn note(&self, text: impl AsRef<str>) {
        self.parts.transcript.add(Weight::Outcome, format!("= {}", text.as_ref()), "");
    }

    /// Writes down the outputs that an instance's package declares, without the values of secret ones.
    pub async fn note_outputs(&self, id: &InstanceId) {
        match self.engine.outputs(id).await {
            Ok(outputs) if outputs.values.is_empty() => self.note(format!("{} has no outputs", id.name)),
            Ok(outputs) => {
                for (key, value) in &outputs.values {
                    let shown =
                        if outputs.secret.contains(key) { "secret".into() } else { value.to_string() };
                    self.note(format!("the output {key} of {} is {shown}", id.name));
                }
            }
            Err(error) => self.note(format!("!! {error}")),
        }
    }

    /// Changes an object by a merge patch, as another controller or a person would.
    pub async fn edit(&self, object: &ObjectRef, patch: &Value) {
        self.note(format!("somebody patches {object} with {patch}"));
        if let Err(error) = self.parts.cluster.patch(object, patch).await {
            self.note(format!("!! {error}"));
        }
    }

    /// Submits a request under a heading, and does not wait for it.
    pub async fn submit(&mut self, heading: &str, request: Request) {
        self.heading(heading);
        let transcript = self.parts.transcript.clone();
        let receipt = match self.engine.submit(request).await {
            Ok(receipt) => receipt,
            Err(error) => return transcript.add(Weight::Outcome, "=> refused", format!(": {error}")),
        };
        let what = format!("=> {} [{}]", receipt.instance().name, receipt.plans().join(", "));
        self.waiters.spawn(async move {
            match receipt.wait().await {
                Ok(completion) => {
                    let kept = completion.kept.iter().map(|object| format!("; kept {object}"));
                    transcript.add(Weight::Outcome, format!("{what} done{}", kept.collect::<String>()), "");
                }
                Err(Error::Stopped) => {}
                Err(error) => {
                    transcript.add(Weight::Outcome, format!("{what} not done"), format!(": {error}"))
                }
            }
        });
    }

    /// Submits a request under a heading, and then [settles](Self::settle).
    pub async fn run(&mut self, heading: &str, request: Request) {
        self.submit(heading, request).await;
        self.settle().await;
    }

    /// [Checks for upgrades](Engine::check_upgrades) under a heading, waits for those that it
    /// takes, and writes down the proposals, which it also gives.
    pub async fn check(&mut self, heading: &str) -> Vec<Proposal> {
        self.heading(heading);
        let checked = async {
            let check = self.engine.check_upgrades(None).await?;
            for warning in check.warnings() {
                self.note(format!("warning: {warning}"));
            }
            let checked = check.wait().await?;
            for warning in &checked.warnings {
                self.note(format!("warning: {warning}"));
            }
            self.engine.proposals(None).await
        };
        let proposals = timeout(self.patience, checked).await.unwrap_or(Err(Error::Stopped));
        let proposals = proposals.inspect_err(|error| self.note(format!("!! {error}"))).unwrap_or_default();
        for proposal in &proposals {
            self.note(describe(proposal));
        }
        if proposals.is_empty() {
            self.note("no proposal");
        }
        proposals
    }

    /// Waits until every request has ended and no instance has anything left to do, or until all that is left
    /// waits for an approval or a signal.
    pub async fn settle(&mut self) {
        let settled = async {
            while self.waiters.join_next().await.is_some() {}
            while let Some(id) = self.engine.unfinished().await?.first() {
                self.engine.settle(id).await?;
            }
            Ok::<_, Error>(())
        };
        let at_rest =
            async { select(pin!(settled), pin!(gates::all_wait(&self.engine))).await.factor_first().0 };
        match timeout(self.patience, at_rest).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.note(format!("!! {error}")),
            Err(_) => self.note("!! this never ends"),
        }
    }

    /// Waits until a line under the current heading holds this text.
    pub async fn until(&self, text: &str) {
        let transcript = &self.parts.transcript;
        let mut notices = self.engine.notices();
        let seen = async {
            while let (grown, false) =
                (transcript.grown.notified(), transcript.has_under_the_last_heading(text))
            {
                select(pin!(grown), pin!(notices.next())).await;
            }
        };
        if timeout(self.patience, seen).await.is_err() {
            self.note(format!("!! never saw {text:?}"));
        }
    }

    /// Stops the engine wherever it is, and after `downtime` starts another on the same store.
    pub async fn crash(&mut self, downtime: Duration) {
        self.engine.shutdown().await;
        self.parts.transcript.add(Weight::Outcome, "** the process is killed", "");
        tokio::time::sleep(downtime).await;
        self.parts.transcript.add(Weight::Outcome, "** a new process resumes", "");
        self.restart().await;
    }

    async fn restart(&mut self) {
        self.engine.shutdown().await;
        self.waiters.shutdown().await;
        self.engine = self.parts.start().await;
        self.unattended = run_unattended(&self.engine);
        if let Err(error) = self.engine.resume().await {
            self.note(format!("!! {error}"));
        }
    }

    /// Every transition, write and outcome, each with the seconds since the start.
    pub fn transcript(&self) -> String {
        self.parts.transcript.render(Weight::Routine)
    }

    /// The transcript without those transitions of phases, steps and tasks that have no message.
    pub fn brief(&self) -> String {
        self.parts.transcript.render(Weight::Reason)
    }

    /// What must be the same on any cluster: under each heading, the writes, the transitions of
    /// plans and the outcomes, without times, order or messages.
    pub fn outcomes(&self) -> Vec<String> {
        self.parts.transcript.outcomes().iter().map(|line| line.replace(&self.namespace, NAMESPACE)).collect()
    }
}
