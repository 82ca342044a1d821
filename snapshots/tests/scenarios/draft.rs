//! Small packages, written in a few lines.

use std::collections::BTreeMap;

use phaseline::{Package, Source};

#[derive(Clone)]
pub struct Draft {
    head: String,
    parameters: BTreeMap<usize, String>,
    tasks: BTreeMap<String, String>,
    plans: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
}

pub fn draft(name: &str, version: &str) -> Draft {
    let head = format!("name: {name}\noperatorVersion: {version}\n");
    let empty = Draft {
        head,
        parameters: BTreeMap::new(),
        tasks: BTreeMap::new(),
        plans: BTreeMap::new(),
        files: BTreeMap::new(),
    };
    empty.task("nothing", "Dummy", "done: true")
}

impl Draft {
    /// Adds lines to the top of `operator.yaml`.
    pub fn with(mut self, lines: &str) -> Self {
        self.head += &format!("{lines}\n");
        self
    }

    pub fn param(mut self, name: &str, rest: &str) -> Self {
        self.parameters.insert(self.parameters.len(), format!("- {{name: {name}, {rest}}}\n"));
        self
    }

    pub fn file(mut self, name: &str, text: &str) -> Self {
        self.files.insert(format!("templates/{name}"), text.into());
        self
    }

    pub fn task(self, name: &str, kind: &str, spec: &str) -> Self {
        self.task_with(name, kind, spec, "")
    }

    /// `keys` stand beside the task's `spec`.
    pub fn task_with(mut self, name: &str, kind: &str, spec: &str, keys: &str) -> Self {
        let comma = if keys.is_empty() { "" } else { ", " };
        self.tasks.insert(
            name.into(),
            format!("- {{name: {name}, kind: {kind}, spec: {{{spec}}}{comma}{keys}}}\n"),
        );
        self
    }

    pub fn apply(self, name: &str, manifests: &[&str]) -> Self {
        self.file(name, &manifests.join("\n---\n")).task(name, "Apply", &format!("resources: [{name}]"))
    }

    /// A task that makes the child `PARENT-NAME` from the package `name`.
    pub fn child(self, name: &str, version: &str, values: &str) -> Self {
        self.file(name, values).task(
            name,
            "KudoOperator",
            &format!("package: {name}, operatorVersion: {version}, parameterFile: {name}"),
        )
    }

    /// Serial steps apart by spaces; the tasks of one step joined by `+`.
    pub fn plan(self, name: &str, steps: &str) -> Self {
        let steps: Vec<_> = steps
            .split(' ')
            .map(|step| format!("{{name: {step}, tasks: [{}]}}", step.replace('+', ", ")))
            .collect();
        self.plan_as(name, &format!("phases: [{{name: main, steps: [{}]}}]", steps.join(", ")))
    }

    /// `deploy`, `update` and `upgrade`, all alike.
    pub fn plans(self, steps: &str) -> Self {
        self.plan("deploy", steps).plan("update", steps).plan("upgrade", steps)
    }

    pub fn plan_as(mut self, name: &str, yaml: &str) -> Self {
        self.plans.insert(name.into(), format!("  {name}: {{{yaml}}}\n"));
        self
    }

    pub fn build(mut self) -> Package {
        let (tasks, plans): (String, String) =
            (self.tasks.into_values().collect(), self.plans.into_values().collect());
        self.files.insert("operator.yaml".into(), format!("{}tasks:\n{tasks}plans:\n{plans}", self.head));
        self.files.insert(
            "params.yaml".into(),
            format!("parameters:\n{}", self.parameters.into_values().collect::<String>()),
        );
        Package::from_files(self.files)
    }
}

impl From<Draft> for Source {
    fn from(draft: Draft) -> Self {
        draft.build().into()
    }
}

/// Names are prefixed with the instance's. `$NAME` stands for a parameter.
pub fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    let mut parts = rest.split('$');
    let mut rest = parts.next().unwrap().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_uppercase() && c != '_').unwrap_or(part.len());
        rest += &format!("{{{{ .Params.{} }}}}{}", &part[..end], &part[end..]);
    }
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {{{{ .Name }}}}-{name}\n{rest}")
}

pub fn config_map(name: &str, value: &str) -> String {
    object("v1", "ConfigMap", name, &format!("data: {{value: '{value}'}}"))
}

/// `more` goes into the spec, and `container` into the container.
pub fn workload(kind: &str, name: &str, container: &str, more: &str) -> String {
    let labels = format!("{{app: '{{{{ .Name }}}}-{name}'}}");
    let template =
        format!("{{metadata: {{labels: {labels} }}, spec: {{containers: [{{name: main, {container} }}]}} }}");
    object(
        "apps/v1",
        kind,
        name,
        &format!("spec: {{selector: {{matchLabels: {labels} }}, template: {template}, {more} }}"),
    )
}

pub fn deployment(name: &str, image: &str) -> String {
    workload("Deployment", name, &format!("image: '{image}'"), "")
}

pub fn job(name: &str, image: &str) -> String {
    let pod = format!("{{restartPolicy: Never, containers: [{{name: main, image: '{image}'}}]}}");
    object("batch/v1", "Job", name, &format!("spec: {{backoffLimit: 0, template: {{spec: {pod} }} }}"))
}

pub fn pipe_pod(image: &str) -> String {
    let init = format!("{{name: make, image: '{image}', volumeMounts: [{{name: out, mountPath: /tmp}}]}}");
    object(
        "v1",
        "Pod",
        "pipe",
        &format!("spec: {{volumes: [{{name: out, emptyDir: {{}} }}], initContainers: [{init}]}}"),
    )
}
