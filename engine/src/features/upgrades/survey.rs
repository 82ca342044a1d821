//! Looks at the instances of one namespace, and finds how far each may go unasked and how far at all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline_plans::instance::{Instance, Life};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Tree;
use phaseline_plans::version::{Listing, StepSize, Version};

use super::proposal::UpgradeCheck;
use super::upgrade::{Part, Upgrade};
use crate::admission::{ChildRules, NotRecorded, Resolver, rehearse};
use crate::base::catalog::{Candidates, Offer, ResolveOptions};
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::sync::heavy;
use crate::scheduler::Scheduler;

/// More reasons than this are variations on the first.
const MAX_REASONS: usize = 5;
pub const PINNED: ResolveOptions =
    ResolveOptions { allow_downgrade: false, ignore_edges: false, keep_pinned: true };

/// Whether a check may move it: it is a root, and at a version whose plan has completed.
pub fn is_free(instance: &Instance) -> bool {
    instance.head.parent().is_none() && instance.head.life == Life::Installed && !instance.head.is_moving()
}

pub(super) fn listing(instance: &Instance) -> &Listing {
    &instance.head.destination().operator().listing
}

/// Instances that are alike share the work of resolving. The key has the catalogs, the digest of the installed tree,
/// the hops, and the largest step that a child may take.
type Resolved = BTreeMap<(Vec<String>, String, Vec<String>, Option<StepSize>), Result<Arc<Tree>, Refusal>>;

pub struct Survey<'a, 'r> {
    scheduler: &'a Scheduler,
    pub resolver: &'a mut Resolver<'r>,
    pub(super) namespace: &'a [Instance],
    /// Whether any of those has a `requires` or a `conflicts`.
    pub(super) has_relations: bool,
    kubernetes: Option<Version>,
    resolved: Resolved,
    moved: BTreeSet<&'a InstanceId>,
}

/// What has been learnt about one instance.
#[derive(Default)]
pub struct Findings {
    /// Absent if a catalog cannot be read.
    pub(super) candidates: Option<Candidates>,
    pub(super) upgrade_check: UpgradeCheck,
    /// A catalog or a package could not be read. The result of the last check then stays, since it knew more.
    incomplete: bool,
    pub(super) reasons: Vec<String>,
}

/// An upgrade, with the plans that it would run or else why it cannot be admitted.
type Tried<'a> = (Upgrade<'a>, Result<Vec<(InstanceId, String)>, String>);

impl<'a, 'r> Survey<'a, 'r> {
    pub fn new(
        scheduler: &'a Scheduler,
        resolver: &'a mut Resolver<'r>,
        namespace: &'a [Instance],
        kubernetes: Option<Version>,
    ) -> Self {
        Self {
            scheduler,
            resolver,
            namespace,
            has_relations: namespace.iter().any(|instance| listing(instance).has_relations()),
            kubernetes,
            resolved: Resolved::new(),
            moved: BTreeSet::new(),
        }
    }

    /// Gives the instances and plans that the upgrade would run. Where nothing has a relation, it looks at
    /// no other instance, so that the time of a check grows only as their number does.
    async fn rehearse(&self, upgrade: &Upgrade<'_>) -> Result<Vec<(InstanceId, String)>, NotRecorded> {
        let mut operators = upgrade.parts.iter().flat_map(|part| part.tree.operators());
        let others_matter = self.has_relations || operators.any(|operator| operator.listing.has_relations());
        let others = if others_matter { self.namespace } else { &[] };
        rehearse(self.scheduler, self.resolver, &upgrade.moves(), self.kubernetes.as_ref(), Some(others))
            .await
    }

    pub fn has_moved(&self, instance: &Instance) -> bool {
        self.moved.contains(&instance.head.id)
    }

    pub fn note_moved(&mut self, upgrade: &Upgrade<'a>) {
        self.moved.extend(upgrade.parts.iter().map(|part| &part.instance.head.id));
    }

    pub(super) fn candidates(&mut self, Instance { head, .. }: &Instance) -> Result<Candidates, Refusal> {
        let name = &head.spec().operator().listing.name;
        let mut candidates = heavy(|| {
            self.resolver.candidates(
                &head.catalogs,
                name,
                None,
                Some(&head.spec().tree),
                &head.policy,
                PINNED,
            )
        })?;
        // Versions that are merely level with the installed one are no upgrade.
        let installed = candidates.installed;
        candidates.demand(RefusalKind::Downgrade, "a higher version".into(), |at, _| Some(at) >= installed);
        Ok(candidates)
    }

    pub fn findings(&mut self, instance: &Instance) -> Findings {
        let mut findings = Findings::default();
        match self.candidates(instance) {
            Ok(candidates) => findings.candidates = Some(candidates),
            Err(refusal) => self.unavailable(&refusal, &mut findings),
        }
        findings
    }

    fn unavailable(&mut self, refusal: &Refusal, findings: &mut Findings) {
        findings.incomplete = true;
        findings.reasons.push(refusal.in_one_line());
        self.resolver.catalogs.warn(refusal.in_one_line());
    }

    /// The highest upgrade that the policy allows and that can be admitted.
    pub async fn automatic(
        &mut self,
        instance: &'a Instance,
        findings: &mut Findings,
    ) -> Result<Option<Upgrade<'a>>, Error> {
        let (Some(candidates), Some(_)) = (&findings.candidates, instance.head.policy.auto_upgrade) else {
            return Ok(None);
        };
        for option in candidates
            .fitting()
            .filter(|option| is_within_policy(instance, candidates, *option))
            .collect::<Vec<_>>()
        {
            match self.attempt(instance, option, true, findings).await? {
                Some((upgrade, Ok(_))) => return Ok(Some(upgrade)),
                Some((upgrade, Err(obstacle))) => {
                    let own = upgrade.parts.iter().find(|part| part.instance.head.id == instance.head.id);
                    let to = own.map(|part| part.tree.operator.listing.release()).unwrap_or_default();
                    findings
                        .upgrade_check
                        .reported
                        .insert(format!("{} cannot move to {to} by itself: {obstacle}", instance.head.id));
                }
                None if findings.incomplete => break,
                None => {}
            }
        }
        Ok(None)
    }

    /// Notes the highest upgrade that there is.
    pub async fn propose(&mut self, instance: &'a Instance, findings: &mut Findings) -> Result<(), Error> {
        for option in findings.candidates.iter().flat_map(Candidates::fitting).collect::<Vec<_>>() {
            if findings.incomplete {
                break;
            }
            if let Some((upgrade, outcome)) = self.attempt(instance, option, false, findings).await? {
                findings.upgrade_check.proposal = Some(upgrade.proposal(
                    outcome.as_deref().unwrap_or_default(),
                    outcome.as_ref().err().cloned(),
                    self.scheduler.now(),
                ));
                findings.upgrade_check.bases = upgrade.bases();
                break;
            }
        }
        Ok(())
    }

    /// The result to keep. What it has to report is warned of, unless the last check reported it too.
    pub fn conclude(&mut self, instance: &Instance, findings: Findings) -> UpgradeCheck {
        let last = UpgradeCheck::of(instance);
        for news in findings.upgrade_check.reported.difference(&last.reported) {
            self.resolver.catalogs.warn(news.clone());
        }
        match findings.incomplete {
            true => UpgradeCheck { reported: &last.reported | &findings.upgrade_check.reported, ..last },
            false => findings.upgrade_check,
        }
    }

    /// `None` if the option changes nothing or is ruled out; `findings` then has the reason.
    async fn attempt(
        &mut self,
        instance: &'a Instance,
        option: usize,
        automatic: bool,
        findings: &mut Findings,
    ) -> Result<Option<Tried<'a>>, Error> {
        let Some(candidates) = &findings.candidates else { return Ok(None) };
        let release = candidates.offers[option].listing.release();
        let parts = self.companions(instance, candidates, option, automatic).and_then(|movers| {
            let resolve = |(instance, hops): (&'a Instance, Vec<Offer>)| {
                Ok(Part { instance, tree: self.resolve(instance, &hops, automatic)? })
            };
            movers.into_iter().map(resolve).collect::<Result<Vec<_>, Refusal>>()
        });
        let refusal = match parts.map(Upgrade::new) {
            Ok(upgrade) if upgrade.parts.iter().all(|part| part.tree == part.instance.head.spec().tree) => {
                return Ok(None);
            }
            Ok(upgrade) if automatic && !upgrade.is_automatic() => return Ok(None),
            Ok(upgrade) => match self.rehearse(&upgrade).await {
                Ok(plans) => return Ok(Some((upgrade, Ok(plans)))),
                Err(NotRecorded::Error(Error::Refused(refusal))) => {
                    return Ok(Some((upgrade, Err(refusal.in_one_line()))));
                }
                Err(NotRecorded::Error(error)) => return Err(error),
                Err(NotRecorded::Relations(refusal)) => refusal,
                Err(NotRecorded::Overtaken) => return Ok(None),
            },
            Err(refusal) => refusal,
        };
        let reason = format!("{release} is ruled out: {}", refusal.in_one_line());
        match refusal.kind {
            RefusalKind::Unavailable => self.unavailable(&refusal, findings),
            _ if findings.reasons.contains(&reason) || findings.reasons.len() >= MAX_REASONS => {}
            kind => {
                let is_faulty = kind != RefusalKind::Constraints;
                if is_faulty {
                    findings.upgrade_check.reported.insert(format!("{}: {reason}", instance.head.id));
                }
                findings.reasons.push(reason);
            }
        }
        Ok(None)
    }

    fn resolve(
        &mut self,
        Instance { head, .. }: &Instance,
        hops: &[Offer],
        automatic: bool,
    ) -> Result<Arc<Tree>, Refusal> {
        let rules = ChildRules {
            catalogs: &head.catalogs,
            allowed: PINNED,
            limit: if automatic { head.policy.auto_upgrade } else { None },
        };
        let key = (
            head.catalogs.clone(),
            head.spec().tree.digest(),
            hops.iter().map(|hop| hop.listing.to_string()).collect(),
            rules.limit,
        );
        self.resolved
            .entry(key)
            .or_insert_with(|| heavy(|| self.resolver.resolve_hops(rules, hops, Some(&head.spec().tree))))
            .clone()
    }
}

/// Whether the instance's own step is within its policy. Its children's show once they are resolved.
pub(super) fn is_within_policy(instance: &Instance, candidates: &Candidates, option: usize) -> bool {
    let is_installed = Some(option) == candidates.installed;
    listing(instance).step_to(&candidates.offers[option].listing) <= instance.head.policy.auto_upgrade
        && (is_installed || !candidates.is_skipped(option))
}
