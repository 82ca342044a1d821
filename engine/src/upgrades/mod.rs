//! Automatic upgrades, and proposals for those that need approval.
//!
//! [`Engine::check_upgrades`] takes the steps that each instance's policy allows and proposes the
//! rest. [`Request::approve`](crate::Request::approve) carries a proposal out.

mod approve;
mod course;
mod proposal;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use phaseline_plans::instance::{self, Action, Instance};
use phaseline_plans::names::InstanceId;
use phaseline_store::Table;

pub(crate) use self::approve::{approve, is_approval};
use self::proposal::Outlook;
pub use self::proposal::{Change, ChildChange, Explanation, PlannedRun, Proposal};
use self::survey::Survey;
use crate::admission::{Resolver, Setback, cluster_version, record};
use crate::engine::Engine;
use crate::error::Error;
use crate::receipt::Receipt;
use crate::scheduler::{Scheduler, Submission};

/// How the keys of the requests that a check makes begin.
const AUTOMATIC: &str = "automatic/";

/// A check whose automatic upgrades are recorded and running. They go on if it is dropped.
pub struct Check {
    engine: Engine,
    receipts: Vec<Receipt>,
    warnings: Vec<String>,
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
    /// The instances that are being upgraded.
    pub fn upgrading(&self) -> Vec<InstanceId> {
        self.receipts.iter().map(|receipt| receipt.instance().clone()).collect()
    }

    /// Catalogs that are down, broken packages, and automatic upgrades that cannot be admitted.
    /// Each of the last is reported by one check only.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Waits for the upgrades, and then checks those instances again, from their new versions.
    pub async fn wait(self) -> Result<Checked, Error> {
        let (Self { engine, mut receipts, warnings: told }, mut checked) =
            (self, Checked { upgrades: BTreeMap::new(), warnings: Vec::new() });
        while !receipts.is_empty() {
            let ended = join_all(
                receipts
                    .into_iter()
                    .map(async |receipt| (receipt.instance().clone(), receipt.wait().await.map(drop))),
            )
            .await;
            let moved: BTreeSet<_> =
                ended.iter().filter(|(_, outcome)| outcome.is_ok()).map(|(id, _)| id.clone()).collect();
            checked.upgrades.extend(ended);
            let mut resolver = Resolver::new(&engine.scheduler.settings);
            receipts = Vec::new();
            for namespace in moved.iter().map(|id| &id.namespace).collect::<BTreeSet<_>>() {
                let instances = engine.scheduler.instances(Some(namespace)).await?;
                receipts.extend(
                    engine
                        .check(&mut resolver, &instances, |instance| is_concerned(instance, &moved))
                        .await?,
                );
            }
            checked
                .warnings
                .extend(resolver.catalogs.warnings.into_iter().filter(|warning| !told.contains(warning)));
        }
        Ok(checked)
    }
}

impl Engine {
    /// Reads the catalogs of the instances of one namespace, or of all; sets going the upgrades that
    /// their policies allow; and records a proposal for each that could go further.
    ///
    /// An instance whose catalog cannot be read is left as it is, with its proposal. Automatic
    /// upgrades that an earlier check left unfinished are taken up again.
    pub async fn check_upgrades(&self, namespace: Option<&str>) -> Result<Check, Error> {
        let (mut resolver, mut receipts) = (Resolver::new(&self.scheduler.settings), Vec::new());
        for namespace in self.namespaces_to_check(namespace).await? {
            let instances = self.scheduler.instances(Some(&namespace)).await?;
            for instance in instances.iter().filter(|instance| instance.head.is_moving()) {
                let open = instance
                    .head
                    .receipts
                    .iter()
                    .filter(|receipt| instance.outcome(receipt.number).is_none());
                if let Some(key) =
                    open.filter_map(|receipt| receipt.key.as_ref()).find(|key| key.starts_with(AUTOMATIC))
                {
                    receipts.extend(self.receipt(&instance.head.id, key).await?);
                }
            }
            receipts.extend(self.check(&mut resolver, &instances, |_| true).await?);
        }
        Ok(Check { engine: self.clone(), receipts, warnings: resolver.catalogs.warnings })
    }

    /// Those of them with an instance that could move. The others need never be in memory.
    async fn namespaces_to_check(&self, namespace: Option<&str>) -> Result<BTreeSet<String>, Error> {
        let (is_offered, mut found) = (!self.scheduler.settings.catalog.is_empty(), BTreeSet::new());
        let may_move =
            |Instance { head, .. }| is_offered || !head.catalogs.is_empty() || head.outlook.is_some();
        for id in self.scheduler.repository.instances(Table::Instance, namespace).await? {
            if !found.contains(&id.namespace) && self.scheduler.snapshot(&id).await?.is_some_and(may_move) {
                found.insert(id.namespace);
            }
        }
        Ok(found)
    }

    async fn check(
        &self,
        resolver: &mut Resolver<'_>,
        namespace: &[Instance],
        wanted: impl Fn(&Instance) -> bool,
    ) -> Result<Vec<Receipt>, Error> {
        let scheduler = &self.scheduler;
        let mut survey = Survey::new(scheduler, resolver, namespace, cluster_version(scheduler).await?);
        let (mut receipts, mut outlooks) = (Vec::<Receipt>::new(), Vec::new());
        for instance in namespace.iter().filter(|instance| survey::is_free(instance) && wanted(instance)) {
            if survey.has_moved(instance) {
                continue;
            }
            let mut findings = survey.findings(instance);
            if let Some(course) = survey.automatic(instance, &mut findings).await? {
                let key = format!("{AUTOMATIC}{}", course.id());
                match record(scheduler, survey.resolver, course.moves(Some(key)), false).await {
                    Ok(recorded) => {
                        survey.note_moved(&course);
                        receipts.extend(recorded);
                        continue;
                    }
                    Err(Setback::Error(error @ (Error::Store(_) | Error::Cluster(_) | Error::Stopped))) => {
                        return Err(error);
                    }
                    // Something has changed since the survey began, and the next one will see it.
                    Err(_) => continue,
                }
            }
            survey.propose(instance, &mut findings).await?;
            outlooks.push((instance, survey.conclude(instance, findings)));
        }
        outlooks.retain(|(instance, _)| !survey.has_moved(instance));
        try_join_all(outlooks.into_iter().map(|(instance, outlook)| advise(scheduler, instance, outlook)))
            .await?;
        Ok(receipts)
    }

    /// The proposals that the last checks recorded, in one namespace or in all.
    pub async fn proposals(&self, namespace: Option<&str>) -> Result<Vec<Proposal>, Error> {
        let (mut proposals, mut seen) = (Vec::new(), BTreeSet::new());
        let own = |instance: Instance| {
            let (mut proposal, mut bases) = proposed(&instance)?;
            proposal.stale |=
                bases.remove(&instance.head.id.name).is_some_and(|basis| basis != course::basis(&instance));
            Some((proposal, bases))
        };
        for (mut proposal, others) in self.scheduler.gather(namespace, own).await? {
            for (name, basis) in others {
                let now = self.scheduler.snapshot(&InstanceId::new(&proposal.namespace, name)).await?;
                proposal.stale |= now.is_none_or(|now| course::basis(&now) != basis);
            }
            proposals.extend(seen.insert(proposal.id.clone()).then_some(proposal));
        }
        Ok(proposals)
    }

    /// Why an instance is not on the newest version. It reads the catalogs, and records nothing.
    pub async fn explain(&self, id: &InstanceId) -> Result<Explanation, Error> {
        let (instance, mut resolver) = (self.existing(id).await?, Resolver::new(&self.scheduler.settings));
        let namespace = self.scheduler.instances(Some(&id.namespace)).await?;
        Survey::new(&self.scheduler, &mut resolver, &namespace, None).explain(&instance).await
    }
}

/// The instance's proposal, with what it rests on for each instance that it moves.
fn proposed(instance: &Instance) -> Option<(Proposal, BTreeMap<String, String>)> {
    let Outlook { proposal, bases, .. } = Outlook::of(instance);
    Some((proposal?, bases))
}

/// Whether it is one of these instances, or has a proposal that counts on one.
fn is_concerned(instance: &Instance, ids: &BTreeSet<InstanceId>) -> bool {
    let id = &instance.head.id;
    ids.contains(id) || Outlook::of(instance).bases.keys().any(|name| ids.contains(&id.sibling(name)))
}

/// Recomputes the proposals that concern an instance, and moves nothing.
pub(crate) async fn reconsider(
    scheduler: &Arc<Scheduler>,
    resolver: &mut Resolver<'_>,
    id: &InstanceId,
) -> Result<(), Error> {
    let namespace = scheduler.instances(Some(&id.namespace)).await?;
    let (mut survey, ids) =
        (Survey::new(scheduler, resolver, &namespace, None), BTreeSet::from([id.clone()]));
    for instance in
        namespace.iter().filter(|instance| survey::is_free(instance) && is_concerned(instance, &ids))
    {
        let mut findings = survey.findings(instance);
        survey.propose(instance, &mut findings).await?;
        advise(scheduler, instance, survey.conclude(instance, findings)).await?;
    }
    Ok(())
}

/// Stores the outlook if it is new, and the instance is still as it was surveyed.
async fn advise(scheduler: &Arc<Scheduler>, instance: &Instance, outlook: Outlook) -> Result<(), Error> {
    if outlook != Outlook::of(instance) {
        let request = instance::Request::by_user(Action::Advise(outlook.stored()));
        let checked = Some(Some(instance.head.spec.clone()));
        scheduler.admit(&instance.head.id, Submission { request, checked, drive: false }).await?;
    }
    Ok(())
}
