//! The request that a command stands for.

use std::path::Path;

use phaseline::request::{self, Decide};
use phaseline::{DriftPolicy, InstanceId, OnFailure, Request, Source, StepSize};
use phaseline_plans::package::is_url;

use crate::args::{
    AutoUpgrade, Change, Command, Decision, FailurePolicy, Of, OnDrift, Plan, Policies, Policy, Sweep,
    Upgrades, Values, Versions,
};
use crate::failure::Failure;
use crate::wire::Call;

pub fn of(call: &Call) -> Result<Request, Failure> {
    let request = of_command(&call.command, &call.namespace)?.now(call.command.is_for_now());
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
            policies,
            ..
        } => {
            let request = match instance {
                Some(name) if name.is_empty() => return Err(Failure::refused("--instance is empty")),
                Some(name) => Request::install(InstanceId::new(namespace, name), source(package)),
                None => Request::install_in(namespace, source(package)),
            };
            let request = starting_version.iter().fold(request, Request::starting_version);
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
            rollback.target().into_iter().fold(request, request::Rollback::to).into()
        }
        Command::Plan(Plan::Approve(decision)) => with_decision(Decide::approve(id(&decision.of)), decision),
        Command::Plan(Plan::Reject(decision)) => with_decision(Decide::reject(id(&decision.of)), decision),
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

fn with_decision(request: Decide, decision: &Decision) -> Request {
    let request = decision.step.iter().fold(request, Decide::step);
    let request = decision.run.into_iter().fold(request, Decide::run);
    decision.comment.iter().fold(request, Decide::comment).into()
}

fn with_policies(request: Request, policies: &Policies) -> Request {
    let request = policies.schedules.iter().fold(request, |request, (plan, timetable)| match plan.as_str() {
        "" => request.replace_schedules(true),
        plan => request.schedule(plan, timetable),
    });
    let request = policies.windows.iter().fold(request, Request::window);
    let request = policies.time_zone.iter().fold(request, Request::time_zone);
    let request = match policies.drift {
        None => request,
        Some(OnDrift::Ignore) => request.drift(DriftPolicy::Ignore),
        Some(OnDrift::Report) => request.drift(DriftPolicy::Report),
        Some(OnDrift::Repair) => request.drift(DriftPolicy::Repair),
    };
    match policies.on_failure {
        None => request,
        Some(FailurePolicy::Hold) => request.on_failure(OnFailure::Hold),
        Some(FailurePolicy::Rollback) => request.on_failure(OnFailure::Rollback),
    }
}

fn with_sweep(request: Request, sweep: &Sweep) -> Request {
    request.purge(sweep.purge).skip_cleanup(sweep.skip_cleanup)
}

fn with_change(request: Request, change: &Change) -> Request {
    let request = change.unset.iter().fold(with_values(request, &change.values), Request::unset);
    with_sweep(with_policies(request, &change.policies), &change.sweep)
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
