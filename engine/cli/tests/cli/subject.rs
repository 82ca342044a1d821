//! One instance of a small package, which a test writes as a list of steps and then changes.

use std::cell::Cell;
use std::ops::Deref;

use serde_json::Value;

use crate::user::{Ran, Running, User};

/// The instance is called `it`. In a manifest, `$NS` stands for its namespace.
pub struct Subject {
    pub user: User,
    /// How many versions of the package have been written.
    versions: Cell<u32>,
}

impl Subject {
    pub fn on_the_bed() -> Self {
        Self::of(User::on_the_bed())
    }

    pub fn on_the_node() -> Self {
        Self::of(User::on_the_node())
    }

    fn of(user: User) -> Self {
        user.kubectl(&format!("create namespace {}", user.namespace()));
        Self { user, versions: Cell::new(0) }
    }

    /// Writes a package into `folder`. Each of the `steps` is a template to apply, or a task's `kind` and `spec`.
    pub fn write_package(&self, folder: &str, steps: &[&str]) {
        let mut tasks = String::new();
        let mut plan = Vec::new();
        for (number, step) in steps.iter().enumerate() {
            if step.starts_with("kind: ") && step.contains("spec: {") && !step.contains("apiVersion") {
                tasks += &format!("  - {{name: t{number}, {step}}}\n");
            } else {
                self.write(
                    &format!("{folder}/templates/{number}.yaml"),
                    step.replace("$NS", self.namespace()),
                );
                tasks +=
                    &format!("  - {{name: t{number}, kind: Apply, spec: {{resources: [{number}.yaml]}}}}\n");
            }
            plan.push(format!("{{name: s{number}, tasks: [t{number}]}}"));
        }
        let head = format!("name: {folder}\noperatorVersion: 1.0.{}", self.versions.get());
        let plans = format!("{{deploy: {{phases: [{{name: main, steps: [{}]}}]}}}}", plan.join(", "));
        self.write(&format!("{folder}/operator.yaml"), format!("{head}\ntasks:\n{tasks}plans: {plans}\n"));
    }

    /// Installs the first version of the package, or upgrades to a later one.
    pub fn start_deploying(&self, steps: &[&str], options: &str) -> Running {
        let verb = if self.versions.get() == 0 { "install" } else { "upgrade" };
        self.versions.set(self.versions.get() + 1);
        self.write_package("p", steps);
        self.start(&format!("{verb} ./p --instance it {options}"))
    }

    #[track_caller]
    pub fn deploys(&self, steps: &[&str]) -> Ran {
        self.start_deploying(steps, "--timeout 3m").exits(0)
    }

    /// Gives all that the command has said.
    #[track_caller]
    pub fn fails_to_deploy(&self, steps: &[&str]) -> String {
        self.start_deploying(steps, "--timeout 3m").exits(1).err
    }

    /// Waits until the command has said this, and gives all that it has said. It must not have succeeded.
    #[track_caller]
    pub fn waits_saying(&self, steps: &[&str], text: &str) -> String {
        let ran = self.start_deploying(steps, "--timeout 3m").until(text).signal("INT").exits(130);
        ran.err
    }

    /// An object such as `deployment/web`.
    #[track_caller]
    pub fn object(&self, object: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {object} -o json"))).unwrap()
    }

    /// The field at a JSON pointer, or null.
    #[track_caller]
    pub fn field(&self, object: &str, pointer: &str) -> Value {
        self.object(object).pointer(pointer).cloned().unwrap_or_default()
    }

    pub fn has(&self, object: &str) -> bool {
        !self.kubectl(&format!("get {object} --ignore-not-found -o name")).is_empty()
    }

    /// Applies a merge patch, as somebody might by hand. No string in it may have a space.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) {
        self.kubectl(&format!("patch {object} --type=merge -p {patch}"));
    }

    /// Each drifted object's name and drift.
    #[track_caller]
    pub fn drift(&self) -> Vec<String> {
        let drifts = self.json("get objects it --drift");
        let describe = |drift: &Value| format!("{} {}", drift["name"], drift["drift"]).replace('"', "");
        drifts.as_array().unwrap().iter().map(describe).collect()
    }

    /// Makes a service account with only these rights, and gives a subject in the same namespace that uses it.
    /// A right is verbs and resources, such as `get,patch configmaps`.
    pub fn restricted_to(&self, rights: &[&str]) -> Self {
        self.kubectl("create serviceaccount deployer");
        for (number, right) in rights.iter().enumerate() {
            let (verbs, resources) = right.split_once(' ').unwrap();
            self.kubectl(&format!("create role r{number} --verb={verbs} --resource={resources}"));
            let account = format!("{}:deployer", self.namespace());
            self.kubectl(&format!(
                "create rolebinding r{number} --role=r{number} --serviceaccount={account}"
            ));
        }
        let mut config: Value =
            serde_json::from_str(&self.kubectl("config view --raw --minify -o json")).unwrap();
        config["users"][0]["user"] =
            serde_json::json!({"token": self.kubectl("create token deployer").trim()});
        let mut user = User::new();
        user.write("kubeconfig", config.to_string());
        user.options.clone_from(&self.options);
        user.options[1] = user.path("kubeconfig").display().to_string();
        Self { user, versions: Cell::new(0) }
    }
}

impl Deref for Subject {
    type Target = User;

    fn deref(&self) -> &User {
        &self.user
    }
}

impl Drop for Subject {
    /// Its pods must not go on using the node. A restricted user cannot do this, and need not.
    fn drop(&mut self) {
        let delete = ["delete", "namespace", self.namespace(), "--wait=false"];
        _ = std::process::Command::new("kubectl")
            .args(&self.options)
            .args(delete)
            .env("HOME", self.path(""))
            .output();
    }
}

#[track_caller]
pub fn says(text: &str, expected: &[&str]) {
    for part in expected {
        assert!(text.contains(part), "it does not say {part:?}:\n{text}");
    }
}

/// A workload called `web`. `spec` adds to its spec, and `pod` is the spec of its pods.
pub fn workload(kind: &str, spec: &str, pod: &str) -> String {
    let template = format!("{{metadata: {{labels: {{app: web}} }}, spec: {{ {pod} }} }}");
    let spec = format!("{{selector: {{matchLabels: {{app: web}} }}, template: {template}, {spec} }}");
    format!("{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: web}}, spec: {spec} }}")
}

/// A Job called `work`, which is not repeated if it fails.
pub fn job(spec: &str, pod: &str) -> String {
    let spec = format!("{{backoffLimit: 0, template: {{spec: {{restartPolicy: Never, {pod} }} }}, {spec} }}");
    format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: work}}, spec: {spec} }}")
}

/// A ConfigMap whose presence shows that its step has run.
pub const AFTER: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: after}}";
