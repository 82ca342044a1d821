//! What admission does for a chart: it renders it against the cluster, and looks for a Helm release of its name.

use std::sync::Arc;

use phaseline_plans::chart::record::Record;
use phaseline_plans::chart::{Chart, Release, Subject, inherit, settings, values};
use phaseline_plans::chart_wants::ChartInputs;
use phaseline_plans::instance::{Action, Adoption, Instance, Obligation, Request, Work};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::{DEPLOY, ROLLBACK, UPGRADE};
use phaseline_plans::spec::Generated;
use phaseline_plans::template::{Inherited, Seed};
use serde_json::Value;

use crate::base::cluster::Cluster;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::sync::heavy;
use crate::objects::survey::{self, Unrendered};
use crate::objects::{helm, predecessor, unless_refused};
use crate::scheduler::Scheduler;

/// The release that a chart's plan would render with now, or its faults. It is `None` for other work.
///
/// A child's parent may have yet to bring what the chart looks for in the cluster. So of a child, only the
/// values and the syntax are checked. The same goes for a check that `is_provisional`.
pub(super) async fn rehearse(
    scheduler: &Scheduler,
    instance: &Instance,
    obligation: &Obligation,
    is_provisional: bool,
) -> Result<Option<Release>, Unrendered> {
    let revision = instance.revision_for(obligation);
    let spec = &revision.spec;
    let (Some(chart), Work::Plan(plan)) = (&spec.operator().chart, &obligation.work) else {
        return Ok(None);
    };
    if ![DEPLOY, UPGRADE, ROLLBACK].contains(&&**plan) {
        return Ok(None);
    }
    let id = &instance.head.id;
    let values = spec.chart_values().map_err(Unrendered::Chart)?;
    let subject = Subject { id, values: &values, seed: &spec.seed };
    let asks_the_cluster = instance.head.parent().is_none() && !is_provisional;
    let cluster = if asks_the_cluster { scheduler.cluster_of(instance) } else { None };
    let Some(cluster) = cluster.as_deref() else {
        heavy(|| chart.check(subject)).map_err(Unrendered::Chart)?;
        return Ok(None);
    };
    let mut release = instance.new_release(revision.number, plan == DEPLOY, scheduler.now());
    survey::describe(cluster, &mut release).await?;
    let mut outcome =
        survey::render(cluster, chart, subject, release.clone(), instance.earlier_lookups()).await;
    // The run applies the CRDs first. They can be large, so they are read here only if that may help.
    if outcome.is_err() {
        let definitions = heavy(|| chart.definitions(subject.values)).unwrap_or_default();
        if !definitions.is_empty() {
            for definition in definitions {
                release.learn(&definition.object);
            }
            outcome = survey::render(cluster, chart, subject, release, Vec::new()).await;
        }
    }
    let release = outcome?;
    heavy(|| ChartInputs { chart, id, spec, release: Some(&release) }.check()).map_err(Unrendered::Chart)?;
    chart.hand_over(subject, &release);
    Ok(Some(release))
}

/// The version of the chart that a Helm release has, if there is one and the chart has this name.
pub(super) async fn version_in_helm(
    cluster: &dyn Cluster,
    id: &InstanceId,
    chart: &str,
) -> Result<Option<String>, Error> {
    let Some(history) = unless_refused(helm::history(cluster, id, false).await)?.flatten() else {
        return Ok(None);
    };
    let record = history.nearest(cluster, id).await?;
    Ok((record.chart_name == chart).then_some(record.chart_version))
}

/// If Helm has a release of the new instance's name: refuses the install, or makes it take that release over.
pub(super) async fn check_for_a_helm_release(
    scheduler: &Scheduler,
    cluster: &dyn Cluster,
    id: &InstanceId,
    request: &mut Request,
) -> Result<(), Error> {
    let adopts = request.permissions.adopt;
    let Action::Install { tree, edit, .. } = &mut request.action else { return Ok(()) };
    let Some(chart) = &tree.operator.chart else { return Ok(()) };
    let history = helm::history(cluster, id, false).await;
    // An install needs no right to list Secrets, and each of its writes checks ownership anyway.
    let history = if adopts { history? } else { unless_refused(history)?.flatten() };
    let Some(history) = history else {
        if adopts && !request.permissions.take_ownership {
            let given = settings::given(&edit.set).unwrap_or_default();
            check_has_no_hidden_release(scheduler, cluster, id, chart, &given).await?;
        }
        return Ok(());
    };
    if !adopts {
        let message = format!(
            "Helm has a release {} in namespace {}; install --adopt takes it over",
            id.name, id.namespace
        );
        return if request.permissions.take_ownership {
            Ok(())
        } else {
            Err(refusal(RefusalKind::OwnedElsewhere, message))
        };
    }
    let record = history.nearest(cluster, id).await?;
    let given =
        settings::given(&edit.set).map_err(|error| refusal(RefusalKind::InvalidValues, error.to_string()))?;
    let mut in_plain = given.clone();
    let unsealed = in_plain.values_mut().try_for_each(|value| request.secret_texts.unseal_json(value));
    unsealed.map_err(|why| refusal(RefusalKind::NoSecret, why))?;
    // A declaration is all the values that there are, so it must not lack one that the release has.
    if edit.exhaustive && !changes_nothing(&in_plain, record.values.clone()) {
        let message =
            "the Helm release has values that are not declared; declare the same, and change them afterwards";
        return Err(refusal(RefusalKind::Other, message.into()));
    }
    check_is_the_same(chart, &record, in_plain.clone(), request.permissions.regenerate)?;

    // An instance may have had the release before, and have handed it back.
    let earlier = predecessor::find(cluster, id, true, &[]).await?.generated.map(|generated| generated.seed);
    let seed =
        earlier.unwrap_or_else(|| Seed::new(scheduler.toolbox.clock.entropy(id).secret, scheduler.now()));
    let seed = Seed { inherited: Arc::default(), ..seed };
    let mut release = record.release(scheduler.now());
    survey::describe(cluster, &mut release).await?;
    let unfit =
        |problems| Refusal::invalid("the chart does not render with the release's values", problems).into();
    let mut readings = readings_of(&record, &in_plain);
    if edit.exhaustive {
        readings.truncate(1);
    }
    let (mut kept, release) =
        match nearest_reading(cluster, chart, id, &seed, &release, &record, readings).await {
            Ok(nearest) => nearest,
            Err(Unrendered::Chart(problems)) => return Err(unfit(problems)),
            Err(Unrendered::Cluster(error)) => return Err(error.into()),
        };
    let subject = Subject { id, values: &kept, seed: &seed };
    let inherited = heavy(|| inherit::find(chart, subject, &release, &record)).map_err(unfit)?;
    let inherited = Arc::new(Inherited { helm_revision: Some(record.revision), ..inherited });
    if !edit.exhaustive {
        // A value from a Secret is stored as it was given, and not in plain.
        values::overlay(&mut kept, given);
        edit.set = settings::as_request(kept);
    }
    request.inherited = Some(Generated { seed: Seed { inherited, ..seed }, pipes: Default::default() });
    request.adoption = Adoption::InsteadOfDeploy;
    Ok(())
}

/// Without its record, an adoption would apply the chart over the release and lose the release's values.
async fn check_has_no_hidden_release(
    scheduler: &Scheduler,
    cluster: &dyn Cluster,
    id: &InstanceId,
    chart: &Chart,
    given: &values::Table,
) -> Result<(), Error> {
    let seed = Seed::new(String::new(), scheduler.now());
    let mut release = Release::offline(scheduler.now());
    survey::describe(cluster, &mut release).await?;
    // Only the names matter here. The rehearsal reports a chart that does not render.
    let rendering = heavy(|| chart.attempt(Subject { id, values: given, seed: &seed }, &release).outcome);
    let manifests: Vec<_> = rendering.unwrap_or_default().objects.into_iter().map(|it| it.object).collect();
    let Some(sign) = helm::sign_of_a_release(cluster, id, &manifests).await? else { return Ok(()) };
    let message = format!(
        "{sign} belongs to a Helm release {} that has no record in a Secret, so its values cannot be read; \
         to apply the chart over it, leave out --adopt, and give --take-ownership and every value of the release",
        id.name
    );
    Err(refusal(RefusalKind::Other, message))
}

/// The values that Helm may have rendered with. A whole number is an integer if it came by `--set`, and a float
/// if it came from a file. The record does not tell which, but a value that is given again does.
fn readings_of(record: &Record, given: &values::Table) -> Vec<values::Table> {
    let as_floats = record.values.clone();
    let as_integers =
        record.values.iter().map(|(key, value)| (key.clone(), values::for_reading(value))).collect();
    let mut readings = vec![as_floats, as_integers];
    for reading in &mut readings {
        values::overlay(reading, given.clone());
    }
    readings.dedup();
    readings
}

/// The first of the readings with which the chart renders most nearly as it did for Helm, and its release.
async fn nearest_reading(
    cluster: &dyn Cluster,
    chart: &Chart,
    id: &InstanceId,
    seed: &Seed,
    release: &Release,
    record: &Record,
    readings: Vec<values::Table>,
) -> Result<(values::Table, Release), Unrendered> {
    let mut rendered = Vec::new();
    let mut first_faults = None;
    for values in readings {
        let subject = Subject { id, values: &values, seed };
        match survey::render(cluster, chart, subject, release.clone(), Vec::new()).await {
            Ok(release) => {
                let differences = heavy(|| inherit::count_differences(chart, subject, &release, record));
                rendered.push((differences.map_err(Unrendered::Chart)?, values, release));
            }
            Err(Unrendered::Chart(problems)) => _ = first_faults.get_or_insert(problems),
            Err(error) => return Err(error),
        }
    }
    match rendered.into_iter().min_by_key(|(differences, ..)| *differences) {
        Some((_, values, release)) => Ok((values, release)),
        None => Err(Unrendered::Chart(first_faults.unwrap_or_default())),
    }
}

/// A request that has taken over a Helm release means the same when it is repeated, although Helm's records are gone.
pub(super) fn repeat_takeover(instance: &Instance, request: &mut Request) {
    let spec = instance.head.spec();
    if let Action::Install { edit, .. } = &mut request.action
        && request.permissions.adopt
        && spec.seed.inherited.helm_revision.is_some()
        && instance.head.revision.number == 1
    {
        let stored = settings::decode(&spec.values);
        if settings::given(&edit.set).is_ok_and(|given| changes_nothing(&stored, given)) {
            edit.set = settings::as_request(stored);
            request.adoption = Adoption::No;
        }
    }
}

/// Helm stores every number as a float, whichever flag it came by.
fn changes_nothing(stored: &values::Table, given: values::Table) -> bool {
    let mut wanted = stored.clone();
    values::overlay(&mut wanted, given);
    values::for_reading(&Value::Object(wanted)) == values::for_reading(&Value::Object(stored.clone()))
}

fn refusal(kind: RefusalKind, message: String) -> Error {
    Refusal::new(kind, message).into()
}

/// An adoption applies nothing. With another chart or other values, it would report success for what does not run.
fn check_is_the_same(
    chart: &Chart,
    record: &Record,
    given: values::Table,
    regenerates: bool,
) -> Result<(), Error> {
    let Record { chart_name, chart_version, revision, .. } = record;
    let objection = if chart.metadata.name != *chart_name || !record.is_of_version(&chart.metadata.version) {
        format!("has the chart {chart_name} {chart_version}; adopt it with that, and then upgrade")
    } else if let Some(file) = chart.first_template_unlike(record) {
        format!("was made from a chart with another {file}; adopt it with that chart, and then upgrade")
    } else if !changes_nothing(&record.values, given) {
        "has other values than those given; adopt it without values, and then update".to_owned()
    } else if regenerates {
        "keeps its generated values; adopt it, and then run update --regenerate".to_owned()
    } else {
        return Ok(());
    };
    Err(refusal(RefusalKind::Other, format!("revision {revision} of the Helm release {objection}")))
}
