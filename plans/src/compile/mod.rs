//! Turns a package into an [`Operator`], or reports everything that is wrong with it.

mod chart;
mod dialect;
mod listing;
mod names;
mod operations;
mod order;
mod outputs;
mod own_plans;
mod parameters;
mod plans;
mod reader;
mod tasks;
mod templates;

use std::sync::Arc;

use serde_json::Value;

pub use self::listing::listing;
use self::listing::semantic;
use self::reader::Reader;
use self::templates::Templates;
use crate::operator::{Operator, TaskSpec};
use crate::package::{Dialect, OPERATOR_FILE, PARAMS_FILE, Package};
use crate::problem::Problem;
use crate::template::Mentions;
use crate::yaml::Node;

/// The task kinds that the embedding program adds.
pub trait CustomKinds {
    fn names(&self) -> Vec<&str>;

    /// Checks a task's `spec`; `None` if nobody has registered the kind.
    fn check(&self, kind: &str, spec: &Value) -> Option<Result<(), String>>;
}

/// Takes every kind on trust.
pub struct AnyKind;

impl CustomKinds for AnyKind {
    fn names(&self) -> Vec<&str> {
        Vec::new()
    }

    fn check(&self, _: &str, _: &Value) -> Option<Result<(), String>> {
        Some(Ok(()))
    }
}

/// The kinds of a stored package, which another program may have admitted. It names those that took the
/// place of built-in ones.
struct StoredKinds<'a>(&'a [String]);

impl CustomKinds for StoredKinds<'_> {
    fn names(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    fn check(&self, kind: &str, spec: &Value) -> Option<Result<(), String>> {
        AnyKind.check(kind, spec)
    }
}

/// Compiles a package that is new to the engine. Problems name files by their path in the package.
pub fn compile(package: &Package, kinds: &dyn CustomKinds) -> Result<Operator, Vec<Problem>> {
    unless_faulty(compile_what_is_sound(package, kinds))
}

/// Compiles a package as it was when it was stored. The checks that only refuse a package are left out,
/// since the release that stored it may not have had them.
pub fn compile_stored(package: &Package, replaced_kinds: &[String]) -> Result<Operator, Vec<Problem>> {
    if package.dialect() == Dialect::Helm {
        return chart::compile(package, false);
    }
    unless_faulty(Compiler::new(package, &StoredKinds(replaced_kinds), false).finish())
}

/// Leaves out what is at fault, so that the rest can be checked further. It must not be run.
pub(crate) fn compile_what_is_sound(
    package: &Package,
    kinds: &dyn CustomKinds,
) -> (Option<Operator>, Vec<Problem>) {
    if package.dialect() == Dialect::Helm {
        return match chart::compile(package, true) {
            Ok(operator) => (Some(operator), Vec::new()),
            Err(problems) => (None, problems),
        };
    }
    Compiler::new(package, kinds, true).finish()
}

fn unless_faulty(compiled: (Option<Operator>, Vec<Problem>)) -> Result<Operator, Vec<Problem>> {
    match compiled {
        (Some(operator), problems) if problems.is_empty() => Ok(operator),
        (_, problems) => Err(problems),
    }
}

struct Compiler<'a> {
    package: &'a Package,
    kinds: &'a dyn CustomKinds,
    /// The package is not a stored one, so the checks that only refuse a package are made too.
    is_new: bool,
    manifest: Reader,
    params: Reader,
    templates: Templates,
}

impl<'a> Compiler<'a> {
    fn new(package: &'a Package, kinds: &'a dyn CustomKinds, is_new: bool) -> Self {
        let manifest = Reader::new(OPERATOR_FILE);
        let params = Reader::new(PARAMS_FILE);
        Self { package, kinds, is_new, manifest, params, templates: Templates::parse(package) }
    }

    fn finish(mut self) -> (Option<Operator>, Vec<Problem>) {
        let package = self.package;
        let params = self.params.document(package);
        let manifest = self.manifest.document(package);
        for (reader, root) in [(&mut self.params, &params), (&mut self.manifest, &manifest)] {
            if self.is_new
                && let Some(root) = root
            {
                dialect::check_keys(reader, root, package.dialect(), self.kinds);
            }
        }
        let declared = params.map(|root| parameters::read(&mut self.params, &root));
        let operator = manifest.and_then(|root| self.assemble(&root, declared));

        let mut problems = [self.manifest.finish(), self.params.finish(), self.templates.problems].concat();
        // A task that was left out for a fault would make all that reads it look wrong.
        let is_sound_runbook = self.is_new && package.dialect() == Dialect::V1 && problems.is_empty();
        if is_sound_runbook && let Some(operator) = &operator {
            problems = names::check(operator);
            problems.extend(order::check(operator));
        }
        problems.sort();
        problems.dedup();
        (operator, problems.into_iter().map(|problem| package.locate(problem)).collect())
    }

    fn assemble(&mut self, root: &Node, declared: Option<Vec<parameters::Declared>>) -> Option<Operator> {
        let Self { package, kinds, manifest, params, templates, .. } = self;
        let is_runbook = package.dialect() == Dialect::V1;
        let listing = listing::read(manifest, root, Some(root));
        let minimum = manifest.text(root, "kubernetesVersion");
        let kubernetes_version = minimum.and_then(|found| semantic(manifest, "kubernetesVersion", found));
        let namespace_manifest =
            manifest.text(root, "namespaceManifest").and_then(|t| templates.find(manifest, t));

        let context =
            tasks::Context { templates, parameters: declared.as_deref(), kinds: *kinds, is_runbook };
        let mut tasks = tasks::read(manifest, root, context);
        let plans = plans::Plans { reader: manifest, tasks: &mut tasks, templates, is_runbook }.read(root);
        let mut tasks = tasks.compiled;
        let (uninstall, prune) = own_plans::removals(&mut tasks);
        let mut operator = Operator {
            package: Package::clone(package),
            chart: None,
            kubernetes_version,
            namespace_manifest,
            outputs: if is_runbook { outputs::outputs(manifest, root) } else { Vec::new() },
            health: if is_runbook { outputs::health(manifest, root) } else { Arc::default() },
            reads_previous: false,
            parameters: parameters::link(params, declared?, &plans, &tasks),
            listing: Arc::new(listing?),
            undo_plans: own_plans::undo_plans(&plans, &mut tasks),
            plans,
            uninstall,
            prune,
            follow: own_plans::of_one_task("wait", TaskSpec::Follow, &mut tasks),
            adopt: own_plans::of_one_task("adopt", TaskSpec::Adopt, &mut tasks),
            move_children: own_plans::of_one_task("children", TaskSpec::MoveChildren, &mut tasks),
            remedy: own_plans::of_one_task("remedy", TaskSpec::Remedy, &mut tasks),
            repair: own_plans::of_one_task("repair", TaskSpec::Repair, &mut tasks),
            tasks,
            templates: std::mem::take(&mut templates.parsed),
        };
        operator.reads_previous = is_runbook && reads_previous(&operator);
        Some(operator)
    }
}

/// Whether anything in the package may read `previous`. An embedder's kind may render any template, so all of
/// them count.
fn reads_previous(operator: &Operator) -> bool {
    let may_read = |mentions: &Mentions| mentions.variables.previous || mentions.whole_data;
    operator.tasks().any(|(_, task)| operator.mentions(task).any(may_read))
        || operator.templates.iter().any(|file| may_read(&file.template.mentions))
        || operator.expressions().iter().any(|expression| expression.reads.previous)
}
