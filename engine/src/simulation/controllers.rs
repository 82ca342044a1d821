//! The simulated controllers and node. Each does just enough for the engine to meet the states
//! that it meets on Kubernetes, a StatefulSet stuck on a broken pod included.

use phaseline_plans::names::{ObjectRef, items, text};
use phaseline_plans::package::digest;
use serde_json::{Value, json};

use super::script::{Outcome, PodStart};
use super::world::{Key, World, key, key_of};
use crate::base::cluster::Scope;
use crate::base::json::{is_terminating, label, name, number, set, take, uid};
use crate::base::pods::{self, REVISION, TEMPLATE_HASH, is_ready};

/// The storage class of a claim that names none. It allows expansion, and is in no list.
pub(super) const DEFAULT_CLASS: &str = "simulated";

fn beside(object: &Value, api_version: &str, kind: &str, name: &str) -> ObjectRef {
    ObjectRef::new(api_version, kind, Some(text(object, "/metadata/namespace")), name)
}

fn condition(kind: &str, holds: bool) -> Value {
    json!([{"type": kind, "status": if holds { "True" } else { "False" }}])
}

/// Every claim has its volume at once, and at the size that it asks for.
fn bound(claim: &Value) -> Value {
    json!({"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]})
}

fn revision(workload: &Value) -> String {
    digest([workload["spec"]["template"].to_string()])[..5].to_owned()
}

/// The revision of the first template, or of the last one that has rolled out.
fn settled_revision(workload: &Value, has_rolled_out: bool) -> String {
    match text(workload, "/status/currentRevision") {
        earlier if !has_rolled_out && !earlier.is_empty() => earlier.to_owned(),
        _ => revision(workload),
    }
}

fn is_current(pod: &Value, workload: &Value) -> bool {
    label(pod, REVISION) == Some(&revision(workload))
}

impl World {
    pub(super) fn reconcile(&mut self, key: &Key) {
        let Some(mut object) = self.get(key).cloned() else { return };
        let status = match (&*key.1.group, &*key.1.kind) {
            ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") => self.roll_at_once(&object),
            ("apps", "StatefulSet") => self.roll_in_order(&object),
            ("batch", "Job") => self.run_job(&object),
            ("apiextensions.k8s.io", _) => json!({"conditions": condition("Established", true)}),
            ("", "Namespace") => json!({"phase": "Active"}),
            ("", "PersistentVolumeClaim") => bound(&object),
            ("", "Service") if object["spec"]["type"] == "LoadBalancer" => {
                json!({"loadBalancer": {"ingress": [{"hostname": "simulated.invalid"}]}})
            }
            _ => return,
        };
        set(&mut object, "", "status", status);
        let object = self.store(object);
        self.expire(&object);
    }

    /// Deletes a finished Job whose time to live is zero. One with any other stays.
    fn expire(&mut self, job: &Value) {
        let is_finished = !items(job, "/status/conditions").is_empty();
        if job["spec"]["ttlSecondsAfterFinished"] == 0 && is_finished && !is_terminating(job) {
            _ = self.delete(&ObjectRef::of(job), uid(job), None);
        }
    }

    /// Removes what goes with an object that has gone, and lets a pod's controller replace it.
    pub(super) fn collect_after(&mut self, gone: &Value) {
        let (_, its) = key_of(gone);
        let defined = (text(gone, "/spec/group"), text(gone, "/spec/names/kind"));
        let going: Vec<_> = match (&*its.group, &*its.kind) {
            ("", "Pod") => return self.wake_owner(gone),
            ("", "Namespace") => {
                self.keys().filter(|(namespace, _)| *namespace == its.name).cloned().collect()
            }
            ("apiextensions.k8s.io", _) => {
                self.keys().filter(|(_, key)| (&*key.group, &*key.kind) == defined).cloned().collect()
            }
            _ => self.pods_of(gone).iter().map(key_of).collect(),
        };
        for key in going.iter() {
            self.remove(key);
        }
    }

    /// Takes a workload's name off its pods, so that they outlast it and its successor can adopt them.
    pub(super) fn orphan_pods(&mut self, workload: &Value) {
        for mut pod in self.pods_of(workload) {
            take(&mut pod, "/metadata", "ownerReferences");
            self.store(pod);
        }
    }

    pub(super) fn start_pod(&mut self, key: &Key, its_uid: &str) {
        let start = self.pod_starts.remove(its_uid);
        let pod = self.get(key).filter(|pod| uid(pod) == its_uid).cloned();
        let Some((mut pod, PodStart { outcome, message, .. })) = pod.zip(start) else { return };
        if !message.is_empty() {
            self.messages.insert(its_uid.to_owned(), message);
        }
        let is_a_hook = pod["metadata"]["annotations"]["helm.sh/hook"].is_string();
        let runs_to_an_end = is_a_hook || text(&pod, "/metadata/ownerReferences/0/kind") == "Job";
        let (phase, state) = match outcome {
            Outcome::Fail if runs_to_an_end || pod["spec"]["restartPolicy"] == "Never" => {
                ("Failed", json!({"terminated": {"exitCode": 1}}))
            }
            Outcome::Fail => ("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}})),
            Outcome::NeverMounted => ("Pending", json!({"waiting": {"reason": "ContainerCreating"}})),
            Outcome::Ready if runs_to_an_end => ("Succeeded", json!({"terminated": {"exitCode": 0}})),
            Outcome::Ready | Outcome::NeverReady => ("Running", json!({"running": {}})),
        };
        let has_written = outcome == Outcome::Fail && self.messages.contains_key(its_uid);
        let last_state = if has_written { json!({"terminated": {"exitCode": 1}}) } else { json!({}) };
        let containers: Vec<_> = items(&pod, "/spec/containers")
            .iter()
            .map(|c| json!({"name": c["name"], "state": state, "lastState": last_state}))
            .collect();
        let ready = condition("Ready", outcome == Outcome::Ready && !runs_to_an_end);
        set(
            &mut pod,
            "",
            "status",
            json!({"phase": phase, "conditions": ready, "containerStatuses": containers}),
        );
        let pod = self.store(pod);
        self.wake_owner(&pod);
    }

    fn wake_owner(&mut self, pod: &Value) {
        for owner in items(pod, "/metadata/ownerReferences") {
            self.reconcile(&key(&beside(
                pod,
                text(owner, "/apiVersion"),
                text(owner, "/kind"),
                text(owner, "/name"),
            )));
        }
    }

    fn pods_of(&self, workload: &Value) -> Vec<Value> {
        let named =
            self.within(&Scope::of(&beside(workload, "v1", "Pod", "")), &format!("{}-", name(workload)));
        named.filter(|pod| pods::belongs_to(pod, workload)).cloned().collect()
    }

    /// The workload's pod of that name, made now if it is missing.
    fn pod(&mut self, workload: &Value, suffix: &str) -> Value {
        let at = beside(workload, "v1", "Pod", &format!("{}-{suffix}", name(workload)));
        let template = &workload["spec"]["template"];
        let owner = json!({"apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": name(workload), "uid": uid(workload)});
        if let Some(mut pod) = self.get(&key(&at)).cloned() {
            if items(&pod, "/metadata/ownerReferences").is_empty() {
                set(&mut pod, "/metadata", "ownerReferences", json!([owner]));
                return self.store(pod);
            }
            return pod;
        }
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": {
            "name": at.name, "namespace": at.namespace, "ownerReferences": [owner],
            "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"].as_object().cloned().unwrap_or_default(),
        }});
        for key in [REVISION, TEMPLATE_HASH] {
            set(&mut pod, "/metadata/labels", key, revision(workload));
        }
        self.store(pod)
    }

    fn rollout_status(&self, workload: &Value) -> Value {
        let pods = self.pods_of(workload);
        let ready = pods.iter().filter(|pod| is_ready(pod)).count();
        let updated = pods.iter().filter(|pod| is_current(pod, workload)).count();
        let seen = &workload["metadata"]["generation"];
        match text(workload, "/kind") {
            "DaemonSet" => {
                let available = pods.iter().filter(|pod| is_ready(pod) && is_current(pod, workload)).count();
                json!({"observedGeneration": seen, "desiredNumberScheduled": 1, "updatedNumberScheduled": updated, "numberAvailable": available})
            }
            _ => json!({
                "observedGeneration": seen, "replicas": pods.len(), "updatedReplicas": updated, "readyReplicas": ready,
                "availableReplicas": ready, "updateRevision": revision(workload),
                "currentRevision": settled_revision(workload, updated == pods.len() && ready == updated),
            }),
        }
    }

    /// Starts all new pods, and removes the old ones when those are ready.
    fn roll_at_once(&mut self, workload: &Value) -> Value {
        let replicas = number(workload, "/spec/replicas").unwrap_or(1);
        let revision = revision(workload);
        let wanted: Vec<_> =
            (0..replicas).map(|index| self.pod(workload, &format!("{revision}-{index}"))).collect();
        let done = wanted.iter().all(is_ready);
        for pod in self.pods_of(workload).iter().filter(|pod| wanted.iter().all(|new| name(new) != name(pod)))
        {
            if done || !is_ready(pod) {
                self.remove(&key_of(pod));
            }
        }
        self.rollout_status(workload)
    }

    /// Starts pods from the first and replaces them from the last, each only when all others are ready.
    fn roll_in_order(&mut self, workload: &Value) -> Value {
        let replicas = number(workload, "/spec/replicas").unwrap_or(1);
        // The pods that an earlier StatefulSet of its name has left are adopted all at once.
        for ordinal in 0..replicas {
            let at = beside(workload, "v1", "Pod", &format!("{}-{ordinal}", name(workload)));
            if self.get(&key(&at)).is_some() {
                self.pod(workload, &ordinal.to_string());
            }
        }
        let mut wanted = Vec::new();
        for ordinal in 0..replicas {
            self.make_claims(workload, ordinal);
            wanted.push(self.pod(workload, &ordinal.to_string()));
            if workload["spec"]["podManagementPolicy"] != "Parallel" && !wanted.last().is_some_and(is_ready) {
                break;
            }
        }
        if wanted.iter().all(is_ready) {
            let surplus = self.pods_of(workload).into_iter().filter(|pod| !wanted.contains(pod));
            for pod in surplus {
                self.remove(&key_of(&pod));
            }
            let rolls = |ordinal| {
                ordinal as i64 >= pods::partition(workload)
                    && workload["spec"]["updateStrategy"]["type"] != "OnDelete"
            };
            if let Some(ordinal) =
                wanted.iter().rposition(|pod| !is_current(pod, workload)).filter(|&ordinal| rolls(ordinal))
            {
                self.remove(&key_of(&wanted[ordinal]));
                self.pod(workload, &ordinal.to_string());
            }
        }
        self.rollout_status(workload)
    }

    fn make_claims(&mut self, workload: &Value, ordinal: i64) {
        for template in items(workload, "/spec/volumeClaimTemplates") {
            let at = beside(
                workload,
                "v1",
                "PersistentVolumeClaim",
                &format!("{}-{}-{ordinal}", name(template), name(workload)),
            );
            if self.get(&key(&at)).is_none() {
                let labels = template["metadata"]["labels"].as_object().cloned().unwrap_or_default();
                let mut metadata = json!({"name": at.name, "namespace": at.namespace, "labels": labels});
                if let Some(annotations) = template["metadata"].get("annotations") {
                    metadata["annotations"] = annotations.clone();
                }
                if text(workload, "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete" {
                    let owner = json!({"kind": "StatefulSet", "name": name(workload), "uid": workload["metadata"]["uid"]});
                    metadata["ownerReferences"] = json!([owner]);
                }
                let mut claim = json!({"apiVersion": "v1", "kind": at.kind, "metadata": metadata, "spec": template["spec"]});
                if claim["spec"]["storageClassName"].is_null() {
                    set(&mut claim, "/spec", "storageClassName", DEFAULT_CLASS);
                }
                claim["status"] = bound(&claim);
                self.store(claim);
            }
        }
    }

    fn run_job(&mut self, job: &Value) -> Value {
        if !items(job, "/status/conditions").is_empty() {
            return job["status"].clone();
        }
        match text(&self.pod(job, "0"), "/status/phase") {
            "Succeeded" => json!({"conditions": condition("Complete", true)}),
            "Failed" => {
                json!({"conditions": [{"type": "Failed", "status": "True", "message": "Job has reached the specified backoff limit"}]})
            }
            _ => json!({"active": 1}),
        }
    }
}
