//! Carries out a command on the engine, in whichever process holds it.

mod apply;
mod long_waits;
mod outcome;
mod progress;
mod queries;
mod request;
mod resume;
mod serve;
mod submit;
mod timeline;
mod upgrades;

use std::time::Duration;

use phaseline::{Engine, Error, InstanceId, RefusalKind, Status};
use tokio::sync::mpsc::UnboundedSender;

use crate::args::{Command, NamedInstance, Plan, Upgrades};
use crate::failure::Failure;
use crate::output::text::count;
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
                Answer::Timeline(timeline::of(engine, &self.id(of), *run).await?)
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
            Command::Ui(ui) => self.stay_up_for_the_web_view(ui).await?,
            Command::Policy(_) => self.set_policy(request::of(self.call)?).await?,
            _ => Answer::Request(Box::new(self.submit(request::of(self.call)?).await?)),
        })
    }

    fn id(&self, of: &NamedInstance) -> InstanceId {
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
