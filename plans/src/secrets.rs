//! Keeps secret outputs, and the values that come from Secrets, out of text that is stored or shown.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::sealed::SecretTexts;
use crate::variables::Outputs;

pub const HIDDEN: &str = "(hidden)";
const HIDDEN_OTHER: &str = "(hidden, and different)";

/// The forms in which some secrets could turn up, longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of<'a>(outputs: impl IntoIterator<Item = &'a Outputs>) -> Self {
        let mut forms = Vec::new();
        for outputs in outputs {
            for value in outputs.secret.iter().filter_map(|key| outputs.values.get(key)) {
                collect(value, &mut forms);
            }
        }
        Self::of_forms(forms)
    }

    /// Adds the values that have been read from Secrets.
    pub fn and<'a>(self, read: impl IntoIterator<Item = &'a SecretTexts>) -> Self {
        let mut forms = self.0;
        for text in read.into_iter().flat_map(SecretTexts::all) {
            collect(&text.into(), &mut forms);
        }
        Self::of_forms(forms)
    }

    fn of_forms(mut forms: Vec<String>) -> Self {
        forms.retain(|form| !form.is_empty());
        forms.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        forms.dedup();
        Self(forms)
    }

    pub fn hide_in(&self, mut text: String) -> String {
        for form in &self.0 {
            if text.contains(form) {
                text = text.replace(form, HIDDEN);
            }
        }
        text
    }

    /// Hides them in both sides of a diff. Where one side has a secret, the other may have the one that it
    /// replaces, which is no longer known. So that is hidden whole.
    pub fn hide_in_pair(&self, before: &mut Option<Value>, after: &mut Option<Value>) {
        if let (Some(before), Some(after)) = (&mut *before, &mut *after) {
            self.hide_counterparts(before, after);
        }
        for side in [before, after].into_iter().flatten() {
            self.hide_in_json(side);
        }
    }

    fn hide_counterparts(&self, one: &mut Value, other: &mut Value) {
        match (one, other) {
            (Value::String(one), Value::String(other)) if one != other => {
                let has_a_secret = |text: &str| self.0.iter().any(|form| text.contains(form));
                match (has_a_secret(one), has_a_secret(other)) {
                    (true, false) => *other = HIDDEN_OTHER.into(),
                    (false, true) => *one = HIDDEN_OTHER.into(),
                    _ => {}
                }
            }
            (Value::Array(one), Value::Array(other)) => {
                for (one, other) in one.iter_mut().zip(other) {
                    self.hide_counterparts(one, other);
                }
            }
            (Value::Object(one), Value::Object(other)) => {
                for (key, one) in one {
                    if let Some(other) = other.get_mut(key) {
                        self.hide_counterparts(one, other);
                    }
                }
            }
            _ => {}
        }
    }

    /// Hides them in every key, string and number of a value.
    fn hide_in_json(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::String(text) => *text = self.hide_in(std::mem::take(text)),
            Value::Number(number) if self.0.contains(&number.to_string()) => *value = HIDDEN.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_json(item)),
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    self.hide_in_json(&mut field);
                    fields.insert(self.hide_in(key), field);
                }
            }
            Value::Number(_) | Value::Bool(_) | Value::Null => {}
        }
    }
}

/// What base64 makes of a text that stands within a longer one, such as a URL. That depends on where it begins.
fn within_base64(text: &str) -> impl Iterator<Item = String> {
    // A shorter form would turn up by chance.
    const SHORTEST: usize = 7;
    let form = move |offset: usize| {
        let encoded = BASE64_STANDARD.encode(" ".repeat(offset) + text);
        // A character has six bits, and those at the ends may share theirs with the text's neighbours.
        let whole = (offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6;
        encoded.get(whole).filter(|form| form.len() >= SHORTEST).map(str::to_owned)
    };
    (0..3).filter_map(form)
}

fn collect(value: &Value, forms: &mut Vec<String>) {
    match value {
        Value::String(text) => {
            forms.push(text.trim().to_owned());
            forms.push(BASE64_STANDARD.encode(text));
            forms.extend(within_base64(text));
            // A message quotes a text with escapes.
            forms.push(text.trim().escape_debug().to_string());
        }
        Value::Number(number) => forms.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| collect(item, forms)),
        Value::Object(fields) => fields.values().for_each(|field| collect(field, forms)),
        Value::Bool(_) | Value::Null => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_hidden_as_it_is_and_in_base64() {
        let mut outputs = Outputs::default();
        outputs.insert("token", json!("s3cret\n"), true);
        outputs.insert("id", json!("public"), false);
        let mut shown = json!({"a": ["x=s3cret;", "czNjcmV0Cg=="], "b": "public"});
        Secrets::of([&outputs]).hide_in_json(&mut shown);
        assert_eq!(shown, json!({"a": ["x=(hidden);", "(hidden)"], "b": "public"}));
    }

    #[test]
    fn a_text_is_hidden_wherever_it_stands_within_base64() {
        let mut forms = Vec::new();
        collect(&"hunter-two".into(), &mut forms);
        let secrets = Secrets::of_forms(forms);
        for before in ["u:", "us:", "use:"] {
            let shown = secrets.hide_in(BASE64_STANDARD.encode(format!("{before}hunter-two@db")));
            assert!(shown.contains(HIDDEN) && shown.len() <= HIDDEN.len() + 12, "{shown}");
        }
    }
}
