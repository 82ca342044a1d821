//! Plays one seed: the file is edited and applied under faults, while others interfere. Then the faults stop. The
//! fleet must converge, a repair must put an object back, and a prune must leave nothing.

use std::time::Duration;

use futures::future::join;
use phaseline::fleet::{Fate, Options};
use phaseline::{Engine, Error};
use tokio::time::{Instant, sleep, timeout};

use super::file::File;
use super::packages::Kind;
use super::stage::Stage;
use crate::world::{Account, Odds};

/// On the virtual clock, a story that takes longer counts as one that never ends.
const PATIENCE: Duration = Duration::from_secs(2 * 3600);

pub async fn play(seed: u64, keeps_log: bool) -> Account {
    let stage = Stage::set(seed, keeps_log).await;
    let story = async {
        tokio::select! {
            biased;
            () = stage.story() => {}
            () = stage.answer_gates() => {}
        }
    };
    if stage.world.play(story, PATIENCE).await.is_err() {
        stage.world.violate("the fleet never converges".into());
    }
    stage.world.count("together: seeds");
    stage.world.close()
}

impl Stage {
    async fn story(&self) {
        let world = &self.world;
        let mut file = File::generate(&mut world.state().dice);
        // One `apply` makes hundreds of calls and commits. At the odds of the other stories, none would get far.
        let odds = std::mem::take(&mut world.state().odds);
        let odds = Odds { crash: odds.crash / 3, transient: odds.transient / 3, ..odds };
        if !world.one_in(4) {
            self.apply(&file, false).await;
        }
        world.state().odds = odds;
        tokio::select! {
            biased;
            () = self.keep_applying(&mut file) => {}
            _ = join(self.interfere(), self.serve_now_and_then()) => {}
        }

        world.log("== the faults stop");
        world.state().odds = Odds::default();
        // One entry is changed once more, since a backup that has failed would hold up its repairs until then.
        let repaired = world.below(file.entries.len() as u64) as usize;
        file.list(repaired);
        file.entries[repaired].policies.repairs = true;
        file.entries[repaired].value += 1;
        self.converge(&mut file).await;
        self.serve_during(self.check_repair_and_alerts(file.entries[repaired].kind)).await;
        self.prune_everything(&mut file).await;
    }

    async fn keep_applying(&self, file: &mut File) {
        let world = &self.world;
        for _ in 0..2 + world.below(2) {
            if world.one_in(3) {
                self.publish(self.newest.get() + 1);
            }
            for _ in 0..1 + world.below(3) {
                file.edit(&mut world.state().dice, self.newest.get());
            }
            // A rotation can do the most harm in the middle of a run.
            let is_updating = self.judge.model().is_updating(Kind::Runbook.root());
            if world.one_in(if is_updating { 2 } else { 6 }) {
                world.state().model.tally.count_if(is_updating, "together: rotations in the middle of a run");
                world.count("together: rotations of the Secret");
                self.rotate_secret().await;
            }
            // The CI job is killed when its time is up.
            let limit = if world.one_in(3) { world.duration(16) } else { Duration::from_secs(150) };
            _ = timeout(limit, self.apply(file, world.one_in(2))).await;
            sleep(world.duration(17)).await;
        }
    }

    /// Tells whether it has reported success. If so, the cluster must bear that out.
    async fn apply(&self, file: &File, prunes: bool) -> bool {
        let world = &self.world;
        let options = Options { prune: prunes, prune_all: prunes, purge: prunes, ..Options::default() };
        let apply = async |engine: &Engine| {
            let application = engine.check_fleet(file.read(), options).await?;
            application.run().await;
            Ok(application.fates())
        };
        let start = Instant::now();
        let fates = match self.processes.run(&format!("apply (prune: {prunes})"), apply).await {
            Some(Ok(fates)) => fates,
            Some(Err(Error::Cluster(_))) | None => return false,
            Some(Err(error)) => {
                world.violate(format!("the fleet is refused: {error:?}"));
                return false;
            }
        };
        for (id, fate) in &fates {
            world.log(format_args!("  {id}: {fate:?}"));
            if let Fate::Failed(error @ (Error::Store(_) | Error::Stopped)) = fate {
                world.violate(format!("{id} has failed with: {error}"));
            }
        }
        let is_done = fates.iter().all(|(_, fate)| fate.is_done());
        if is_done {
            world.count("together: successes of apply");
            self.judge.check(|model| model.check_applied(file, prunes, start));
        }
        is_done
    }

    /// Each entry may spoil one `apply`, with a failure that was under way when the faults stopped.
    async fn converge(&self, file: &mut File) {
        for _ in 0..=file.entries.len() {
            for entry in &mut file.entries {
                // By design, `apply` neither repeats what was rolled back nor brings back a lost object.
                if self.judge.model().needs_a_new_value(entry.kind) {
                    entry.value += 1;
                }
            }
            if self.apply(file, true).await {
                return;
            }
        }
        self.world.violate("with no faults, the fleet does not converge".into());
    }

    /// For while `serve` runs. A repair may have to wait for a backup, or for an upgrade with its approval.
    async fn check_repair_and_alerts(&self, kind: Kind) {
        let instance = *self.world.pick(kind.tree()).unwrap();
        self.tamper_with_settings(instance).await;
        let mut idle_seconds = 0;
        while self.judge.model().tampered.contains(&format!("{instance}-settings")) {
            idle_seconds = if self.judge.model().is_running_a_plan(kind) { 0 } else { idle_seconds + 1 };
            if idle_seconds > 5 {
                return self.world.violate(format!("the settings of {instance} are not repaired"));
            }
            sleep(Duration::from_secs(1)).await;
        }
        self.world.count("together: objects put back at the end");
        sleep(Duration::from_secs(1)).await;
        self.judge.check(|model| model.check_alerts_are_delivered());
    }

    async fn prune_everything(&self, file: &mut File) {
        for place in 0..file.entries.len() {
            file.unlist(place);
        }
        if !self.apply(file, true).await {
            return self.world.violate("with no faults, the fleet is not pruned".into());
        }
        self.judge.check(|model| model.check_nothing_is_left());
        self.processes.check_store_at_the_end().await;
    }
}
