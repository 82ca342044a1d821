//! The messages with which a policy refuses an object. They come from the server itself, or through a
//! controller's conditions and Events.

use serde_json::Value;

/// Whether the server's message is a policy's verdict on an object, which asking again will not change.
/// A LimitRange gives the last four phrases. A quota is not among them, since room may come free.
pub fn is_denial(message: &str) -> bool {
    const PHRASES: [&str; 9] = [
        "denied the request",
        "denied request",
        "because it is being terminated",
        "violates PodSecurity",
        "pvc can be resized",
        " usage per Container is ",
        " usage per Pod is ",
        " usage per PersistentVolumeClaim is ",
        " limit to request ratio per ",
    ];
    PHRASES.iter().any(|phrase| message.contains(phrase))
}

/// A webhook or a policy may quote anything of the object that it refuses, so the values of the object's
/// variables are hidden. Other messages stay as they are, since a value may also be an object's name.
pub fn without_variables(message: &str, object: &Value) -> String {
    let mut message = message.to_owned();
    if message.contains("denied") {
        hide_variables(&mut message, object);
    }
    message
}

fn hide_variables(message: &mut String, value: &Value) {
    /// Shorter values, such as `true` or `info`, are words of the message too.
    const SHORTEST: usize = 6;
    match value {
        Value::Object(fields) => {
            let variables = value["env"].as_array().into_iter().flatten();
            for text in variables.filter_map(|variable| variable["value"].as_str()) {
                if text.len() >= SHORTEST {
                    *message = message.replace(text, "(hidden)");
                }
            }
            for inner in fields.values() {
                hide_variables(message, inner);
            }
        }
        Value::Array(items) => {
            for item in items {
                hide_variables(message, item);
            }
        }
        _ => {}
    }
}
