//! Notes each random value of a chart, and puts Helm's in its place if the instance has inherited one.

use super::context::Draw;
use super::format;
use super::functions::{Call, Outcome};
use super::value::{CERTIFICATE, MapKind, Value, lossy};
use crate::package::digest;

/// `made` is what the instance's own seed gives for the draw.
pub(super) fn settle(call: &Call, draw: &str, made: Value) -> Outcome {
    if !call.is_for_a_chart() {
        return Ok(made);
    }
    let inherited = &call.session.seed.inherited;
    match &made {
        Value::Text(text) => {
            let key = note(call, &[draw.as_bytes()], text, false);
            Ok(inherited.values.get(&key).map_or(made, Value::text))
        }
        Value::Map(_) => certificate(call, draw, made),
        _ => Ok(made),
    }
}

fn note(call: &Call, place: &[&[u8]], text: &[u8], is_of_a_certificate: bool) -> String {
    let key = digest(place)[..32].to_owned();
    let draw = Draw { key: key.clone(), text: lossy(text).into(), is_of_a_certificate };
    call.session.trace.borrow_mut().draws.push(draw);
    key
}

/// An inherited certificate stands only for the names that it was made for.
fn certificate(call: &Call, draw: &str, made: Value) -> Outcome {
    let inherited = &call.session.seed.inherited;
    let is_in_force = inherited.certificates_until.is_some_and(|until| call.session.now().0 < until);
    let field = |pair: &Value, name: &str| match pair {
        Value::Map(pair) => {
            pair.get(name).and_then(|it| if let Value::Text(pem) = it { Some(pem) } else { None })
        }
        _ => None,
    };
    let (signers, names): (Vec<_>, Vec<_>) =
        call.arguments.iter().cloned().partition(|it| matches!(it, Value::Map(_)));
    let names = format::print(&names, true, call.session)?;
    let mut fields = Vec::new();
    let mut is_new = true;
    for name in CERTIFICATE.fields {
        let own = field(&made, name).unwrap_or_default();
        let key = note(call, &[draw.as_bytes(), &names, name.as_bytes()], &own, true);
        let helms = inherited.certificates.get(&key).filter(|_| is_in_force);
        is_new &= helms.is_none();
        fields.push((*name, helms.map_or(Value::Text(own), Value::text)));
    }
    let is_inherited = |signer: &Value| {
        field(signer, "Cert")
            .is_some_and(|pem| inherited.certificates.values().any(|helms| *helms.as_bytes() == *pem))
    };
    call.session.trace.borrow_mut().has_mixed_certificates |= is_new && signers.iter().any(is_inherited);
    Ok(Value::record(MapKind::Struct(&CERTIFICATE), fields))
}
