//! What the tests of migration share: the fixtures of release 0.1, and ways to compare with them.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::state::fixture;
use crate::user::User;

/// Unpacks a tarball that `fixtures/release-0.1/make.py` has made into the user's home.
pub fn unpack(user: &User, tarball: &str) {
    user.shell(&format!("tar xzf {}", fixture(&format!("release-0.1/{tarball}")))).exits(0);
}

/// What 0.1 answered to queries, just before the fixture was packed.
pub fn reported(user: &User) -> Value {
    serde_json::from_slice(&fs::read(user.path("reported.json")).unwrap()).unwrap()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Checks that `new` has all that `old` has. It may have more fields, but no more items.
#[track_caller]
pub fn assert_extends(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            for (key, old) in old {
                assert!(new.contains_key(key), "{path}/{key} has gone");
                assert_extends(&new[key], old, &format!("{path}/{key}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            for (index, (new, old)) in new.iter().zip(old).enumerate() {
                assert_extends(new, old, &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

/// The names of the instances that are in this state, in order and with spaces between.
pub fn in_state(statuses: &Value, state: &str) -> String {
    let found = items(statuses).iter().filter(|status| status["state"] == state);
    found.map(|status| text(&status["instance"])).collect::<Vec<_>>().join(" ")
}

/// What must not change about each of a cluster's objects, by `KIND NAME`.
///
/// A pod that restarts and a Job that reruns get a new UID, and a password is a Secret's data.
#[derive(Debug, PartialEq)]
pub struct Fingerprints(BTreeMap<String, Value>);

impl Fingerprints {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let fingerprint = |object: &Value| {
            let name = format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]));
            // The tests themselves change the notes.
            let data = if name.ends_with("-note") { &Value::Null } else { &object["data"] };
            (name, json!([object["metadata"]["uid"], data, object["spec"]["template"]]))
        };
        Self(objects.into_iter().map(fingerprint).collect())
    }

    /// Those of the simulated cluster in an export.
    pub fn in_export(export: &str) -> Self {
        let mut owners = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let cluster = owners.find(|owner| owner["owner"] == "cluster").unwrap();
        Self::of(items(&cluster["records"]).iter().filter_map(|record| record["value"].get("object")))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The objects that have since been changed, replaced or deleted.
    pub fn disturbed_in(&self, later: &Self) -> Vec<&str> {
        self.names().filter(|name| self.0.get(*name) != later.0.get(*name)).collect()
    }
}
