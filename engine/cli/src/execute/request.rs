//! The request that a command stands for.

use std::path::Path;

use phaseline::{InstanceId, Request, Source, StepSize};
use phaseline_plans::package::is_url;

use crate::args::{AutoUpgrade, Change, Command, Of, Plan, Policy, Sweep, Upgrades, Values, Versions};
use crate::failure::Failure;
use crate::wire::Call;

pub fn of(call: &Call) -> Result<Request, Failure> {
    let request = of_command(&call.command, &call.namespace)?;
    Ok(match &call.user {
        Some(user) => request.by(user),
        None => request,
    })
}

fn of_command(command: &Command, namespace: &str) -> Result<Request, Failure> {
    let id = |of: &Of| InstanceId::new(namespace, &of.instance);
    Ok(match command {
        Command::Install {
            package,
            instance,
            starting_version,
            create_namespace,
            adopt,
            regenerate,
            take_ownership,
            values,
            versions,
            ..
        } => {
            let request = match instance {
                Some(name) if name.is_empty() => return Err(Failure::refused("--instance is empty")),
                Some(name) => Request::install(InstanceId::new(namespace, name), source(package)),
                None => Request::install_in(namespace, source(package)),
            };
            let request = starting_version.iter().fold(request, Request::starting_version);
            with_versions(with_values(request, values), versions)
                .create_namespace(*create_namespace)
                .adopt(*adopt)
                .redeploy(*adopt)
                .regenerate(*regenerate)
                .take_ownership(*take_ownership)
        }
        Command::Update { change, regenerate } => {
            with_change(Request::update(id(&change.of)), change).regenerate(*regenerate)
        }
        Command::Upgrade { package, change, allow_downgrade, ignore_edges, versions } => {
            let request = Request::upgrade(id(&change.of), package.as_deref().map(source));
            with_versions(with_change(request, change), versions)
                .allow_downgrade(*allow_downgrade)
                .ignore_edges(*ignore_edges)
        }
        Command::Uninstall { of, force, keep_objects, sweep, .. } => {
            with_sweep(Request::uninstall(id(of)), sweep).force(*force).keep_objects(*keep_objects)
        }
        Command::Plan(Plan::Trigger { of, name, force, take_ownership, values, .. }) => {
            with_values(Request::trigger(id(of), name), values).force(*force).take_ownership(*take_ownership)
        }
        Command::Plan(Plan::Cancel { of, force, .. }) => Request::cancel(id(of)).force(*force),
        Command::Plan(Plan::Retry { of, take_ownership, .. }) => {
            Request::retry(id(of)).take_ownership(*take_ownership)
        }
        Command::Policy(Policy::Set { of, versions }) => with_versions(Request::set_policy(id(of)), versions),
        Command::Upgrades(Upgrades::Approve { id, .. }) => Request::approve(id),
        _ => return Err(Failure::refused("this command makes no request")),
    })
}

fn source(package: &str) -> Source {
    match package {
        _ if is_url(package) => Source::Url(package.into()),
        _ if Path::new(package).is_absolute() => Source::Path(package.into()),
        _ => Source::Name(package.into()),
    }
}

fn with_values(request: Request, values: &Values) -> Request {
    values.merged.iter().fold(request, |request, (name, value)| request.set(name, value))
}

fn with_sweep(request: Request, sweep: &Sweep) -> Request {
    request.purge(sweep.purge).skip_cleanup(sweep.skip_cleanup)
}

fn with_change(request: Request, change: &Change) -> Request {
    let request = change.unset.iter().fold(with_values(request, &change.values), Request::unset);
    with_sweep(request, &change.sweep)
        .force(change.force)
        .take_ownership(change.take_ownership)
        .prune(change.prune)
}

fn with_versions(request: Request, versions: &Versions) -> Request {
    let request = versions.catalogs.iter().fold(request, Request::catalog);
    let request = versions.version.iter().fold(request, Request::version);
    let request = versions.app_version.iter().fold(request, Request::app_version);
    let request = versions.channel.iter().fold(request, Request::channel);
    let largest = versions.auto_upgrade.map(|step| match step {
        AutoUpgrade::Never => None,
        AutoUpgrade::Patch => Some(StepSize::Patch),
        AutoUpgrade::Minor => Some(StepSize::Minor),
        AutoUpgrade::Major => Some(StepSize::Major),
    });
    largest.into_iter().fold(request, Request::auto_upgrade)
}
