//! The functions that KUDO adds to Go's, with the behaviour of sprig 2.22.

mod collections;
mod encoding;
mod numbers;
mod text;

use std::sync::{Arc, LazyLock};

use gotmpl::{FuncMap, TemplateError, Value, ValueFunc};

pub use encoding::from_json;

use super::meter;

/// A function's error never quotes its arguments, which may be parameter values.
type Outcome = Result<Value, String>;
type Function = fn(&[Value]) -> Outcome;

pub(super) fn all() -> &'static FuncMap {
    static ALL: LazyLock<FuncMap> = LazyLock::new(|| {
        let hooks: [(&str, Function); 3] = [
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
        let families = [collections::ALL, encoding::ALL, numbers::ALL, text::ALL];
        families
            .into_iter()
            .flatten()
            .map(|&(name, f)| (name.to_owned(), metered(name, f)))
            .chain(hooks)
            .collect()
    });
    &ALL
}

fn metered(name: &'static str, function: Function) -> ValueFunc {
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

fn string(text: impl Into<Arc<str>>) -> Outcome {
    Ok(Value::String(text.into()))
}

fn list(items: impl IntoIterator<Item = Value>) -> Outcome {
    Ok(Value::List(items.into_iter().collect()))
}
