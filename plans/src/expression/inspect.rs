//! One walk over a parsed expression, which notes what it names and refuses unknown functions.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use crate::problem::suggest;
use crate::variables::{OutputUse, Reads, Site};

/// The functions whose cost the meter can bound.
const FUNCTIONS: [&str; 31] = [
    "bool",
    "bytes",
    "charAt",
    "contains",
    "double",
    "dyn",
    "endsWith",
    "flatten",
    "hasValue",
    "indexOf",
    "int",
    "join",
    "lastIndexOf",
    "lowerAscii",
    "matches",
    "or",
    "orValue",
    "range",
    "replace",
    "reverse",
    "size",
    "slice",
    "sort",
    "split",
    "startsWith",
    "string",
    "substring",
    "trim",
    "type",
    "uint",
    "upperAscii",
];

/// CEL's names for types, as in `type(x) == string`.
const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

#[derive(Default)]
pub(super) struct Found {
    pub reads: Reads,
    pub names: BTreeSet<String>,
    pub params: BTreeSet<String>,
    pub all_params: bool,
}

pub(super) fn inspect(tree: &IdedExpr, site: &Site) -> Result<Found, String> {
    let mut walk = Walk { found: Found::default(), site, locals: Vec::new() };
    walk.visit(tree)?;
    Ok(walk.found)
}

/// A variable and the fields that are taken from it in turn, as in `outputs['my-task'].id`.
pub(super) fn path(node: &IdedExpr) -> Option<Vec<&str>> {
    let (operand, field) = match &node.expr {
        Expr::Ident(name) => return Some(vec![name]),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call) if is_lookup(call) => (call.args.first()?, literal_text(call.args.get(1)?)?),
        _ => return None,
    };
    let mut path = path(operand)?;
    path.push(field);
    Some(path)
}

pub(super) fn is_lookup(call: &CallExpr) -> bool {
    [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT].contains(&&*call.func_name)
}

/// Whether it is `lists.range(..)`, whose `lists` is no variable.
pub(super) fn is_range(call: &CallExpr) -> bool {
    call.func_name == "range" && call.target.as_deref().and_then(path).is_some_and(|path| path == ["lists"])
}

fn literal_text(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// Whether a path has a `?` in it, so that it gives an optional value and cannot fail.
fn is_optional(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Select(select) => is_optional(&select.operand),
        Expr::Call(call) => call.func_name != operators::INDEX || call.args.first().is_some_and(is_optional),
        _ => false,
    }
}

struct Walk<'a> {
    found: Found,
    site: &'a Site,
    /// The variables of the loops around the present node.
    locals: Vec<&'a str>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &'a IdedExpr) -> Result<(), String> {
        if let Some(path) = path(node) {
            let is_test = matches!(&node.expr, Expr::Select(select) if select.test);
            if is_optional(node) {
                self.note(&path, true)?;
            }
            return self.note(&path, is_test);
        }
        match &node.expr {
            Expr::Call(call) => self.call(call),
            Expr::Select(select) => self.visit(&select.operand),
            Expr::List(list) => list.elements.iter().try_for_each(|element| self.visit(element)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => self.visit(&entry.key).and_then(|()| self.visit(&entry.value)),
                EntryExpr::StructField(field) => self.visit(&field.value),
            }),
            Expr::Comprehension(each) => {
                self.visit(&each.iter_range)?;
                self.visit(&each.accu_init)?;
                let outer = self.locals.len();
                self.locals.extend([&*each.iter_var, &*each.accu_var]);
                for part in [&each.loop_cond, &each.loop_step, &each.result] {
                    self.visit(part)?;
                }
                self.locals.truncate(outer);
                Ok(())
            }
            Expr::Struct(message) => Err(format!("there is no type {:?}", message.type_name)),
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Ok(()),
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<(), String> {
        let name = &*call.func_name;
        let is_operator = name.contains(['_', '@']) && !name.starts_with(char::is_alphabetic);
        if !is_operator && !FUNCTIONS.contains(&name) {
            let help = suggest(name, FUNCTIONS).map_or(String::new(), |help| format!("; {help}"));
            return Err(format!("there is no function {name:?}{help}"));
        }
        // `'my-task' in outputs` is the test for a name that `has` cannot spell.
        if name == operators::IN
            && let [key, map] = &call.args[..]
            && let Some((key, mut path)) = literal_text(key).zip(path(map))
            && path[0] == "outputs"
        {
            path.push(key);
            return self.note(&path, true);
        }
        if let Some(target) = call.target.as_deref().filter(|_| !is_range(call)) {
            self.visit(target)?;
        }
        call.args.iter().try_for_each(|argument| self.visit(argument))
    }

    fn note(&mut self, path: &[&str], is_test: bool) -> Result<(), String> {
        let Some(name) = path.first().filter(|name| !self.locals.contains(name) && !TYPES.contains(name))
        else {
            return Ok(());
        };
        let found = &mut self.found;
        found.names.insert((*name).to_owned());
        match path {
            ["params"] => found.all_params = true,
            ["params", parameter, ..] => _ = found.params.insert((*parameter).to_owned()),
            ["outputs"] => found.reads.all_outputs = true,
            ["outputs", task, rest @ ..] => found.reads.outputs.push(OutputUse {
                task: (*task).to_owned(),
                key: rest.first().map(|key| (*key).to_owned()),
                is_test,
                site: self.site.clone(),
            }),
            ["item" | "index", ..] => found.reads.item = Some(self.site.clone()),
            ["previous", fields @ ..] => {
                found.reads.previous = true;
                check_field(name, fields.first(), &["params", "operatorVersion", "appVersion"])?;
            }
            ["instance", fields @ ..] => check_field(name, fields.first(), &["name", "namespace"])?,
            _ => {}
        }
        Ok(())
    }
}

fn check_field(variable: &str, field: Option<&&str>, known: &[&str]) -> Result<(), String> {
    match field {
        Some(field) if !known.contains(field) => {
            Err(format!("{variable} has no field {field:?}; it has {}", known.join(", ")))
        }
        _ => Ok(()),
    }
}
