//! A user of the real node, who can look into containers, and who leaves no pods running.

use std::ops::Deref;
use std::process::{Command, Output};
use std::sync::Mutex;

use serde_json::Value;

use crate::user::{User, eventually};

pub struct Tenant(User);

impl Tenant {
    /// Has a new namespace, which is deleted when the tenant is dropped.
    pub fn new() -> Self {
        Self::of(User::on_the_node())
    }

    /// Creates the user's namespace, which is deleted when the tenant is dropped.
    pub fn of(user: User) -> Self {
        user.kubectl(&format!("create namespace {}", user.namespace()));
        Self(user)
    }

    /// Applies manifests that hold the controller's definitions, and waits until those are served.
    pub fn apply_with_definitions(&self, manifests: &str) {
        // Two tests that create the same definitions at once would conflict.
        static APPLYING: Mutex<()> = Mutex::new(());
        {
            let _only_one = APPLYING.lock();
            self.apply(manifests);
        }
        for resource in ["operators.kudo.dev", "operatorversions.kudo.dev", "instances.kudo.dev"] {
            self.comes_to_know(resource);
        }
    }

    /// Runs a command that waits for plans. It fails, and does not hang, if a pod never starts.
    #[track_caller]
    pub fn completes(&self, line: &str) -> String {
        self.ok(&format!("{line} --timeout 4m"))
    }

    /// What a shell script prints in a pod, such as `db-0` or `deployment/web`. It must succeed.
    #[track_caller]
    pub fn exec(&self, pod: &str, script: &str) -> String {
        let output = self.try_exec(pod, script);
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn try_exec(&self, pod: &str, script: &str) -> Output {
        self.try_kubectl(&["exec", pod, "--", "sh", "-c", script])
    }

    /// Waits until a script prints this. A Service's name, for one, may resolve later than its pod is ready.
    #[track_caller]
    pub fn comes_to_print(&self, pod: &str, script: &str, expected: &str) {
        eventually(|| String::from_utf8(self.try_exec(pod, script).stdout).unwrap(), expected);
    }

    /// The objects that `kubectl get` lists for these arguments.
    #[track_caller]
    pub fn list(&self, arguments: &str) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.kubectl(&format!("get {arguments} -o json"))).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn ready_replicas(&self, deployment: &str) -> String {
        self.kubectl(&format!("get deployment {deployment} -o jsonpath={{.status.readyReplicas}}"))
    }

    /// Waits until the API server serves a custom resource, such as `instances.kudo.dev`.
    #[track_caller]
    pub fn comes_to_know(&self, resource: &str) {
        eventually(|| self.try_kubectl(&["get", resource]).status.success(), true);
    }

    #[track_caller]
    pub fn comes_to_have_no_workloads(&self) {
        eventually(|| self.kubectl("get deployments,statefulsets,jobs,services,pods -o name"), "");
    }

    fn try_kubectl(&self, arguments: &[&str]) -> Output {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(&self.options).arg("--cache-dir").arg(self.path("kube"));
        kubectl.args(arguments).output().unwrap()
    }
}

impl Deref for Tenant {
    type Target = User;

    fn deref(&self) -> &User {
        &self.0
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let evidence = self.try_kubectl(&["get", "pods,events"]);
            eprintln!("{}", String::from_utf8_lossy(&evidence.stdout));
        }
        self.try_kubectl(&["delete", "namespace", self.namespace(), "--wait=false"]);
    }
}
