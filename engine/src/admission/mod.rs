//! Takes a request from the caller to the disk: resolve its packages, rehearse it on a copy of
//! the whole tree, store the packages, and hand it to the instance.

mod rehearse;
mod resolve;

use std::sync::Arc;

use phaseline_plans::instance::{self, Action, Instance, Origin};
use phaseline_plans::spec::{Edit, Tree};
use phaseline_plans::version::Version;

use self::rehearse::Rehearsal;
use self::resolve::Resolver;
use crate::catalog::Wanted;
use crate::error::{Error, Refusal, RefusalKind, refused};
use crate::receipt::Receipt;
use crate::request::{Options, Request, Source, Verb};
use crate::scheduler::{Answer, Scheduler, Submission, heavy};

pub(crate) async fn submit(
    scheduler: &Arc<Scheduler>,
    Request { mut id, verb, options }: Request,
) -> Result<Receipt, Error> {
    let source = match &verb {
        Verb::Install(source) => Some((source.clone(), Vec::new())),
        Verb::Upgrade(source) => {
            let found = scheduler
                .snapshot(&id)
                .await?
                .ok_or_else(|| refused(instance::Refusal::NotFound(id.clone())))?;
            if let Some(parent) = found.head.parent() {
                return Err(
                    refused(instance::Refusal::IsChild { name: id.name, parent: parent.to_owned() }).into()
                );
            }
            let by_name = || Source::Name(found.head.spec.operator().name.clone());
            Some((source.clone().unwrap_or_else(by_name), found.head.catalogs.clone()))
        }
        Verb::Update | Verb::Trigger(_) | Verb::Cancel | Verb::Retry | Verb::Uninstall => None,
    };
    let remembered = source.as_ref().map(|(_, catalogs)| catalogs).filter(|_| options.catalogs.is_empty());
    let mut resolver = Resolver::new(&scheduler.settings, remembered.unwrap_or(&options.catalogs));
    let wanted = Wanted { version: options.version.as_deref(), app_version: options.app_version.as_deref() };
    let tree = source.as_ref().map(|(source, _)| heavy(|| resolver.root(source, &wanted))).transpose()?;
    if let Some(tree) = &tree {
        check_kubernetes(scheduler, tree).await?;
        if id.name.is_empty() {
            id.name = format!("{}-instance", tree.operator.name);
        }
    }

    let cancels = matches!(verb, Verb::Cancel);
    let (key, force, take_ownership) = (options.key.clone(), options.force, options.take_ownership);
    let request = instance::Request {
        action: action(verb, tree.clone(), &options),
        origin: Origin::User,
        key,
        force,
        take_ownership,
    };
    loop {
        let _no_gc = scheduler.packages.read().await;
        let before: Option<Instance> = scheduler.snapshot(&id).await?;
        let mut rehearsal = Rehearsal::new(scheduler, &resolver);
        rehearsal.request(&id, before.clone(), &request).await?;
        if let Some(tree) = &tree {
            rehearsal.family(&id, tree, options.allow_downgrade).await?;
            scheduler.repository.keep(tree).await?;
        }
        let checked = Some(before.map(|instance| instance.head.spec.clone()));
        let submission = Submission { request: request.clone(), checked, drive: !options.deferred };
        match scheduler.admit(&id, submission).await? {
            Answer::Accepted(accepted) => {
                let mut receipt = Receipt::new(scheduler, accepted, options.deferred && !cancels);
                receipt.warnings = resolver.warnings().to_vec();
                return Ok(receipt);
            }
            Answer::Refused(refusal) => return Err(refused(refusal).into()),
            // Another request got in between, so what was rehearsed is not what would happen.
            Answer::Stale => {}
        }
    }
}

fn action(verb: Verb, tree: Option<Arc<Tree>>, options: &Options) -> Action {
    let edit = Edit { set: options.values.clone(), unset: options.unset.clone(), exhaustive: false };
    let Options { catalogs, create_namespace, allow_downgrade, sweep, .. } = options.clone();
    match (verb, tree) {
        (Verb::Install(_), Some(tree)) => Action::Install { tree, edit, catalogs, create_namespace },
        (Verb::Install(_) | Verb::Update | Verb::Upgrade(_), tree) => {
            Action::Change { tree, edit, catalogs, allow_downgrade, prune: options.prune.then_some(sweep) }
        }
        (Verb::Trigger(plan), _) => Action::Trigger { plan, values: edit.set },
        (Verb::Cancel, _) => Action::Cancel,
        (Verb::Retry, _) => Action::Retry,
        (Verb::Uninstall, _) => Action::Uninstall(sweep),
    }
}

async fn check_kubernetes(scheduler: &Scheduler, tree: &Tree) -> Result<(), Error> {
    let Some(cluster) = &scheduler.settings.cluster else { return Ok(()) };
    let actual = Version::new(&cluster.version().await?);
    for operator in tree.operators() {
        if let Some(minimum) = operator.kubernetes_version.as_ref().filter(|minimum| actual.is_below(minimum))
        {
            let message = format!(
                "{} needs Kubernetes {minimum} or later, and the cluster runs {actual}",
                operator.describe()
            );
            return Err(Refusal::new(RefusalKind::Other, message).into());
        }
    }
    Ok(())
}
