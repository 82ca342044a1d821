//! Rewrites a parsed expression so that it is bounded and deterministic.
//!
//! - Every value that a function takes, or that goes into a new list or map, is charged to a budget.
//! - `replace`, `join` and `matches` can cost far more than their arguments, so they are our own.
//! - A loop over a map takes its keys in order.
//! - `has(a.b.c)` is false if `a.b` is missing. In plain CEL that is an error.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SelectExpr, operators};
use cel::extractors::Arguments;
use cel::{Context, ExecutionError, IdedExpr, Value};
use regex::{Regex, RegexBuilder};

use super::inspect::{is_lookup, is_range, path};

/// What one evaluation may handle in all.
const MAX_BYTES: usize = 64 << 20;
/// The most that a compiled pattern may take, which is also what compiling one is charged.
const PATTERN_BYTES: usize = 1 << 20;
/// Matching takes longer for each byte than copying does.
const MATCH_FACTOR: usize = 4;

// These names begin with a space, so no expression can call them by itself.
const WEIGH: &str = " weigh";
const IN_ORDER: &str = " in order";
const OWN_FUNCTIONS: [&str; 3] = [" replace", " join", " matches"];

type Outcome = Result<Value, ExecutionError>;

pub(super) fn too_costly() -> String {
    format!("it handles more than {} MiB of values", MAX_BYTES >> 20)
}

/// Rewrites the tree under `node`, as the top of this file describes.
pub(super) fn instrument(node: &mut IdedExpr) {
    match &mut node.expr {
        Expr::Call(call) => instrument_call(call),
        Expr::Select(select) if select.test && path(&select.operand).is_some() => {
            *node = test_of_whole_path(&select.operand, &select.field);
        }
        Expr::Select(select) => instrument(&mut select.operand),
        Expr::List(list) => list.elements.iter_mut().for_each(weigh),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    weigh(&mut entry.key);
                    weigh(&mut entry.value);
                }
            }
        }
        Expr::Comprehension(each) => {
            for part in [&mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result] {
                instrument(part);
            }
            instrument(&mut each.iter_range);
            each.iter_range = call(IN_ORDER, vec![std::mem::take(&mut each.iter_range)]);
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}

fn instrument_call(call: &mut CallExpr) {
    let logic = [operators::LOGICAL_AND, operators::LOGICAL_OR, operators::CONDITIONAL];
    // A loop appends to its own result, whose name begins with `@`. Each element has been charged already.
    let appends =
        matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@'));
    if logic.contains(&&*call.func_name) || appends {
        return call.args.iter_mut().for_each(instrument);
    }
    if is_lookup(call) {
        call.args.iter_mut().take(1).for_each(instrument);
        return call.args.iter_mut().skip(1).for_each(weigh);
    }
    if !is_range(call) {
        call.target.iter_mut().for_each(|target| weigh(target));
    }
    call.args.iter_mut().for_each(weigh);
    if let Some(own) = OWN_FUNCTIONS.into_iter().find(|own| own.trim() == call.func_name) {
        call.func_name = own.to_owned();
        if let Some(target) = call.target.take() {
            call.args.insert(0, *target);
        }
    }
}

/// Rewrites a node, and wraps it in a call that charges its value to the budget.
fn weigh(node: &mut IdedExpr) {
    instrument(node);
    if !matches!(node.expr, Expr::Literal(_)) {
        *node = call(WEIGH, vec![std::mem::take(node)]);
    }
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args }) }
}

/// A test for a field, after tests for each step of the path to it.
fn test_of_whole_path(operand: &IdedExpr, field: &str) -> IdedExpr {
    let test = SelectExpr { operand: Box::new(operand.clone()), field: field.to_owned(), test: true };
    let test = IdedExpr { id: 0, expr: Expr::Select(test) };
    let earlier = match (&operand.expr, path(operand).as_deref()) {
        (Expr::Select(select), _) => test_of_whole_path(&select.operand, &select.field),
        (Expr::Call(lookup), Some([.., key])) if lookup.func_name == operators::INDEX => {
            test_of_whole_path(&lookup.args[0], key)
        }
        (Expr::Ident(_), Some(["previous"])) => {
            let null = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Null) };
            call(operators::NOT_EQUALS, vec![operand.clone(), null])
        }
        _ => return test,
    };
    call(operators::LOGICAL_AND, vec![earlier, test])
}

#[derive(Default)]
pub(super) struct Meter {
    spent: AtomicUsize,
    patterns: Mutex<BTreeMap<String, Regex>>,
}

pub(super) fn add_functions(context: &mut Context, meter: &Arc<Meter>) {
    type Function = fn(&Meter, &[Value]) -> Option<Value>;
    let [replace, join, matches] = OWN_FUNCTIONS;
    let functions: [(&str, Function); 5] = [
        (WEIGH, Meter::weigh),
        (IN_ORDER, Meter::in_order),
        (replace, Meter::replace),
        (join, Meter::join),
        (matches, Meter::matches),
    ];
    for (name, function) in functions {
        let meter = meter.clone();
        let call = move |Arguments(arguments): Arguments| -> Outcome {
            function(&meter, &arguments).ok_or_else(|| ExecutionError::function_error(name, ""))
        };
        context.add_function(name, call).expect("no other function has such a name");
    }
}

/// Each function gives `None` for arguments that it cannot take, and once the budget is spent.
impl Meter {
    pub fn is_spent(&self) -> bool {
        self.spent.load(Ordering::Relaxed) > MAX_BYTES
    }

    fn spend(&self, bytes: usize) -> Option<()> {
        self.spent.store(self.spent.load(Ordering::Relaxed).saturating_add(bytes), Ordering::Relaxed);
        (!self.is_spent()).then_some(())
    }

    fn weigh(&self, arguments: &[Value]) -> Option<Value> {
        let value = arguments.first()?;
        self.spend(size(value))?;
        Some(value.clone())
    }

    fn in_order(&self, arguments: &[Value]) -> Option<Value> {
        match self.weigh(arguments)? {
            Value::Map(map) => {
                let mut keys: Vec<_> = map.map.keys().collect();
                keys.sort();
                Some(Value::List(Arc::new(keys.into_iter().map(Value::from).collect())))
            }
            other => Some(other),
        }
    }

    fn replace(&self, arguments: &[Value]) -> Option<Value> {
        let [Value::String(text), Value::String(old), Value::String(new), rest @ ..] = arguments else {
            return None;
        };
        let limit = match rest {
            [] | [Value::Int(..0)] => usize::MAX,
            [Value::Int(limit)] => usize::try_from(*limit).ok()?,
            _ => return None,
        };
        self.spend(text.matches(old.as_str()).take(limit).count().saturating_mul(new.len()))?;
        Some(text.replacen(old.as_str(), new, limit).into())
    }

    fn join(&self, arguments: &[Value]) -> Option<Value> {
        let (items, separator) = match arguments {
            [Value::List(items)] => (items, ""),
            [Value::List(items), Value::String(separator)] => (items, separator.as_str()),
            _ => return None,
        };
        self.spend(items.len().saturating_mul(separator.len()))?;
        let texts =
            items.iter().map(|item| if let Value::String(text) = item { Some(text.as_str()) } else { None });
        Some(texts.collect::<Option<Vec<_>>>()?.join(separator).into())
    }

    fn matches(&self, arguments: &[Value]) -> Option<Value> {
        let [Value::String(text), Value::String(pattern)] = arguments else { return None };
        let mut patterns = self.patterns.lock().unwrap_or_else(PoisonError::into_inner);
        if !patterns.contains_key(pattern.as_str()) {
            self.spend(PATTERN_BYTES)?;
            let translated = crate::go_regex::translate(pattern)?;
            let compiled = RegexBuilder::new(&translated).size_limit(PATTERN_BYTES).build().ok()?;
            patterns.insert(pattern.to_string(), compiled);
        }
        self.spend(text.len().saturating_mul(MATCH_FACTOR))?;
        Some(patterns.get(pattern.as_str())?.is_match(text).into())
    }
}

fn size(value: &Value) -> usize {
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.iter().map(size).sum(),
        Value::Map(map) => map.map.iter().map(|(key, field)| size(&key.into()) + size(field)).sum(),
        _ => 0,
    };
    size_of::<Value>() + contents
}
