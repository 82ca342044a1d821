//! The engine's own task that lists the items of a loop.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use phaseline_plans::evaluate::number_items;
use phaseline_plans::expression::Expression;
use phaseline_plans::instance::Footprint;
use phaseline_plans::names::text;
use phaseline_plans::operation::ItemSource;
use phaseline_plans::template::Inline;
use serde_json::{Value, json};

use super::{TaskContext, TaskError, TaskKind};
use crate::base::cluster::Scope;
use crate::base::json::{contains, is_terminating, name, number};
use crate::base::sync::heavy;
use crate::objects::{INSTANCE, kinds};

pub(super) struct ItemsKind;

impl TaskKind for ItemsKind {
    type Spec = ItemSource;

    async fn run(&self, source: &ItemSource, context: &TaskContext) -> Result<(), TaskError> {
        let assignment = &context.assignment;
        context.give_items(match source {
            ItemSource::Expression(list) => heavy(|| assignment.inputs().items(list))?,
            ItemSource::Pods { labels, order_by } => {
                let mut pods = pods(context, labels).await?;
                if let Some(key) = order_by {
                    pods = heavy(|| sorted(context, pods, key))?;
                }
                number_items(pods).map_err(TaskError::fatal)?
            }
            ItemSource::Visited(phase) => {
                let footprint = assignment.instance.footprint_for(&assignment.record.work);
                footprint.ok_or_else(|| TaskError::fatal(Footprint::LOST))?.items_to_undo(*phase)
            }
        });
        Ok(())
    }

    async fn preview(&self, source: &ItemSource, context: &TaskContext) -> Result<(), TaskError> {
        if matches!(source, ItemSource::Pods { .. }) {
            let [_, phase, ..] = context.path();
            context.warn(format!(
                "the pods of phase {phase} are not known until its turn; those of now are taken"
            ));
        }
        self.run(source, context).await
    }
}

/// The instance's pods that have these labels, with the highest ordinal first.
async fn pods(context: &TaskContext, labels: &Inline) -> Result<Vec<Value>, TaskError> {
    let assignment = &context.assignment;
    let labels =
        heavy(|| assignment.inputs().render(assignment.place(), |renderer| renderer.inline(labels)))?;
    let id = context.instance();
    let mut pods =
        context.cluster()?.list(&Scope::new("v1", "Pod", Some(&id.namespace)), (INSTANCE, &id.name)).await?;
    // A StatefulSet's pod comes back under its name, and any other that is going or has ended does not.
    pods.retain(|pod| {
        let has_ended = is_terminating(pod) || matches!(text(pod, "/status/phase"), "Succeeded" | "Failed");
        contains(&pod["metadata"]["labels"], &labels) && (!has_ended || ordinal(pod).is_some())
    });
    if !context.is_dry_run() {
        check_none_is_missing(context, &labels, &pods).await?;
    }
    if pods.is_empty() {
        context.warn(format!(
            "no pod of the instance has the labels {labels}, so phase {} has no items",
            context.path()[1]
        ));
    }
    pods.sort_by(|a, b| ordinal(b).cmp(&ordinal(a)).then_with(|| name(a).cmp(name(b))));
    Ok(pods.iter().map(item).collect())
}

/// A pod that its StatefulSet is just replacing would be left out of the loop for good.
async fn check_none_is_missing(
    context: &TaskContext,
    labels: &Value,
    pods: &[Value],
) -> Result<(), TaskError> {
    let entries = context.assignment.instance.inventory.entries();
    let own_namespace = Some(&context.instance().namespace);
    for entry in entries.filter(|it| {
        kinds::is_stateful_set(&it.object.key()) && it.object.namespace.as_ref() == own_namespace
    }) {
        let Some(set) = context.cluster()?.get(&entry.object).await? else { continue };
        if !contains(&set["spec"]["template"]["metadata"]["labels"], labels) {
            continue;
        }
        let first = number(&set, "/spec/ordinals/start").unwrap_or(0);
        let mut names = (0..number(&set, "/spec/replicas").unwrap_or(1))
            .map(|it| format!("{}-{}", name(&set), first.saturating_add(it)));
        if let Some(missing) = names.find(|wanted| pods.iter().all(|pod| name(pod) != wanted)) {
            return Err(TaskError::may_clear(format!("{} lacks its pod {missing}", entry.object)));
        }
    }
    Ok(())
}

fn ordinal(pod: &Value) -> Option<u64> {
    if text(pod, "/metadata/ownerReferences/0/kind") != "StatefulSet" {
        return None;
    }
    name(pod).rsplit('-').next()?.parse().ok()
}

fn item(pod: &Value) -> Value {
    json!({
        "name": name(pod),
        "ordinal": ordinal(pod),
        "labels": pod["metadata"]["labels"],
        "node": text(pod, "/spec/nodeName"),
        "ip": text(pod, "/status/podIP"),
    })
}

/// Lowest first. Pods with the same key keep their order.
fn sorted(context: &TaskContext, pods: Vec<Value>, key: &Expression) -> Result<Vec<Value>, TaskError> {
    let mut keyed = Vec::new();
    for (index, pod) in pods.into_iter().enumerate() {
        let locals = BTreeMap::from([("item".to_owned(), pod.clone()), ("index".to_owned(), index.into())]);
        keyed.push((
            context.assignment.inputs().evaluate(key, &locals).map_err(|fault| key.blame(fault))?,
            pod,
        ));
    }
    let all_are = |test: fn(&Value) -> bool| keyed.iter().all(|(key, _)| test(key));
    if !all_are(Value::is_number) && !all_are(Value::is_string) && !all_are(Value::is_boolean) {
        return Err(key.blame("it must give a number for every pod, or a string, or a boolean").into());
    }
    keyed.sort_by(|(a, _), (b, _)| match a.as_f64().zip(b.as_f64()) {
        Some((a, b)) => a.partial_cmp(&b).unwrap_or(Ordering::Equal),
        None => (a.as_str(), a.as_bool()).cmp(&(b.as_str(), b.as_bool())),
    });
    Ok(keyed.into_iter().map(|(_, pod)| pod).collect())
}
