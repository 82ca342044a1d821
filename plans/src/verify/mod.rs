//! All that can be said of a package and its children without a cluster. Where installing stops
//! at the first package that is at fault, this goes on.

pub mod removed;
mod trial;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::compile::{CustomKinds, compile_what_is_sound};
use crate::operator::{Child, Operator, Task};
use crate::package::{Location, OPERATOR_FILE, Package};
use crate::params::Values;
use crate::problem::Problem;
use crate::spec::{MAX_DEPTH, MAX_PACKAGES, Tree};

/// Finds a child that is named, and not given by a path. `None` if there is nowhere to look.
pub type Lookup<'a> = &'a mut dyn FnMut(&Child) -> Result<Option<Location>, String>;

#[derive(Default)]
pub struct Findings {
    pub errors: BTreeSet<Problem>,
    pub warnings: BTreeSet<Problem>,
}

impl Findings {
    fn error(&mut self, file: &str, line: usize, message: impl Into<String>, help: Option<String>) {
        self.errors.insert(Problem::new(file, Some(line), message).help(help));
    }

    fn warn(&mut self, file: &str, line: usize, message: impl Into<String>, help: Option<String>) {
        self.warnings.insert(Problem::new(file, Some(line), message).help(help));
    }
}

pub struct Survey<'a> {
    kinds: &'a dyn CustomKinds,
    lookup: Lookup<'a>,
    ancestors: Vec<Arc<Operator>>,
    visited: usize,
    /// By digest.
    locations: BTreeMap<String, Location>,
    pub findings: Findings,
}

impl<'a> Survey<'a> {
    pub fn new(kinds: &'a dyn CustomKinds, lookup: Lookup<'a>) -> Self {
        Self {
            kinds,
            lookup,
            ancestors: Vec::new(),
            visited: 0,
            locations: BTreeMap::new(),
            findings: Findings::default(),
        }
    }

    /// Compiles a package and its descendants. What is at fault, or cannot be found, is left out.
    pub fn read(&mut self, location: &Location) -> Option<Arc<Tree>> {
        let operator = self.compile(location)?;
        Some(self.descend(operator, location))
    }

    /// The same for a chart that has been loaded already, so that its dependencies could be fetched.
    pub fn read_chart(&mut self, package: &Package, location: &Location) -> Option<Arc<Tree>> {
        self.compile_loaded(package, location).map(|operator| Arc::new(Tree::leaf(operator)))
    }

    /// Checks what was [read](Self::read). `values` are for the root.
    pub fn examine(&mut self, tree: &Arc<Tree>, values: &Values) {
        let mut open = vec![(tree, values.clone())];
        let mut seen = BTreeSet::new();
        let is_sound = self.findings.errors.is_empty();
        while let Some((tree, values)) = open.pop() {
            if tree.operator.chart.is_some() {
                // Only the parent's run knows a child's values, and without them a chart may well not render.
                if seen.is_empty() {
                    self.take(&tree.operator, trial::check_chart(tree, values));
                }
            } else if seen.insert(tree.operator.package.digest()) {
                let mut found = Findings::default();
                usage::check_keys(&tree.operator, &mut found);
                usage::check_mentions(&tree.operator, &mut found);
                // What was left out for a fault would make all that it uses look unused.
                if is_sound {
                    usage::check_unused(tree, &mut found);
                }
                trial::check(tree, values, &mut found);
                self.take(&tree.operator, found);
                open.extend(tree.children.values().map(|child| (child, Values::new())));
            }
        }
    }

    /// Names a problem's file as the user would.
    pub fn locate(&self, operator: &Operator, problem: Problem) -> Problem {
        let problem = operator.package.locate(problem);
        let file = self.locations.get(operator.package.digest()).map(|location| location.file(&problem.file));
        Problem { file: file.unwrap_or(problem.file), ..problem }
    }

    fn take(&mut self, operator: &Operator, Findings { errors, warnings }: Findings) {
        let [errors, warnings] = [errors, warnings]
            .map(|all| all.into_iter().map(|it| self.locate(operator, it)).collect::<Vec<_>>());
        self.findings.errors.extend(errors);
        self.findings.warnings.extend(warnings);
    }

    fn compile(&mut self, location: &Location) -> Option<Arc<Operator>> {
        let package = location.load().map_err(|problem| self.findings.errors.insert(problem)).ok()?;
        self.compile_loaded(&package, location)
    }

    fn compile_loaded(&mut self, package: &Package, location: &Location) -> Option<Arc<Operator>> {
        let (operator, problems) = compile_what_is_sound(package, self.kinds);
        // A package that is reached by two paths has its faults reported under the first.
        let location = self.locations.entry(package.digest().into()).or_insert_with(|| location.clone());
        self.findings
            .errors
            .extend(problems.into_iter().map(|it| Problem { file: location.file(&it.file), ..it }));

        operator.map(Arc::new)
    }

    fn descend(&mut self, operator: Arc<Operator>, location: &Location) -> Arc<Tree> {
        self.ancestors.push(operator.clone());
        let mut tree = Tree::leaf(operator.clone());
        let mut found = Findings::default();
        for (task, child) in operator.children() {
            match self.child(location, task, child, &mut found) {
                Ok(subtree) => tree.children.extend(subtree.map(|subtree| (task.name.clone(), subtree))),
                Err(why) => {
                    found.error(OPERATOR_FILE, task.line, format!("task {:?}: {why}", task.name), None)
                }
            }
        }
        found.errors.extend(operator.children().filter_map(|(task, child)| tree.misfit(task, child)));
        self.take(&operator, found);
        self.ancestors.pop();
        Arc::new(tree)
    }

    fn child(
        &mut self,
        parent: &Location,
        task: &Task,
        child: &Child,
        found: &mut Findings,
    ) -> Result<Option<Arc<Tree>>, String> {
        self.visited += 1;
        if self.ancestors.len() >= MAX_DEPTH || self.visited >= MAX_PACKAGES {
            return Err(format!("a tree may be {MAX_DEPTH} deep and hold {MAX_PACKAGES} packages at most"));
        }
        let location = match child.is_path() {
            true => Some(parent.join(&child.package).map_err(|problem| problem.to_string())?),
            false if self.ancestors.iter().any(|it| it.listing.name == child.package) => {
                return Err(self.cycle(&child.package));
            }
            false => (self.lookup)(child)?,
        };
        let Some(location) = location else {
            let message = format!("the child {} is left out", child.package);
            found.warn(OPERATOR_FILE, task.line, message, Some("name a --catalog that has it".into()));
            return Ok(None);
        };
        let Some(operator) = self.compile(&location) else { return Ok(None) };
        if self.ancestors.iter().any(|ancestor| ancestor.listing.name == operator.listing.name) {
            return Err(self.cycle(&operator.listing.name));
        }
        match child.versions.constraints().find(|constraint| !constraint.admits(&operator.listing)) {
            Some(constraint) => Err(format!("{} does not satisfy {constraint}", operator.listing)),
            None => Ok(Some(self.descend(operator, &location))),
        }
    }

    fn cycle(&self, last: &str) -> String {
        let path: Vec<_> =
            self.ancestors.iter().map(|ancestor| &*ancestor.listing.name).chain([last]).collect();
        format!("the packages form a cycle: {}", path.join(" -> "))
    }
}
