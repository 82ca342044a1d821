//! The `Wait` kind: waits until something holds of any object, or sleeps.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use humantime::format_duration;
use phaseline_plans::expression::Expression;
use phaseline_plans::names::{ObjectRef, items, text};
use phaseline_plans::operation::{Operation, Wait};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::{holds, only_describe, rendered};
use crate::base::json::{is_terminating, number, uid};
use crate::kinds::{TaskContext, TaskError, TaskKind};
use crate::objects::health::custom::is_behind;

pub(super) struct WaitKind;

enum Observation {
    /// If the text changes from one look to the next, there was a break in between.
    Holds(String),
    Lacks(String),
}

impl TaskKind for WaitKind {
    type Spec = Operation;

    async fn run(&self, spec: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        let wait: Wait = rendered(context)?;
        match &wait.object {
            Some(object) => {
                watch(context, spec, &wait, &object.0).await.map_err(|error| error.about(&object.0))
            }
            None => sleep_durably(context, wait.steady_for).await,
        }
    }

    async fn preview(&self, _: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        match rendered::<Wait>(context)? {
            Wait { object: Some(object), .. } => {
                only_describe(context, format_args!("wait for {}", object.0))
            }
            Wait { steady_for, .. } => {
                only_describe(context, format_args!("sleep for {}", format_duration(steady_for)))
            }
        }
        Ok(())
    }
}

/// The sleep goes on while no process runs. If the clock is set back, it still ends in its time.
async fn sleep_durably(context: &TaskContext, duration: Duration) -> Result<(), TaskError> {
    let ends_at = match context.note::<SystemTime>()? {
        Some(ends_at) => ends_at,
        None => {
            let ends_at = context.now() + duration;
            context.keep_note(&ends_at).await?;
            ends_at
        }
    };
    context.waiting(format!("sleeping for {}", format_duration(duration)));
    sleep(ends_at.duration_since(context.now()).unwrap_or_default().min(duration)).await;
    context.output("self", Value::Null);
    Ok(())
}

/// Nobody sees a break while no process runs, so every attempt counts `for` from its own start.
async fn watch(
    context: &TaskContext,
    spec: &Operation,
    wait: &Wait,
    object: &ObjectRef,
) -> Result<(), TaskError> {
    let mut watch = context.watch(object).await?;
    let mut steady: Option<(String, Instant)> = None;
    let mut live = watch.next().await?;
    let mut is_due = wait.steady_for.is_zero();
    loop {
        match look(context, spec, wait, live.as_ref())? {
            Observation::Holds(stretch) => {
                let is_unbroken = steady.as_ref().is_some_and(|(known, _)| *known == stretch);
                if wait.steady_for.is_zero() || (is_unbroken && is_due) {
                    context.output("self", live);
                    return Ok(());
                }
                if !is_unbroken {
                    steady = Some((stretch, Instant::now() + wait.steady_for));
                }
                context.waiting(format!(
                    "{object}: it must stay as it is for {}",
                    format_duration(wait.steady_for)
                ));
            }
            Observation::Lacks(why) => {
                steady = None;
                context.waiting(format!("{object}: {why}"));
            }
        }
        let news = match &steady {
            Some((_, ends_at)) => timeout_at(*ends_at, watch.next()).await.ok(),
            None => Some(watch.next().await),
        };
        is_due = news.is_none();
        live = match news {
            Some(news) => news?,
            None => watch.read().await?,
        };
    }
}

fn look(
    context: &TaskContext,
    spec: &Operation,
    wait: &Wait,
    live: Option<&Value>,
) -> Result<Observation, TaskError> {
    if live.is_some_and(is_behind) {
        return Ok(Observation::Lacks("its controller has not seen its latest change yet".into()));
    }
    let locals = BTreeMap::from([("self".to_owned(), live.cloned().unwrap_or_default())]);
    let test = |expression: &Expression| match holds(context, expression, &locals) {
        Ok(holds) => Ok((holds, String::new())),
        Err(fault) if fault.is_absence || live.is_none() => Ok((false, format!(": {fault}"))),
        Err(fault) => Err(TaskError::from(expression.blame(fault))),
    };
    if let Some(fail_when) = &spec.fail_when
        && test(fail_when)?.0
    {
        return Err(TaskError::fatal(format!("`{}` holds", fail_when.source)));
    }
    let until = spec.until.as_ref().map(|until| test(until).map(|outcome| (until, outcome))).transpose()?;
    Ok(match (live, until) {
        (_, Some((_, (true, _)))) => Observation::Holds(live.map_or("", uid).to_owned()),
        (None, _) => Observation::Lacks("it is not there".into()),
        (Some(_), Some((until, (false, why)))) => {
            Observation::Lacks(format!("`{}` does not hold{why}", until.source))
        }
        (Some(live), None) => look_at_condition(live, wait.condition.as_deref().unwrap_or_default()),
    })
}

/// As for `kubectl wait`, `wanted` is `TYPE` or `TYPE=STATUS`, in upper or lower case.
fn look_at_condition(live: &Value, wanted: &str) -> Observation {
    let (kind, status) = wanted.split_once('=').unwrap_or((wanted, "True"));
    let mut conditions = items(live, "/status/conditions").iter();
    let Some(condition) = conditions.find(|it| text(it, "/type").eq_ignore_ascii_case(kind.trim())) else {
        return Observation::Lacks(format!("it has no condition {kind}"));
    };
    let observed = number(condition, "/observedGeneration");
    let actual = text(condition, "/status");
    if is_terminating(live) {
        Observation::Lacks("it is being deleted".into())
    } else if observed.is_some() && observed < number(live, "/metadata/generation") {
        Observation::Lacks(format!("its condition {kind} is from before its latest change"))
    } else if actual.eq_ignore_ascii_case(status.trim()) {
        Observation::Holds(format!("{} {}", uid(live), text(condition, "/lastTransitionTime")))
    } else {
        let reason = Some(text(condition, "/reason")).filter(|reason| !reason.is_empty());
        Observation::Lacks(format!(
            "{kind} is {actual}{}",
            reason.map_or(String::new(), |it| format!(" ({it})"))
        ))
    }
}
