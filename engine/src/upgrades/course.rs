//! A possible upgrade, with its packages resolved: how large it is, and how it is shown and made.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::instance::{Action, Instance, Request};
use phaseline_plans::names::InstanceId;
use phaseline_plans::package::digest;
use phaseline_plans::spec::Tree;
use phaseline_plans::version::relations::in_dependency_order;
use phaseline_plans::version::{Listing, StepSize};

use super::proposal::{Change, ChildChange, PlannedRun, Proposal};
use crate::admission::Move;

/// A digest of all that a proposal for the instance rests on.
pub fn basis(instance: &Instance) -> String {
    let (head, spec) = (&instance.head, instance.head.destination());
    let values = spec.values.iter().flat_map(|(name, value)| [name.clone(), value.clone()]);
    let constraints = head.policy.constraints().map(|constraint| constraint.to_string());
    let standing = [head.uid.clone(), spec.tree.digest(), format!("{:?} {}", head.life, head.is_moving())];
    digest(standing.into_iter().chain(values).chain(constraints).chain(head.catalogs.clone()))
}

/// Root instances and where each goes, in the order in which they move.
pub struct Course<'a>(pub Vec<Leg<'a>>);

pub struct Leg<'a> {
    pub instance: &'a Instance,
    pub tree: Arc<Tree>,
}

impl Leg<'_> {
    /// Each instance of the family before and after, by name.
    fn family(&self) -> BTreeMap<String, [Option<&Listing>; 2]> {
        let (mut family, id) = (BTreeMap::<_, [_; 2]>::new(), &self.instance.head.id);
        for (side, tree) in [&self.instance.head.spec.tree, &self.tree].into_iter().enumerate() {
            tree.family(id).into_iter().for_each(|(id, tree)| {
                family.entry(id.name).or_default()[side] = Some(&*tree.operator.listing)
            });
        }
        family
    }

    /// The largest step in the tree, hops on the way included, and who takes it.
    fn largest(&self) -> (StepSize, String) {
        let (id, mut largest) = (&self.instance.head.id, (StepSize::Patch, None));
        let installed: BTreeMap<_, _> = self.instance.head.spec.tree.family(id).into_iter().collect();
        for (member, tree) in self.tree.via.iter().chain([&self.tree]).rev().flat_map(|stop| stop.family(id))
        {
            let (Some(from), to) =
                (installed.get(&member).map(|tree| &tree.operator.listing), &tree.operator.listing)
            else {
                continue;
            };
            if let Some(step) = from.step_to(to).filter(|step| *step > largest.0 || largest.1.is_none()) {
                largest =
                    (step, Some(format!("{} from {} to {}", member.name, from.release(), to.release())));
            }
        }
        (largest.0, largest.1.unwrap_or_else(|| id.name.clone()))
    }

    /// Why it needs approval, if it does.
    fn objection(&self) -> Option<String> {
        let ((size, step), allowed) = (self.largest(), self.instance.head.policy.auto_upgrade);
        let policy = allowed.map_or("never".into(), |allowed| allowed.to_string());
        (Some(size) > allowed).then(|| {
            format!("{step} is a {size} step, and auto-upgrade of {} is {policy}", self.instance.head.id.name)
        })
    }

    fn change(&self, plans: &[(InstanceId, String)]) -> Change {
        let (name, mut family) = (&self.instance.head.id.name, self.family());
        let (from, to) = (&self.instance.head.spec.operator().listing, &self.tree.operator.listing);
        let plans = plans.iter().filter(|(id, _)| family.contains_key(&id.name));
        let plans =
            plans.map(|(id, plan)| PlannedRun { instance: id.name.clone(), plan: plan.clone() }).collect();
        family.retain(|member, [from, to]| {
            member != name && !from.zip(*to).is_some_and(|(from, to)| from.is(to))
        });
        let (version, app) = (
            |listing: &Listing| listing.version.to_string(),
            |listing: &Listing| listing.app_version.as_ref().map(ToString::to_string),
        );
        let child = |(instance, [from, to]): (String, [Option<&Listing>; 2])| ChildChange {
            instance,
            from: from.map(version),
            to: to.map(version),
            from_app: from.and_then(app),
            to_app: to.and_then(app),
        };
        Change {
            instance: name.clone(),
            operator: to.name.clone(),
            from: version(from),
            to: version(to),
            from_app: app(from),
            to_app: app(to),
            size: self.largest().0,
            hops: self
                .tree
                .via
                .iter()
                .chain([&self.tree])
                .map(|stop| version(&stop.operator.listing))
                .collect(),
            children: family.into_iter().map(child).collect(),
            plans,
        }
    }
}

impl<'a> Course<'a> {
    pub fn new(mut legs: Vec<Leg<'a>>) -> Self {
        legs.sort_by(|a, b| a.instance.head.id.cmp(&b.instance.head.id));
        Self(in_dependency_order(legs, |leg| &leg.tree.operator.listing))
    }

    pub fn id(&self) -> String {
        digest(self.0.iter().flat_map(|leg| [basis(leg.instance), leg.tree.digest()]))[..10].to_owned()
    }

    pub fn bases(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|leg| (leg.instance.head.id.name.clone(), basis(leg.instance))).collect()
    }

    pub fn is_automatic(&self) -> bool {
        self.0.iter().all(|leg| leg.objection().is_none())
    }

    /// Each instance waits for the one before it.
    pub fn moves(&self, key: Option<String>) -> Vec<Move> {
        let leaders =
            [None].into_iter().chain(self.0.iter().map(|leg| Some(leg.instance.head.id.name.clone())));
        let each = |(leg, after): (&Leg, _)| {
            let (edit, catalogs, policy) = Default::default();
            let action = Action::Change {
                tree: Some(leg.tree.clone()),
                edit,
                catalogs,
                allow_downgrade: false,
                prune: None,
                policy,
                after,
            };
            Move {
                id: leg.instance.head.id.clone(),
                before: Some(leg.instance.clone()),
                request: Request { key: key.clone(), ..Request::by_user(action) },
            }
        };
        self.0.iter().zip(leaders).map(each).collect()
    }

    pub fn proposal(&self, plans: &[(InstanceId, String)], obstacle: Option<String>) -> Proposal {
        let reasons: Vec<_> = self.0.iter().filter_map(Leg::objection).collect();
        let reason = match (reasons.is_empty(), &obstacle) {
            (false, _) => reasons.join("; "),
            (true, Some(_)) => "the policy allows it, and it cannot be admitted as it is".into(),
            (true, None) => "the policy allows it, so a check will take it".into(),
        };
        let namespace = self.0.first().map(|leg| leg.instance.head.id.namespace.clone()).unwrap_or_default();
        Proposal {
            id: self.id(),
            namespace,
            reason,
            obstacle,
            stale: false,
            changes: self.0.iter().map(|leg| leg.change(plans)).collect(),
        }
    }
}
