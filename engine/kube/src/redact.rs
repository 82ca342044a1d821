//! Takes values out of the server's messages. They come from parameters and may be passwords; the
//! field's path and the reason, which stay, are what it takes to mend a manifest.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use phaseline::cluster::{ClusterError, without_variables};
use serde_json::Value;

/// What precedes a value, and what stands in for both.
const QUOTERS: [(&str, &str); 4] = [
    ("Invalid value: ", "Invalid value"),
    ("Unsupported value: ", "Unsupported value"),
    ("Duplicate value: ", "Duplicate value"),
    ("got &", "got another type"),
];

pub fn values(mut message: &str) -> String {
    let mut kept = String::new();
    while let Some((at, (lead, instead))) =
        QUOTERS.iter().filter_map(|quoter| Some((message.find(quoter.0)?, *quoter))).min()
    {
        kept.extend([&message[..at], instead]);
        message = after_value(&message[at + lead.len()..]);
    }
    (kept + message).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Skips a value as Go prints it: up to a delimiter outside all quotes and brackets.
fn after_value(text: &str) -> &str {
    let mut depth = 0usize;
    let mut quoted = false;
    let mut escaped = false;
    for (at, c) in text.char_indices() {
        match c {
            _ if std::mem::take(&mut escaped) => {}
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' if depth > 0 => depth -= 1,
            ':' | ',' | ']' | '\n' if depth == 0 => return &text[at..],
            _ => {}
        }
    }
    ""
}

/// The refusal to change a Pod or a claim ends with a diff of its spec, which shows `env` values. Each of
/// the answer's `causes` is therefore cut to its first line.
pub fn diffs(message: &str, causes: &[Value]) -> String {
    let mut message = message.to_owned();
    for cause in causes.iter().filter_map(|cause| cause["message"].as_str()) {
        if let Some((first_line, _)) = cause.split_once('\n').filter(|_| cause.starts_with("Forbidden")) {
            message = message.replace(cause, first_line);
        }
    }
    message
}

/// A webhook or a policy may quote anything of the object that it refuses.
pub fn contents(error: ClusterError, object: &Value) -> ClusterError {
    let mut error = secret_data(error, object);
    error.message = without_variables(&error.message, object);
    error
}

fn secret_data(mut error: ClusterError, object: &Value) -> ClusterError {
    /// Replacing shorter text would garble the message, and so give the text away.
    const SHORTEST: usize = 4;
    if object["kind"] != "Secret" {
        return error;
    }
    let data = object["data"].as_object().into_iter().flatten();
    for encoded in data.filter_map(|(_, value)| value.as_str()) {
        let decoded = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        let text = String::from_utf8_lossy(&decoded);
        // It may be quoted with escapes or in part, and the message's white space is already plain.
        let plain = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let whole =
            [encoded.to_owned(), plain(&text), plain(Value::from(text.trim()).to_string().trim_matches('"'))];
        let lines = text.lines().map(plain).filter(|line| line.len() >= 4 * SHORTEST);
        for form in whole.into_iter().filter(|form| form.len() >= SHORTEST).chain(lines) {
            error.message = error.message.replace(&form, "(hidden)");
        }
    }
    error
}

#[cfg(test)]
mod tests {
    use phaseline::cluster::ClusterErrorKind;

    use super::*;

    #[test]
    fn the_path_and_the_reason_stay() {
        for (message, expected) in [
            (
                r#"[a.b: Invalid value: "x: \"y\", z": too odd, c: Duplicate value: "p"]"#,
                "[a.b: Invalid value: too odd, c: Duplicate value]",
            ),
            (
                r#"spec.template: Invalid value: {"a":{"b":"}"}}: field is immutable"#,
                "spec.template: Invalid value: field is immutable",
            ),
            (
                "errors:\n  .data.a: expected string, got &value.valueUnstructured{Value:1234}\n  .b: no",
                "errors: .data.a: expected string, got another type .b: no",
            ),
        ] {
            assert_eq!(values(message), expected);
        }
    }

    #[test]
    fn a_diff_of_a_spec_goes_and_the_next_cause_stays() {
        let cause = "Forbidden: pod updates may not change fields\n@@ -1 +1 @@\n- \"Value\": \"hunter2\"\n";
        let message = format!("[spec: {cause}, spec.a: Required value]");
        assert_eq!(
            diffs(&message, &[serde_json::json!({"message": cause})]),
            "[spec: Forbidden: pod updates may not change fields, spec.a: Required value]"
        );
    }

    #[test]
    fn a_denial_cannot_quote_a_variable() {
        let pod = serde_json::json!({"spec": {"containers": [{"env": [{"name": "A", "value": "hunter2"}]}]}});
        let error = ClusterError::new(ClusterErrorKind::Fatal, "denied request: A is hunter2");
        assert_eq!(contents(error, &pod).message, "denied request: A is (hidden)");
    }

    #[test]
    fn a_denial_cannot_quote_a_secret() {
        let secret = serde_json::json!({"kind": "Secret", "data": {"password": "aHVudGVyMg=="}});
        let error = ClusterError::new(ClusterErrorKind::Fatal, "hunter2 (aHVudGVyMg==) is weak");
        assert_eq!(secret_data(error, &secret).message, "(hidden) ((hidden)) is weak");
        let key = "-----BEGIN-----\nthe first line of a key\n  \"and\" its second line\n";
        let secret = serde_json::json!({"kind": "Secret", "data": {"key": BASE64_STANDARD.encode(key)}});
        for quoted in [key, &format!("{key:?}"), &key[..45]] {
            let message =
                secret_data(ClusterError::new(ClusterErrorKind::Fatal, values(quoted)), &secret).message;
            assert!(!message.contains("line"), "{message}");
        }
    }
}
