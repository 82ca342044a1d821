//! Turns a package into an [`Operator`], or reports everything that is wrong with it.

mod listing;
mod parameters;
mod plans;
mod reader;
mod tasks;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

pub use self::listing::listing;
use self::listing::semantic;
use self::reader::Reader;
pub(crate) use self::tasks::BUILT_IN;
use crate::operator::{Operator, TaskSpec, TemplateFile, TemplateIx};
use crate::package::{OPERATOR_FILE, PARAMS_FILE, Package, TEMPLATES};
use crate::problem::{Problem, suggest};
use crate::template::Template;
use crate::yaml::Node;

/// The task kinds that the embedding program adds.
pub trait CustomKinds {
    fn names(&self) -> Vec<&str>;

    /// Checks a task's `spec`; `None` if nobody has registered the kind.
    fn check(&self, kind: &str, spec: &Value) -> Option<Result<(), String>>;
}

/// Takes every kind on trust. For stored packages, which another program may have admitted.
pub struct AnyKind;

impl CustomKinds for AnyKind {
    fn names(&self) -> Vec<&str> {
        Vec::new()
    }

    fn check(&self, _: &str, _: &Value) -> Option<Result<(), String>> {
        Some(Ok(()))
    }
}

/// Problems name files by their path in the package. Unknown keys are never one: published
/// packages have them.
pub fn compile(package: &Package, kinds: &dyn CustomKinds) -> Result<Operator, Vec<Problem>> {
    match compile_what_is_sound(package, kinds) {
        (Some(operator), problems) if problems.is_empty() => Ok(operator),
        (_, problems) => Err(problems),
    }
}

/// Leaves out what is at fault, so that the rest can be checked further. It must not be run.
pub(crate) fn compile_what_is_sound(
    package: &Package,
    kinds: &dyn CustomKinds,
) -> (Option<Operator>, Vec<Problem>) {
    let mut manifest = Reader::new(OPERATOR_FILE);
    let mut params = Reader::new(PARAMS_FILE);
    let mut templates = Templates::parse(package);
    let declared = params.document(package).map(|root| parameters::read(&mut params, &root));
    let operator = manifest.document(package).and_then(|root| {
        assemble(package, kinds, &root, declared, &mut templates, &mut manifest, &mut params)
    });

    let mut problems = [manifest.finish(), params.finish(), templates.problems].concat();
    problems.sort();
    problems.dedup();
    (operator, problems.into_iter().map(|problem| package.locate(problem)).collect())
}

fn assemble(
    package: &Package,
    kinds: &dyn CustomKinds,
    root: &Node,
    declared: Option<Vec<parameters::Declared>>,
    templates: &mut Templates,
    manifest: &mut Reader,
    params: &mut Reader,
) -> Option<Operator> {
    let listing = listing::read(manifest, root, Some(root));
    let minimum = manifest.text(root, "kubernetesVersion");
    let kubernetes_version = minimum.and_then(|found| semantic(manifest, "kubernetesVersion", found));
    let namespace_manifest =
        manifest.text(root, "namespaceManifest").and_then(|t| templates.find(manifest, t));

    let context = tasks::Context { templates, parameters: declared.as_deref(), kinds };
    let mut tasks = tasks::read(manifest, root, context);
    let plans = plans::read(manifest, root, &tasks);
    let (uninstall, prune) = plans::removals(&mut tasks.compiled);
    let follow = plans::of_one_task("wait", TaskSpec::Follow, &mut tasks.compiled);
    let adopt = plans::of_one_task("adopt", TaskSpec::Adopt, &mut tasks.compiled);
    let move_children = plans::of_one_task("children", TaskSpec::MoveChildren, &mut tasks.compiled);
    let parameters = parameters::link(params, declared?, &plans, &tasks.compiled);

    Some(Operator {
        package: package.clone(),
        listing: Arc::new(listing?),
        kubernetes_version,
        namespace_manifest,
        parameters,
        plans,
        uninstall,
        prune,
        follow,
        adopt,
        move_children,
        tasks: tasks.compiled,
        templates: std::mem::take(&mut templates.parsed),
    })
}

/// The files under `templates/`. One that does not parse is a problem only if something uses it.
struct Templates {
    parsed: Vec<TemplateFile>,
    by_name: BTreeMap<String, Result<TemplateIx, Vec<Problem>>>,
    problems: Vec<Problem>,
}

impl Templates {
    fn parse(package: &Package) -> Self {
        let mut parsed = Vec::new();
        let mut by_name = BTreeMap::new();
        let mut code = 0;
        for (path, source) in package.files() {
            let Some(name) = path.strip_prefix(TEMPLATES) else { continue };
            let outcome = Template::parse_beside(source, &mut code).map(|template| {
                parsed.push(TemplateFile { path: path.to_owned(), template });
                TemplateIx(parsed.len() - 1)
            });
            let outcome = outcome.map_err(|errors| errors.into_iter().map(|e| e.in_file(path)).collect());
            by_name.insert(name.to_owned(), outcome);
        }
        Self { parsed, by_name, problems: Vec::new() }
    }

    fn find(&mut self, reader: &mut Reader, (name, line): (&str, usize)) -> Option<TemplateIx> {
        match self.by_name.get_mut(name.strip_prefix("./").unwrap_or(name)) {
            Some(Ok(template)) => return Some(*template),
            Some(Err(problems)) => self.problems.append(problems),
            None => {
                let help = suggest(name, self.by_name.keys().map(String::as_str));
                reader.error(line, format!("there is no template {name:?} under {TEMPLATES}"), help);
            }
        }
        None
    }
}
