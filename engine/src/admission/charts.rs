//! What admission does for a chart: it renders it against the cluster, and looks for a Helm release of its name.

use std::sync::Arc;

use phaseline_plans::chart::record::Record;
use phaseline_plans::chart::{Chart, Release, Subject, inherit, settings, values};
use phaseline_plans::chart_wants::ChartInputs;
use phaseline_plans::instance::{Action, Adoption, Instance, Obligation, Request, Work};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::{DEPLOY, ROLLBACK, UPGRADE};
use phaseline_plans::sealed::Seal;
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
    let Some(history) = history else { return Ok(()) };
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
    check_is_the_same(chart, &record, in_plain, request.permissions.regenerate)?;

    // An instance may have had the release before, and have handed it back.
    let earlier = predecessor::find(cluster, id, true, &[]).await?.generated.map(|generated| generated.seed);
    let seed =
        earlier.unwrap_or_else(|| Seed::new(scheduler.toolbox.clock.entropy(id).secret, scheduler.now()));
    let seed = Seed { inherited: Arc::default(), ..seed };
    let subject = Subject { id, values: &record.values, seed: &seed };
    let mut release = record.release(scheduler.now());
    survey::describe(cluster, &mut release).await?;
    let unfit =
        |problems| Refusal::invalid("the chart does not render with the release's values", problems).into();
    let release = match survey::render(cluster, chart, subject, release, Vec::new()).await {
        Ok(release) => release,
        Err(Unrendered::Chart(problems)) => return Err(unfit(problems)),
        Err(Unrendered::Cluster(error)) => return Err(error.into()),
    };
    let inherited = heavy(|| inherit::find(chart, subject, &release, &record)).map_err(unfit)?;
    let inherited = Arc::new(Inherited { helm_revision: Some(record.revision), ..inherited });
    if !edit.exhaustive {
        let mut kept = record.values;
        if !Seal::all_in(edit.set.values()).is_empty() {
            values::overlay(&mut kept, given);
        }
        edit.set = settings::as_request(kept);
    }
    request.inherited = Some(Generated { seed: Seed { inherited, ..seed }, pipes: Default::default() });
    request.adoption = Adoption::InsteadOfDeploy;
    Ok(())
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
    let objection = if chart.metadata.name != *chart_name || chart.metadata.version != *chart_version {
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
