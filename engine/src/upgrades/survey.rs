//! Looks at the instances of one namespace, and finds how far each may go unasked and how far at all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline_plans::instance::{Instance, Life};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Tree;
use phaseline_plans::version::relations::{concerns, objection};
use phaseline_plans::version::{Listing, Party, StepSize, Version, solve};

use super::course::{Course, Leg};
use super::proposal::{Explanation, Outlook};
use crate::admission::{Brief, Leeway, Options, Resolver, Setback, rehearse};
use crate::catalog::Offer;
use crate::error::{Error, Refusal, RefusalKind};
use crate::scheduler::{Scheduler, heavy};

/// More reasons than this are variations on the first.
const MAX_REASONS: usize = 5;
pub const PINNED: Leeway = Leeway { allow_downgrade: false, ignore_edges: false, keep_pinned: true };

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
    kubernetes: Option<Version>,
    resolved: Resolved,
    moved: BTreeSet<&'a InstanceId>,
}

/// What has been learnt about one instance.
#[derive(Default)]
pub struct Findings {
    /// Absent if a catalog cannot be read.
    options: Option<Options>,
    outlook: Outlook,
    /// Something could not be had, so the last outlook is better than this one.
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
        Self { scheduler, resolver, namespace, kubernetes, resolved: Resolved::new(), moved: BTreeSet::new() }
    }

    pub fn has_moved(&self, instance: &Instance) -> bool {
        self.moved.contains(&instance.head.id)
    }

    pub fn note_moved(&mut self, course: &Course<'a>) {
        self.moved.extend(course.0.iter().map(|leg| &leg.instance.head.id));
    }

    fn options(&mut self, Instance { head, .. }: &Instance) -> Result<Options, Refusal> {
        let name = &head.spec.operator().listing.name;
        let mut options = heavy(|| {
            self.resolver.options(&head.catalogs, name, None, Some(&head.spec.tree), &head.policy, PINNED)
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
        let Some(options) = findings.options.as_ref().filter(|_| instance.head.policy.auto_upgrade.is_some())
        else {
            return Ok(None);
        };
        for option in
            options.fitting().filter(|option| is_modest(instance, options, *option)).collect::<Vec<_>>()
        {
            match self.attempt(instance, option, true, findings).await? {
                Some((course, Ok(_))) => return Ok(Some(course)),
                Some((course, Err(obstacle))) => {
                    let own = course.0.iter().find(|leg| leg.instance.head.id == instance.head.id);
                    let to = own.map(|leg| leg.tree.operator.listing.release()).unwrap_or_default();
                    findings
                        .outlook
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
        for option in findings.options.iter().flat_map(Options::fitting).collect::<Vec<_>>() {
            if findings.incomplete {
                break;
            }
            if let Some((course, outcome)) = self.attempt(instance, option, false, findings).await? {
                findings.outlook.proposal = Some(
                    course.proposal(outcome.as_deref().unwrap_or_default(), outcome.as_ref().err().cloned()),
                );
                findings.outlook.bases = course.bases();
                break;
            }
        }
        Ok(())
    }

    /// The outlook to keep. What it has to report is warned of, unless the last one had it too.
    pub fn conclude(&mut self, instance: &Instance, findings: Findings) -> Outlook {
        let last = Outlook::of(instance);
        findings
            .outlook
            .reported
            .difference(&last.reported)
            .for_each(|news| self.resolver.catalogs.warn(news.clone()));
        match findings.incomplete {
            true => Outlook { reported: &last.reported | &findings.outlook.reported, ..last },
            false => findings.outlook,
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
            Ok(course) if course.0.iter().all(|leg| leg.tree == leg.instance.head.spec.tree) => {
                return Ok(None);
            }
            Ok(course) if automatic && !course.is_automatic() => return Ok(None),
            Ok(course) => match rehearse(
                self.scheduler,
                self.resolver,
                &course.moves(None),
                self.kubernetes.as_ref(),
                Some(self.namespace),
            )
            .await
            {
                Ok(plans) => return Ok(Some((course, Ok(plans)))),
                Err(Setback::Error(Error::Refused(refusal))) => {
                    return Ok(Some((course, Err(refusal.in_one_line()))));
                }
                Err(Setback::Error(error)) => return Err(error),
                Err(Setback::Relations(refusal)) => refusal,
                Err(Setback::Overtaken) => return Ok(None),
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
                    .outlook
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
            leeway: PINNED,
            limit: head.policy.auto_upgrade.filter(|_| automatic),
        };
        let key = (
            head.catalogs.clone(),
            head.spec.tree.digest(),
            hops.iter().map(|hop| hop.listing.to_string()).collect(),
            brief.limit,
        );
        self.resolved
            .entry(key)
            .or_insert_with(|| heavy(|| self.resolver.walk(brief, hops, Some(&head.spec.tree))))
            .clone()
    }

    /// The instance and those that relations force to move with it, each with its hops.
    fn companions(
        &mut self,
        instance: &'a Instance,
        options: &Options,
        option: usize,
        automatic: bool,
    ) -> Result<Vec<(&'a Instance, Vec<Offer>)>, Refusal> {
        let (id, target) = (&instance.head.id, &*options.offers[option].listing);
        let mut movers = vec![(instance, options.hops(option))];
        let strangers = self
            .namespace
            .iter()
            .filter(|other| other.head.id != *id && !other.head.lineage.contains(&id.name));
        let gets_on = |other: &Instance| {
            objection(target, listing(other)).or_else(|| objection(listing(other), target)).is_none()
        };
        if Some(option) == options.installed || strangers.clone().all(gets_on) {
            return Ok(movers);
        }
        // Only those that are tied to it, at any remove and in any of their versions, take part.
        let (mut rest, mut tied, mut known): (Vec<_>, Vec<(&Instance, Option<Options>)>, _) =
            (strangers.collect(), Vec::new(), vec![options.offers[option].listing.clone()]);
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
        let open = |other: &Instance, options: &Options| -> Vec<usize> {
            let higher = options.fitting().filter(|option| {
                Some(*option) != options.installed && (!automatic || is_modest(other, options, *option))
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
        let (head, installed) = (&instance.head, &instance.head.spec.operator().listing);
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
            let unmet: Vec<_> = options.unmet(newest).filter(|_| Some(newest) != options.installed).collect();
            let listing = &options.offers[newest].listing;
            findings.reasons.extend(
                (!unmet.is_empty()).then(|| format!("{listing} does not satisfy: {}", unmet.join("; "))),
            );
        }
        self.propose(root, &mut findings).await?;
        if let Some(proposal) = findings.outlook.proposal {
            let is_recorded = Outlook::of(root).proposal.is_some_and(|recorded| recorded.id == proposal.id);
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
fn is_modest(instance: &Instance, options: &Options, option: usize) -> bool {
    let is_installed = Some(option) == options.installed;
    listing(instance).step_to(&options.offers[option].listing) <= instance.head.policy.auto_upgrade
        && (is_installed || !options.is_skipped(option))
}
