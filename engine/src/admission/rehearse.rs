//! Plays a request through on copies of an instance and its descendants, rendering all that their
//! plans would, so that whatever can be known to fail is refused before anything is recorded.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use futures::future::BoxFuture;
use phaseline_plans::child;
use phaseline_plans::instance::{
    self, Action, Changes, Head, Instance, Order, Origin, Request, Work, admit, check_direction,
};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::TaskSpec;
use phaseline_plans::problem::Problem;
use phaseline_plans::render::Renderer;
use phaseline_plans::spec::Tree;

use super::resolve::Resolver;
use crate::error::{Error, Refusal, RefusalKind, refused};
use crate::scheduler::{Scheduler, heavy};

pub(crate) struct Rehearsal<'a> {
    scheduler: &'a Scheduler,
    resolver: &'a Resolver<'a>,
    /// Children as earlier tasks of this rehearsal have left them.
    pub copies: BTreeMap<InstanceId, Instance>,
    /// Each instance and plan that would run, parents first.
    pub plans: Vec<(InstanceId, String)>,
}

impl<'a> Rehearsal<'a> {
    pub fn new(scheduler: &'a Scheduler, resolver: &'a Resolver<'a>) -> Self {
        Self { scheduler, resolver, copies: BTreeMap::new(), plans: Vec::new() }
    }

    pub fn request<'b>(
        &'b mut self,
        id: &'b InstanceId,
        before: Option<Instance>,
        request: &'b Request,
    ) -> BoxFuture<'b, Result<(), Error>> {
        async move {
            let now = self.scheduler.now();
            let admitted = heavy(|| admit(before.as_ref(), id, "", request, now, &mut Changes::default()))
                .map_err(refused)?;
            let mut copy = admitted.instance;
            loop {
                self.copies.insert(id.clone(), copy.clone());
                let Some(number) = admitted.receipt else { return Ok(()) };
                self.orders(&copy.head, number).await?;
                let sets_out =
                    matches!(request.action, Action::Change { tree: Some(_), .. } | Action::Converge { .. });
                if !sets_out || !heavy(|| copy.skip_ahead(number)) {
                    return Ok(());
                }
            }
        }
        .boxed()
    }

    /// Renders the plans that a receipt waits for, and plays their calls through on the children.
    async fn orders(&mut self, head: &Head, receipt: u64) -> Result<(), Error> {
        let orders = head.queue.iter().filter(|order| order.receipts.contains(&receipt));
        let plans = orders.clone().filter(|order| matches!(order.work, Work::Plan(_)));
        self.plans.extend(plans.map(|order| (head.id.clone(), order.work.to_string())));
        let (mut problems, mut calls) = (Vec::new(), Vec::new());
        heavy(|| orders.for_each(|order| self.render(head, order, &mut problems, &mut calls)));
        if let Some((path, _)) = problems.first().cloned() {
            let problems = BTreeSet::from_iter(problems.into_iter().map(|(_, problem)| problem));
            let refusal = Refusal::invalid(
                "the package does not render with these values",
                problems.into_iter().collect(),
            );
            return Err(Refusal { path, ..refusal }.into());
        }
        let lineage: Vec<_> = head.lineage.iter().chain([&head.id.name]).cloned().collect();
        for (path, child, action) in calls {
            let before = match self.copies.get(&child) {
                Some(copy) => Some(copy.clone()),
                None => self.scheduler.snapshot(&child).await?,
            };
            // A plan that is queued or running may yet make the child that is to be triggered.
            if before.is_none() && matches!(action, Action::Trigger { .. }) {
                continue;
            }
            let request = Request {
                origin: Origin::Parent { lineage: lineage.clone(), run: 0, round: 0 },
                ..Request::by_user(action)
            };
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

    fn render(
        &self,
        head: &Head,
        order: &Order,
        problems: &mut Vec<(Vec<String>, Problem)>,
        calls: &mut Vec<(Vec<String>, InstanceId, Action)>,
    ) {
        let spec = head.spec_for(order);
        let operator = spec.operator();
        let Some(plan) = order.work.plan(operator) else { return };
        let mut faults = Vec::new();
        if head.create_namespace {
            faults.extend(Renderer::new(&head.id, &spec, Default::default()).namespace().err());
        }
        for slot in plan.slots() {
            let (task, place) = (&operator[plan[slot].task], plan.place(slot));
            let path = || [place.plan, place.phase, place.step].map(str::to_owned).to_vec();
            match &task.spec {
                TaskSpec::Dummy(_)
                | TaskSpec::Custom { .. }
                | TaskSpec::Remove(_)
                | TaskSpec::Follow
                | TaskSpec::Adopt => {}
                TaskSpec::Child(spec_of_child) => {
                    match child::call(&head.id, &spec, place, self.scheduler.now(), task, spec_of_child) {
                        Ok(None) => {}
                        Ok(Some(call)) => calls.extend(
                            call.converge
                                .into_iter()
                                .chain(call.trigger)
                                .map(|a| (path(), call.child.clone(), a)),
                        ),
                        Err(problem) => faults.push(problem),
                    }
                }
                _ => faults.extend(
                    Renderer::new(&head.id, &spec, place)
                        .at(self.scheduler.now())
                        .rehearse(task)
                        .err()
                        .into_iter()
                        .flatten(),
                ),
            }
            problems
                .extend(faults.drain(..).map(|problem| (path(), self.resolver.name_file(operator, problem))));
        }
        problems.extend(
            faults.into_iter().map(|problem| (Vec::new(), self.resolver.name_file(operator, problem))),
        );
    }

    /// Checks every child of a new tree, whether or not a plan reaches it now: no two may share a
    /// name, and none may go down in version unasked.
    pub async fn family(&self, root: &InstanceId, tree: &Tree, allow_downgrade: bool) -> Result<(), Error> {
        let (mut parents, mut open) =
            (BTreeMap::from([(root.name.clone(), None)]), vec![(root.clone(), tree)]);
        while let Some((parent, tree)) = open.pop() {
            let managed =
                tree.operator.children().filter(|(task, child)| tree.manager(&parent, task, child).is_none());
            for (name, subtree) in managed.filter_map(|(task, child)| tree.child(&parent, task, child)) {
                let id = parent.sibling(&name);
                match parents.insert(name.clone(), Some(parent.name.clone())) {
                    Some(Some(other)) if other == parent.name => continue,
                    Some(None) => {
                        return Err(Refusal::new(
                            RefusalKind::Other,
                            format!("{name} would be its own descendant"),
                        )
                        .into());
                    }
                    Some(owner) => {
                        return Err(in_child(
                            &parent,
                            refused(instance::Refusal::NameTaken { name, owner }).into(),
                        ));
                    }
                    None => {}
                }
                let live = self
                    .scheduler
                    .snapshot(&id)
                    .await?
                    .filter(|live| live.head.parent() == Some(&parent.name));
                if let Some(live) = live.filter(|_| !allow_downgrade) {
                    let direction = check_direction(live.head.spec.operator(), &subtree.operator);
                    direction.map_err(|refusal| in_child(&id, refused(refusal).into()))?;
                }
                open.push((id, subtree));
            }
        }
        Ok(())
    }
}

fn in_child(child: &InstanceId, error: Error) -> Error {
    match error {
        Error::Refused(refusal) => refusal.within(&format!("child {}", child.name)).into(),
        other => other,
    }
}
