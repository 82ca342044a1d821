//! The functions that KUDO adds to Go's, with the behaviour of sprig 2.22.

mod certificates;
mod ciphers;
mod collections;
mod dates;
mod encoding;
mod maps;
mod numbers;
mod parsing;
mod random;
mod text;
mod words;

use std::sync::{Arc, LazyLock};

pub use encoding::from_json;
use gotmpl::{FuncMap, TemplateError, Value, ValueFunc};

use super::{aliases, context, helpers, meter};

/// A function's error never quotes its arguments, which may be parameter values.
type Outcome = Result<Value, String>;
type Function = fn(&[Value]) -> Outcome;
/// Takes a seed that is its call site's own.
type RandomFunction = fn([u8; 32], &[Value]) -> Outcome;

const RANDOM: [&[(&str, RandomFunction)]; 3] = [certificates::RANDOM, ciphers::RANDOM, random::RANDOM];

/// Such a function gets the name of its call site as a first argument.
pub(super) fn is_random(function: &str) -> bool {
    RANDOM.into_iter().flatten().any(|(name, _)| *name == function)
}

pub(super) fn all() -> &'static FuncMap {
    static ALL: LazyLock<FuncMap> = LazyLock::new(|| {
        let hooks: [(&str, Function); _] = [
            (meter::LATEST, |args| exactly(args).and_then(|[value]| aliases::latest(value))),
            (meter::AT_ACTION, |args| meter::step(args.first(), false)),
            (meter::AT_TEXT, |args| meter::step(args.first(), true)),
            (meter::WEIGH, |args| {
                exactly(args).and_then(|[value]| meter::weigh(value).map(|()| value.clone()))
            }),
        ];
        let hooks = hooks.map(|(name, hook)| {
            let hook: ValueFunc = Arc::new(move |args| hook(args).map_err(TemplateError::Exec));
            (name.to_owned(), hook)
        });
        let families = [
            certificates::ALL,
            ciphers::ALL,
            collections::ALL,
            dates::ALL,
            encoding::ALL,
            maps::ALL,
            numbers::ALL,
            parsing::ALL,
            text::ALL,
            words::ALL,
        ];
        let random = RANDOM.into_iter().flatten().map(|&(name, function)| {
            let seeded = move |args: &[Value]| {
                let (site, args) = args.split_first().ok_or("has no call site")?;
                function(context::draw(str_of(site)?), args)
            };
            (name.to_owned(), metered(name, seeded))
        });
        families
            .into_iter()
            .flatten()
            .map(|&(name, f)| (name.to_owned(), metered(name, f)))
            .chain([(helpers::INCLUDE.to_owned(), included())])
            .chain(random)
            .chain(hooks)
            .collect()
    });
    &ALL
}

/// Only the result is weighed. The argument is usually all the data, and passing it on copies nothing.
fn included() -> ValueFunc {
    Arc::new(|args| {
        let text = helpers::include(args).and_then(|text| meter::weigh(&text).map(|()| text));
        text.map_err(|why| TemplateError::Exec(format!("{}: {why}", helpers::INCLUDE)))
    })
}

fn metered(name: &'static str, function: impl Fn(&[Value]) -> Outcome + Send + Sync + 'static) -> ValueFunc {
    Arc::new(move |args| {
        let call = || -> Outcome {
            args.iter().try_for_each(meter::weigh)?;
            let result = function(args)?;
            meter::weigh(&result).map(|()| result)
        };
        call().map_err(|why| TemplateError::Exec(format!("{name}: {why}")))
    })
}

fn exactly<const N: usize>(args: &[Value]) -> Result<&[Value; N], String> {
    args.try_into().map_err(|_| format!("takes {N} arguments, not {}", args.len()))
}

fn mismatch(expected: &str, value: &Value) -> String {
    format!("expected {expected}, got {}", value.type_name())
}

fn str_of(value: &Value) -> Result<&str, String> {
    value.as_str().ok_or_else(|| mismatch("a string", value))
}

/// An argument that Go declares as `int`, to which nothing else is converted.
fn int_of(value: &Value) -> Result<i64, String> {
    match value {
        Value::Int(number) => Ok(*number),
        other => Err(mismatch("an integer", other)),
    }
}

fn list_of(value: &Value) -> Result<&[Value], String> {
    match value {
        Value::List(items) => Ok(items),
        other => Err(mismatch("a list", other)),
    }
}

fn map_of(value: &Value) -> Result<&Arc<aliases::Map>, String> {
    match value {
        Value::Map(map) => Ok(map),
        other => Err(mismatch("a map", other)),
    }
}

fn map<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Outcome {
    Ok(Value::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())))
}

/// A map whose values are all strings.
fn record<const N: usize>(fields: [(&str, &str); N]) -> Outcome {
    map(fields.map(|(key, text)| (key, Value::String(text.into()))))
}

fn string(text: impl Into<Arc<str>>) -> Outcome {
    Ok(Value::String(text.into()))
}

fn list(items: impl IntoIterator<Item = Value>) -> Outcome {
    Ok(Value::List(items.into_iter().collect()))
}
