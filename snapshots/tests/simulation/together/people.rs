//! What others do while the file is being applied. Each of them goes on until their future is dropped.

use std::time::Duration;

use futures::future::join3;
use phaseline::request::{Cancel, Decide, Retry, Rollback, Trigger};
use phaseline::status::{Alert, Awaiting};
use phaseline::{Cluster, Engine, Error, ObjectRef, Request, State};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::packages::{Kind, id};
use super::stage::Stage;
use crate::runbooks::model::turn_of;
use crate::shared::fleet::NAMESPACE;

const UPGRADE_CHECK_INTERVAL: Duration = Duration::from_secs(90);

impl Stage {
    /// Approves the runbook's gates. While there are faults, it sometimes rejects one or takes a backup first.
    pub async fn answer_gates(&self) {
        let runbook = Kind::Runbook.root();
        loop {
            sleep(Duration::from_secs(5) + self.world.duration(15)).await;
            if !self.judge.model().is_updating(runbook) {
                continue;
            }
            for gate in self.status(runbook).await.iter().flat_map(|status| &status.approvals) {
                if self.world.happens(|odds| odds.foreign) {
                    let reject = Decide::reject(id(runbook)).run(gate.run).step(&gate.step);
                    self.command("reject", "together: rejections", reject).await;
                } else if self.world.happens(|odds| odds.foreign * 2) {
                    self.back_up(Kind::Runbook).await;
                } else {
                    self.approve(gate).await;
                }
            }
        }
    }

    /// The model counts an approval from when it is sent, since its process may be killed before the answer.
    async fn approve(&self, gate: &Awaiting) {
        if let Some(runbook) = self.judge.model().runbook() {
            runbook.approvals.insert((gate.run, turn_of(&gate.step)));
        }
        let approve = Decide::approve(id(Kind::Runbook.root())).run(gate.run).step(&gate.step);
        self.command("approve", "together: approvals", approve).await;
    }

    /// Looks at the status of one entry after another, and does something to it.
    pub async fn interfere(&self) {
        let world = &self.world;
        loop {
            sleep(Duration::from_secs(2) + world.duration(17)).await;
            // More can go wrong in an entry that is busy.
            let busy: Vec<_> =
                Kind::ALL.into_iter().filter(|kind| self.judge.model().is_running_a_plan(*kind)).collect();
            let choices = if busy.is_empty() || world.one_in(3) { &Kind::ALL[..] } else { &busy };
            let kind = *world.pick(choices).unwrap();
            let Some(status) = self.status(kind.root()).await else { continue };
            if status.state == State::Converged {
                world.count("together: statuses of CONVERGED");
                self.judge.check(|model| model.check_converged(kind));
            }
            let root = id(kind.root());
            let member = *world.pick(kind.tree()).unwrap();
            match (world.below(16), status.state) {
                (0..3, State::InProgress) => {
                    self.command(&format!("cancel {member}"), "together: cancels", Cancel::new(id(member)))
                        .await
                }
                (0..6, State::Failed) => {
                    self.command(&format!("retry {root}"), "together: retries", Retry::new(root.clone()))
                        .await
                }
                (6..9, _) if status.revision > 1 => {
                    let _turn = self.secret_stays.lock().await;
                    self.command(
                        &format!("rollback {root}"),
                        "together: rollbacks",
                        Rollback::new(root.clone()),
                    )
                    .await;
                }
                (9 | 10, _) => self.back_up(kind).await,
                (11, _) => self.processes.collect_garbage().await,
                (12, _) => self.judge.model().clock.jump(),
                (13.., _) => self.tamper(member).await,
                _ => {}
            }
        }
    }

    async fn back_up(&self, kind: Kind) {
        let trigger = Trigger::new(id(kind.root()), kind.backup_plan());
        self.command(&format!("back up {}", kind.root()), "together: backups", trigger).await;
    }

    /// Sends a request from a new process, which follows it for a while. `counted` is its name in the tally.
    async fn command(&self, what: &str, counted: &'static str, request: impl Into<Request>) {
        let request = request.into();
        let patience = self.world.duration(16);
        let send = async |engine: &Engine| {
            let receipt = engine.submit(request).await?;
            self.world.count(counted);
            timeout(patience, receipt.wait()).await.map_or(Ok(()), |outcome| outcome.map(drop))
        };
        match self.processes.run(what, send).await {
            Some(Err(error @ (Error::Store(_) | Error::Stopped))) => {
                self.world.violate(format!("{what} has failed with: {error}"));
            }
            Some(Err(error)) => self.world.log(format_args!("  {what}: {error}")),
            _ => {}
        }
    }

    /// Edits or deletes an instance's ConfigMap. In the child of the KUDO package, it may delete a Job instead.
    async fn tamper(&self, instance: &str) {
        if instance == "leaf" && self.world.one_in(2) {
            self.delete(&ObjectRef::new("batch/v1", "Job", Some(NAMESPACE), "leaf-setup")).await;
        } else {
            self.tamper_with_settings(instance).await;
        }
    }

    pub async fn tamper_with_settings(&self, instance: &str) {
        let settings = ObjectRef::new("v1", "ConfigMap", Some(NAMESPACE), &format!("{instance}-settings"));
        self.judge.model().tampered.insert(settings.name.clone());
        if self.world.one_in(4) {
            self.delete(&settings).await;
        } else {
            self.world.log(format_args!("== somebody edits {settings}"));
            _ = self.world.cluster.patch(&settings, &json!({"data": {"v": "theirs"}})).await;
        }
    }

    async fn delete(&self, object: &ObjectRef) {
        self.world.log(format_args!("== somebody deletes {object}"));
        if let Some(live) = self.world.cluster.get(object).await.unwrap() {
            self.world.cluster.delete(object, live["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();
        }
    }

    pub async fn serve_now_and_then(&self) {
        loop {
            sleep(Duration::from_secs(10) + self.world.duration(18)).await;
            if self.world.one_in(2) {
                self.serve_during(sleep(Duration::from_secs(20 + self.world.below(120)))).await;
            }
        }
    }

    /// Runs a process that does all that `phaseline serve` does.
    pub async fn serve_during(&self, meanwhile: impl Future<Output = ()>) {
        self.judge.model().serving_process = self.processes.next_name();
        let serve = async |engine: &Engine| {
            engine.resume().await.unwrap();
            let tell = |news| self.world.log(format_args!("  an upgrade check says: {news}"));
            let upgrades = engine.keep_checking_upgrades(None, UPGRADE_CHECK_INTERVAL, tell);
            let alerts = engine.deliver_alerts(|alert| self.receive(alert));
            tokio::select! {
                biased;
                () = meanwhile => {}
                _ = join3(engine.run_unattended(), alerts, upgrades) => {}
            }
        };
        self.processes.run("serve", serve).await;
    }

    async fn receive(&self, alert: Alert) -> Result<(), &str> {
        if self.world.strikes("failed calls", |odds| odds.transient) {
            return Err("not now");
        }
        self.judge.model().alert_delivered(&alert);
        Ok(())
    }
}
