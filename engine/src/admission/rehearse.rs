//! Plays a request through on copies of an instance and its descendants, rendering all that their
//! plans would, so that whatever can be known to fail is refused before anything is recorded.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use futures::future::BoxFuture;
use phaseline_plans::chart::Release;
use phaseline_plans::child::ManagedChild;
use phaseline_plans::collisions;
use phaseline_plans::foresight::{Foresight, Prospect, foresee};
use phaseline_plans::instance::{
    Action, Cause, Delta, Entropy, Head, Instance, Obligation, Origin, Permissions, Request, Work, admit,
};
use phaseline_plans::names::{InstanceId, ObjectKey, ObjectRef};
use phaseline_plans::operator::{ChartTask, TaskSpec};
use phaseline_plans::plan::Place;
use phaseline_plans::problem::Problem;
use phaseline_plans::secrets::Secrets;
use phaseline_plans::wants::{ChildCall, Inputs, Wants, wants};
use serde_json::Value;

use super::family::{self, in_child};
use super::newcomers::Newcomer;
use super::resolve::Resolver;
use super::volumes::Volumes;
use super::{charts, values};
use crate::base::cluster::ClusterError;
use crate::base::error::{Error, Refusal, RefusalKind, refused};
use crate::base::sync::heavy;
use crate::objects::predecessor::WitnessRank;
use crate::objects::survey::Unrendered;
use crate::objects::{secret_values, sizes};
use crate::scheduler::Scheduler;

/// How many items of a loop are rendered beforehand.
const REHEARSED_TURNS: usize = 100;

pub(super) struct Rehearsal<'a> {
    scheduler: &'a Scheduler,
    resolver: &'a Resolver<'a>,
    /// Children as earlier tasks of this rehearsal have left them.
    pub copies: BTreeMap<InstanceId, Instance>,
    /// Each instance and plan that would run, parents first.
    pub plans: Vec<(InstanceId, String)>,
    /// The instances that would be made.
    pub newcomers: Vec<Newcomer>,
    /// The claims and StatefulSets that would be applied again.
    pub volumes: Vec<Volumes>,
}

/// What rendering an instance's plans has found. A path has the names of a plan, a phase and a step.
#[derive(Default)]
struct RenderedPlans {
    problems: Vec<(Vec<String>, Problem)>,
    calls: Vec<(Vec<String>, InstanceId, Request)>,
    witnesses: Vec<(WitnessRank, ObjectRef)>,
    /// The manifests with claims for objects that are there already.
    with_claims: Vec<Value>,
    /// What the plans have applied or deleted so far.
    touched: BTreeSet<ObjectKey>,
    /// The children whose part in a rollback only the run can tell, each with the revision that their parent goes to.
    unrehearsed: Vec<(InstanceId, u64)>,
}

impl<'a> Rehearsal<'a> {
    pub fn new(scheduler: &'a Scheduler, resolver: &'a Resolver<'a>) -> Self {
        Self {
            scheduler,
            resolver,
            copies: BTreeMap::new(),
            plans: Vec::new(),
            newcomers: Vec::new(),
            volumes: Vec::new(),
        }
    }

    /// Admits the request to a copy of the instance, and renders what it calls for. An upgrade is followed hop by
    /// hop. The future is boxed because the rehearsal of a parent calls this again for each child.
    pub fn request<'b>(
        &'b mut self,
        id: &'b InstanceId,
        before: Option<Instance>,
        request: &'b Request,
    ) -> BoxFuture<'b, Result<(), Error>> {
        async move {
            let now = self.scheduler.now();
            let entropy = Entropy::default();
            let admitted =
                heavy(|| admit(before.as_ref(), id, &entropy, request, now, &mut Delta::default()));
            let admitted = admitted.map_err(refused)?;
            // An answer must get through, whatever is queued behind the run that asks.
            if matches!(request.action, Action::Signal(..)) {
                return Ok(());
            }
            let rehearses_every_hop =
                matches!(request.action, Action::Change { tree: Some(_), .. } | Action::Converge { .. })
                    || (matches!(request.action, Action::Change { .. })
                        && admitted.instance.protected_run().is_some());
            let mut copy = admitted.instance;
            loop {
                self.copies.insert(id.clone(), copy.clone());
                let Some(receipt) = admitted.receipt else { return Ok(()) };
                self.obligations(&copy, receipt, before.is_none()).await?;
                if !rehearses_every_hop || copy.head.hops().next().is_none() || !heavy(|| copy.skip_ahead()) {
                    return Ok(());
                }
            }
        }
        .boxed()
    }

    /// Renders the plans that a receipt waits for, and plays their calls through on the children.
    async fn obligations(&mut self, instance: &Instance, receipt: u64, is_new: bool) -> Result<(), Error> {
        let head = &instance.head;
        let mut rendered = RenderedPlans::default();
        for obligation in
            head.obligations.iter().filter(|it| it.is_waiting() && it.requests.contains(&receipt))
        {
            if let Work::Plan(plan) = &obligation.work {
                self.plans.push((head.id.clone(), plan.clone()));
            }
            // The request must be recorded, although a revision ahead of it can no longer be rendered. That
            // revision's run fails, and repeating the request then gives it the new text.
            if values::is_resealed(&instance.revision_for(obligation).spec, head.destination()) {
                continue;
            }
            match self.read_secret_values(instance, obligation).await {
                Err(Error::Refused(_)) if self.resolver.is_provisional => continue,
                outcome => outcome?,
            }
            match charts::rehearse(self.scheduler, instance, obligation, self.resolver.is_provisional).await {
                Ok(release) => heavy(|| self.render(instance, obligation, release.as_ref(), &mut rendered)),
                Err(Unrendered::Cluster(error)) => return Err(error.into()),
                Err(Unrendered::Chart(problems)) => {
                    let spec = instance.revision_for(obligation).spec;
                    let path = vec![obligation.work.to_string(), "prepare".into(), "render".into()];
                    let named = |problem| (path.clone(), self.resolver.name_file(spec.operator(), problem));
                    rendered.problems.extend(problems.into_iter().map(named));
                }
            }
        }
        let RenderedPlans { problems, calls, witnesses, with_claims, unrehearsed, .. } = rendered;
        self.volumes
            .extend(with_claims.into_iter().map(|manifest| Volumes { instance: instance.clone(), manifest }));
        for (id, parents_target) in unrehearsed.into_iter().rev() {
            let child = self.scheduler.snapshot(&id).await?.filter(|child| child.head.parent().is_some());
            let Some(child) = child else { continue };
            let target = child.head.revision_under(parents_target);
            child.check_reversible(target).map_err(refused)?;
            family::check_reversible(self.scheduler, &child, target).await?;
        }
        if let Some((path, _)) = problems.first().cloned() {
            let secrets = Secrets::default().and([&head.spec().secret_texts]);
            let hidden = |(_, mut problem): (_, Problem)| {
                problem.message = secrets.hide_in(problem.message);
                problem
            };
            let problems = BTreeSet::from_iter(problems.into_iter().map(hidden));
            let refusal = Refusal::invalid(
                "the package does not render with these values",
                problems.into_iter().collect(),
            );
            return Err(Refusal { path, ..refusal }.into());
        }
        if is_new {
            self.newcomers.push(Newcomer {
                id: head.id.clone(),
                generates_values: head.spec().tree.generates_values(),
                draws_random_values: head.spec().operator().draws_random_values(),
                witnesses,
            });
        }
        for (path, child, request) in calls {
            let before = match self.copies.get(&child) {
                Some(copy) => Some(copy.clone()),
                None => self.scheduler.snapshot(&child).await?,
            };
            // A plan that is queued or running may yet make the child that is to be triggered.
            if before.is_none() && matches!(request.action, Action::Trigger { .. }) {
                continue;
            }
            self.request(&child, before, &request).await.map_err(|error| match in_child(&child, error) {
                Error::Refused(refusal) if !refusal.path.is_empty() => Refusal { path, ..refusal }.into(),
                other => other,
            })?;
            if let Some(copy) = self.copies.get_mut(&child) {
                copy.assume_complete();
            }
        }
        Ok(())
    }

    /// Reads the values that come from Secrets. If the run would fail on a missing or changed one, this refuses.
    async fn read_secret_values(&self, instance: &Instance, obligation: &Obligation) -> Result<(), Error> {
        if !secret_values::are_needed_for(&obligation.work, instance) {
            return Ok(());
        }
        let Some(cluster) = self.scheduler.cluster_of(instance) else { return Ok(()) };
        let spec = instance.revision_for(obligation).spec;
        let changed = secret_values::unseal(&*cluster, &instance.head.id.namespace, &spec).await;
        let explained = |error: ClusterError| match obligation.cause {
            Cause::Uninstall => {
                error.about("plan cleanup needs a Secret; put that back, or uninstall with skip-cleanup")
            }
            _ => error,
        };
        match changed.map_err(explained).map_err(values::unreadable)? {
            Some(seal) if !obligation.by_name && !matches!(obligation.work, Work::Undo(_)) => {
                Err(Refusal::new(RefusalKind::NoSecret, secret_values::describe_change(&seal)).into())
            }
            _ => Ok(()),
        }
    }

    fn render(
        &self,
        instance: &Instance,
        obligation: &Obligation,
        release: Option<&Release>,
        rendered: &mut RenderedPlans,
    ) {
        let head = &instance.head;
        let spec = instance.revision_for(obligation).spec;
        let operator = spec.operator();
        let Some(plan) = obligation.work.plan(operator) else { return };
        let variables = instance.variables_for_a_new_run();
        let inputs = Inputs {
            overrides: &obligation.overrides,
            variables: &variables,
            release,
            ..Inputs::new(&head.id, &spec, self.scheduler.now())
        };
        let only_moves = obligation.work == Work::MoveChildren;
        let Foresight { mut prospects, problems } = foresee(&inputs, plan, REHEARSED_TURNS);
        if only_moves {
            let children =
                head.children_to_move(&spec, obligation.permissions, obligation.rollback).into_iter();
            let prospect = |ManagedChild { place, task, .. }| Prospect {
                place,
                task,
                variables: variables.clone(),
                is_certain: !task.reads.depends_on_other_tasks(),
            };
            prospects = children.map(prospect).collect();
        }
        let path = |place: Place| [place.plan, place.phase, place.step].map(str::to_owned).to_vec();
        rendered.problems.extend(
            problems.into_iter().map(|(place, it)| (path(place), self.resolver.name_file(operator, it))),
        );
        let mut namespace_fault = if head.create_namespace { inputs.namespace().err() } else { None };
        for Prospect { place, task, variables, is_certain } in prospects {
            // Whatever its values turn out to be, a child must not be rolled back past an irreversible step.
            if !is_certain
                && let Some(rollback) = obligation.rollback
                && !rollback.force
                && let TaskSpec::Child(child) = &task.spec
                && let Some((name, _)) = spec.tree.child(&head.id, task, child)
            {
                rendered.unrehearsed.push((head.id.sibling(&name), rollback.to));
            }
            // A chart's CRDs can be large. They are its first step, so a fault in them stops it before any change.
            if !is_certain || matches!(task.spec, TaskSpec::Chart(ChartTask::Definitions)) {
                continue;
            }
            let inputs = Inputs { variables: &variables, ..inputs };
            let path = || path(place);
            let mut faults = Vec::from_iter(namespace_fault.take());
            match wants(&inputs, place, task) {
                Ok(Wants::Applied(manifests)) => {
                    faults.extend(collisions::find(&inputs, place, task, &manifests));
                    rendered
                        .witnesses
                        .extend(manifests.iter().map(|it| (WitnessRank::of(it), ObjectRef::of(it))));
                    for manifest in manifests.into_iter().filter(sizes::has_claims) {
                        let key = ObjectKey::of(&manifest);
                        let is_there = instance.inventory.get(&key).is_some();
                        if rendered.touched.insert(key) && is_there && obligation.rollback.is_none() {
                            rendered.with_claims.push(manifest);
                        }
                    }
                }
                Ok(Wants::Child(ChildCall { child, spec, plan, overrides })) => {
                    let mut actions = Vec::from_iter(spec.map(|(tree, values)| Action::Converge {
                        tree,
                        values,
                        rollback: obligation.rollback,
                    }));
                    if !only_moves {
                        actions.extend(plan.map(|plan| Action::Trigger { plan, values: overrides }));
                    }
                    for action in actions {
                        rendered.calls.push((path(), child.clone(), as_parent(head, obligation, action)));
                    }
                }
                Ok(other) => rendered.touched.extend(other.touched()),
                Err(problems) => faults.extend(problems),
            }
            rendered
                .problems
                .extend(faults.into_iter().map(|fault| (path(), self.resolver.name_file(operator, fault))));
        }
        rendered
            .problems
            .extend(namespace_fault.map(|fault| (Vec::new(), self.resolver.name_file(operator, fault))));
    }
}

fn as_parent(head: &Head, obligation: &Obligation, action: Action) -> Request {
    let lineage = head.lineage.iter().chain([&head.id.name]).cloned().collect();
    Request {
        origin: Origin::Parent {
            lineage,
            run: 0,
            round: 0,
            revision: head.revision.number,
            controller: head.policy.controller().cloned(),
        },
        secret_texts: head.spec().secret_texts.clone(),
        permissions: Permissions { regenerate: obligation.permissions.regenerate, ..Permissions::default() },
        ..Request::by_user(action)
    }
}
