//! Keeps the values of secret outputs out of text that is stored or shown.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::variables::Outputs;

pub const HIDDEN: &str = "(hidden)";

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

    /// Hides them in every key, string and number of a value.
    pub fn hide_in_json(&self, value: &mut Value) {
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

fn collect(value: &Value, forms: &mut Vec<String>) {
    match value {
        Value::String(text) => {
            forms.push(text.trim().to_owned());
            forms.push(BASE64_STANDARD.encode(text));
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
}
