//! Turns a caller's verb and options into the request that an instance takes.

use std::sync::Arc;

use phaseline_plans::instance::{Action, Adoption, Permissions, Request, Signal};
use phaseline_plans::spec::{Edit, Tree};
use phaseline_plans::version::{PartEdit, PolicyEdit, Range};

use crate::base::error::{Refusal, RefusalKind};
use crate::base::request::{RequestOptions, Verb};

pub(super) fn range(text: &str) -> Result<Range, Refusal> {
    Range::parse(text).map_err(|why| Refusal::new(RefusalKind::Other, why))
}

pub(super) fn policy_edit(options: &RequestOptions) -> Result<PolicyEdit, Refusal> {
    Ok(PolicyEdit {
        version: part_edit(&options.version, range)?,
        app_version: part_edit(&options.app_version, |text| Ok(Range::parse_or_literal(text)))?,
        channel: part_edit(&options.channel, |text| Ok(text.to_owned()))?,
        auto_upgrade: options.auto_upgrade,
        on_failure: options.on_failure,
        unattended: options.unattended.check().map_err(|why| Refusal::new(RefusalKind::Other, why))?,
        manager: options.manager.clone(),
    })
}

/// An empty text lifts the constraint.
fn part_edit<T>(
    given: &Option<String>,
    parse: fn(&str) -> Result<T, Refusal>,
) -> Result<PartEdit<T>, Refusal> {
    match given.as_deref() {
        None => Ok(PartEdit::Keep),
        Some("") => Ok(PartEdit::Clear),
        Some(text) => parse(text).map(PartEdit::Set),
    }
}

pub(super) fn action(
    verb: Verb,
    tree: Option<Arc<Tree>>,
    edit: Edit,
    policy: PolicyEdit,
    options: &RequestOptions,
) -> Action {
    let catalogs = options.catalogs.clone();
    let RequestOptions { create_namespace, allow_downgrade, prune, .. } = *options;
    let change = |tree, edit, catalogs, policy| Action::Change {
        tree,
        edit,
        catalogs,
        allow_downgrade,
        prune,
        policy,
        after: None,
    };
    match (verb, tree) {
        (Verb::Install(_), Some(tree)) => Action::Install { tree, edit, catalogs, policy, create_namespace },
        (Verb::Install(_) | Verb::Ensure(_) | Verb::Upgrade(_) | Verb::Approve(_), tree) => {
            change(tree, edit, catalogs, policy)
        }
        (Verb::Update, _) if edit.exhaustive => change(None, edit, catalogs, policy),
        (Verb::Update, _) => change(
            None,
            edit,
            Vec::new(),
            PolicyEdit {
                on_failure: policy.on_failure,
                unattended: policy.unattended,
                ..PolicyEdit::default()
            },
        ),
        (Verb::SetPolicy, _) => Action::SetPolicy { catalogs, policy },
        (Verb::Trigger(plan), _) => Action::Trigger { plan, values: edit.set },
        (Verb::Signal(to, signal), _) => Action::Signal(to, Signal { by: options.by.clone(), ..signal }),
        // A rollback's target is in the store, so the caller looks that up and makes the action.
        (Verb::Rollback(_), _) => Action::Await,
        (Verb::Cancel, _) => Action::Cancel,
        (Verb::Withdraw(prefix), _) => Action::Withdraw { prefix },
        (Verb::Retry, _) => Action::Retry,
        (Verb::Uninstall, _) => Action::Uninstall,
    }
}

/// A request that `declares` gives all the values that there are, as `ensure` does.
pub(super) fn request(
    action: Action,
    declares: bool,
    options: &RequestOptions,
    fingerprint: Option<String>,
) -> Request {
    let permissions = permissions(&action, declares, options.permissions);
    let adoption = match permissions.adopt {
        // New values must be applied now, or they would take a later request by surprise.
        true if options.redeploy || permissions.regenerate => Adoption::BeforeDeploy,
        true => Adoption::InsteadOfDeploy,
        false => Adoption::No,
    };
    let key = options.key.clone();
    Request {
        key,
        fingerprint,
        by: options.by.clone(),
        force: options.force,
        now: options.now,
        permissions,
        adoption,
        manager: options.manager.clone(),
        ..Request::by_user(action)
    }
}

/// A request that changes nothing, and so only stores its key and waits.
pub(super) fn only_the_key(options: &RequestOptions, fingerprint: Option<String>) -> Request {
    Request { key: options.key.clone(), fingerprint, ..Request::by_user(Action::Await) }
}

/// Those of the given permissions that mean something to the action. The others must not be stored,
/// where later work could come upon them.
fn permissions(action: &Action, declares: bool, given: Permissions) -> Permissions {
    let installs = matches!(action, Action::Install { .. });
    let changes = installs || matches!(action, Action::Change { .. });
    let uninstalls = matches!(action, Action::Uninstall);
    let removes = uninstalls
        || matches!(action, Action::Change { prune: true, .. } | Action::Rollback { prune: true, .. });
    let adopt = given.adopt && installs;
    Permissions {
        take_ownership: given.take_ownership,
        adopt,
        purge: given.purge && removes,
        skip_cleanup: given.skip_cleanup && removes,
        keep_objects: given.keep_objects && uninstalls,
        // A declaration is repeated at every reconcile, and must not make new passwords each time. It adopts
        // only once.
        regenerate: given.regenerate && changes && (!declares || adopt),
    }
}
