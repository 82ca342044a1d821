//! A possible upgrade, with its packages resolved: how large it is, and how it is shown and made.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::instance::{Action, Instance, Leader, Request};
use phaseline_plans::names::InstanceId;
use phaseline_plans::package::digest;
use phaseline_plans::spec::{Edit, Tree};
use phaseline_plans::time::Time;
use phaseline_plans::version::relations::in_dependency_order;
use phaseline_plans::version::{Listing, PolicyEdit, StepSize};

use super::proposal::{Change, ChildChange, PlannedRun, Proposal};
use crate::admission::Move;

pub const TAKEN_BY_A_CHECK: &str = "the policy allows it, so a check will take it";

/// A digest of all that a proposal for the instance rests on. If it changes, the proposal is stale.
pub fn basis(instance: &Instance) -> String {
    let head = &instance.head;
    let spec = head.destination();
    let values = spec.values.iter().flat_map(|(name, value)| [name.clone(), value.clone()]);
    let constraints = head.policy.constraints().map(|constraint| constraint.to_string());
    let standing = [head.uid.clone(), spec.tree.digest(), format!("{:?} {}", head.life, head.is_moving())];
    digest(standing.into_iter().chain(values).chain(constraints).chain(head.catalogs.clone()))
}

/// An upgrade of one root instance, or of several that must move together.
pub struct Upgrade<'a> {
    /// In the order in which the instances move.
    pub parts: Vec<Part<'a>>,
}

/// One root instance, and the packages that it gets.
pub struct Part<'a> {
    pub instance: &'a Instance,
    pub tree: Arc<Tree>,
}

impl Part<'_> {
    /// Each instance of the family before and after, by name.
    fn family(&self) -> BTreeMap<String, [Option<&Listing>; 2]> {
        let mut family = BTreeMap::<_, [_; 2]>::new();
        for (side, tree) in [&self.instance.head.spec().tree, &self.tree].into_iter().enumerate() {
            for (member, tree) in tree.family(&self.instance.head.id) {
                family.entry(member.name).or_default()[side] = Some(&*tree.operator.listing);
            }
        }
        family
    }

    /// The largest step in the tree, hops on the way included, and who takes it.
    fn largest(&self) -> (StepSize, String) {
        let id = &self.instance.head.id;
        let mut largest = (StepSize::Patch, None);
        let installed: BTreeMap<_, _> = self.instance.head.spec().tree.family(id).into_iter().collect();
        for (member, tree) in self.tree.via.iter().chain([&self.tree]).rev().flat_map(|stop| stop.family(id))
        {
            let Some(from) = installed.get(&member).map(|tree| &tree.operator.listing) else { continue };
            let to = &tree.operator.listing;
            if let Some(step) = from.step_to(to).filter(|step| *step > largest.0 || largest.1.is_none()) {
                largest =
                    (step, Some(format!("{} from {} to {}", member.name, from.release(), to.release())));
            }
        }
        (largest.0, largest.1.unwrap_or_else(|| id.name.clone()))
    }

    /// Why it needs approval, if it does.
    fn objection(&self) -> Option<String> {
        let head = &self.instance.head;
        if head.was_rolled_back_from_packages(&self.tree) {
            return Some(format!(
                "{} has been rolled back from this version, so no check takes it again",
                head.id.name
            ));
        }
        if head.was_rolled_back_from_declared_values() {
            return Some(format!(
                "the values that are declared for {} have been rolled back; edit them first",
                head.id.name
            ));
        }
        let (size, step) = self.largest();
        let allowed = self.instance.head.policy.auto_upgrade;
        let policy = allowed.map_or("never".into(), |allowed| allowed.to_string());
        (Some(size) > allowed).then(|| {
            format!("{step} is a {size} step, and auto-upgrade of {} is {policy}", self.instance.head.id.name)
        })
    }

    fn change(&self, plans: &[(InstanceId, String)]) -> Change {
        let name = &self.instance.head.id.name;
        let from = &self.instance.head.spec().operator().listing;
        let to = &self.tree.operator.listing;
        let mut family = self.family();
        let plans = plans.iter().filter(|(id, _)| family.contains_key(&id.name));
        let plans: Vec<_> =
            plans.map(|(id, plan)| PlannedRun { instance: id.name.clone(), plan: plan.clone() }).collect();
        // A child that no plan moves, such as a disabled one, must not be shown as moving. If an obstacle
        // has stopped the rehearsal, there are no plans to tell by.
        let is_reached =
            |member: &String| plans.is_empty() || plans.iter().any(|run| run.instance == *member);
        family.retain(|member, [from, to]| {
            let stays = from.zip(*to).is_some_and(|(from, to)| from.is(to));
            member != name && !stays && (to.is_none() || is_reached(member))
        });
        let version = |listing: &Listing| listing.version.to_string();
        let app = |listing: &Listing| listing.app_version.as_ref().map(ToString::to_string);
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

impl<'a> Upgrade<'a> {
    pub fn new(mut parts: Vec<Part<'a>>) -> Self {
        parts.sort_by(|a, b| a.instance.head.id.cmp(&b.instance.head.id));
        Self { parts: in_dependency_order(parts, |part| &part.tree.operator.listing) }
    }

    pub fn id(&self) -> String {
        digest(self.parts.iter().flat_map(|part| [basis(part.instance), part.tree.digest()]))[..10].to_owned()
    }

    pub fn bases(&self) -> BTreeMap<String, String> {
        self.parts.iter().map(|part| (part.instance.head.id.name.clone(), basis(part.instance))).collect()
    }

    pub fn is_automatic(&self) -> bool {
        self.parts.iter().all(|part| part.objection().is_none())
    }

    /// Each instance waits for the one before it.
    pub fn moves(&self) -> Vec<Move> {
        let mut leader = None;
        let mut moves = Vec::new();
        for Part { instance, tree } in &self.parts {
            let head = &instance.head;
            let this = Leader { name: head.id.name.clone(), leaves: Some(head.spec().tree.digest()) };
            let action = Action::Change {
                tree: Some(tree.clone()),
                edit: Edit::default(),
                catalogs: Vec::new(),
                allow_downgrade: false,
                prune: false,
                policy: PolicyEdit::default(),
                after: leader.replace(this),
            };
            moves.push(Move {
                id: head.id.clone(),
                before: Some(Instance::clone(instance)),
                request: Request::by_user(action),
            });
        }
        moves
    }

    /// When the windows of all its instances are next open together, which may be now. It is `None` if that is not in sight.
    pub fn common_opening(&self, now: Time) -> Option<Time> {
        const MOST_OPENINGS: usize = 400;
        let mut time = now;
        for _ in 0..MOST_OPENINGS {
            match self
                .parts
                .iter()
                .map(|part| &part.instance.head.policy.unattended)
                .find(|policy| !policy.is_open(time))
            {
                Some(closed) => time = closed.next_opening(time)?,
                None => return Some(time),
            }
        }
        None
    }

    pub fn proposal(&self, plans: &[(InstanceId, String)], obstacle: Option<String>, now: Time) -> Proposal {
        let reasons: Vec<_> = self.parts.iter().filter_map(Part::objection).collect();
        let opening = self.common_opening(now);
        let waits_for_window = reasons.is_empty() && obstacle.is_none() && opening > Some(now);
        let reason = match (reasons.is_empty(), &obstacle) {
            (false, _) => reasons.join("; "),
            (true, Some(_)) => "the policy allows it, and it cannot be admitted as it is".into(),
            (true, None) if opening.is_none() => {
                "the policies allow it, but the windows of its instances are never open together".into()
            }
            (true, None) if waits_for_window => {
                "the policy allows it, so it is taken when a window opens".into()
            }
            (true, None) => TAKEN_BY_A_CHECK.into(),
        };
        let namespace =
            self.parts.first().map(|part| part.instance.head.id.namespace.clone()).unwrap_or_default();
        Proposal {
            id: self.id(),
            namespace,
            reason,
            obstacle,
            stale: false,
            waits_for_window,
            changes: self.parts.iter().map(|part| part.change(plans)).collect(),
        }
    }
}
