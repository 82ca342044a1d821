//! Writes values as JSON, YAML and TOML, and reads them back.

use serde_json::Value as Json;

use super::Arity::Exactly;
use super::{Call, Outcome, Plain, list, string};
use crate::memory::{self, Budget};
use crate::template::encode::{Unwritten, json, toml, yaml};
use crate::template::meter::{Meter, room_for};
use crate::template::value::{ENTRY_BYTES, Integers, MapKind, Value, convert};

pub(super) const SHARED: &[Plain] = &[
    ("toJson", Exactly(1), |c| or_nothing(to_json(c, json::Style::Compact))),
    ("toPrettyJson", Exactly(1), |c| or_nothing(to_json(c, json::Style::Indented))),
    ("toYaml", Exactly(1), |c| or_nothing(to_yaml(c, yaml::Style::Plain))),
];

pub(super) const FOR_CHARTS: &[Plain] = &[
    ("toRawJson", Exactly(1), |c| or_fail(to_json(c, json::Style::Raw))),
    ("toYamlPretty", Exactly(1), |c| or_nothing(to_yaml(c, yaml::Style::Pretty))),
    ("toToml", Exactly(1), |c| match toml::write(c.value(0), c.meter()) {
        Err(Unwritten::Impossible(why)) => string(why),
        other => or_fail(other),
    }),
    ("mustToJson", Exactly(1), |c| or_fail(to_json(c, json::Style::Compact))),
    ("mustToPrettyJson", Exactly(1), |c| or_fail(to_json(c, json::Style::Indented))),
    ("mustToRawJson", Exactly(1), |c| or_fail(to_json(c, json::Style::Raw))),
    ("mustToYaml", Exactly(1), |c| or_fail(to_yaml(c, yaml::Style::Plain))),
    ("mustToToml", Exactly(1), |c| or_fail(toml::write(c.value(0), c.meter()))),
    ("fromYaml", Exactly(1), |c| as_map(read_yaml(c)?, YAML_MISFIT)),
    ("fromYamlArray", Exactly(1), |c| as_list(read_yaml(c)?, YAML_MISFIT)),
    ("fromJson", Exactly(1), |c| as_map(read_json(c)?, "")),
    ("fromJsonArray", Exactly(1), |c| as_list(read_json(c)?, "")),
    ("mustFromJson", Exactly(1), |c| read_json(c)?),
    ("fromToml", Exactly(1), |c| as_map(read_toml(c)?, "")),
];

type Written = Result<String, Unwritten>;

fn to_json(call: &Call, style: json::Style) -> Written {
    json::write(call.value(0), style, call.meter())
}

/// KUDO keeps the last newline, and Helm drops it.
fn to_yaml(call: &Call, style: yaml::Style) -> Written {
    let mut text = yaml::write(call.value(0), style, call.meter())?;
    if call.is_for_a_chart() {
        text.pop();
    }
    Ok(text)
}

fn or_nothing(written: Written) -> Outcome {
    match written {
        Err(Unwritten::Impossible(_)) => string(""),
        other => or_fail(other),
    }
}

fn or_fail(written: Written) -> Outcome {
    string(written.map_err(Unwritten::message)?)
}

/// The outer error is a limit that was passed. The inner one is a fault in the text, which a chart may test for.
type Read = Result<Outcome, String>;

/// How Go's message begins when a document is not the map or the list that was asked for.
const YAML_MISFIT: &str = "error unmarshaling JSON: while decoding JSON: ";

/// Parsing is slow. Its result is charged for only afterwards, so it may have eight times the size of a value at most.
fn source<'a>(call: &Call<'a>) -> Result<std::borrow::Cow<'a, str>, String> {
    let text = call.str(0)?;
    room_for(text.len(), 4)?;
    room_for(memory::of_json_text(&text) / 8, 1)?;
    call.meter().read(500 + text.len() * 4)?;
    Ok(text)
}

fn read_yaml(call: &Call) -> Read {
    // YAML is read more slowly than the others.
    call.meter().read(call.value(0).own_size() * 4)?;
    match crate::yaml::parse_as_json(&source(call)?, &Budget::default(), 1) {
        Ok(mut first) => adopt(call, &first.pop().map(|it| it.root).unwrap_or_default(), Integers::Float),
        Err(error) => Ok(Err(format!("error converting YAML to JSON: yaml: {error}"))),
    }
}

fn read_json(call: &Call) -> Read {
    match serde_json::from_str(&source(call)?) {
        Ok(json) => adopt(call, &json, Integers::Float),
        Err(error) if error.is_eof() => Ok(Err("unexpected end of JSON input".into())),
        Err(error) => Ok(Err(format!("invalid character: {error}"))),
    }
}

fn read_toml(call: &Call) -> Read {
    match ::toml::from_str(&source(call)?) {
        Ok(json) => adopt(call, &json, Integers::Int64),
        Err(error) => Ok(Err(format!("toml: {}", error.message()))),
    }
}

fn adopt(call: &Call, json: &Json, integers: Integers) -> Read {
    charge_for(json, call.meter())?;
    Ok(Ok(convert(json, integers)))
}

/// Charges for the values that a document is about to become.
pub(super) fn charge_for(json: &Json, meter: &Meter) -> Result<(), String> {
    meter.made(size_of::<Value>() + json.as_str().map_or(0, str::len))?;
    match json {
        Json::Array(items) => items.iter().try_for_each(|item| charge_for(item, meter)),
        Json::Object(entries) => entries.iter().try_for_each(|(key, item)| {
            meter.made(ENTRY_BYTES + key.len())?;
            charge_for(item, meter)
        }),
        _ => Ok(()),
    }
}

fn misfit(lead: &str, found: &Value, wanted: &str) -> String {
    let found = match found {
        Value::Map(_) => "object",
        Value::List(_) => "array",
        Value::Float(_) => "number",
        other => other.type_name(),
    };
    format!("{lead}json: cannot unmarshal {found} into Go value of type {wanted}")
}

/// A fault becomes a map with the key `Error`.
fn as_map(read: Outcome, lead: &str) -> Outcome {
    let fault = match read {
        Ok(map @ Value::Map(_)) => return Ok(map),
        Ok(Value::Nil) => return Ok(Value::map(MapKind::Any, [])),
        Ok(other) => misfit(lead, &other, "map[string]interface {}"),
        Err(fault) => fault,
    };
    Ok(Value::record(MapKind::Any, [("Error", Value::text(fault))]))
}

/// A fault becomes a list of one string.
fn as_list(read: Outcome, lead: &str) -> Outcome {
    let fault = match read {
        Ok(list @ Value::List(_)) => return Ok(list),
        Ok(Value::Nil) => return list([]),
        Ok(other) => misfit(lead, &other, "[]interface {}"),
        Err(fault) => fault,
    };
    list([Value::text(fault)])
}
