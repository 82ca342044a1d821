//! `package render`: the objects of a plan, as its templates give them.

use std::sync::Arc;

use phaseline::{InstanceId, Refusal, RefusalKind, Rendered, offline};
use phaseline_plans::params::Values;
use phaseline_plans::spec::Tree;
use phaseline_plans::verify::Survey;
use serde_json::json;

use crate::failure::Failure;
use crate::output::text::{clean, yaml};
use crate::wire::Answer;

pub struct Wanted {
    pub instance: Option<String>,
    pub namespace: Option<String>,
    pub values: Values,
}

impl Wanted {
    pub fn id(&self, tree: &Tree) -> InstanceId {
        let name =
            self.instance.clone().unwrap_or_else(|| format!("{}-instance", tree.operator.listing.name));
        InstanceId::new(self.namespace.as_deref().unwrap_or("default"), name)
    }
}

pub fn plan(survey: &Survey, tree: &Arc<Tree>, wanted: Wanted, plan: &str) -> Result<Answer, Failure> {
    let id = wanted.id(tree);
    let locate = |operator: &_, problem| survey.locate(operator, problem);
    let objects = offline::render_plan(&id, tree, wanted.values, plan, &locate).map_err(explain)?;
    let text = objects.iter().map(document).collect();
    let items: Vec<_> = objects.into_iter().map(|object| object.manifest).collect();
    Ok(Answer::Local { text, data: json!({"apiVersion": "v1", "kind": "List", "items": items}) })
}

/// One YAML document, with a comment that says where it comes from.
fn document(object: &Rendered) -> String {
    let source = format!("{}: {}", object.instance, object.path.join("/"));
    format!("---\n# {}\n{}", clean(&source), yaml(&object.manifest))
}

/// Adds to a refusal what a user of the command line can do about it.
pub fn explain(refusal: Refusal) -> Failure {
    let failure = Failure { problems: refusal.problems, ..Failure::refused(refusal.message) };
    match refusal.kind {
        RefusalKind::InvalidValues => failure.help("set values with -p KEY=VALUE or -P FILE"),
        _ => failure,
    }
}
