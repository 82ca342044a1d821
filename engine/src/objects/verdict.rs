//! Judges an object that we have written. Its health alone is not enough, because a status may be
//! missing, or may be from before the write.

use std::time::Duration;

use phaseline_plans::names::{ObjectKey, items, text};
use serde_json::Value;

use super::health::{Health, custom};
use super::{Awaited, Owner, kinds};
use crate::base::json::{condition, label, number};
use crate::base::pods::{self, CRASH_LOOP};

/// How long a controller is given to write a new object's first status.
const TIME_FOR_A_FIRST_STATUS: Duration = Duration::from_secs(10);
/// How long it is given to revise a status that does not say of which generation it is.
const TIME_TO_REVISE: Duration = Duration::from_secs(5);
/// Kueue starts the suspended Jobs that have this label.
const QUEUE: &str = "kueue.x-k8s.io/queue-name";

pub enum Verdict {
    Healthy,
    /// The wait is over though the object is not known to work, and this says why.
    Excused(String),
    /// If `until` is given, the verdict changes once the wait has lasted that long.
    Waiting {
        why: String,
        until: Option<Duration>,
    },
    Failed(String),
}

/// `live` is the object as it is now, after a wait of `elapsed`.
pub fn judge(owner: &Owner, awaited: &Awaited, live: &Value, elapsed: Duration) -> Verdict {
    let health = owner.health(live);
    if let Some(until) = time_to_outdate(owner, awaited, live, &health).filter(|until| elapsed < *until) {
        let why = match health {
            Health::Failed(why) => format!("it gets time to recover from an earlier failure: {why}"),
            _ => "its status may be from before this change".into(),
        };
        return Verdict::Waiting { why, until: Some(until) };
    }
    match health {
        Health::Healthy if awaited.must_finish && is_a_running_pod(live) => {
            Verdict::Waiting { why: "it has not finished".into(), until: None }
        }
        Health::Waiting(why) if awaited.must_finish => Verdict::Waiting { why, until: None },
        Health::Healthy if awaited.expects_status && !custom::has_status(live) => without_a_status(elapsed),
        Health::Healthy => caveat(awaited, live).map_or(Verdict::Healthy, Verdict::Excused),
        Health::Waiting(_) if is_kept_for_later(awaited, live) => {
            Verdict::Excused("the package has it suspended, so it has not run".into())
        }
        Health::Waiting(why) if owner.is_a_chart() && is_an_unclaimed_service(live) => {
            without_a_load_balancer(awaited, why, elapsed)
        }
        Health::Waiting(why) if owner.is_a_chart() && is_an_api_without_endpoints(live) => {
            without_endpoints(why, elapsed)
        }
        Health::Waiting(why) if awaited.must_not_crash && keeps_crashing(live) => Verdict::Failed(why),
        Health::Waiting(why) => Verdict::Waiting { why, until: None },
        Health::Failed(why) => Verdict::Failed(why),
    }
}

pub(super) fn is_a_running_pod(live: &Value) -> bool {
    kinds::is_pod(&ObjectKey::of(live))
        && !matches!(live["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

/// How long the object's status is not believed, if it may be from before our write.
fn time_to_outdate(owner: &Owner, awaited: &Awaited, live: &Value, health: &Health) -> Option<Duration> {
    let key = ObjectKey::of(live);
    let is_as_before = |kind| condition(live, kind) == condition(&awaited.live, kind);
    match health {
        Health::Waiting(_) => None,
        // Kubernetes keeps the failure until the rollout moves, even if its cause has been mended.
        Health::Failed(_) if kinds::rolls(&key) => {
            let seconds = number(live, "/spec/progressDeadlineSeconds").unwrap_or(600);
            let deadline = Duration::from_secs(seconds.unsigned_abs().min(u32::MAX.into()));
            let is_late =
                condition(live, "Progressing").is_some_and(|progress| progress["status"] == "False");
            (is_as_before("Progressing") && (is_late || is_as_before("ReplicaFailure"))).then_some(deadline)
        }
        // The old container stays ready while it is stopped.
        Health::Healthy if kinds::is_pod(&key) && may_run_an_earlier_image(live) => {
            let seconds = number(live, "/spec/terminationGracePeriodSeconds").unwrap_or(30);
            Some(Duration::from_secs(seconds.unsigned_abs().min(u32::MAX.into())) + TIME_TO_REVISE)
        }
        _ if !awaited.has_new_spec || live["status"] != awaited.live["status"] => None,
        Health::Failed(_) if kinds::is_definition(&key) => Some(TIME_TO_REVISE),
        Health::Healthy if key.kind == "APIService" => Some(TIME_TO_REVISE),
        _ if !kinds::is_custom(&key) => None,
        _ if owner.has_a_health_rule(&key) => custom::is_undated(live).then_some(TIME_TO_REVISE),
        _ => custom::has_an_undated_verdict(live).then_some(TIME_TO_REVISE),
    }
}

/// The runtime may also report an image under another of its names, so this is no more than a doubt.
fn may_run_an_earlier_image(pod: &Value) -> bool {
    let is_reported = |container: &Value| {
        let wanted = text(container, "/image");
        let status = pods::containers(pod).find(|status| status["name"] == container["name"]);
        let reported = status.map_or("", |status| text(status, "/image"));
        reported.ends_with(wanted) || reported.ends_with(&format!("{wanted}:latest"))
    };
    number(pod, "/metadata/generation") > Some(1) && !items(pod, "/spec/containers").iter().all(is_reported)
}

/// What a healthy workload leaves undone, where its package may not expect that.
fn caveat(awaited: &Awaited, live: &Value) -> Option<String> {
    let partition = pods::partition(live);
    let is_anothers = partition > 0 && awaited.spec["updateStrategy"]["rollingUpdate"]["partition"].is_null();
    let is_behind = number(live, "/status/updatedReplicas") < number(live, "/status/replicas");
    (is_anothers && is_behind && !awaited.spec.is_null()).then(|| {
        format!("somebody has set its partition to {partition}, so the pods below that are not updated")
    })
}

/// Gives a controller time to take the object up, and then ends the wait, since there may be no such controller.
fn excused_after_a_while(elapsed: Duration, why: String, excuse: String) -> Verdict {
    if elapsed < TIME_FOR_A_FIRST_STATUS {
        Verdict::Waiting { why, until: Some(TIME_FOR_A_FIRST_STATUS) }
    } else {
        Verdict::Excused(excuse)
    }
}

/// Many kinds can have a status and have no controller that writes one.
fn without_a_status(elapsed: Duration) -> Verdict {
    let seconds = TIME_FOR_A_FIRST_STATUS.as_secs();
    let excuse = format!("no controller gave it a status within {seconds} s, so its health is unknown");
    excused_after_a_while(elapsed, "it has no status yet".into(), excuse)
}

/// A controller that makes load balancers puts a finalizer on the Service first, or gives it an address at once.
fn is_an_unclaimed_service(live: &Value) -> bool {
    let key = ObjectKey::of(live);
    key.kind == "Service" && !kinds::is_custom(&key) && items(live, "/metadata/finalizers").is_empty()
}

/// Many charts ask for a load balancer by default, and Helm installs them on clusters that have none.
fn without_a_load_balancer(awaited: &Awaited, why: String, elapsed: Duration) -> Verdict {
    let excuse = format!("{why}, and no controller has begun to make one");
    if awaited.has_new_spec { excused_after_a_while(elapsed, why, excuse) } else { Verdict::Excused(excuse) }
}

/// A Service whose pods are missing or unready has an empty EndpointSlice, and the APIService then gives another reason.
fn is_an_api_without_endpoints(live: &Value) -> bool {
    live["kind"] == "APIService"
        && condition(live, "Available").is_some_and(|it| it["reason"] == "EndpointsNotFound")
}

/// No wait would help on a cluster that publishes no endpoints, and Helm does not look at an APIService at all.
fn without_endpoints(why: String, elapsed: Duration) -> Verdict {
    let excuse = "no controller publishes endpoints for its Service, so it is not available";
    excused_after_a_while(elapsed, why, excuse.into())
}

fn is_kept_for_later(awaited: &Awaited, live: &Value) -> bool {
    kinds::is_job(&ObjectKey::of(live))
        && awaited.spec["suspend"] == true
        && live["spec"]["suspend"] == true
        && label(live, QUEUE).is_none()
}

/// The kubelet restarts a container at once after its first failure, so this means that it has failed twice.
fn keeps_crashing(pod: &Value) -> bool {
    pods::containers(pod).any(|container| {
        let has_failed_again = container["restartCount"].as_i64() > Some(0)
            && number(container, "/state/terminated/exitCode").is_some_and(|code| code != 0);
        has_failed_again || pods::waiting_reason(container) == CRASH_LOOP
    })
}

/// Whether the pod waits for an image that the `workload` names and that no registry could have.
pub fn has_a_malformed_image(pod: &Value, workload: &Value) -> bool {
    let spec = workload.pointer("/spec/template/spec").unwrap_or(&workload["spec"]);
    let wanted = ["initContainers", "containers"].into_iter().filter_map(|list| spec[list].as_array());
    let wanted: Vec<_> = wanted.flatten().map(|container| text(container, "/image")).collect();
    pods::containers(pod).any(|container| {
        pods::waiting_reason(container) == "InvalidImageName" && wanted.contains(&text(container, "/image"))
    })
}
