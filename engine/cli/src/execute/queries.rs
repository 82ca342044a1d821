//! `plan status`, `health` and `get`, each with a warning where its answer could mislead.

use phaseline::status::Outputs;
use phaseline::{Error, State};

use super::{Execution, is_open};
use crate::args::{Get, NamedInstance};
use crate::failure::Failure;
use crate::output::text::clean_lines;
use crate::wire::{Answer, Frame};

impl Execution<'_> {
    pub(super) async fn status(&self, of: &NamedInstance) -> Result<Answer, Failure> {
        let tree = self.engine.tree(&self.id(of)).await?;
        let has_open_run = tree.status.run.as_ref().is_some_and(|run| is_open(run.status));
        if self.is_idle && (has_open_run || tree.status.state == State::InProgress) {
            self.warn("no process is running this plan; resume goes on with it");
        }
        Ok(Answer::Status(tree))
    }

    pub(super) async fn health(&self, of: &NamedInstance) -> Result<Answer, Error> {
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

    pub(super) async fn get(&self, what: &Get) -> Result<Answer, Error> {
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

    async fn outputs(&self, of: &NamedInstance, show_secrets: bool) -> Result<Answer, Error> {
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
}
