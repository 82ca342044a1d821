//! The request that a command stands for.

use std::path::Path;

use phaseline::request::{self, Decide};
use phaseline::{DriftPolicy, InstanceId, OnFailure, Request, Source, StepSize};
use phaseline_plans::package::is_url;

use crate::args::{
    AutoUpgrade, Change, Command, Decision, FailurePolicy, NamedInstance, OnDrift, Plan, Policies, Policy,
    Removal, Upgrades, Values, Versions,
};
use crate::failure::Failure;
use crate::wire::Call;

pub fn of(call: &Call) -> Result<Request, Failure> {
    let request = of_command(&call.command, &call.namespace)?.now(call.command.ignores_windows());
    Ok(match &call.user {
        Some(user) => request.by(user),
        None => request,
    })
}

fn of_command(command: &Command, namespace: &str) -> Result<Request, Failure> {
    let id = |of: &NamedInstance| InstanceId::new(namespace, &of.instance);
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
            policies,
            ..
        } => {
            let mut request = match instance {
                Some(name) if name.is_empty() => return Err(Failure::refused("--instance is empty")),
                Some(name) => Request::install(InstanceId::new(namespace, name), source(package)),
                None => Request::install_in(namespace, source(package)),
            };
            if let Some(version) = starting_version {
                request = request.starting_version(version);
            }
            with_policies(with_versions(with_values(request, values), versions), policies)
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
        Command::Rollback(rollback) => {
            let request = request::Rollback::new(id(&rollback.of))
                .force(rollback.force)
                .skip_undo(rollback.skip_undo)
                .prune(rollback.prune)
                .take_ownership(rollback.take_ownership);
            match rollback.target() {
                Some(revision) => request.to(revision).into(),
                None => request.into(),
            }
        }
        Command::Plan(Plan::Approve(decision)) => with_decision(Decide::approve(id(&decision.of)), decision),
        Command::Plan(Plan::Reject(decision)) => with_decision(Decide::reject(id(&decision.of)), decision),
        Command::Uninstall { of, force, keep_objects, removal, .. } => {
            with_removal(Request::uninstall(id(of)), removal).force(*force).keep_objects(*keep_objects)
        }
        Command::Plan(Plan::Trigger { of, name, force, take_ownership, values, .. }) => {
            with_values(Request::trigger(id(of), name), values).force(*force).take_ownership(*take_ownership)
        }
        Command::Plan(Plan::Cancel { of, force, .. }) => Request::cancel(id(of)).force(*force),
        Command::Plan(Plan::Retry { of, take_ownership, .. }) => {
            Request::retry(id(of)).take_ownership(*take_ownership)
        }
        Command::Policy(Policy::Set { of, versions, policies }) => {
            with_policies(with_versions(Request::set_policy(id(of)), versions), policies)
        }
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

fn with_decision(mut request: Decide, decision: &Decision) -> Request {
    if let Some(step) = &decision.step {
        request = request.step(step);
    }
    if let Some(run) = decision.run {
        request = request.run(run);
    }
    if let Some(comment) = &decision.comment {
        request = request.comment(comment);
    }
    request.into()
}

fn with_policies(mut request: Request, policies: &Policies) -> Request {
    for (plan, timetable) in &policies.schedules {
        // `--schedule ''` has no plan, and removes the schedules that the instance has.
        request =
            if plan.is_empty() { request.replace_schedules(true) } else { request.schedule(plan, timetable) };
    }
    for window in &policies.windows {
        request = request.window(window);
    }
    if let Some(zone) = &policies.time_zone {
        request = request.time_zone(zone);
    }
    if let Some(drift) = policies.drift {
        request = request.drift(match drift {
            OnDrift::Ignore => DriftPolicy::Ignore,
            OnDrift::Report => DriftPolicy::Report,
            OnDrift::Repair => DriftPolicy::Repair,
        });
    }
    if let Some(on_failure) = policies.on_failure {
        request = request.on_failure(match on_failure {
            FailurePolicy::Hold => OnFailure::Hold,
            FailurePolicy::Rollback => OnFailure::Rollback,
        });
    }
    request
}

fn with_removal(request: Request, removal: &Removal) -> Request {
    request.purge(removal.purge).skip_cleanup(removal.skip_cleanup)
}

fn with_change(request: Request, change: &Change) -> Request {
    let request = change.unset.iter().fold(with_values(request, &change.values), Request::unset);
    with_removal(with_policies(request, &change.policies), &change.removal)
        .force(change.force)
        .take_ownership(change.take_ownership)
        .prune(change.prune)
}

fn with_versions(mut request: Request, versions: &Versions) -> Request {
    for catalog in &versions.catalogs {
        request = request.catalog(catalog);
    }
    if let Some(range) = &versions.version {
        request = request.version(range);
    }
    if let Some(range) = &versions.app_version {
        request = request.app_version(range);
    }
    if let Some(channel) = &versions.channel {
        request = request.channel(channel);
    }
    if let Some(step) = versions.auto_upgrade {
        request = request.auto_upgrade(match step {
            AutoUpgrade::Never => None,
            AutoUpgrade::Patch => Some(StepSize::Patch),
            AutoUpgrade::Minor => Some(StepSize::Minor),
            AutoUpgrade::Major => Some(StepSize::Major),
        });
    }
    request
}
