//! `apply`: makes the cluster match a fleet file, or shows what that would do.

use std::time::Duration;

use phaseline::fleet::{Fate, Options};
use phaseline::status::PolicyStatus;
use phaseline::{Error, InstanceId};

use super::Execution;
use super::outcome::unless_gone;
use crate::args::Apply;
use crate::failure::Failure;
use crate::output::unattended::next_times;
use crate::wire::{Answer, Applied, ApplyResult, FleetForecast, FleetReport, Frame};

impl Execution<'_> {
    pub(super) async fn apply(&self, apply: &Apply) -> Result<Answer, Failure> {
        let mut fleet = apply.fleet.clone().ok_or_else(|| Failure::refused("the fleet has not been read"))?;
        fleet.max_parallel = apply.max_parallel.map_or(fleet.max_parallel, usize::from);
        let name = fleet.name.clone();
        let options = Options {
            prune: apply.prune,
            prune_all: apply.prune_all,
            purge: apply.removal.purge,
            skip_cleanup: apply.removal.skip_cleanup,
            allow_downgrade: apply.allow_downgrade,
            now: apply.now,
            by: self.call.user.clone(),
        };
        if apply.dry.dry_run {
            let instances = self.engine.preview_fleet(fleet, options).await?;
            let Apply { exit_code, markdown, .. } = *apply;
            return Ok(Answer::FleetForecast(FleetForecast { name, instances, exit_code, markdown }));
        }

        let mut earlier_policies = Vec::new();
        for entry in &fleet.entries {
            if !entry.policies.schedules.is_empty() || !entry.policies.windows.is_empty() {
                let policy = self.engine.status(&entry.id).await.ok().map(|status| status.policy);
                earlier_policies.push((entry.id.clone(), policy));
            }
        }
        let notices = self.engine.notices();
        let application = self.engine.check_fleet(fleet, options).await?;
        self.send(Frame::Accepted { request: None, runner: self.runner });
        let roots: Vec<_> = application.fates().into_iter().map(|(id, _)| id).collect();
        let running =
            tokio::time::timeout(apply.wait_limit.duration().unwrap_or(Duration::MAX), application.run());
        let has_timed_out = self.follow(notices, Some(&roots), running).await.is_err();
        self.warn_of(&application.warnings());
        for (id, before) in earlier_policies {
            self.tell_of_new_times(&id, before).await;
        }
        let mut instances = Vec::new();
        for (id, fate) in application.fates() {
            instances.push(self.applied(id, fate).await);
        }
        Ok(Answer::Fleet(FleetReport { name, instances, has_timed_out }))
    }

    async fn tell_of_new_times(&self, id: &InstanceId, before: Option<PolicyStatus>) {
        if let Ok(status) = self.engine.status(id).await
            && before.as_ref() != Some(&status.policy)
        {
            for line in next_times(&status) {
                self.send(Frame::Help(format!("{id}: {line}")));
            }
        }
    }

    async fn applied(&self, id: InstanceId, fate: Fate) -> Applied {
        let status = unless_gone(self.engine.status(&id).await).ok().flatten();
        let mut applied = Applied {
            id,
            result: ApplyResult::NotStarted,
            plans: Vec::new(),
            kept: Vec::new(),
            message: None,
            state: status.as_ref().map(|status| status.state),
            revision: status.as_ref().map(|status| status.revision),
        };
        (applied.result, applied.message) = match fate {
            Fate::Unchanged => (ApplyResult::Unchanged, None),
            Fate::Converged(plans) => {
                applied.plans = plans;
                (ApplyResult::Converged, None)
            }
            Fate::Uninstalled(kept) => {
                applied.kept = kept;
                (ApplyResult::Uninstalled, None)
            }
            Fate::Failed(Error::Refused(refusal)) => {
                (ApplyResult::Failed, Some(format!("it is refused: {refusal}")))
            }
            Fate::Failed(error) => {
                let rollback = status.and_then(|status| status.rolled_back.filter(|it| it.automatic));
                let sequel = rollback
                    .map_or(String::new(), |it| format!("; a rollback to revision {} has followed", it.to));
                (ApplyResult::Failed, Some(format!("{error}{sequel}")))
            }
            Fate::Superseded => {
                (ApplyResult::Failed, Some("a later change has replaced what the file says".into()))
            }
            Fate::Held(cause) => (ApplyResult::Held, Some(format!("it waits for {cause}"))),
            Fate::Running => {
                let steps = status
                    .iter()
                    .flat_map(|it| &it.run)
                    .flat_map(|run| &run.phases)
                    .flat_map(|phase| &phase.steps);
                let reason =
                    steps.filter(|step| super::is_open(step.status)).find_map(|step| step.message.clone());
                (ApplyResult::Unfinished, reason)
            }
            Fate::NotStarted => (ApplyResult::NotStarted, None),
        };
        applied
    }
}
