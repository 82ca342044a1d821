//! The syntax of `--set` and its kin: `a.b[2].c=value,d={x,y}`. A backslash makes the next character plain.

use serde_json::Value;

use super::values::{self, Table};
use crate::yaml;

/// Helm's limits.
const MAX_INDEX: usize = 65_536;
const MAX_DEPTH: usize = 30;
/// The most nulls that may fill the gaps in the lists of one command.
const MAX_PADDING: usize = 1_000_000;

/// How the text after each `=` is read.
pub enum Reading<'a> {
    /// `--set`. `true`, `false`, `null` and integers get their types.
    Typed,
    /// `--set-string`
    Text,
    /// `--set-json`
    Json,
    /// `--set-literal`. There is one assignment, and nothing is escaped.
    Literal,
    /// `--set-file`. The function reads a file.
    File(&'a dyn Fn(&str) -> Result<String, String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// Carries out the assignments of one flag. An error never quotes a value.
/// `padding` counts the nulls that have filled gaps in lists, over all the flags of a command.
pub fn apply(values: &mut Table, text: &str, reading: &Reading, padding: &mut usize) -> Result<(), String> {
    if matches!(reading, Reading::Json) && text.trim_start().starts_with('{') {
        let (whole, _) = json(text)?;
        values::overlay(values, whole.as_object().cloned().unwrap_or_default());
        return Ok(());
    }
    let mut reader = Reader { rest: text, has_escapes: !matches!(reading, Reading::Literal) };
    while !reader.rest.is_empty() {
        let (path, end) = reader.path()?;
        if end != Some('=') {
            return Err(
                "each assignment must have the form KEY=VALUE; write \\, for a comma in a value".into()
            );
        }
        let value = reader.value(reading)?;
        assign(values, &path, value, padding)?;
    }
    Ok(())
}

/// Reads a path such as `a.b[2].c`.
pub fn path(text: &str) -> Result<Vec<Step>, String> {
    match (Reader { rest: text, has_escapes: true }).path()? {
        (path, None) => Ok(path),
        _ => Err("a key cannot hold = or a comma, unless a backslash precedes it".into()),
    }
}

/// What `--set` makes of a value.
pub fn typed(text: &str) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        "0" => 0.into(),
        digits if digits.starts_with('0') => text.into(),
        digits => digits.parse::<i64>().map_or_else(|_| text.into(), Value::from),
    }
}

pub(super) fn assign(
    values: &mut Table,
    path: &[Step],
    value: Value,
    padding: &mut usize,
) -> Result<(), String> {
    let Some((Step::Key(first), rest)) = path.split_first() else { return Err("a key is empty".into()) };
    let mut place = values.entry(first).or_insert(Value::Null);
    for step in rest {
        if place.is_null() {
            *place =
                if matches!(step, Step::Key(_)) { Table::new().into() } else { Value::Array(Vec::new()) };
        }
        place = match (place, step) {
            (Value::Object(table), Step::Key(key)) => table.entry(key).or_insert(Value::Null),
            (Value::Array(items), &Step::Index(index)) => {
                *padding += index.saturating_sub(items.len());
                if *padding > MAX_PADDING {
                    return Err("the indexes leave too many gaps".into());
                }
                items.resize(items.len().max(index + 1), Value::Null);
                &mut items[index]
            }
            _ => {
                return Err(
                    "a key leads into a value that was set before, and is not such a map or list".into()
                );
            }
        };
    }
    *place = value;
    Ok(())
}

/// Reads one JSON value, and gives what follows it.
fn json(text: &str) -> Result<(Value, &str), String> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut value = stream
        .next()
        .transpose()
        .map_err(|error| format!("the JSON is not valid: {error}"))?
        .unwrap_or_default();
    yaml::make_numbers_floats(&mut value);
    Ok((value, text.get(stream.byte_offset()..).unwrap_or_default()))
}

struct Reader<'a> {
    rest: &'a str,
    has_escapes: bool,
}

impl Reader<'_> {
    /// Reads up to one of `ends`, and past it.
    fn until(&mut self, ends: &str) -> (String, Option<char>) {
        let mut text = String::new();
        let mut characters = self.rest.chars();
        let end = loop {
            match characters.next() {
                Some('\\') if self.has_escapes => text.extend(characters.next()),
                Some(c) if !ends.contains(c) => text.push(c),
                end => break end,
            }
        };
        self.rest = characters.as_str();
        (text, end)
    }

    fn eat(&mut self, expected: char) -> bool {
        let rest = self.rest.strip_prefix(expected);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Also gives the character that has ended the path.
    fn path(&mut self) -> Result<(Vec<Step>, Option<char>), String> {
        let ends = if self.has_escapes { ".[=," } else { ".[=" };
        let mut path = Vec::new();
        loop {
            let (key, mut end) = self.until(ends);
            if key.is_empty() {
                return Err("a key is empty".into());
            }
            path.push(Step::Key(key));
            while end == Some('[') && path.len() <= MAX_DEPTH {
                let index = self.until("]").0.parse().ok().filter(|index| *index <= MAX_INDEX);
                path.push(Step::Index(
                    index.ok_or(format!("an index must be a number from 0 to {MAX_INDEX}"))?,
                ));
                let (stray, next) = self.until(ends);
                if !stray.is_empty() {
                    return Err("an index must be followed by a dot, another index or =".into());
                }
                end = next;
            }
            if path.len() > MAX_DEPTH {
                return Err(format!("a key nests more than {MAX_DEPTH} deep"));
            }
            if end != Some('.') {
                return Ok((path, end));
            }
        }
    }

    /// Reads a value, and the comma after it.
    fn value(&mut self, reading: &Reading) -> Result<Value, String> {
        let convert = |text: String| match reading {
            Reading::Typed => Ok(typed(&text)),
            Reading::File(read) => read(&text).map(Value::from),
            Reading::Text | Reading::Json | Reading::Literal => Ok(text.into()),
        };
        let value = match reading {
            Reading::Literal => std::mem::take(&mut self.rest).into(),
            Reading::Json if self.rest.trim_start().starts_with(',') => Value::Null,
            Reading::Json => {
                let (value, rest) = json(self.rest)?;
                self.rest = rest;
                value
            }
            _ if self.eat('{') => {
                let mut items = Vec::new();
                loop {
                    let (item, end) = self.until(",}");
                    items.push(convert(item)?);
                    match end {
                        Some(',') => {}
                        Some(_) => break items.into(),
                        None => return Err("a list that begins with { must end with }".into()),
                    }
                }
            }
            _ => return convert(self.until(",").0),
        };
        if matches!(reading, Reading::Json) {
            self.rest = self.rest.trim_start();
        }
        self.eat(',');
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str, reading: &Reading) -> Result<Value, String> {
        let mut values = Table::new();
        apply(&mut values, text, reading, &mut 0).map(|()| values.into())
    }

    #[test]
    fn each_flag_reads_its_values_in_its_own_way() {
        let file = |name: &str| Ok(format!("in {name}"));
        for (text, reading, expected) in [
            ("a.b[1].c=v,d={x,1}", Reading::Typed, json!({"a": {"b": [null, {"c": "v"}]}, "d": ["x", 1]})),
            (r"a\.b=1\,2,c=", Reading::Typed, json!({"a.b": "1,2", "c": ""})),
            (
                "a=TRUE,b=null,c=007,d=1.5,e=-3",
                Reading::Typed,
                json!({"a": true, "b": null, "c": "007", "d": "1.5", "e": -3}),
            ),
            ("a=1,b={true}", Reading::Text, json!({"a": "1", "b": ["true"]})),
            (r#"a={"b": [1]} ,c="x,y""#, Reading::Json, json!({"a": {"b": [1.0]}, "c": "x,y"})),
            (r#"{"a": 2}"#, Reading::Json, json!({"a": 2.0})),
            (r"a.b=x,y=\z", Reading::Literal, json!({"a": {"b": r"x,y=\z"}})),
            ("a=f.txt", Reading::File(&file), json!({"a": "in f.txt"})),
        ] {
            assert_eq!(read(text, &reading), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_fault_is_refused_and_no_value_is_quoted() {
        for text in
            ["s3cret", "a=1,s3cret", "a={s3cret", "a[x]=s3cret", "a[99999]=1", "a=s3cret,a.b=1", "=s3cret"]
        {
            let error = read(text, &Reading::Typed).unwrap_err();
            assert!(!error.contains("s3cret"), "{text}: {error}");
        }
    }
}
