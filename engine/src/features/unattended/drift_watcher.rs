//! Watches the objects of one instance and its descendants, records what has drifted, and asks for repairs.
//!
//! An object is compared when a watch shows that its content has changed, and not for a change of its status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join_all, select_all};
use phaseline_plans::instance::{Chore, Drifted, Finding, Instance, Life, MOST_FINDINGS};
use phaseline_plans::names::{InstanceId, ObjectKey, ObjectRef};
use phaseline_plans::unattended::DriftPolicy;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::AFTER_AN_ERROR;
use super::watched::{Found, Watched};
use crate::base::error::Error;
use crate::base::sync::lock;
use crate::kinds::Comparison;
use crate::objects::{kinds, secret_values};
use crate::scheduler::Scheduler;

/// How many instances are compared at once.
const AT_ONCE: usize = 8;
/// Changes come in bursts, as when a folder of manifests is deleted.
const SETTLING: Duration = Duration::from_millis(200);
/// How often an object is read that no watch shows, or of which nothing could be told.
const POLL: Duration = Duration::from_secs(30);
const FIRST_LIST: Duration = Duration::from_secs(1);
const LONGEST_REPAIR: Duration = Duration::from_secs(120);

/// For each member of a watched tree, what wakes that tree's watcher.
type Wakers = Arc<Mutex<BTreeMap<InstanceId, Arc<Notify>>>>;

pub(super) struct DriftWatchers {
    scheduler: Arc<Scheduler>,
    running: BTreeMap<InstanceId, AbortOnDropHandle<Option<()>>>,
    wakers: Wakers,
    turns: Arc<Semaphore>,
}

impl DriftWatchers {
    pub fn new(scheduler: &Arc<Scheduler>) -> Self {
        let turns = Arc::new(Semaphore::new(AT_ONCE));
        Self { scheduler: scheduler.clone(), running: BTreeMap::new(), wakers: Wakers::default(), turns }
    }

    pub fn set(&mut self, root: &InstanceId, is_wanted: bool) {
        if !is_wanted {
            self.running.remove(root);
        } else if !self.running.contains_key(root) {
            let mut watcher = DriftWatcher {
                scheduler: self.scheduler.clone(),
                root: root.clone(),
                waker: Arc::default(),
                wakers: self.wakers.clone(),
                members: BTreeSet::new(),
                turns: self.turns.clone(),
                objects: BTreeMap::new(),
                pause_ends_at: None,
            };
            watcher.listen_to(BTreeSet::from([root.clone()]));
            self.running
                .insert(root.clone(), AbortOnDropHandle::new(self.scheduler.spawner.spawn(watcher.watch())));
        }
    }

    pub fn tell_of_a_change(&self, id: &InstanceId) {
        if let Some(waker) = lock(&self.wakers).get(id) {
            waker.notify_one();
        }
    }
}

struct DriftWatcher {
    scheduler: Arc<Scheduler>,
    root: InstanceId,
    waker: Arc<Notify>,
    wakers: Wakers,
    members: BTreeSet<InstanceId>,
    turns: Arc<Semaphore>,
    /// By the name of the instance, and the object.
    objects: BTreeMap<(String, ObjectKey), Watched>,
    /// When the first of the repairs that have been put off may be made.
    pause_ends_at: Option<Instant>,
}

impl DriftWatcher {
    async fn watch(mut self) {
        loop {
            match self.look().await {
                Ok(()) => self.wait_for_news().await,
                Err(error) => {
                    tracing::debug!(instance = %self.root, %error, "its drift cannot be told");
                    sleep(AFTER_AN_ERROR).await;
                }
            }
            sleep(SETTLING).await;
        }
    }

    async fn wait_for_news(&mut self) {
        let alarm =
            self.objects.values().filter_map(|watched| watched.poll_at).chain(self.pause_ends_at).min();
        let mut news = vec![self.waker.notified().boxed()];
        news.extend(alarm.map(|at| sleep_until(at).boxed()));
        news.extend(self.objects.values_mut().map(|watched| watched.feed.changed().boxed()));
        select_all(news).await;
    }

    fn listen_to(&mut self, members: BTreeSet<InstanceId>) {
        let mut wakers = lock(&self.wakers);
        for left in self.members.difference(&members) {
            if wakers.get(left).is_some_and(|waker| Arc::ptr_eq(waker, &self.waker)) {
                wakers.remove(left);
            }
        }
        for new in members.difference(&self.members) {
            wakers.insert(new.clone(), self.waker.clone());
            // It may have changed since it was read.
            self.waker.notify_one();
        }
        self.members = members;
    }

    async fn look(&mut self) -> Result<(), Error> {
        let family = loop {
            let family = self.scheduler.family(&self.root).await?;
            self.listen_to(family.iter().map(|member| member.head.id.clone()).collect());
            if !family.iter().any(is_in_flux) {
                break family;
            }
            self.waker.notified().await;
            sleep(SETTLING).await;
        };
        let Some(root) = family.first() else { return Ok(()) };
        self.follow_objects(&family).await;
        for member in &family {
            self.compare(member).await?;
        }
        // What a run has written meanwhile is no drift.
        let since = self.scheduler.family(&self.root).await?;
        if !since.iter().map(|it| it.head.next_run).eq(family.iter().map(|it| it.head.next_run))
            || since.iter().any(is_in_flux)
        {
            self.waker.notify_one();
            return Ok(());
        }

        self.pause_ends_at =
            self.objects.values().filter(|it| it.found.is_some()).filter_map(|it| it.backoff.pause()).min();
        let (findings, to_repair) = self.judge(root, &family);
        if findings != root.head.drift.findings {
            self.scheduler.do_chore(root, Chore::RecordDrift(findings)).await?;
        }
        for (member, objects) in to_repair {
            self.repair(member, objects).await?;
        }
        Ok(())
    }

    /// A Job is left out. It has done its work, and its going is no drift.
    async fn follow_objects(&mut self, family: &[Instance]) {
        let mut earlier = std::mem::take(&mut self.objects);
        for member in family {
            let toolbox = self.scheduler.toolbox_of(member);
            for entry in member
                .inventory
                .entries()
                .filter(|it| member.maintains(it) && !kinds::is_job(&it.object.key()))
            {
                let key = (member.head.id.name.clone(), entry.object.key());
                let known = earlier
                    .remove(&key)
                    .filter(|it| Arc::ptr_eq(&it.toolbox, &toolbox) && it.object == entry.object);
                if let Some(watched) = known.or_else(|| Watched::new(&entry.object, &toolbox)) {
                    self.objects.insert(key, watched);
                }
            }
        }
        let new = self.objects.values_mut().filter(|watched| watched.compared.is_none());
        _ = timeout(FIRST_LIST, join_all(new.map(|watched| watched.feed.ready()))).await;
    }

    async fn compare(&mut self, member: &Instance) -> Result<(), Error> {
        let mut due = Vec::new();
        for ((_, key), watched) in
            self.objects.iter_mut().filter(|((name, _), _)| *name == member.head.id.name)
        {
            let Some(entry) = member.inventory.get(key) else { continue };
            let (fingerprint, is_shown) = watched.fingerprint(member, entry);
            if watched.compared.as_ref() != Some(&fingerprint)
                || watched.poll_at.is_some_and(|at| at <= Instant::now())
            {
                due.push((watched, entry, fingerprint, is_shown));
            }
        }
        if due.is_empty() {
            return Ok(());
        }
        let Some(cluster) = self.scheduler.cluster_of(member) else {
            return Ok(());
        };
        let _turn = self.turns.acquire().await;
        let owner = self.scheduler.toolbox.owner(member);
        let comparison = match Comparison::new(&*cluster, &self.scheduler, owner, member).await {
            Ok(comparison) => Ok(comparison),
            Err(Error::Cluster(refusal)) if !refusal.is_transient() => Err(refusal),
            Err(error) => return Err(error),
        };
        for (watched, entry, fingerprint, is_shown) in due {
            watched.found = match &comparison {
                Ok(comparison) => watched.compare(comparison, entry).await?,
                Err(error) => Some(Found {
                    drift: Drifted::Unknown,
                    detail: Some(error.message.clone()),
                    objection: None,
                }),
            };
            // The reason why an object's drift is unknown may pass without any change that its watch would
            // show.
            let is_in_doubt = watched
                .found
                .as_ref()
                .is_some_and(|found| found.drift == Drifted::Unknown && entry.writer.is_some());
            watched.poll_at = (!is_shown || is_in_doubt).then(|| Instant::now() + POLL);
            watched.compared = Some(fingerprint);
        }
        Ok(())
    }

    /// Gives what is to be reported, and what is to be repaired now.
    fn judge<'a>(
        &self,
        root: &Instance,
        family: &'a [Instance],
    ) -> (Vec<Finding>, Vec<(&'a Instance, Vec<ObjectRef>)>) {
        let repairs = root.head.policy.unattended.drift == DriftPolicy::Repair;
        let obstacle = family.iter().find_map(Instance::obstacle_to_repair);
        let secrets = secret_values::to_hide(family.iter());
        let mut findings = Vec::new();
        let mut to_repair = Vec::new();
        for member in family {
            let mut objects = Vec::new();
            let own = self.objects.iter().filter(|((name, _), _)| *name == member.head.id.name);
            for (watched, found) in own.filter_map(|(_, watched)| Some((watched, watched.found.as_ref()?))) {
                let mut reasons = Vec::from_iter(found.detail.clone());
                if repairs && found.drift != Drifted::Unknown {
                    let pause = || watched.backoff.pause().map(|_| why_it_pauses(member, &watched.object));
                    match found.objection.clone().or_else(|| obstacle.clone()).or_else(pause) {
                        Some(why) => reasons.push(format!("it is not repaired: {why}")),
                        None => {
                            objects.push(watched.object.clone());
                            continue;
                        }
                    }
                }
                let reason = (!reasons.is_empty()).then(|| secrets.hide_in(reasons.join("; ")));
                let instance = member.head.id.name.clone();
                findings.push(Finding {
                    instance,
                    object: watched.object.clone(),
                    drift: found.drift,
                    reason,
                });
            }
            if !objects.is_empty() {
                to_repair.push((member, objects));
            }
        }
        findings.sort_by_key(|finding| finding.drift == Drifted::Unknown);
        findings.truncate(MOST_FINDINGS);
        (findings, to_repair)
    }

    async fn repair(&mut self, member: &Instance, objects: Vec<ObjectRef>) -> Result<(), Error> {
        let id = &member.head.id;
        self.scheduler.do_chore(member, Chore::Repair(objects.clone())).await?;
        let mut view = self.scheduler.observe(id).await?;
        let is_over = |instance: &Instance| instance.head.obligations.iter().all(|it| !it.work.is_repair());
        _ = timeout(LONGEST_REPAIR, view.until(|instance| instance.is_none_or(is_over).then_some(()))).await;
        let afterwards = self.scheduler.existing(id).await?;
        for object in objects {
            if let Some(watched) = self.objects.get_mut(&(id.name.clone(), object.key())) {
                watched.backoff.count_a_repair(last_failure(&afterwards, &object).is_some());
                watched.compared = None;
            }
        }
        self.waker.notify_one();
        Ok(())
    }
}

impl Drop for DriftWatcher {
    fn drop(&mut self) {
        self.listen_to(BTreeSet::new());
    }
}

fn is_in_flux(instance: &Instance) -> bool {
    instance.is_running_a_plan() || instance.head.life != Life::Installed
}

/// What went wrong in the object's last repair, if that failed.
fn last_failure<'a>(instance: &'a Instance, object: &ObjectRef) -> Option<&'a str> {
    let last = instance.head.drift.repairs.iter().rfind(|repair| repair.object == *object)?;
    (!last.has_succeeded).then_some(&last.message)
}

fn why_it_pauses(instance: &Instance, object: &ObjectRef) -> String {
    match last_failure(instance, object) {
        Some(message) => format!("the last try failed, and the next follows a pause: {message}"),
        None => "somebody keeps undoing the repairs, so they back off".into(),
    }
}
