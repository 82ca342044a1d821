//! Finds the random values in what Helm has rendered, so that an instance which takes over a release keeps them.
//!
//! We render the chart ourselves, and know where our own random values stand in each string. What stands there in
//! Helm's string is Helm's value. A value that shows only in a changed form, such as in a checksum or in capitals,
//! cannot be found so. Such a field keeps Helm's text for as long as we would render what we render now.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::record::Record;
use super::{Chart, Release, Rendering, Subject};
use crate::names::text;
use crate::package::digest;
use crate::problem::Problem;
use crate::template::{Draw, Inherited, Seed};

/// A shorter value could stand in a string by chance.
const SHORTEST: usize = 6;

/// Each string of some objects, by the object and the path to it.
type Fields<'a> = BTreeMap<String, &'a str>;

/// The values that make the chart render as it did for Helm.
pub fn find(
    chart: &Chart,
    subject: Subject,
    release: &Release,
    record: &Record,
) -> Result<Inherited, Vec<Problem>> {
    let render = |seed: &Seed| chart.attempt(Subject { seed, ..subject }, release).outcome;
    let theirs = fields(record.objects.iter().chain(&record.hooks));
    let with =
        |inherited: &Inherited| Seed { inherited: Arc::new(inherited.clone()), ..subject.seed.clone() };

    let mut inherited = Inherited::default();
    let first = render(subject.seed)?;
    for (place, ours) in fields_of(&first) {
        if let Some(helms) = theirs.get(&place).filter(|helms| **helms != ours) {
            match_draws(ours, helms, &first.draws, &mut inherited, 0);
        }
    }
    if inherited.certificates.values().any(|pem| pem.contains("CERTIFICATE")) {
        inherited.certificates_until = inherited.certificates.values().filter_map(|pem| half_life(pem)).min();
    }

    // What another seed would change is random, and whatever else differs is none of our business here.
    let second = render(&with(&inherited))?;
    let other = render(&Seed { secret: digest(["other", &subject.seed.secret]), ..with(&inherited) })?;
    let others = fields_of(&other);
    for (place, ours) in fields_of(&second) {
        let is_random = others.get(&place).is_some_and(|other| *other != ours);
        if let Some(helms) = theirs.get(&place).filter(|helms| is_random && **helms != ours)
            && !holds_pem(ours)
        {
            inherited.fields.insert(field_key(&place, ours), (*helms).to_owned());
        }
    }
    Ok(inherited)
}

/// In how many strings the chart renders otherwise than it did for Helm. Random values count too.
pub fn count_differences(
    chart: &Chart,
    subject: Subject,
    release: &Release,
    record: &Record,
) -> Result<usize, Vec<Problem>> {
    let rendering = chart.attempt(subject, release).outcome?;
    let ours = fields_of(&rendering);
    let theirs = fields(record.objects.iter().chain(&record.hooks));
    let changed_or_added = ours.iter().filter(|(place, text)| theirs.get(*place) != Some(text)).count();
    let missing = theirs.keys().filter(|place| !ours.contains_key(*place)).count();
    Ok(changed_or_added + missing)
}

/// A certificate and its key must change together, so neither is ever kept as a field.
fn holds_pem(text: &str) -> bool {
    text.contains("-----BEGIN") || decoded(text).is_some_and(|inner| inner.contains("-----BEGIN"))
}

fn half_life(pem: &str) -> Option<u64> {
    use x509_cert::der::DecodePem;
    let certificate = x509_cert::Certificate::from_pem(pem).ok()?;
    let validity = certificate.tbs_certificate().validity();
    let middle = (validity.not_before.to_unix_duration() + validity.not_after.to_unix_duration()) / 2;
    middle.as_millis().try_into().ok()
}

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}

/// Lays our string over Helm's, and notes what stands in the place of each of our values.
fn match_draws(ours: &str, helms: &str, draws: &[Draw], inherited: &mut Inherited, encodings: usize) {
    let mut found: Vec<(usize, &Draw)> = Vec::new();
    for draw in draws.iter().filter(|draw| draw.text.len() >= SHORTEST || draw.text == ours) {
        found.extend(ours.match_indices(&*draw.text).map(|(start, _)| (start, draw)));
    }
    if found.is_empty() {
        if let (Some(ours), Some(helms), 0..=1) = (decoded(ours), decoded(helms), encodings) {
            match_draws(&ours, &helms, draws, inherited, encodings + 1);
        }
        return;
    }
    found.sort_by_key(|(start, _)| *start);
    let mut pairs = Vec::new();
    let mut our_end = 0;
    let mut rest = helms;
    for (start, draw) in found {
        let Some(after) = ours.get(our_end..start).and_then(|between| rest.strip_prefix(between)) else {
            return;
        };
        // A password has the same length whoever makes it, and a key ends with the same line.
        let last_line = draw.text.rfind("-----END").map(|end| &draw.text[end..]);
        let length = last_line.map_or(Some(draw.text.len()), |line| Some(after.find(line)? + line.len()));
        let Some((value, after)) = length.and_then(|length| after.split_at_checked(length)) else { return };
        pairs.push((draw, value));
        our_end = start + draw.text.len();
        rest = after;
    }
    if rest == &ours[our_end..] {
        for (draw, value) in pairs {
            let kept =
                if draw.is_of_a_certificate { &mut inherited.certificates } else { &mut inherited.values };
            kept.entry(draw.key.clone()).or_insert_with(|| value.to_owned());
        }
    }
}

fn field_key(place: &str, ours: &str) -> String {
    digest([place, ours])[..32].to_owned()
}

fn name_of(object: &Value) -> String {
    format!(
        "{} {}/{}",
        text(object, "/kind"),
        text(object, "/metadata/namespace"),
        text(object, "/metadata/name")
    )
}

fn fields_of(rendering: &Rendering) -> Fields<'_> {
    let hooks = rendering.hooks.iter().map(|hook| &hook.manifest);
    fields(rendering.objects.iter().chain(hooks).map(|manifest| &manifest.object))
}

fn fields<'a>(objects: impl Iterator<Item = &'a Value>) -> Fields<'a> {
    let mut found = Fields::new();
    let mut open: Vec<_> = objects.map(|object| (name_of(object), object)).collect();
    while let Some((place, value)) = open.pop() {
        match value {
            Value::String(text) => _ = found.insert(place, text),
            Value::Array(items) => {
                open.extend(items.iter().enumerate().map(|(at, it)| (format!("{place}/{at}"), it)))
            }
            Value::Object(map) => open.extend(map.iter().map(|(key, it)| (format!("{place}/{key}"), it))),
            _ => {}
        }
    }
    found
}

/// Puts Helm's text back into each field that still renders as it did when the release was taken over.
pub(super) fn restore_fields(rendering: &mut Rendering, seed: &Seed) {
    let kept = &seed.inherited.fields;
    if kept.is_empty() {
        return;
    }
    let manifests =
        rendering.objects.iter_mut().chain(rendering.hooks.iter_mut().map(|hook| &mut hook.manifest));
    let mut open: Vec<_> =
        manifests.map(|manifest| (name_of(&manifest.object), &mut manifest.object)).collect();
    while let Some((place, value)) = open.pop() {
        match value {
            Value::String(text) => {
                if let Some(helms) = kept.get(&field_key(&place, text)) {
                    text.clone_from(helms);
                }
            }
            Value::Array(items) => {
                open.extend(items.iter_mut().enumerate().map(|(at, it)| (format!("{place}/{at}"), it)))
            }
            Value::Object(map) => open.extend(map.iter_mut().map(|(key, it)| (format!("{place}/{key}"), it))),
            _ => {}
        }
    }
}
