//! The sizes of claims, and of a StatefulSet's claim templates. A volume can grow, and never shrink.

use phaseline_plans::names::{ObjectKey, items};
use serde_json::Value;

use super::kinds;
use crate::base::json::{annotate, annotation, items_mut, name, set};

/// On an object that a rollback has left larger than its package says: `NAME=SIZE` for each claim, with the
/// package's size. For as long as the package says that, the larger size stays.
pub const KEPT_LARGER: &str = "phaseline.dev/kept-larger";
pub const TEMPLATES: &str = "/spec/volumeClaimTemplates";
const REQUESTS: &str = "/spec/resources/requests";

/// The bytes that a Kubernetes quantity stands for.
pub fn bytes(quantity: &Value) -> Option<f64> {
    amount(quantity).map(f64::round)
}

/// The number that a Kubernetes quantity stands for, such as 0.5 for `500m`.
pub fn amount(quantity: &Value) -> Option<f64> {
    const PREFIXES: [&str; 6] = ["K", "M", "G", "T", "P", "E"];
    let Some(text) = quantity.as_str() else { return quantity.as_f64() };
    let number = text.trim_end_matches(char::is_alphabetic);
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        "k" => 1000.0,
        suffix => {
            let (prefix, base) =
                suffix.strip_suffix('i').map_or((suffix, 1000.0_f64), |prefix| (prefix, 1024.0));
            base.powi(1 + PREFIXES.iter().position(|known| *known == prefix)? as i32)
        }
    };
    Some(number.parse::<f64>().ok()? * factor)
}

pub fn requested(claim: &Value) -> &Value {
    &claim["spec"]["resources"]["requests"]["storage"]
}

pub fn request(claim: &mut Value, size: Value) {
    set(claim, REQUESTS, "storage", size);
}

pub fn as_text(quantity: &Value) -> String {
    quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned)
}

/// A claim, or a claim template, for which a manifest has another size than the live object.
pub struct Resize {
    pub name: String,
    pub present: Value,
    pub wanted: Value,
}

impl Resize {
    pub fn shrinks(&self) -> bool {
        bytes(&self.wanted) < bytes(&self.present)
    }
}

fn claims(object: &Value) -> &[Value] {
    let key = ObjectKey::of(object);
    match kinds::is_claim(&key) {
        true => std::slice::from_ref(object),
        false if kinds::is_stateful_set(&key) => items(object, TEMPLATES),
        false => &[],
    }
}

pub fn has_claims(object: &Value) -> bool {
    !claims(object).is_empty()
}

pub fn resizes(manifest: &Value, live: &Value) -> Vec<Resize> {
    let resize = |claim: &Value| {
        let present = requested(claims(live).iter().find(|other| name(other) == name(claim))?);
        let wanted = requested(claim);
        let differs = bytes(wanted)? != bytes(present)?;
        differs.then(|| Resize {
            name: name(claim).to_owned(),
            present: present.clone(),
            wanted: wanted.clone(),
        })
    };
    claims(manifest).iter().filter_map(resize).collect()
}

/// Gives one of the object's claims or claim templates a size.
pub fn resize(object: &mut Value, claim_name: &str, size: &Value) {
    let is_claim = kinds::is_claim(&ObjectKey::of(object));
    let claims = if is_claim { std::slice::from_mut(object) } else { items_mut(object, TEMPLATES) };
    for claim in claims.iter_mut().filter(|claim| name(claim) == claim_name) {
        request(claim, size.clone());
    }
}

/// Leaves a claim as large as it is, in a rollback or if one has done so before.
pub fn keep_larger(manifest: &mut Value, live: &Value, is_rollback: bool) {
    let kept_before: Vec<_> = annotation(live, KEPT_LARGER).unwrap_or_default().split(',').collect();
    let mut kept = Vec::new();
    for shrink in resizes(manifest, live).into_iter().filter(Resize::shrinks) {
        let entry = format!("{}={}", shrink.name, as_text(&shrink.wanted));
        if is_rollback || kept_before.contains(&&*entry) {
            resize(manifest, &shrink.name, &shrink.present);
            kept.push(entry);
        }
    }
    if !kept.is_empty() {
        annotate(manifest, KEPT_LARGER, kept.join(","));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_compared_by_their_bytes() {
        for (quantity, expected) in [
            (json!("1Gi"), Some(1_073_741_824.0)),
            (json!("1024Mi"), Some(1_073_741_824.0)),
            (json!("1.5G"), Some(1.5e9)),
            (json!("2k"), Some(2000.0)),
            (json!("1e3"), Some(1000.0)),
            (json!("1073741824000m"), Some(1_073_741_824.0)),
            (json!(500), Some(500.0)),
            (json!("1GB"), None),
            (json!("Gi"), None),
        ] {
            assert_eq!(bytes(&quantity), expected, "{quantity}");
        }
    }
}
