//! Idempotency keys: a request that repeats one must also repeat its content.

use phaseline_plans::instance::{Instance, Permissions};
use phaseline_plans::package::digest;
use phaseline_plans::version::{OnFailure, PartEdit};
use serde_json::json;

use crate::base::error::{Refusal, refused};
use crate::base::request::{RequestOptions, Source, Verb};

/// A digest of what a request with a key asks for. `package` is the digest of the package that it gives.
///
/// It is stored, so later releases must compute the same for the same request. Who asks, whether the
/// request is deferred, and what the catalogs offer at the moment are no part of it.
pub(super) fn fingerprint(verb: &Verb, options: &RequestOptions, package: Option<&str>) -> Option<String> {
    options.key.as_ref()?;
    let particulars = match verb {
        Verb::Rollback(to) => Some(json!(to).to_string()),
        Verb::Signal(to, signal) => Some(json!([to.run, to.step, signal.name, signal.payload]).to_string()),
        _ => None,
    };
    let subject = match verb {
        Verb::Rollback(_) | Verb::Signal(..) => particulars.as_deref(),
        Verb::Install(Source::Name(name))
        | Verb::Ensure(Source::Name(name))
        | Verb::Upgrade(Some(Source::Name(name))) => Some(&**name),
        Verb::Trigger(text) | Verb::Withdraw(text) | Verb::Approve(text) => Some(&**text),
        _ => package,
    };
    let Permissions { take_ownership, adopt, purge, skip_cleanup, keep_objects, regenerate } =
        options.permissions;
    let flags = [
        ("adopt", adopt),
        ("allow-downgrade", options.allow_downgrade),
        ("create-namespace", options.create_namespace),
        ("force", options.force),
        ("ignore-edges", options.ignore_edges),
        ("keep-objects", keep_objects),
        ("now", options.now),
        ("on-failure-hold", options.on_failure == Some(OnFailure::Hold)),
        ("on-failure-rollback", options.on_failure == Some(OnFailure::Rollback)),
        ("prune", options.prune),
        ("purge", purge),
        ("redeploy", options.redeploy),
        ("regenerate", regenerate),
        ("skip-cleanup", skip_cleanup),
        ("skip-undo", options.skip_undo),
        ("take-ownership", take_ownership),
    ];
    let flags: Vec<_> = flags.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name).collect();
    let auto_upgrade = match options.auto_upgrade {
        PartEdit::Keep => None,
        PartEdit::Clear => Some("never".to_owned()),
        PartEdit::Set(step) => Some(step.to_string()),
    };
    let constraints =
        [&options.version, &options.app_version, &options.channel, &options.starting_version, &auto_upgrade];
    let content =
        json!([verb.as_ref(), subject, options.values, options.unset, options.catalogs, constraints, flags]);
    let has_more = !options.declared.is_empty() || !options.values_from.is_empty();
    let more = has_more.then(|| json!([options.declared, options.values_from]).to_string());
    let unattended =
        (options.unattended != Default::default()).then(|| json!(options.unattended).to_string());
    Some(digest([content.to_string()].into_iter().chain(more).chain(unattended))[..16].to_owned())
}

/// The number of the receipt that the request's key was given before, if it was.
pub(super) fn earlier(
    instance: &Instance,
    options: &RequestOptions,
    fingerprint: &Option<String>,
) -> Result<Option<u64>, Refusal> {
    let Some(key) = &options.key else { return Ok(None) };
    let receipt = instance.head.repeated_receipt(key, fingerprint).map_err(refused)?;
    Ok(receipt.map(|receipt| receipt.number))
}
