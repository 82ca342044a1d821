//! A package together with the packages that its children have resolved to.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::names::InstanceId;
use crate::operator::{Child, Operator, Task, TaskSpec};

pub const MAX_DEPTH: usize = 16;

pub const MAX_PACKAGES: usize = 1000;

/// A package and, for each of its `KudoOperator` tasks by name, the child that it resolved to.
#[derive(Clone, Debug)]
pub struct Tree {
    pub operator: Arc<Operator>,
    pub children: BTreeMap<String, Arc<Tree>>,
    /// The versions that an instance passes through on its way here. They are no part of what it is.
    pub via: Vec<Arc<Tree>>,
}

impl PartialEq for Tree {
    fn eq(&self, other: &Self) -> bool {
        self.operator.package.digest() == other.operator.package.digest() && self.children == other.children
    }
}

impl Tree {
    pub fn leaf(operator: Arc<Operator>) -> Self {
        Self { operator, children: BTreeMap::new(), via: Vec::new() }
    }

    /// A digest of the content of every package, those on the way included.
    pub fn digest(&self) -> String {
        let children = self.children.iter().map(|(task, child)| format!("{task}={}", child.digest()));
        crate::package::digest(
            [self.operator.package.digest().to_owned()]
                .into_iter()
                .chain(children)
                .chain(self.via.iter().map(|stop| stop.digest())),
        )
    }

    /// Every instance that this tree makes of `root`, itself first, whether it is enabled or not.
    pub fn family(&self, root: &InstanceId) -> Vec<(InstanceId, &Tree)> {
        let managed =
            self.operator.children().filter(|(task, child)| self.managing_task(root, task, child).is_none());
        let children: BTreeMap<_, _> =
            managed.filter_map(|(task, child)| self.child(root, task, child)).collect();
        [(root.clone(), self)]
            .into_iter()
            .chain(children.into_iter().flat_map(|(name, tree)| tree.family(&root.sibling(&name))))
            .collect()
    }

    /// The name of the instance that a task stands for, and its packages.
    pub fn child(&self, parent: &InstanceId, task: &Task, child: &Child) -> Option<(String, &Arc<Tree>)> {
        let tree = self.children.get(&task.name)?;
        let default = || format!("{}-{}", parent.name, tree.operator.listing.name);
        Some((child.instance_name.clone().unwrap_or_else(default), tree))
    }

    /// Whether an instance of this package has values that nothing else could make again.
    pub fn generates_values(&self) -> bool {
        // A chart's values may hold templates too, so its files do not tell.
        self.operator.chart.is_some() || self.has_pipes() || self.operator.draws_random_values()
    }

    pub fn has_pipes(&self) -> bool {
        self.operator.tasks().any(|(_, task)| matches!(task.spec, TaskSpec::Pipe(_)))
    }

    /// Every package in the tree, some perhaps more than once.
    pub fn operators(&self) -> Vec<&Arc<Operator>> {
        [&self.operator]
            .into_iter()
            .chain(self.children.values().chain(&self.via).flat_map(|child| child.operators()))
            .collect()
    }
}
