//! Carries out a command on the engine, in whichever process holds it.

mod chart;
mod request;
mod upgrades;

use std::pin::pin;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use phaseline::{Engine, Error, InstanceId, News, Notices, RefusalKind, Request, Status};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep_until};

use crate::args::{Command, Get, Of, Plan, Upgrades};
use crate::failure::{Exit, Failure, PROGRAM};
use crate::output::text::count;
use crate::wire::{Answer, Call, Ending, Frame, Report, Runner, Tree};

const REDRAW_AFTER: Duration = Duration::from_millis(80);

pub struct Execution<'a> {
    pub engine: &'a Engine,
    pub call: &'a Call,
    pub runner: Runner,
    /// It is known that no process runs any plan.
    pub is_idle: bool,
    pub frames: UnboundedSender<Frame>,
}

impl Execution<'_> {
    pub async fn run(&self) -> Result<Answer, Failure> {
        let (engine, namespace) = (self.engine, &*self.call.namespace);
        let id = |of: &Of| InstanceId::new(namespace, &of.instance);
        Ok(match &self.call.command {
            Command::Plan(Plan::Status(of)) => {
                let tree = self.tree(&id(of)).await?;
                if self.is_idle && tree.status.run.as_ref().is_some_and(|run| is_open(run.status)) {
                    self.send(Frame::Warning(
                        "no process is running this plan; resume goes on with it".into(),
                    ));
                }
                Answer::Status(tree)
            }
            Command::Plan(Plan::History { of, timeline: true, run }) => {
                Answer::Chart(chart::of(engine, &id(of), *run).await?)
            }
            Command::Plan(Plan::History { of, .. }) => Answer::History(engine.history(&id(of)).await?),
            Command::Get(Get::Params(of)) => Answer::Params(engine.params(&id(of)).await?),
            Command::Get(Get::Objects { of, drift: true }) => Answer::Drift(engine.drift(&id(of)).await?),
            Command::Get(Get::Objects { of, .. }) => Answer::Objects(engine.objects(&id(of)).await?),
            Command::Get(Get::Instances { all_namespaces }) => {
                Answer::Instances(engine.instances(Some(namespace).filter(|_| !all_namespaces)).await?)
            }
            Command::Upgrades(Upgrades::List) => Answer::Proposals(engine.proposals(self.scope()).await?),
            Command::Upgrades(Upgrades::Why(of)) => Answer::Explanation(engine.explain(&id(of)).await?),
            Command::Upgrades(Upgrades::Check { .. }) => self.check().await?,
            Command::Gc => Answer::Collected(engine.gc().await?),
            Command::Export { .. } => Answer::Verbatim(engine.export().await?),
            Command::Import { file, text } => self.import(file.as_deref(), text).await?,
            command if command.is_dry_run() => {
                Answer::Preview(engine.preview(request::of(command, namespace)?).await?)
            }
            Command::Resume { .. } => self.resume().await?,
            Command::Serve { check_interval, .. } => self.serve(*check_interval).await?,
            Command::Control { .. } => self.serve(Duration::ZERO).await?,
            command @ Command::Policy(_) => self.set_policy(request::of(command, namespace)?).await?,
            command => Answer::Request(self.request(request::of(command, namespace)?).await?),
        })
    }

    fn id(&self, of: &Of) -> InstanceId {
        InstanceId::new(&self.call.namespace, &of.instance)
    }

    fn send(&self, frame: Frame) {
        _ = self.frames.send(frame);
    }

    async fn request(&self, request: Request) -> Result<Report, Failure> {
        let (call, notices) = (self.call, self.engine.notices());
        let no_wait = call.command.no_wait();
        let cancels = match &call.command {
            Command::Plan(Plan::Cancel { of, .. }) => {
                Some(self.engine.status(&self.id(of)).await?.run.is_some_and(|run| is_open(run.status)))
            }
            _ => None,
        };
        let mut roots = self.companions().await?;
        // A process that is about to exit would only start tasks in order to abandon them.
        let request =
            request.key(&call.key).deferred(self.runner == Runner::Nobody && (no_wait || cancels.is_some()));
        let receipt = match &call.accepted {
            None => self.engine.submit(request).await?,
            Some(id) => match self.engine.receipt(id, &call.key).await? {
                Some(receipt) => receipt,
                None => return self.outcome_of_latest_run(id.clone()).await.map_err(Failure::from),
            },
        };
        let (instance, plans) = (receipt.instance().clone(), receipt.plans().to_vec());
        self.warn_of(receipt.warnings());
        self.send(Frame::Accepted { instance: Some(instance.clone()), runner: self.runner });

        if !roots.contains(&instance) {
            roots.push(instance.clone());
        }
        let mut kept = Vec::new();
        let ending = if no_wait && (cancels == Some(true) || !plans.is_empty()) {
            Ending::Recorded(plans, self.runner)
        } else {
            match self.follow(notices, Some(&roots), receipt.wait()).await {
                Ok(completion) => {
                    kept = completion.kept;
                    cancels.map_or(Ending::Complete(plans), Ending::Stopped)
                }
                Err(error) => Ending::Failed(Failure::of_run(error, &instance.name)),
            }
        };
        Ok(Report {
            tree: self.tree(&instance).await.ok(),
            instance,
            ending,
            kept,
            upgraded: matches!(call.command, Command::Upgrades(_) | Command::Upgrade { package: None, .. }),
        })
    }

    async fn import(&self, file: Option<&std::path::Path>, text: &str) -> Result<Answer, Failure> {
        let explain = |error: Error| {
            let clashes =
                matches!(&error, Error::Refused(refusal) if refusal.kind == RefusalKind::AlreadyInstalled);
            let mut failure = Failure::from(error);
            failure
                .problems
                .iter_mut()
                .for_each(|it| it.file = file.map_or("stdin".into(), |file| file.display().to_string()));
            if clashes { failure.help("import it into another folder, with --state") } else { failure }
        };
        let instances = self.engine.import(text).await.map_err(explain)?;
        let unfinished = self.engine.unfinished().await?.len();
        if matches!(self.runner, Runner::Serve { .. }) {
            self.engine.resume().await?;
        } else if unfinished > 0 {
            self.send(Frame::Warning(format!(
                "there is unfinished work in {}, which resume runs",
                count(unfinished, "instance")
            )));
        }
        Ok(Answer::Local {
            text: format!("Imported {}.\n", count(instances, "instance")),
            data: serde_json::json!({"instances": instances}),
        })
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
        Ok(Answer::Resumed(try_join_all(roots.into_iter().map(|id| self.outcome_of_latest_run(id))).await?))
    }

    async fn serve(&self, check_interval: Duration) -> Result<Answer, Failure> {
        let notices = self.engine.notices();
        self.engine.resume().await?;
        self.send(Frame::Accepted { instance: None, runner: self.runner });
        Ok(self.follow(notices, None, self.keep_checking(check_interval)).await)
    }

    async fn outcome_of_latest_run(&self, instance: InstanceId) -> Result<Report, Error> {
        let tree = match self.tree(&instance).await {
            Err(Error::Refused(_)) => None,
            tree => Some(tree?),
        };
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
        Ok(Report { instance, ending, tree, kept: Vec::new(), upgraded: false })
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
