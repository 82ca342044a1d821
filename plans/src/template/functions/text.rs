//! Functions on strings.

use gotmpl::Value;

use super::{Function, Outcome, exactly, int_of, list, meter, str_of, string};

pub(super) const ALL: &[(&str, Function)] = &[
    ("toString", |a| string(printed(&exactly::<1>(a)?[0]))),
    ("trim", |a| strings(a).and_then(|[text]| string(text.trim()))),
    ("trimAll", trim_all),
    ("trimall", trim_all),
    ("hello", |_| string("Hello!")),
    ("toStrings", |a| {
        exactly(a)
            .and_then(|[items]| list(printed_items(items).into_iter().map(|item| Value::String(item.into()))))
    }),
    ("substr", |a| {
        let [start, end, text] = exactly(a)?;
        let bytes = str_of(text)?.as_bytes();
        let start = usize::try_from(int_of(start)?).unwrap_or(0);
        let end = usize::try_from(int_of(end)?).unwrap_or(usize::MAX);
        string(String::from_utf8_lossy(
            bytes.get(start..end.min(bytes.len())).ok_or("the bounds lie outside the string")?,
        ))
    }),
    ("splitn", |a| {
        let [separator, count, text] = exactly(a)?;
        let separator = str_of(separator)?;
        let count = usize::try_from(int_of(count)?).unwrap_or(usize::MAX);
        let mut parts: Vec<_> = split(separator, str_of(text)?)?.collect();
        if parts.len() > count {
            let rest: Vec<_> = parts.drain(count.saturating_sub(1)..).map(|part| printed(&part)).collect();
            parts.extend((count > 0).then(|| Value::String(rest.join(separator).into())));
        }
        numbered(parts.into_iter())
    }),
    ("trimPrefix", |a| strings(a).and_then(|[part, text]| string(text.strip_prefix(part).unwrap_or(text)))),
    ("trimSuffix", |a| strings(a).and_then(|[part, text]| string(text.strip_suffix(part).unwrap_or(text)))),
    ("upper", |a| strings(a).and_then(|[text]| string(text.to_uppercase()))),
    ("lower", |a| strings(a).and_then(|[text]| string(text.to_lowercase()))),
    ("nospace", |a| strings(a).and_then(|[text]| string(text.replace(char::is_whitespace, "")))),
    ("contains", |a| strings(a).map(|[part, text]| Value::Bool(text.contains(part)))),
    ("hasPrefix", |a| strings(a).map(|[part, text]| Value::Bool(text.starts_with(part)))),
    ("hasSuffix", |a| strings(a).map(|[part, text]| Value::Bool(text.ends_with(part)))),
    ("cat", |a| words(a, |text| text)),
    ("quote", |a| words(a, |text| quoted(&text))),
    ("squote", |a| words(a, |text| format!("'{text}'"))),
    ("indent", |a| indent(a, "")),
    ("nindent", |a| indent(a, "\n")),
    ("repeat", |a| {
        let (count, text) = counted(a)?;
        meter::room_for(count, text.len())?;
        string(text.repeat(count))
    }),
    ("trunc", |a| {
        let [count, text] = exactly(a)?;
        let count = int_of(count)?;
        let bytes = str_of(text)?.as_bytes();
        let kept = bytes.len().min(usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX));
        string(String::from_utf8_lossy(if count < 0 { &bytes[bytes.len() - kept..] } else { &bytes[..kept] }))
    }),
    ("replace", |a| {
        let [old, new, text] = strings(a)?;
        meter::room_for(text.matches(old).count(), new.len())?;
        string(text.replace(old, new))
    }),
    ("splitList", |a| strings(a).and_then(|[separator, text]| list(split(separator, text)?))),
    ("split", |a| strings(a).and_then(|[separator, text]| numbered(split(separator, text)?))),
    ("join", |a| {
        let [separator, items] = exactly(a)?;
        let separator = str_of(separator)?;
        let items = printed_items(items);
        meter::room_for(items.len(), separator.len())?;
        string(items.join(separator))
    }),
    ("sortAlpha", |a| {
        let mut items = printed_items(&exactly::<1>(a)?[0]);
        items.sort();
        list(items.into_iter().map(|item| Value::String(item.into())))
    }),
];

fn trim_all(args: &[Value]) -> Outcome {
    let [set, text] = strings(args)?;
    let set: std::collections::BTreeSet<_> = set.chars().collect();
    string(text.trim_matches(|c| set.contains(&c)))
}

fn numbered(parts: impl Iterator<Item = Value>) -> Outcome {
    super::map(parts.enumerate().map(|(index, part)| (format!("_{index}"), part)))
}

pub(super) fn strings<const N: usize>(args: &[Value]) -> Result<[&str; N], String> {
    let mut texts = [""; N];
    for (text, arg) in texts.iter_mut().zip(exactly::<N>(args)?) {
        *text = str_of(arg)?;
    }
    Ok(texts)
}

/// A value as Go's `%v` prints it.
pub(super) fn printed(value: &Value) -> String {
    value.to_string()
}

fn printed_items(value: &Value) -> Vec<String> {
    let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
    items.iter().filter(|item| !matches!(item, Value::Nil)).map(printed).collect()
}

fn words(args: &[Value], decorate: fn(String) -> String) -> Outcome {
    let present = args.iter().filter(|arg| !matches!(arg, Value::Nil));
    string(present.map(printed).map(decorate).collect::<Vec<_>>().join(" "))
}

/// A string as Go's `%q` prints it.
fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\x07'..='\r' => format!("\\{}", char::from(b"abtnvfr"[c as usize - 7])),
        _ if c.is_ascii_control() => format!("\\x{:02x}", c as u32),
        _ if c.is_control() || (c.is_whitespace() && c != ' ') => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn counted(args: &[Value]) -> Result<(usize, &str), String> {
    let [count, text] = exactly(args)?;
    Ok((usize::try_from(int_of(count)?).map_err(|_| "the count is negative")?, str_of(text)?))
}

fn indent(args: &[Value], lead: &str) -> Outcome {
    let (width, text) = counted(args)?;
    meter::room_for(text.split('\n').count(), width)?;
    let pad = " ".repeat(width);
    string(format!("{lead}{pad}{}", text.replace('\n', &format!("\n{pad}"))))
}

fn split<'a>(separator: &'a str, text: &'a str) -> Result<impl Iterator<Item = Value> + 'a, String> {
    // With no separator Go gives the characters, where Rust adds an empty part at each end.
    let parts = text.split(separator).filter(move |part| !(separator.is_empty() && part.is_empty()));
    meter::room_for(parts.clone().count(), size_of::<Value>())?;
    Ok(parts.map(|part| Value::String(part.into())))
}
