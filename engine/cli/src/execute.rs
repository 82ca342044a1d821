//! Carries out a command on the engine, in whichever process holds it.

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use phaseline::{Engine, Error, InstanceId, News, Notices, Request, Source, Status};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep_until};

use crate::args::{Change, Command, Get, Of, Plan, Sweep, Values, Versions};
use crate::failure::{Exit, Failure, PROGRAM};
use crate::wire::{Answer, Call, Ending, Frame, Report, Runner, Tree};

const REDRAW_AFTER: Duration = Duration::from_millis(80);

pub struct Execution<'a> {
    pub engine: &'a Engine,
    pub call: &'a Call,
    pub runner: Runner,
    pub frames: UnboundedSender<Frame>,
}

impl Execution<'_> {
    pub async fn run(&self) -> Result<Answer, Failure> {
        let (engine, namespace) = (self.engine, &*self.call.namespace);
        let request = match &self.call.command {
            Command::Install {
                package,
                instance,
                create_namespace,
                take_ownership,
                values,
                versions,
                ..
            } => {
                let request = match instance {
                    Some(name) if name.is_empty() => return Err(Failure::refused("--instance is empty")),
                    Some(name) => Request::install(InstanceId::new(namespace, name), source(package)),
                    None => Request::install_in(namespace, source(package)),
                };
                with_versions(with_values(request, values), versions)
                    .create_namespace(*create_namespace)
                    .take_ownership(*take_ownership)
            }
            Command::Update { change } => with_change(Request::update(self.id(&change.of)), change),
            Command::Upgrade { package, change, allow_downgrade, versions } => {
                let request = Request::upgrade(self.id(&change.of), package.as_deref().map(source));
                with_versions(with_change(request, change), versions).allow_downgrade(*allow_downgrade)
            }
            Command::Uninstall { of, sweep, .. } => with_sweep(Request::uninstall(self.id(of)), sweep),
            Command::Plan(Plan::Trigger { of, name, force, take_ownership, values, .. }) => {
                with_values(Request::trigger(self.id(of), name), values)
                    .force(*force)
                    .take_ownership(*take_ownership)
            }
            Command::Plan(Plan::Cancel { of, force, .. }) => Request::cancel(self.id(of)).force(*force),
            Command::Plan(Plan::Retry { of, take_ownership, .. }) => {
                Request::retry(self.id(of)).take_ownership(*take_ownership)
            }
            Command::Plan(Plan::Status(of)) => return Ok(Answer::Status(self.tree(&self.id(of)).await?)),
            Command::Plan(Plan::History(of)) => {
                return Ok(Answer::History(engine.history(&self.id(of)).await?));
            }
            Command::Get(Get::Params(of)) => return Ok(Answer::Params(engine.params(&self.id(of)).await?)),
            Command::Get(Get::Objects(of)) => {
                return Ok(Answer::Objects(engine.objects(&self.id(of)).await?));
            }
            Command::Get(Get::Instances { all_namespaces }) => {
                return Ok(Answer::Instances(
                    engine.instances(Some(namespace).filter(|_| !all_namespaces)).await?,
                ));
            }
            Command::Gc => return Ok(Answer::Collected(engine.gc().await?)),
            Command::Resume { .. } => return self.resume().await,
            Command::Serve => return self.serve().await,
        };
        Ok(Answer::Request(self.request(request).await?))
    }

    fn id(&self, of: &Of) -> InstanceId {
        InstanceId::new(&self.call.namespace, &of.instance)
    }

    fn send(&self, frame: Frame) {
        _ = self.frames.send(frame);
    }

    async fn request(&self, request: Request) -> Result<Report, Failure> {
        let (call, notices) = (self.call, self.engine.notices());
        let no_wait = call.command.wait().is_some_and(|wait| wait.no_wait);
        let cancels = match &call.command {
            Command::Plan(Plan::Cancel { of, .. }) => {
                Some(self.engine.status(&self.id(of)).await?.run.is_some_and(|run| is_open(run.status)))
            }
            _ => None,
        };
        // A process that is about to exit would only start tasks in order to abandon them.
        let request =
            request.key(&call.key).deferred(self.runner == Runner::Nobody && (no_wait || cancels.is_some()));
        let receipt = match &call.accepted {
            None => self.engine.submit(request).await?,
            Some(id) => match self.engine.receipt(id, &call.key).await? {
                Some(receipt) => receipt,
                None => return Ok(self.outcome_of_latest_run(id.clone()).await),
            },
        };
        let (instance, plans) = (receipt.instance().clone(), receipt.plans().to_vec());
        receipt.warnings().iter().for_each(|warning| self.send(Frame::Warning(warning.clone())));
        self.send(Frame::Accepted { instance: Some(instance.clone()), runner: self.runner });

        let mut kept = Vec::new();
        let ending = if no_wait && (cancels == Some(true) || !plans.is_empty()) {
            Ending::Recorded(plans, self.runner)
        } else {
            match self.follow(notices, Some(std::slice::from_ref(&instance)), receipt.wait()).await {
                Ok(completion) => {
                    kept = completion.kept;
                    cancels.map_or(Ending::Complete(plans), Ending::Stopped)
                }
                Err(error) => Ending::Failed(Failure::of_run(error, &instance.name)),
            }
        };
        Ok(Report { tree: self.tree(&instance).await.ok(), instance, ending, kept })
    }

    async fn resume(&self) -> Result<Answer, Failure> {
        let notices = self.engine.notices();
        let ids = self.engine.resume().await?;
        self.send(Frame::Accepted { instance: None, runner: self.runner });
        // A child that is resumed with its parent is reported through it.
        let mut roots = Vec::new();
        for id in &ids {
            let parent = self.engine.status(id).await.ok().and_then(|status| status.parent);
            roots.extend(
                (!parent.is_some_and(|parent| ids.contains(&id.sibling(&parent)))).then(|| id.clone()),
            );
        }
        let settled = self
            .follow(notices, Some(&roots), try_join_all(ids.iter().map(|id| self.engine.settle(id))))
            .await;
        settled.map_err(|error| Failure::new(Exit::Failed, error))?;
        Ok(Answer::Resumed(join_all(roots.into_iter().map(|id| self.outcome_of_latest_run(id))).await))
    }

    async fn serve(&self) -> Result<Answer, Failure> {
        let notices = self.engine.notices();
        self.engine.resume().await?;
        self.send(Frame::Accepted { instance: None, runner: self.runner });
        self.follow(notices, None, std::future::pending()).await
    }

    async fn outcome_of_latest_run(&self, instance: InstanceId) -> Report {
        let tree = self.tree(&instance).await.ok();
        let ending = match tree.as_ref().and_then(|tree| tree.status.run.as_ref()) {
            Some(run) if matches!(run.status, Status::FatalError | Status::Cancelled) => {
                let how =
                    run.message.as_ref().map_or("was cancelled".into(), |cause| format!("failed at {cause}"));
                let failure =
                    Failure::new(Exit::Failed, format!("{}: plan {} {how}", instance.name, run.plan));
                Ending::Failed(
                    failure.help(format!("{PROGRAM} plan retry --instance {}` resumes it", instance.name)),
                )
            }
            run => Ending::Complete(run.iter().map(|run| run.plan.clone()).collect()),
        };
        Report { instance, ending, tree, kept: Vec::new() }
    }

    /// Shows the progress of these instances, or of all, until `work` ends.
    async fn follow<T>(
        &self,
        mut notices: Notices,
        roots: Option<&[InstanceId]>,
        work: impl Future<Output = T>,
    ) -> T {
        let drawn = roots.filter(|_| self.call.live);
        let pass_on = |notice: phaseline::Notice| {
            let concerns = roots.is_none_or(|roots| roots.iter().any(|root| notice.concerns(root)));
            if concerns && (drawn.is_none() || !matches!(notice.news, News::Transition { .. })) {
                self.send(Frame::Notice(notice));
            }
            concerns
        };
        let (mut work, mut redraw_at) = (pin!(work), drawn.map(|_| Instant::now()));
        loop {
            tokio::select! {
                biased;
                outcome = &mut work => {
                    std::iter::from_fn(|| notices.try_next()).for_each(|notice| _ = pass_on(notice));
                    if notices.missed() > 0 {
                        self.send(Frame::Warning(format!("{} transitions came too fast to be shown", notices.missed())));
                    }
                    return outcome;
                }
                () = sleep_until(redraw_at.unwrap_or_else(Instant::now)), if redraw_at.is_some() => {
                    redraw_at = None;
                    let trees = join_all(drawn.unwrap_or_default().iter().take(50).map(|root| self.tree(root))).await;
                    self.send(Frame::Trees(trees.into_iter().flatten().collect()));
                }
                Some(notice) = notices.next() => {
                    if pass_on(notice) && drawn.is_some() {
                        redraw_at.get_or_insert_with(|| Instant::now() + REDRAW_AFTER);
                    }
                }
            }
        }
    }

    async fn tree(&self, id: &InstanceId) -> Result<Tree, Error> {
        let (status, plans, mut children) =
            (self.engine.status(id).await?, self.engine.plans(id).await?, Vec::new());
        for name in &status.children {
            // The name is noted before the child is made, and may turn out to be somebody else's.
            let child = id.sibling(name);
            if self.engine.status(&child).await.is_ok_and(|child| child.parent.as_ref() == Some(&id.name)) {
                children.extend(Box::pin(self.tree(&child)).await.ok());
            }
        }
        Ok(Tree { status, plans, children })
    }
}

fn is_open(status: Status) -> bool {
    matches!(status, Status::Pending | Status::InProgress)
}

fn source(package: &str) -> Source {
    if Path::new(package).is_absolute() { Source::Path(package.into()) } else { Source::Name(package.into()) }
}

fn with_values(request: Request, values: &Values) -> Request {
    values.merged.iter().fold(request, |request, (name, value)| request.set(name, value))
}

fn with_sweep(request: Request, sweep: &Sweep) -> Request {
    request.purge(sweep.purge).skip_cleanup(sweep.skip_cleanup)
}

fn with_change(request: Request, change: &Change) -> Request {
    let request = change.unset.iter().fold(with_values(request, &change.values), Request::unset);
    with_sweep(request, &change.sweep)
        .force(change.force)
        .take_ownership(change.take_ownership)
        .prune(change.prune)
}

fn with_versions(request: Request, versions: &Versions) -> Request {
    let request = versions.catalogs.iter().fold(request, Request::catalog);
    versions
        .app_version
        .iter()
        .fold(versions.version.iter().fold(request, Request::version), Request::app_version)
}
