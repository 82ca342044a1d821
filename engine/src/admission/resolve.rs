//! Finds, loads and compiles a package and all of its descendants.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::compile::compile;
use phaseline_plans::operator::{Child, Operator, Task};
use phaseline_plans::package::{Location, OPERATOR_FILE};
use phaseline_plans::problem::{Problem, suggest};
use phaseline_plans::spec::Tree;

use crate::catalog::{Offers, Wanted};
use crate::error::{Refusal, RefusalKind};
use crate::request::Source;
use crate::scheduler::Settings;

const MAX_DEPTH: usize = 16;
const MAX_PACKAGES: usize = 1000;

pub(super) struct Resolver<'a> {
    settings: &'a Settings,
    catalogs: &'a [String],
    /// Read only if some package is asked for by name.
    offers: Option<Offers>,
    /// By digest.
    compiled: BTreeMap<String, (Arc<Operator>, Location)>,
    ancestors: Vec<Arc<Operator>>,
    visited: usize,
}

impl<'a> Resolver<'a> {
    pub fn new(settings: &'a Settings, catalogs: &'a [String]) -> Self {
        Self {
            settings,
            catalogs,
            offers: None,
            compiled: BTreeMap::new(),
            ancestors: Vec::new(),
            visited: 0,
        }
    }

    pub fn warnings(&self) -> &[String] {
        self.offers.as_ref().map_or(&[], |offers| &offers.warnings)
    }

    pub fn root(&mut self, source: &Source, wanted: &Wanted) -> Result<Arc<Tree>, Refusal> {
        let location = match source {
            Source::Path(path) => Location::open(path).map_err(unreadable)?,
            Source::Name(name) => self.find(name, wanted)?,
            Source::Package(package) => Location::Memory(package.clone()),
        };
        self.tree(&location, wanted)
    }

    /// Names a problem's file as the user would: by where it was read, if this request read it.
    pub fn name_file(&self, operator: &Operator, mut problem: Problem) -> Problem {
        problem.file = match self.compiled.get(operator.package.digest()) {
            Some((_, location)) => location.file(&problem.file),
            None => format!("{}-{}/{}", operator.name, operator.version, problem.file),
        };
        problem
    }

    fn find(&mut self, name: &str, wanted: &Wanted) -> Result<Location, Refusal> {
        let offers = match self.offers.take() {
            Some(offers) => offers,
            None => Offers::gather(self.catalogs, &self.settings.catalog)?,
        };
        self.offers.insert(offers).find(name, wanted).cloned()
    }

    fn tree(&mut self, location: &Location, wanted: &Wanted) -> Result<Arc<Tree>, Refusal> {
        let operator = self.operator(location)?;
        if !wanted.accepts(&operator.listing()) {
            let message = format!("the package is {}, which does not have {wanted}", operator.describe());
            return Err(Refusal::new(RefusalKind::NoPackage, message));
        }
        self.visited += 1;
        let path =
            || self.ancestors.iter().chain([&operator]).map(|o| &*o.name).collect::<Vec<_>>().join(" -> ");
        if self.ancestors.iter().any(|ancestor| ancestor.name == operator.name) {
            return Err(Refusal::invalid(format!("the packages form a cycle: {}", path()), Vec::new()));
        }
        if self.ancestors.len() >= MAX_DEPTH || self.visited > MAX_PACKAGES {
            let limits = format!(
                "a tree may be {MAX_DEPTH} deep and hold {MAX_PACKAGES} packages at most: {}",
                path()
            );
            return Err(Refusal::invalid(limits, Vec::new()));
        }

        self.ancestors.push(operator.clone());
        let mut children = BTreeMap::new();
        for (task, child) in operator.children() {
            let tree = self.child(location, child).map_err(|refusal| match refusal.kind {
                RefusalKind::NoPackage => {
                    refusal.within(&format!("task {:?} of {}", task.name, operator.name))
                }
                _ => refusal,
            })?;
            children.insert(task.name.clone(), tree);
        }
        self.ancestors.pop();
        let tree = Tree { operator, children };
        let problems: Vec<_> = tree
            .operator
            .children()
            .filter_map(|(task, child)| self.check_task(&tree, task, child))
            .collect();
        match problems.is_empty() {
            true => Ok(Arc::new(tree)),
            false => Err(Refusal::invalid("the package does not fit its children", problems)),
        }
    }

    fn child(&mut self, parent: &Location, child: &Child) -> Result<Arc<Tree>, Refusal> {
        let wanted =
            Wanted { version: child.operator_version.as_deref(), app_version: child.app_version.as_deref() };
        let location = if child.package.starts_with("./") || child.package.starts_with("../") {
            parent
                .join(&child.package)
                .map_err(|problem| Refusal::new(RefusalKind::NoPackage, problem.to_string()))?
        } else {
            self.find(&child.package, &wanted)?
        };
        self.tree(&location, &wanted)
    }

    /// Tasks that name the same child must agree on it, and it must have the plan that is asked for.
    fn check_task(&self, tree: &Tree, task: &Task, child: &Child) -> Option<Problem> {
        let parent = phaseline_plans::names::InstanceId::new("", "PARENT");
        let (name, own) = tree.child(&parent, task, child)?;
        let mut managers = tree.operator.children().filter(|(_, other)| !other.only_triggers());
        let managed = managers
            .find_map(|(task, other)| tree.child(&parent, task, other).filter(|(other, _)| *other == name));
        let operator = &managed.as_ref().map_or(own, |(_, tree)| tree).operator;
        let at_task = |message: String| Problem::new(OPERATOR_FILE, Some(task.line), message);
        let problem = match &child.plan {
            _ if managed.as_ref().is_some_and(|(_, other)| *other != own) && !child.only_triggers() => {
                at_task(format!(
                    "an earlier task makes the child {name} from another package, {}",
                    operator.describe()
                ))
            }
            Some(plan) if !operator.plans.contains_key(plan) => {
                at_task(format!("{} has no plan {plan:?}", operator.describe()))
                    .help(suggest(plan, operator.plans.keys().map(String::as_str)))
            }
            _ => return None,
        };
        Some(self.name_file(&tree.operator, tree.operator.package.locate(problem)))
    }

    fn operator(&mut self, location: &Location) -> Result<Arc<Operator>, Refusal> {
        let package = location.load().map_err(unreadable)?;
        if let Some((operator, _)) = self.compiled.get(package.digest()) {
            return Ok(operator.clone());
        }
        let operator = Arc::new(compile(&package, &self.settings.kinds).map_err(|mut problems| {
            problems.iter_mut().for_each(|problem| problem.file = location.file(&problem.file));
            Refusal::invalid("the package does not compile", problems)
        })?);
        self.compiled.insert(package.digest().to_owned(), (operator.clone(), location.clone()));
        Ok(operator)
    }
}

fn unreadable(problem: Problem) -> Refusal {
    Refusal::invalid("the package cannot be read", vec![problem])
}
