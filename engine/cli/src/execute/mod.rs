//! Carries out a command on the engine, in whichever process holds it.

mod apply;
mod chart;
mod long_waits;
mod outcome;
mod progress;
mod request;
mod resume;
mod serve;
mod submit;
mod upgrades;

use std::time::Duration;

use phaseline::status::Outputs;
use phaseline::{Engine, Error, InstanceId, RefusalKind, State, Status};
use tokio::sync::mpsc::UnboundedSender;

use crate::args::{Command, Get, Of, Plan, Upgrades};
use crate::failure::Failure;
use crate::output::text::{clean_lines, count};
use crate::wire::{Answer, Call, Frame, Runner};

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
        let engine = self.engine;
        Ok(match &self.call.command {
            Command::Plan(Plan::Status(of)) => self.status(of).await?,
            Command::Plan(Plan::History { of, timeline: true, run }) => {
                Answer::Chart(chart::of(engine, &self.id(of), *run).await?)
            }
            Command::Plan(Plan::History { of, .. }) => Answer::History(engine.history(&self.id(of)).await?),
            Command::Health(of) => self.health(of).await?,
            Command::Get(what) => self.get(what).await?,
            Command::Upgrades(Upgrades::List) => Answer::Proposals(engine.proposals(self.scope()).await?),
            Command::Upgrades(Upgrades::Why(of)) => Answer::Explanation(engine.explain(&self.id(of)).await?),
            Command::Upgrades(Upgrades::Check { .. }) => self.check().await?,
            Command::Gc => Answer::Collected(engine.gc().await?),
            Command::Export { .. } => Answer::Verbatim(engine.export().await?),
            Command::Import { file, text } => self.import(file.as_deref(), text).await?,
            Command::PreviewUpgradeOrInstall(either) => {
                let status = outcome::unless_gone(engine.status(&self.id(&either.change.of)).await)?;
                let call = Call { command: either.command(status.is_some()), ..self.call.clone() };
                Answer::Preview(engine.preview(request::of(&call)?).await?)
            }
            Command::Apply(apply) => self.apply(apply).await?,
            command if command.is_dry_run() => {
                Answer::Preview(engine.preview(request::of(self.call)?).await?)
            }
            Command::Resume { .. } => self.resume().await?,
            Command::Serve { check_interval, serving } => self.serve(*check_interval, serving).await?,
            Command::Control { serving, .. } => self.serve(Duration::ZERO, serving).await?,
            Command::Ui(ui) => self.stay_for_the_page(ui).await?,
            Command::Policy(_) => self.set_policy(request::of(self.call)?).await?,
            _ => Answer::Request(Box::new(self.submit(request::of(self.call)?).await?)),
        })
    }

    fn id(&self, of: &Of) -> InstanceId {
        InstanceId::new(&self.call.namespace, &of.instance)
    }

    fn send(&self, frame: Frame) {
        _ = self.frames.send(frame);
    }

    fn warn(&self, warning: impl Into<String>) {
        self.send(Frame::Warning(warning.into()));
    }

    fn warn_of(&self, warnings: &[String]) {
        for warning in warnings {
            self.warn(warning);
        }
    }

    async fn status(&self, of: &Of) -> Result<Answer, Failure> {
        let tree = self.engine.tree(&self.id(of)).await?;
        let has_open_run = tree.status.run.as_ref().is_some_and(|run| is_open(run.status));
        if self.is_idle && (has_open_run || tree.status.state == State::InProgress) {
            self.warn("no process is running this plan; resume goes on with it");
        }
        Ok(Answer::Status(tree))
    }

    async fn health(&self, of: &Of) -> Result<Answer, Error> {
        let mut objects = self.engine.health(&self.id(of)).await?;
        for object in &mut objects {
            if let Some(log) = object.log.take() {
                self.send(Frame::Log(object.instance.clone(), log));
            }
        }
        let status = self.engine.status(&self.id(of)).await?;
        let state = status.state;
        if state != State::Converged {
            self.warn(format!(
                "{} is {state}, so it may lack objects that its plans have yet to apply",
                of.instance
            ));
        }
        Ok(Answer::Health { objects, is_installed: status.converged_revision.is_some() })
    }

    async fn get(&self, what: &Get) -> Result<Answer, Error> {
        let engine = self.engine;
        Ok(match what {
            Get::Instances { all_namespaces: true } => Answer::Instances(engine.instances(None).await?),
            Get::Instances { .. } => Answer::Instances(engine.instances(Some(&self.call.namespace)).await?),
            Get::Revisions(of) => Answer::Revisions(engine.revisions(&self.id(of)).await?),
            Get::Params { of, revision: Some(revision) } => {
                Answer::Params(engine.params_at(&self.id(of), *revision).await?)
            }
            Get::Params { of, .. } => Answer::Params(engine.params(&self.id(of)).await?),
            Get::Values { of, revision, all } => {
                Answer::Values(engine.values(&self.id(of), *revision, *all).await?)
            }
            Get::Notes(of) => {
                let notes = engine.notes(&self.id(of)).await?;
                Answer::Local { text: clean_lines(&notes), data: serde_json::json!({"notes": notes}) }
            }
            Get::Outputs { of, show_secrets } => self.outputs(of, *show_secrets).await?,
            Get::Objects { of, drift: true, exit_code } => {
                Answer::Drift { drifts: engine.drift(&self.id(of)).await?, exit_code: *exit_code }
            }
            Get::Objects { of, .. } => Answer::Objects(engine.objects(&self.id(of)).await?),
        })
    }

    async fn outputs(&self, of: &Of, show_secrets: bool) -> Result<Answer, Error> {
        let Outputs { mut values, secret, .. } = self.engine.outputs(&self.id(of)).await?;
        let state = self.engine.status(&self.id(of)).await?.state;
        if state != State::Converged {
            self.warn(format!("{} is {state}, so its outputs may be missing or out of date", of.instance));
        }
        if !show_secrets && !secret.is_empty() {
            values.retain(|key, _| !secret.contains(key));
            let keys = Vec::from_iter(secret).join(", ");
            self.warn(format!("secret outputs are left out, and --show-secrets prints them: {keys}"));
        }
        Ok(Answer::Outputs(values))
    }

    async fn import(&self, file: Option<&std::path::Path>, text: &str) -> Result<Answer, Failure> {
        let explain = |error: Error| {
            let clashes =
                matches!(&error, Error::Refused(refusal) if refusal.kind == RefusalKind::AlreadyInstalled);
            let mut failure = Failure::from(error);
            for problem in &mut failure.problems {
                problem.file = file.map_or("stdin".into(), |file| file.display().to_string());
            }
            if clashes { failure.help("import it into another folder, with --state") } else { failure }
        };
        let instances = self.engine.import(text).await.map_err(explain)?;
        let unfinished = self.engine.unfinished().await?.len();
        if matches!(self.runner, Runner::Serve { .. }) {
            self.engine.resume().await?;
        } else if unfinished > 0 {
            self.warn(format!(
                "there is unfinished work in {}, which resume runs",
                count(unfinished, "instance")
            ));
        }
        Ok(Answer::Local {
            text: format!("Imported {}.\n", count(instances, "instance")),
            data: serde_json::json!({"instances": instances}),
        })
    }
}

fn is_open(status: Status) -> bool {
    matches!(status, Status::Pending | Status::InProgress)
}
