//! Looks at the instances of one namespace, and finds how far each may go unasked and how far at all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline_plans::instance::{Instance, Life};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Tree;
use phaseline_plans::version::relations::{concerns, objection};
use phaseline_plans::version::{Listing, Party, StepSize, Version, solve};

use super::course::{Course, Leg};
use super::proposal::{Explanation, UpgradeCheck};
use crate::admission::{Brief, NotRecorded, Resolver, rehearse};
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

fn listing(instance: &Instance) -> &Listing {
    &instance.head.destination().operator().listing
}

/// Instances that are alike share the work of resolving.
type Resolved = BTreeMap<(Vec<String>, String, Vec<String>, Option<StepSize>), Result<Arc<Tree>, Refusal>>;

pub struct Survey<'a, 'r> {
    scheduler: &'a Scheduler,
    pub resolver: &'a mut Resolver<'r>,
    namespace: &'a [Instance],
    /// Whether any of those has a `requires` or a `conflicts`.
    has_relations: bool,
    kubernetes: Option<Version>,
    resolved: Resolved,
    moved: BTreeSet<&'a InstanceId>,
}

/// What has been learnt about one instance.
#[derive(Default)]
pub struct Findings {
    /// Absent if a catalog cannot be read.
    options: Option<Candidates>,
    upgrade_check: UpgradeCheck,
    /// Something could not be had, so what the last check found is better than this one.
    incomplete: bool,
    reasons: Vec<String>,
}

/// A course, with the plans that it would run or else why it cannot be admitted.
type Tried<'a> = (Course<'a>, Result<Vec<(InstanceId, String)>, String>);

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

    /// Gives the instances and plans that the course would run. Where nothing has a relation, it looks at
    /// no other instance, so that the time of a check grows only as their number does.
    async fn rehearse(&self, course: &Course<'_>) -> Result<Vec<(InstanceId, String)>, NotRecorded> {
        let mut operators = course.0.iter().flat_map(|leg| leg.tree.operators());
        let others_matter = self.has_relations || operators.any(|operator| operator.listing.has_relations());
        let others = if others_matter { self.namespace } else { &[] };
        rehearse(self.scheduler, self.resolver, &course.moves(), self.kubernetes.as_ref(), Some(others)).await
    }

    pub fn has_moved(&self, instance: &Instance) -> bool {
        self.moved.contains(&instance.head.id)
    }

    pub fn note_moved(&mut self, course: &Course<'a>) {
        self.moved.extend(course.0.iter().map(|leg| &leg.instance.head.id));
    }

    fn options(&mut self, Instance { head, .. }: &Instance) -> Result<Candidates, Refusal> {
        let name = &head.spec().operator().listing.name;
        let mut options = heavy(|| {
            self.resolver.options(&head.catalogs, name, None, Some(&head.spec().tree), &head.policy, PINNED)
        })?;
        // Versions that are merely level with the installed one are no upgrade.
        let installed = options.installed;
        options.demand(RefusalKind::Downgrade, "a higher version".into(), |at, _| Some(at) >= installed);
        Ok(options)
    }

    pub fn findings(&mut self, instance: &Instance) -> Findings {
        let mut findings = Findings::default();
        match self.options(instance) {
            Ok(options) => findings.options = Some(options),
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
    ) -> Result<Option<Course<'a>>, Error> {
        let (Some(options), Some(_)) = (&findings.options, instance.head.policy.auto_upgrade) else {
            return Ok(None);
        };
        for option in options
            .fitting()
            .filter(|option| is_within_policy(instance, options, *option))
            .collect::<Vec<_>>()
        {
            match self.attempt(instance, option, true, findings).await? {
                Some((course, Ok(_))) => return Ok(Some(course)),
                Some((course, Err(obstacle))) => {
                    let own = course.0.iter().find(|leg| leg.instance.head.id == instance.head.id);
                    let to = own.map(|leg| leg.tree.operator.listing.release()).unwrap_or_default();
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
        for option in findings.options.iter().flat_map(Candidates::fitting).collect::<Vec<_>>() {
            if findings.incomplete {
                break;
            }
            if let Some((course, outcome)) = self.attempt(instance, option, false, findings).await? {
                findings.upgrade_check.proposal = Some(course.proposal(
                    outcome.as_deref().unwrap_or_default(),
                    outcome.as_ref().err().cloned(),
                    self.scheduler.now(),
                ));
                findings.upgrade_check.bases = course.bases();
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
        let Some(options) = &findings.options else { return Ok(None) };
        let release = options.offers[option].listing.release();
        let legs = self.companions(instance, options, option, automatic).and_then(|movers| {
            let resolve = |(instance, hops): (&'a Instance, Vec<Offer>)| {
                Ok(Leg { instance, tree: self.resolve(instance, &hops, automatic)? })
            };
            movers.into_iter().map(resolve).collect::<Result<Vec<_>, Refusal>>()
        });
        let refusal = match legs.map(Course::new) {
            Ok(course) if course.0.iter().all(|leg| leg.tree == leg.instance.head.spec().tree) => {
                return Ok(None);
            }
            Ok(course) if automatic && !course.is_automatic() => return Ok(None),
            Ok(course) => match self.rehearse(&course).await {
                Ok(plans) => return Ok(Some((course, Ok(plans)))),
                Err(NotRecorded::Error(Error::Refused(refusal))) => {
                    return Ok(Some((course, Err(refusal.in_one_line()))));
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
                findings
                    .upgrade_check
                    .reported
                    .extend(is_faulty.then(|| format!("{}: {reason}", instance.head.id)));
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
        let brief = Brief {
            catalogs: &head.catalogs,
            allowed: PINNED,
            limit: if automatic { head.policy.auto_upgrade } else { None },
        };
        let key = (
            head.catalogs.clone(),
            head.spec().tree.digest(),
            hops.iter().map(|hop| hop.listing.to_string()).collect(),
            brief.limit,
        );
        self.resolved
            .entry(key)
            .or_insert_with(|| heavy(|| self.resolver.walk(brief, hops, Some(&head.spec().tree))))
            .clone()
    }

    /// The instance and those that relations force to move with it, each with its hops.
    fn companions(
        &mut self,
        instance: &'a Instance,
        options: &Candidates,
        option: usize,
        automatic: bool,
    ) -> Result<Vec<(&'a Instance, Vec<Offer>)>, Refusal> {
        let id = &instance.head.id;
        let target = &*options.offers[option].listing;
        let mut movers = vec![(instance, options.hops(option))];
        let strangers = self
            .namespace
            .iter()
            .filter(|other| other.head.id != *id && !other.head.lineage.contains(&id.name));
        let gets_on = |other: &Instance| {
            objection(target, listing(other)).or_else(|| objection(listing(other), target)).is_none()
        };
        let others_matter = self.has_relations || target.has_relations();
        if Some(option) == options.installed || !others_matter || strangers.clone().all(gets_on) {
            return Ok(movers);
        }
        // Only those that are tied to it, at any remove and in any of their versions, take part.
        let mut rest: Vec<_> = strangers.collect();
        let mut tied: Vec<(&Instance, Option<Candidates>)> = Vec::new();
        let mut known = vec![options.offers[option].listing.clone()];
        while let Some(own) = known.pop() {
            for other in rest
                .extract_if(.., |other| {
                    concerns(&own, &listing(other).name) || concerns(listing(other), &own.name)
                })
                .collect::<Vec<_>>()
            {
                let options =
                    (is_free(other) && !self.has_moved(other)).then(|| self.options(other).ok()).flatten();
                known.push(other.head.destination().operator().listing.clone());
                known.extend(options.iter().flat_map(|options| {
                    options.fitting().map(|option| options.offers[option].listing.clone())
                }));
                tied.push((other, options));
            }
        }
        let open = |other: &Instance, options: &Candidates| -> Vec<usize> {
            let higher = options.fitting().filter(|option| {
                Some(*option) != options.installed
                    && (!automatic || is_within_policy(other, options, *option))
            });
            higher.collect::<Vec<_>>().into_iter().rev().collect()
        };
        let higher: Vec<_> = tied
            .iter()
            .map(|(other, options)| {
                options
                    .iter()
                    .flat_map(|options| open(other, options).into_iter().map(move |option| (options, option)))
                    .collect::<Vec<_>>()
            })
            .collect();
        let others = tied.iter().zip(&higher).map(|((other, _), higher)| {
            let options = [listing(other)]
                .into_iter()
                .chain(higher.iter().map(|(options, option)| &*options.offers[*option].listing));
            Party {
                instance: &other.head.id.name,
                options: options.collect(),
                stays: Some(0),
                demands: Vec::new(),
            }
        });
        let own = Party { instance: &id.name, options: vec![target], stays: None, demands: Vec::new() };
        let chosen = solve(&[own].into_iter().chain(others).collect::<Vec<_>>());
        let chosen = chosen.map_err(|clash| {
            Refusal::new(RefusalKind::Constraints, Vec::from_iter(clash.relations).join("\n"))
        })?;
        for (((other, _), higher), choice) in tied.iter().zip(&higher).zip(&chosen[1..]) {
            movers.extend(choice.checked_sub(1).map(|at| (*other, higher[at].0.hops(higher[at].1))));
        }
        Ok(movers)
    }

    pub async fn explain(&mut self, instance: &Instance) -> Result<Explanation, Error> {
        let head = &instance.head;
        let installed = &head.spec().operator().listing;
        let root = head.lineage.first().unwrap_or(&head.id.name);
        let root = self.namespace.iter().find(|other| other.head.id.name == *root).ok_or(Error::Stopped)?;
        let offers = heavy(|| self.resolver.catalogs.versions(&root.head.catalogs, &installed.name));
        let newest = offers.as_ref().ok().and_then(|offers| offers.last()).map(|offer| offer.listing.clone());
        let mut reasons = Vec::from_iter(
            offers
                .as_ref()
                .is_ok_and(|offers| offers.is_empty())
                .then(|| format!("none of its catalogs offers {}", installed.name)),
        );
        let is_behind = newest.as_ref().is_some_and(|newest| installed.is_below(newest));
        if let Some(parent) = head.parent() {
            reasons.push(format!(
                "it is a child of {parent}, whose package chooses its version, and it moves with {}",
                root.head.id.name
            ));
            if !is_behind && newest.is_some() {
                reasons.clear();
            }
        }
        if !is_free(root) {
            let destination = listing(root).release();
            reasons.push(match root.head.life {
                Life::Installed => format!(
                    "{} has yet to complete its plan for {destination}, and no check moves it until then",
                    root.head.id.name
                ),
                Life::Leaving | Life::Gone => format!("{} is being uninstalled", root.head.id.name),
            });
        } else if head.parent().is_none() || !reasons.is_empty() {
            reasons.extend(self.reasons(root).await?);
        }
        Ok(Explanation {
            instance: head.id.name.clone(),
            installed: installed.to_string(),
            newest: newest.map(|newest| newest.to_string()),
            reasons,
        })
    }

    async fn reasons(&mut self, root: &'a Instance) -> Result<Vec<String>, Error> {
        let mut findings = self.findings(root);
        if let Some(options) = &findings.options {
            let newest = options.offers.len() - 1;
            let unmet: Vec<_> = options.unmet(newest).collect();
            let listing = &options.offers[newest].listing;
            if !unmet.is_empty() && Some(newest) != options.installed {
                findings.reasons.push(format!("{listing} does not satisfy: {}", unmet.join("; ")));
            }
        }
        self.propose(root, &mut findings).await?;
        if let Some(proposal) = findings.upgrade_check.proposal {
            let is_recorded =
                UpgradeCheck::of(root).proposal.is_some_and(|recorded| recorded.id == proposal.id);
            let standing = if is_recorded {
                format!("proposal {} waits", proposal.id)
            } else {
                "the next check will find an upgrade".into()
            };
            findings.reasons.push(format!("{standing}: {}", proposal.reason));
            findings.reasons.extend(
                proposal.obstacle.map(|obstacle| format!("that upgrade cannot be admitted: {obstacle}")),
            );
        }
        Ok(findings.reasons)
    }
}

/// Whether the instance's own step is within its policy. Its children's show once they are resolved.
fn is_within_policy(instance: &Instance, options: &Candidates, option: usize) -> bool {
    let is_installed = Some(option) == options.installed;
    listing(instance).step_to(&options.offers[option].listing) <= instance.head.policy.auto_upgrade
        && (is_installed || !options.is_skipped(option))
}
