//! Works out what server-side apply would make of an object, for the cases that it refuses.
//!
//! The object's `managedFields` tell who has each field, and by which keys a list's items go. Unlike the
//! server, this merge takes a list with one key twice, and can leave out a field of somebody else's.

use phaseline::cluster::PATCHING_SUFFIX;
use serde_json::{Map, Value};

pub struct Merged {
    pub object: Value,
    /// The fields and items that it has kept, and that the manifest does not have. Inner ones come first.
    pub extras: Vec<Extra>,
}

pub struct Extra {
    /// Where it is in the merged object, as the server writes a path: `spec.ports[1].name`.
    pub path: String,
    /// Where it is in the live object. The two differ if a list's items have moved.
    pub live_path: String,
    /// Another manager has it. If not, it is a default, or was added on admission.
    pub has_manager: bool,
}

/// What `manager` has set before and the manifest lacks is left out, and so are the extras whose live
/// paths are among the `obstacles`.
pub fn merge(manifest: &Value, live: &Value, manager: &str, obstacles: &[String]) -> Merged {
    let patching_manager = format!("{manager}{PATCHING_SUFFIX}");
    let mut root =
        Place { path: String::new(), live_path: String::new(), ours: Vec::new(), theirs: Vec::new() };
    for entry in live["metadata"]["managedFields"].as_array().into_iter().flatten() {
        let has_applied = entry["manager"] == manager && entry["operation"] == "Apply";
        let is_ours = has_applied || entry["manager"] == *patching_manager;
        if is_ours { &mut root.ours } else { &mut root.theirs }.push(&entry["fieldsV1"]);
    }
    let mut merger = Merger { obstacles, extras: Vec::new() };
    let object = merger.value(Some(manifest), live, &root).unwrap_or_default();
    Merged { object, extras: merger.extras }
}

/// The JSON merge patch that turns `live` into `wanted`.
pub fn patch(live: &Value, wanted: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (live, wanted) else { return wanted.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| live[key] != **value);
    Value::Object(
        changed.map(|(key, value)| (key.clone(), patch(&live[key], value))).chain(removed).collect(),
    )
}

/// A place in the object, with the parts of each manager's `fieldsV1` that are about it.
struct Place<'a> {
    path: String,
    live_path: String,
    ours: Vec<&'a Value>,
    theirs: Vec<&'a Value>,
}

impl<'a> Place<'a> {
    fn members(&self) -> impl Iterator<Item = &'a str> {
        let maps = self.ours.iter().chain(&self.theirs).filter_map(|fields| fields.as_object());
        maps.flat_map(Map::keys).map(String::as_str).filter(|member| *member != ".")
    }

    fn below(&self, member: &str, path: String, live_path: String) -> Self {
        let below = |sets: &[&'a Value]| sets.iter().filter_map(|fields| fields.get(member)).collect();
        Self { path, live_path, ours: below(&self.ours), theirs: below(&self.theirs) }
    }

    fn field(&self, key: &str) -> Self {
        let join = |path: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
        self.below(&format!("f:{key}"), join(&self.path), join(&self.live_path))
    }

    fn item(&self, item: &Value, index: usize, live_index: usize) -> Self {
        let is_its = |member: &&str| identity(member).is_some_and(|identity| has_identity(item, &identity));
        let member = self.members().find(is_its).unwrap_or("");
        self.below(member, format!("{}[{index}]", self.path), format!("{}[{live_index}]", self.live_path))
    }

    /// A manager has a map or a list as a whole, such as a selector or a command, if it lists no member of it.
    fn is_atomic(&self) -> bool {
        self.members().next().is_none()
    }
}

/// What a member such as `k:{"name":"main"}` or `v:"a"` knows its item by.
fn identity(member: &str) -> Option<Value> {
    serde_json::from_str(member.strip_prefix("k:").or(member.strip_prefix("v:"))?).ok()
}

fn has_identity(item: &Value, identity: &Value) -> bool {
    identity.as_object().map_or(item == identity, |keys| keys.iter().all(|(key, value)| item[key] == *value))
}

/// A manifest may leave out a key that has a default. That of a port's protocol is known.
fn is_same_key(key: &str, wanted: &Value, other: &Value) -> bool {
    if key == "protocol" {
        wanted.as_str().unwrap_or("TCP") == other.as_str().unwrap_or("TCP")
    } else {
        wanted.is_null() || wanted == other
    }
}

struct Merger<'a> {
    obstacles: &'a [String],
    extras: Vec<Extra>,
}

impl Merger<'_> {
    /// `None` if nothing is to be at this place.
    fn value(&mut self, wanted: Option<&Value>, live: &Value, place: &Place) -> Option<Value> {
        let was_ours_alone = !place.ours.is_empty() && place.theirs.is_empty();
        if wanted.is_none() && (was_ours_alone || self.obstacles.contains(&place.live_path)) {
            return None;
        }
        let has_no_manager = place.ours.is_empty() && place.theirs.is_empty();
        let merged = match (wanted, live) {
            (None, _) if place.is_atomic() => live.clone(),
            (None | Some(Value::Object(_)), Value::Object(fields))
                if has_no_manager || !place.is_atomic() =>
            {
                self.map(wanted.and_then(Value::as_object), fields, place).into()
            }
            (None | Some(Value::Array(_)), Value::Array(items)) if !place.is_atomic() => {
                self.list(wanted.and_then(Value::as_array).map_or(&[], Vec::as_slice), items, place).into()
            }
            _ => wanted.unwrap_or(live).clone(),
        };
        if wanted.is_none() {
            let Place { path, live_path, .. } = place;
            self.extras.push(Extra {
                path: path.clone(),
                live_path: live_path.clone(),
                has_manager: !has_no_manager,
            });
        }
        Some(merged)
    }

    fn map(
        &mut self,
        wanted: Option<&Map<String, Value>>,
        live: &Map<String, Value>,
        place: &Place,
    ) -> Map<String, Value> {
        let mut merged = wanted.cloned().unwrap_or_default();
        for (key, value) in live {
            if let Some(value) =
                self.value(wanted.and_then(|wanted| wanted.get(key)), value, &place.field(key))
            {
                merged.insert(key.clone(), value);
            }
        }
        merged
    }

    /// The manifest's items in their order. Another's item comes after all that it has followed so far.
    fn list(&mut self, wanted: &[Value], live: &[Value], place: &Place) -> Vec<Value> {
        let keys = place.members().find_map(identity).unwrap_or_default();
        let is_same = |wanted: &Value, other: &Value| match keys.as_object() {
            Some(keys) => keys.keys().all(|key| is_same_key(key, &wanted[key], &other[key])),
            None => wanted == other,
        };
        let mut pairs = Vec::new();
        for item in wanted {
            let is_repeated = wanted.iter().filter(|other| is_same(item, other)).count() > 1;
            let matches: Vec<_> = (0..live.len()).filter(|index| is_same(item, &live[*index])).collect();
            pairs.push((Some(item), matches.first().copied().filter(|_| !is_repeated && matches.len() == 1)));
        }
        for (index, item) in live.iter().enumerate() {
            let owners = place.item(item, index, index);
            // Others may have added fields to an item of ours, and those go with it.
            let stays =
                owners.ours.is_empty() || owners.theirs.iter().any(|fields| fields.get(".").is_some());
            if stays && !wanted.iter().any(|wanted| is_same(wanted, item)) {
                let was_before =
                    |earlier: &Value| live[..index].iter().any(|before| is_same(earlier, before));
                let last_predecessor = pairs.iter().rposition(|(wanted, _)| wanted.is_none_or(was_before));
                pairs.insert(last_predecessor.map_or(0, |position| position + 1), (None, Some(index)));
            }
        }
        let mut merged = Vec::new();
        for (wanted, live_index) in pairs {
            merged.extend(match live_index {
                Some(index) => {
                    self.value(wanted, &live[index], &place.item(&live[index], merged.len(), index))
                }
                None => wanted.cloned(),
            });
        }
        merged
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn live() -> Value {
        let main = r#"k:{"name":"main"}"#;
        let ours = json!({"f:spec": {"f:dropped": {}, "f:shared": {}, "f:selector": {}, "f:containers": {
            main: {".": {}, "f:name": {}, "f:env": {r#"k:{"name":"A"}"#: {}}},
            r#"k:{"name":"old"}"#: {".": {}, "f:name": {}},
        }}});
        let theirs = json!({"f:spec": {"f:shared": {}, "f:containers": {
            main: {"f:limit": {}}, r#"k:{"name":"sidecar"}"#: {".": {}, "f:name": {}},
        }}});
        json!({
            "metadata": {"managedFields": [
                {"manager": "me", "operation": "Apply", "fieldsV1": ours},
                {"manager": "other", "operation": "Update", "fieldsV1": theirs},
            ]},
            "spec": {"dropped": 1, "shared": 1, "default": 1, "selector": {"a": "b"}, "containers": [
                {"name": "old"}, {"name": "main", "limit": 1, "env": [{"name": "A", "value": "0"}]}, {"name": "sidecar"},
            ]},
        })
    }

    fn manifest() -> Value {
        let twice = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
        json!({"spec": {"selector": {"c": "d"}, "containers": [{"name": "main", "env": twice}]}})
    }

    #[test]
    fn what_was_ours_alone_goes_and_all_else_stays() {
        let merged = merge(&manifest(), &live(), "me", &[]).object;
        let main = json!({"name": "main", "limit": 1, "env": manifest()["spec"]["containers"][0]["env"]});
        let containers = json!([main, {"name": "sidecar"}]);
        assert_eq!(
            merged["spec"],
            json!({"shared": 1, "default": 1, "selector": {"c": "d"}, "containers": containers})
        );
        let changes = json!({"dropped": null, "selector": {"a": null, "c": "d"}, "containers": containers});
        assert_eq!(patch(&live(), &merged), json!({"spec": changes}));
    }

    #[test]
    fn anothers_item_stays_behind_those_that_it_follows() {
        let containers = json!([{"name": "first"}, {"name": "second"}, {"name": "main"}]);
        let merged = merge(&json!({"spec": {"containers": containers}}), &live(), "me", &[]).object;
        assert_eq!(merged["spec"]["containers"][3]["name"], "sidecar");
    }

    #[test]
    fn an_extra_is_left_out_by_its_live_path() {
        let extras = merge(&manifest(), &live(), "me", &[]).extras;
        let limit = extras.iter().find(|extra| extra.path == "spec.containers[0].limit").unwrap();
        assert_eq!(limit.live_path, "spec.containers[1].limit");
        let merged = merge(&manifest(), &live(), "me", std::slice::from_ref(&limit.live_path)).object;
        assert_eq!(merged["spec"]["containers"][0].get("limit"), None);
    }
}
