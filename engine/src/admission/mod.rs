//! Takes a request from the caller to the disk: choose its version, resolve its packages, rehearse
//! it on a copy of the whole tree, store the packages, and hand it to the instance.

mod choose;
mod ensure;
mod options;
mod record;
mod rehearse;
mod resolve;

use std::sync::Arc;

use phaseline_plans::instance::{self, Action, Instance, Origin};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::{Edit, Tree};
use phaseline_plans::version::{PolicyEdit, Range};

use self::choose::Choice;
pub(crate) use self::options::{Leeway, Options};
pub(crate) use self::record::{Move, Setback, cluster_version, record, rehearse};
pub(crate) use self::resolve::{Brief, Resolver, compiled};
use crate::error::{Error, Refusal, RefusalKind, refused};
use crate::receipt::Receipt;
use crate::request::{self, Request, Verb};
use crate::scheduler::{Scheduler, heavy};
use crate::upgrades;

const MAX_VALUE_BYTES: usize = 4 << 20;

pub(crate) async fn submit(
    scheduler: &Arc<Scheduler>,
    Request { mut id, verb, options }: Request,
) -> Result<Receipt, Error> {
    if options.values.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_VALUE_BYTES {
        let message = format!("the values of one request may have {} MiB at most", MAX_VALUE_BYTES >> 20);
        return Err(Refusal::new(RefusalKind::Other, message).into());
    }
    let (mut resolver, policy) = (Resolver::new(&scheduler.settings), policy_edit(&options)?);
    resolver.catalogs.offer(&options.offered);
    // The ordinary reconcile, in which nothing has changed, need not even compile.
    if let Verb::Ensure(source) = &verb
        && let Some(instance) = scheduler.snapshot(&id).await?
        && heavy(|| ensure::is_met(&instance, source, &policy, &options))
    {
        return Receipt::of_convergence(scheduler, &instance, options.deferred).await;
    }
    let declares = matches!(verb, Verb::Ensure(_));
    let given = match &verb {
        Verb::Approve(proposal) => return upgrades::approve(scheduler, proposal, &options).await,
        Verb::Install(source) | Verb::Ensure(source) | Verb::Upgrade(Some(source)) => {
            Some(heavy(|| choose::wanted(&mut resolver, source))?)
        }
        _ => None,
    };
    if let Some((name, _)) = given.as_ref().filter(|_| id.name.is_empty() && matches!(verb, Verb::Install(_)))
    {
        id.name = format!("{name}-instance");
    }
    let mut ruled_out = Vec::new();
    let mut receipt = loop {
        let before = scheduler.snapshot(&id).await?;
        let verb = match &verb {
            Verb::Ensure(source) => heavy(|| ensure::verb(before.as_ref(), source, &policy)),
            verb => verb.clone(),
        };
        let choice = Choice {
            scheduler,
            id: &id,
            options: &options,
            policy: &policy,
            given: given.clone(),
            ruled_out: &ruled_out,
        };
        let tree = match &verb {
            Verb::Install(_) => Some(choice.tree(&mut resolver, None).await?),
            Verb::Upgrade(_) => Some(choice.tree(&mut resolver, Some(root(&id, before.as_ref())?)).await?),
            Verb::SetPolicy => {
                choice.check_policy(&mut resolver, root(&id, before.as_ref())?).map(|()| None)?
            }
            _ => None,
        };
        let request = instance::Request {
            action: action(verb.clone(), tree.clone(), policy.clone(), declares, &options),
            origin: Origin::User,
            key: options.key.clone(),
            force: options.force,
            take_ownership: options.take_ownership,
            adopt: options.adopt,
        };
        match record(scheduler, &resolver, vec![Move { id: id.clone(), before, request }], options.deferred)
            .await
        {
            Ok(mut receipts) => break receipts.pop().ok_or(Error::Stopped)?,
            Err(Setback::Error(error)) => return Err(error),
            // Another request got in between, so what was rehearsed is not what would happen.
            Err(Setback::Overtaken) => {}
            // What a version's children require shows only once they are resolved.
            Err(Setback::Relations(refusal)) => match tree.filter(|_| !matches!(given, Some((_, Some(_))))) {
                Some(tree) => ruled_out.push((tree.operator.listing.clone(), refusal)),
                None => return Err(refusal.into()),
            },
        }
    };
    if matches!(verb, Verb::SetPolicy) {
        upgrades::reconsider(scheduler, &mut resolver, &id).await?;
    }
    receipt.warnings = resolver.catalogs.warnings;
    Ok(receipt)
}

/// The instance, which must exist and be nobody's child.
fn root<'a>(id: &InstanceId, instance: Option<&'a Instance>) -> Result<&'a Instance, Refusal> {
    let instance = instance.ok_or_else(|| refused(instance::Refusal::NotFound(id.clone())))?;
    match instance.head.parent() {
        Some(parent) => {
            Err(refused(instance::Refusal::IsChild { name: id.name.clone(), parent: parent.to_owned() }))
        }
        None => Ok(instance),
    }
}

fn range(text: &str) -> Result<Range, Refusal> {
    Range::parse(text).map_err(|why| Refusal::new(RefusalKind::Other, why))
}

fn policy_edit(options: &request::Options) -> Result<PolicyEdit, Refusal> {
    let [version, app_version, channel] = [&options.version, &options.app_version, &options.channel]
        .map(|given| given.as_deref().map(|text| Some(text).filter(|text| !text.is_empty())));
    Ok(PolicyEdit {
        version: version.map(|text| text.map(range).transpose()).transpose()?,
        app_version: app_version.map(|text| text.map(Range::parse_or_literal)),
        channel: channel.map(|text| text.map(str::to_owned)),
        auto_upgrade: options.auto_upgrade,
    })
}

fn action(
    verb: Verb,
    tree: Option<Arc<Tree>>,
    policy: PolicyEdit,
    declares: bool,
    options: &request::Options,
) -> Action {
    let edit = Edit { set: options.values.clone(), unset: options.unset.clone(), exhaustive: declares };
    let request::Options { catalogs, create_namespace, allow_downgrade, sweep, prune, .. } = options.clone();
    let change = |tree, edit, catalogs, policy, prune: bool| Action::Change {
        tree,
        edit,
        catalogs,
        allow_downgrade,
        prune: prune.then_some(sweep),
        policy,
        after: None,
    };
    match (verb, tree) {
        (Verb::Install(_), Some(tree)) => Action::Install { tree, edit, catalogs, policy, create_namespace },
        (Verb::Install(_) | Verb::Ensure(_) | Verb::Upgrade(_) | Verb::Approve(_), tree) => {
            change(tree, edit, catalogs, policy, prune)
        }
        (Verb::Update, _) if declares => change(None, edit, catalogs, policy, prune),
        (Verb::Update, _) => change(None, edit, Vec::new(), PolicyEdit::default(), prune),
        (Verb::SetPolicy, _) => change(None, Edit::default(), catalogs, policy, false),
        (Verb::Trigger(plan), _) => Action::Trigger { plan, values: edit.set },
        (Verb::Cancel, _) => Action::Cancel,
        (Verb::Withdraw(prefix), _) => Action::Withdraw { prefix },
        (Verb::Retry, _) => Action::Retry,
        (Verb::Uninstall, _) => Action::Uninstall(sweep),
    }
}
