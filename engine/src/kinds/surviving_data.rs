//! Looks for data that an uninstall has not come across, and that will outlast its instance. Any of it may
//! be locked with one of the instance's generated values, since a child often makes its parent's password.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Inheritance, Instance, Note};
use phaseline_plans::names::{InstanceId, ObjectRef};

use super::tree::relatives;
use super::{TaskContext, TaskError};
use crate::base::cluster::ClusterError;
use crate::objects::{LabelledClaim, Objects, data};

/// If the cluster refuses to tell, this warns and answers that there is such data.
pub(super) async fn exists(context: &TaskContext) -> Result<bool, TaskError> {
    let namespace = &context.instance().namespace;
    let search = Search {
        context,
        objects: context.objects()?,
        installed: context.family.instances_in(namespace).await.map_err(TaskError::outage)?,
        relatives: relatives(context).await?,
    };
    match search.finds_data().await {
        Ok(is_found) => Ok(is_found),
        Err(error) if error.is_transient() => Err(error.into()),
        Err(error) => {
            context.warn(format!("the generated values stay, since data may still need them: {error}"));
            Ok(true)
        }
    }
}

struct Search<'a> {
    context: &'a TaskContext,
    objects: Objects<'a>,
    /// Every instance that the store has in the namespace.
    installed: Vec<InstanceId>,
    /// The root is first. A root has none by now, since its children are removed before its generated values.
    relatives: Vec<Instance>,
}

impl Search<'_> {
    async fn finds_data(&self) -> Result<bool, ClusterError> {
        let claims = self.objects.labelled_claims().await?;
        let assignment = &self.context.assignment;

        // These were left by an earlier instance of this name, or by a child that was removed before.
        let own_claims = self.claims_below(&assignment.instance, &claims);
        if !own_claims.is_empty() {
            self.report_as_kept(&own_claims);
            return Ok(true);
        }

        let Some(root) = self.relatives.first() else { return Ok(false) };
        let mut claims_of_the_tree = self.claims_below(root, &claims);
        if assignment.record.permissions.purge {
            // The purge may have yet to reach a sibling's claim. Only one that it cannot reach is a reason.
            claims_of_the_tree.retain(|claim| !self.is_known_to_a_relative(&claim.object));
            self.report_as_kept(&claims_of_the_tree);
            if !claims_of_the_tree.is_empty() {
                return Ok(true);
            }
            let mut left_behind = self.left_behind_by_relatives();
            left_behind.retain(|object| !self.is_known_to_a_relative(object));
            return self.objects.any_is_annotated_keep(left_behind).await;
        }
        // A tree that has never converged may not have come across the data of the tree that left the values.
        let has_inherited = assignment.instance.head.inheritance != Inheritance::None;
        let may_have_missed_data = has_inherited && root.head.converged_revision.is_none();
        if !claims_of_the_tree.is_empty() || may_have_missed_data {
            return Ok(true);
        }
        self.objects.any_is_annotated_keep(self.objects_of_relatives()).await
    }

    /// Those of the `claims` that belong to an instance or to one of its descendants.
    fn claims_below<'c>(&self, instance: &Instance, claims: &'c [LabelledClaim]) -> Vec<&'c LabelledClaim> {
        let id = &instance.head.id;
        let family = instance.head.spec().tree.family(id);
        let is_of_the_family = |claim: &&LabelledClaim| {
            let is_member = family.iter().any(|(member, _)| member.name == claim.instance);
            let is_installed = self.installed.contains(&id.sibling(&claim.instance));
            is_member || (!is_installed && was_a_descendants(claim, &id.name))
        };
        claims.iter().filter(is_of_the_family).collect()
    }

    fn is_known_to_a_relative(&self, object: &ObjectRef) -> bool {
        self.relatives.iter().any(|relative| data::is_known_to(object, &relative.inventory))
    }

    /// What the relatives have, and what their removals have kept of children that are gone by now.
    fn objects_of_relatives(&self) -> BTreeSet<ObjectRef> {
        let mut objects = self.left_behind_by_relatives();
        for relative in &self.relatives {
            objects.extend(relative.inventory.entries().map(|entry| entry.object.clone()));
        }
        objects
    }

    fn left_behind_by_relatives(&self) -> BTreeSet<ObjectRef> {
        self.relatives.iter().flat_map(|relative| &relative.head.left_behind).cloned().collect()
    }

    fn report_as_kept(&self, claims: &[&LabelledClaim]) {
        let kept = claims.iter().map(|claim| claim.object.clone()).collect();
        self.context.supervisor.tell(Note::Kept(kept));
    }
}

/// Whether the claim was made by a descendant that only an earlier version of the package had.
fn was_a_descendants(claim: &LabelledClaim, ancestor: &str) -> bool {
    match &claim.keeper {
        Some(keeper) => keeper.iter().any(|name| name == ancestor),
        // Release 0.1 did not note the keeper, so only a child's default name can tell.
        None => claim.instance.starts_with(&format!("{ancestor}-")),
    }
}
