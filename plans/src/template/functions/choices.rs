//! Choices between values, questions about their types, and the functions that refuse a value.

use super::Arity::{AtLeast, Exactly};
use super::{Call, Outcome, Plain, boolean, string};
use crate::template::context::Lookup;
use crate::template::value::{Integers, MapKind, Value, convert};

pub(super) const SHARED: &[Plain] = &[
    ("default", AtLeast(1), |c| Ok(c.value(if c.value(1).is_true() { 1 } else { 0 }).clone())),
    ("empty", Exactly(1), |c| boolean(!c.value(0).is_true())),
    ("coalesce", AtLeast(0), |c| Ok(c.arguments.iter().find(|it| it.is_true()).cloned().unwrap_or_default())),
    ("ternary", Exactly(3), |c| Ok(c.value(if c.bool(2)? { 0 } else { 1 }).clone())),
    ("deepEqual", Exactly(2), |c| boolean(c.value(0).equals(c.value(1), c.meter())?)),
    ("kindOf", Exactly(1), |c| string(c.value(0).kind_name())),
    ("typeOf", Exactly(1), |c| string(c.value(0).type_name())),
    ("kindIs", Exactly(2), |c| boolean(*c.bytes(0)? == *c.value(1).kind_name().as_bytes())),
    ("typeIs", Exactly(2), |c| boolean(*c.bytes(0)? == *c.value(1).type_name().as_bytes())),
    ("typeIsLike", Exactly(2), |c| {
        let actual = c.value(1).type_name();
        boolean([actual, actual.trim_start_matches('*')].contains(&&*c.str(0)?))
    }),
    ("fail", Exactly(1), |c| Err(c.str(0)?.into_owned())),
];

pub(super) const FOR_CHARTS: &[Plain] = &[
    ("all", AtLeast(0), |c| boolean(c.arguments.iter().all(Value::is_true))),
    ("any", AtLeast(0), |c| boolean(c.arguments.iter().any(Value::is_true))),
    ("required", Exactly(2), required),
    ("lookup", Exactly(4), lookup),
    // Helm asks no name server either, unless it is told to.
    ("getHostByName", Exactly(1), |c| c.bytes(0).and_then(|_| string(""))),
];

fn required(call: &Call) -> Outcome {
    let message = call.str(0)?;
    match call.value(1) {
        Value::Nil => Err(message.into_owned()),
        Value::Text(text) if text.is_empty() => Err(message.into_owned()),
        value => Ok(value.clone()),
    }
}

/// A question that has no answer yet finds nothing. The caller can answer it, and render again.
fn lookup(call: &Call) -> Outcome {
    const MAX_QUESTIONS: usize = 1000;
    let question = Lookup {
        api_version: call.str(0)?.into(),
        kind: call.str(1)?.into(),
        namespace: call.str(2)?.into(),
        name: call.str(3)?.into(),
    };
    let answer = call.session.answers.get(&question).filter(|answer| answer.is_object());
    let questions = &mut call.session.trace.borrow_mut().questions;
    questions.insert(question);
    if questions.len() > MAX_QUESTIONS {
        return Err(format!("a chart may look up {MAX_QUESTIONS} different objects at most"));
    }
    let Some(answer) = answer else { return Ok(Value::map(MapKind::Any, [])) };
    super::documents::charge_for(answer, call.meter())?;
    Ok(convert(answer, Integers::Int64))
}
