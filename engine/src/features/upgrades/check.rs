//! A check for upgrades: it takes the steps that the policies allow, and records proposals for the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use phaseline_plans::instance::{Action, Chore, Instance, Origin, Purpose, Request};
use phaseline_plans::names::InstanceId;
use phaseline_plans::time::Time;
use phaseline_store::Table;

use super::proposal::{Proposal, UpgradeCheck};
use super::survey::{self, Survey};
use crate::admission::{NotRecorded, Resolver, cluster_version, record};
use crate::base::error::Error;
use crate::scheduler::{Answer, Expectation, Handle, Receipt, Scheduler, Submission};

/// How often an instance that changes during a check is looked at again, before it is left to the next check.
const MAX_ROUNDS: usize = 3;

/// A check whose automatic upgrades are recorded and running. They go on if it is dropped.
pub struct Check {
    scheduler: Handle,
    progress: Progress,
    warnings: Vec<String>,
}

/// How a check treats the automatic upgrades that it finds, and what has come of them.
#[derive(Default)]
struct Progress {
    ignores_windows: bool,
    receipts: Vec<Receipt>,
    /// When the first window opens for which one of the others waits.
    next_opening: Option<Time>,
}

/// What came of a [`Check`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Checked {
    /// Each instance that was moved, and whether its plans completed.
    pub upgrades: BTreeMap<InstanceId, Result<(), Error>>,
    /// What was noticed after the first steps, beyond [`Check::warnings`].
    pub warnings: Vec<String>,
}

impl Check {
    pub(crate) async fn start(
        scheduler: &Handle,
        namespace: Option<&str>,
        ignores_windows: bool,
    ) -> Result<Self, Error> {
        let mut resolver = Resolver::new(&scheduler.settings);
        let mut progress = Progress { ignores_windows, ..Progress::default() };
        for namespace in namespaces_to_check(scheduler, namespace).await? {
            let instances = scheduler.instances(Some(&namespace)).await?;
            for instance in &instances {
                if let Some(number) = unfinished_automatic_upgrade(instance) {
                    progress.receipts.push(Receipt::earlier(scheduler, instance, number, false).await?);
                }
            }
            check(scheduler, &mut resolver, instances, |_| true, &mut progress).await?;
        }
        Ok(Self { scheduler: scheduler.clone(), progress, warnings: resolver.catalogs.warnings })
    }

    /// The instances that are being upgraded.
    pub fn upgrading(&self) -> Vec<InstanceId> {
        self.progress.receipts.iter().map(|receipt| receipt.instance().clone()).collect()
    }

    pub(super) fn next_opening(&self) -> Option<Time> {
        self.progress.next_opening
    }

    /// Catalogs that are down, broken packages, and automatic upgrades that cannot be admitted.
    /// Each of the last is reported by one check only.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Waits for the upgrades, and then checks those instances again, from their new versions.
    pub async fn wait(self) -> Result<Checked, Error> {
        let Self { scheduler, mut progress, warnings: told } = self;
        let mut checked = Checked { upgrades: BTreeMap::new(), warnings: Vec::new() };
        while !progress.receipts.is_empty() {
            let wait = |receipt: Receipt| async move {
                (receipt.instance().clone(), receipt.wait().await.map(drop))
            };
            let ended = join_all(std::mem::take(&mut progress.receipts).into_iter().map(wait)).await;
            let moved: BTreeSet<_> =
                ended.iter().filter(|(_, outcome)| outcome.is_ok()).map(|(id, _)| id.clone()).collect();
            checked.upgrades.extend(ended);
            let mut resolver = Resolver::new(&scheduler.settings);
            for namespace in moved.iter().map(|id| &id.namespace).collect::<BTreeSet<_>>() {
                let instances = scheduler.instances(Some(namespace)).await?;
                check(&scheduler, &mut resolver, instances, |it| is_concerned(it, &moved), &mut progress)
                    .await?;
            }
            checked
                .warnings
                .extend(resolver.catalogs.warnings.into_iter().filter(|warning| !told.contains(warning)));
        }
        Ok(checked)
    }
}

/// The namespaces with an instance that could move. The others need never be in memory.
async fn namespaces_to_check(
    scheduler: &Scheduler,
    namespace: Option<&str>,
) -> Result<BTreeSet<String>, Error> {
    let is_offered = !scheduler.settings.catalog.is_empty();
    let may_move =
        |Instance { head, .. }| is_offered || !head.catalogs.is_empty() || head.upgrade_check.is_some();
    let mut found = BTreeSet::new();
    for id in scheduler.repository.instances(Table::Instance, namespace).await? {
        if !found.contains(&id.namespace) && scheduler.snapshot(&id).await?.is_some_and(may_move) {
            found.insert(id.namespace);
        }
    }
    Ok(found)
}

fn unfinished_automatic_upgrade(instance: &Instance) -> Option<u64> {
    let automatic =
        instance.head.receipts.iter().filter(|receipt| receipt.purpose == Purpose::AutomaticUpgrade);
    automatic.map(|receipt| receipt.number).find(|number| instance.outcome(*number).is_none())
}

/// Checks the `wanted` instances of one namespace. Reading a catalog takes time, so a request such as a
/// pin may come in between. The decision about that instance is then made again.
async fn check(
    scheduler: &Arc<Scheduler>,
    resolver: &mut Resolver<'_>,
    mut namespace: Vec<Instance>,
    wanted: impl Fn(&Instance) -> bool,
    progress: &mut Progress,
) -> Result<(), Error> {
    let mut open: BTreeSet<_> =
        namespace.iter().filter(|it| wanted(it)).map(|it| it.head.id.clone()).collect();
    for _ in 0..MAX_ROUNDS {
        open = check_once(scheduler, resolver, &namespace, &open, progress).await?;
        let Some(changed) = open.first() else { break };
        namespace = scheduler.instances(Some(&changed.namespace)).await?;
    }
    Ok(())
}

/// Gives the instances that changed while they were looked at.
async fn check_once(
    scheduler: &Arc<Scheduler>,
    resolver: &mut Resolver<'_>,
    namespace: &[Instance],
    wanted: &BTreeSet<InstanceId>,
    progress: &mut Progress,
) -> Result<BTreeSet<InstanceId>, Error> {
    let mut survey = Survey::new(scheduler, resolver, namespace, cluster_version(scheduler).await?);
    let mut changed = BTreeSet::new();
    let mut results = Vec::new();
    for instance in namespace.iter().filter(|it| survey::is_free(it) && wanted.contains(&it.head.id)) {
        if survey.has_moved(instance) || !scheduler.may_act_for(instance) {
            continue;
        }
        let mut findings = survey.findings(instance);
        let upgrade = survey.automatic(instance, &mut findings).await?;
        // Until its window opens, the upgrade is not even recorded. So it holds up no other change.
        let now = scheduler.now();
        let opening = upgrade.as_ref().and_then(|upgrade| upgrade.common_opening(now));
        let may_start = progress.ignores_windows || opening == Some(now);
        if !may_start {
            progress.next_opening = progress.next_opening.into_iter().chain(opening).min();
        }
        let upgrade = match upgrade {
            Some(upgrade) if may_start => upgrade,
            _ => {
                survey.propose(instance, &mut findings).await?;
                results.push((instance, survey.conclude(instance, findings)));
                continue;
            }
        };
        let mut moves = upgrade.moves();
        for each in &mut moves {
            each.request.origin = Origin::Check;
            each.request.now = progress.ignores_windows;
            each.request.by = Some("automatic upgrade".into());
        }
        match record(scheduler, survey.resolver, moves, false).await {
            Ok(recorded) => {
                survey.note_moved(&upgrade);
                progress.receipts.extend(recorded);
            }
            Err(NotRecorded::Error(error @ (Error::Store(_) | Error::Cluster(_) | Error::Stopped))) => {
                return Err(error);
            }
            Err(_) => _ = changed.insert(instance.head.id.clone()),
        }
    }
    results.retain(|(instance, _)| !survey.has_moved(instance));
    let stored = results.iter().map(|(instance, result)| store(scheduler, instance, result));
    for ((instance, _), is_current) in results.iter().zip(try_join_all(stored).await?) {
        if !is_current {
            changed.insert(instance.head.id.clone());
        }
    }
    Ok(changed)
}

/// Whether it is one of these instances, or has a proposal that counts on one.
fn is_concerned(instance: &Instance, ids: &BTreeSet<InstanceId>) -> bool {
    let id = &instance.head.id;
    ids.contains(id) || UpgradeCheck::of(instance).bases.keys().any(|name| ids.contains(&id.sibling(name)))
}

/// Recomputes the proposals that concern an instance, and moves nothing.
pub(crate) async fn reconsider(
    scheduler: &Arc<Scheduler>,
    resolver: &mut Resolver<'_>,
    id: &InstanceId,
) -> Result<(), Error> {
    let namespace = scheduler.instances(Some(&id.namespace)).await?;
    let ids = BTreeSet::from([id.clone()]);
    let mut survey = Survey::new(scheduler, resolver, &namespace, None);
    for instance in
        namespace.iter().filter(|instance| survey::is_free(instance) && is_concerned(instance, &ids))
    {
        let mut findings = survey.findings(instance);
        survey.propose(instance, &mut findings).await?;
        store(scheduler, instance, &survey.conclude(instance, findings)).await?;
    }
    Ok(())
}

/// Stores what a check has found, if it is new. It gives false if the instance has changed meanwhile.
async fn store(scheduler: &Arc<Scheduler>, instance: &Instance, found: &UpgradeCheck) -> Result<bool, Error> {
    let before = UpgradeCheck::of(instance);
    if *found == before {
        return Ok(true);
    }
    let is_new = |proposal: &&Proposal| before.proposal.as_ref().is_none_or(|old| old.id != proposal.id);
    let for_a_person =
        found.proposal.as_ref().filter(is_new).filter(|proposal| needs_a_person(instance, proposal));
    let alert = for_a_person.map(|proposal| format!("proposal {}: {}", proposal.id, proposal.reason));
    let request = Request::by_user(Action::Chore(Chore::RecordCheck { found: found.stored(), alert }));
    let submission = Submission { request, expects: Expectation::of(Some(instance)), drive: false };
    Ok(!matches!(scheduler.admit(&instance.head.id, submission).await?, Answer::Stale))
}

/// A joint proposal is stored with each of its instances, and only the first tells of it.
fn needs_a_person(instance: &Instance, proposal: &Proposal) -> bool {
    let is_first = proposal.changes.first().is_some_and(|change| change.instance == instance.head.id.name);
    is_first && !proposal.waits_for_window && proposal.reason != super::upgrade::TAKEN_BY_A_CHECK
}
