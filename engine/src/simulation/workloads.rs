//! What the simulated cluster does when a task reaches into a workload: a command, a call or an eviction.

use std::time::Duration;

use phaseline_plans::names::ObjectRef;
use serde_json::Value;

use super::world::{World, key};
use crate::base::cluster::{
    ClusterError, ClusterErrorKind, Command, Eviction, Executed, HttpRequest, HttpResponse, Scope,
};
use crate::base::json::{contains, name, number, uid};
use crate::base::pods::is_ready;

fn too_much(limit: usize) -> ClusterError {
    ClusterError::fatal(format!("it has given more than {limit} bytes"))
}

impl World {
    /// The scripted outcome, and how long it takes to come.
    pub(super) fn exec(
        &mut self,
        pod: &ObjectRef,
        command: &Command,
    ) -> Result<(Executed, Duration), ClusterError> {
        if self.get(&key(pod)).is_none_or(|live| live["status"]["phase"] != "Running") {
            return Err(ClusterError::new(ClusterErrorKind::MayClear, "the pod is not running"));
        }
        let (executed, delay) = self.script.command(&pod.name, &command.words.join(" "));
        if executed.stdout.len().max(executed.stderr.len()) > command.limit {
            return Err(too_much(command.limit));
        }
        Ok((executed, delay))
    }

    pub(super) fn call_service(
        &mut self,
        service: &ObjectRef,
        request: &HttpRequest,
    ) -> Result<(HttpResponse, Duration), ClusterError> {
        let missing = || ClusterError::new(ClusterErrorKind::MayClear, "the Service is not there");
        let selector = &self.get(&key(service)).ok_or_else(missing)?["spec"]["selector"];
        if !selector.is_null() && !self.pods_with(service, selector).any(is_ready) {
            return Err(ClusterError::outage(format!(
                "no endpoints available for service {:?}",
                service.name
            )));
        }
        let (response, delay) = self.script.response(&service.name, &request.method, &request.path);
        if response.body.len() > request.limit {
            return Err(too_much(request.limit));
        }
        Ok((response, delay))
    }

    pub(super) fn evict(&mut self, pod: &ObjectRef, its_uid: &str) -> Result<Eviction, ClusterError> {
        let Some(live) = self.get(&key(pod)).filter(|live| uid(live) == its_uid) else {
            return Ok(Eviction::Accepted);
        };
        let mut budgets =
            self.within(&Scope::new("policy/v1", "PodDisruptionBudget", pod.namespace.as_deref()), "");
        if let Some(budget) = budgets.find(|budget| is_ready(live) && self.forbids(budget, live)) {
            return Ok(Eviction::Blocked(format!(
                "the disruption budget {} allows no disruption",
                name(budget)
            )));
        }
        drop(budgets);
        self.delete(pod, its_uid, None).map(|()| Eviction::Accepted)
    }

    /// It knows `matchLabels` and whole numbers, and no percentages.
    fn forbids(&self, budget: &Value, pod: &Value) -> bool {
        let selector = &budget["spec"]["selector"]["matchLabels"];
        let covered: Vec<_> = self.pods_with(&ObjectRef::of(pod), selector).collect();
        let ready = covered.iter().filter(|pod| is_ready(pod)).count() as i64;
        let by_maximum =
            number(budget, "/spec/maxUnavailable").map(|most| (covered.len() as i64).saturating_sub(most));
        covered.contains(&pod)
            && number(budget, "/spec/minAvailable").or(by_maximum).is_some_and(|least| ready <= least)
    }

    fn pods_with<'a>(
        &'a self,
        neighbour: &ObjectRef,
        labels: &'a Value,
    ) -> impl Iterator<Item = &'a Value> + use<'a> {
        let pods = self.within(&Scope::new("v1", "Pod", neighbour.namespace.as_deref()), "");
        pods.filter(move |pod| contains(&pod["metadata"]["labels"], labels))
    }
}
