//! The objects of which generated packages are made. Each has a template for the engine, and beside
//! it the model's own account of what that template comes to.

use phaseline::ObjectRef;
use serde_json::Value;

pub const DEFINITIONS: &str = "apiextensions.k8s.io/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// A ConfigMap that holds `V` and the version.
    Values,
    /// A ConfigMap that holds `W`, whose trigger is the plan `tune`.
    Tuned,
    /// A Deployment that reads `Tuned`, the password of the root instance, and a stranger's Secret.
    Web,
    /// The same, with the major version in its name.
    VersionedWeb,
    /// The first content of `Note`. The task that applies the Deployment applies it too.
    Draft,
    /// A ConfigMap that holds `now`.
    Note,
    /// A ConfigMap with `now` in its name.
    Dated,
    /// A Job of `deploy`, `update` and `backup`.
    Job,
    /// A Job of `upgrade` alone, which renders the same in every version.
    Migration,
    /// A Job that removes itself as soon as it has finished.
    Brief,
    /// A RoleBinding whose role is named after `V`, so that a change replaces it.
    Grant,
    /// A Secret with a random value.
    Password,
    Claim,
    /// A StatefulSet, which makes a claim.
    Database,
    /// A ConfigMap that is annotated to be kept.
    Kept,
    /// A ConfigMap for a Toggle.
    Extra,
    /// A Namespace of the instance's own.
    Space,
    /// A CRD that is the same for all instances, which therefore share it.
    Definition,
    /// A ClusterRoleBinding that every instance wants with other subjects.
    Binding,
    /// A ConfigMap that every instance in the namespace wants for itself.
    Common,
}

/// What a template is rendered with.
pub struct Inputs<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub version: &'a str,
    pub v: &'a str,
    pub w: &'a str,
    /// In seconds since the Unix epoch.
    pub now: u64,
}

impl Part {
    pub fn file(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn is_web(self) -> bool {
        matches!(self, Self::Web | Self::VersionedWeb)
    }

    pub fn template(self) -> String {
        let head = |version: &str, kind: &str, name: &str| {
            format!("apiVersion: {version}\nkind: {kind}\nmetadata:\n  name: {name}\n")
        };
        let own = |version, kind, suffix: &str| head(version, kind, &format!("{{{{ .Name }}}}{suffix}"));
        let text = |text: &str| format!("data:\n  text: '{text}'");
        let config_map = |suffix, content| own("v1", "ConfigMap", suffix) + &text(content);
        let pod = |container: &str| format!("spec: {{containers: [{{name: c, {container} }}]}}");
        let job = |suffix, image| own("batch/v1", "Job", suffix) + "spec:\n template:\n  " + &pod(image);
        let selected =
            "spec:\n selector: {matchLabels: {a: b} }\n template:\n  metadata: {labels: {a: b} }\n  ";
        let web = "image: 'web:{{ .Params.V }}', envFrom: [{configMapRef: {name: '{{ .Name }}.w'} }, \
                   {secretRef: {name: '{{ trunc 1 .Name }}.password'} }, {secretRef: {name: rotated} }]";
        match self {
            Self::Values => config_map("", "{{ .Params.V }} {{ .OperatorVersion }}"),
            Self::Tuned => config_map(".w", "{{ .Params.W }}"),
            Self::Web => own("apps/v1", "Deployment", "") + selected + &pod(web),
            Self::VersionedWeb => {
                own("apps/v1", "Deployment", ".v{{ trunc 1 .OperatorVersion }}") + selected + &pod(web)
            }
            Self::Draft => config_map(".note", "draft"),
            Self::Note => config_map(".note", "{{ now | unixEpoch }}"),
            Self::Dated => config_map(".at-{{ now | unixEpoch }}", "dated"),
            Self::Job => job("", "image: 'job:{{ .Params.V }}'"),
            Self::Migration => job(".migration", "image: 'job:migration'"),
            Self::Brief => job(".brief", "image: 'job:brief'") + "\n ttlSecondsAfterFinished: 0",
            Self::Grant => own(RBAC, "RoleBinding", ".grant") + "roleRef: {name: '{{ .Params.V }}'}",
            Self::Password => own("v1", "Secret", ".password") + &text("{{ randAlphaNum 12 }}"),
            Self::Claim => own("v1", "PersistentVolumeClaim", ".data"),
            Self::Database => {
                let claims = "\n volumeClaimTemplates: [{metadata: {name: disk} }]";
                own("apps/v1", "StatefulSet", "-db") + selected + &pod("image: db") + claims
            }
            Self::Kept => {
                own("v1", "ConfigMap", ".kept")
                    + "  annotations: {phaseline.dev/keep: 'true'}\n"
                    + &text("kept")
            }
            Self::Extra => config_map(".extra", "extra"),
            Self::Space => head("v1", "Namespace", "{{ .Namespace }}-{{ .Name }}"),
            Self::Definition => {
                head(DEFINITIONS, "CustomResourceDefinition", "widgets.example.com")
                    + "spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, \
                       versions: [{name: v1, served: true}]}"
            }
            Self::Binding => {
                head(RBAC, "ClusterRoleBinding", "app") + "subjects:\n- name: {{ .Namespace }}-{{ .Name }}"
            }
            Self::Common => head("v1", "ConfigMap", "common") + &text("{{ .Name }}"),
        }
    }

    pub fn object(self, inputs: &Inputs) -> ObjectRef {
        let Inputs { namespace, name, version, now, .. } = *inputs;
        let own = |version, kind, suffix: &str| {
            ObjectRef::new(version, kind, Some(namespace), &format!("{name}{suffix}"))
        };
        match self {
            Self::Values => own("v1", "ConfigMap", ""),
            Self::Tuned => own("v1", "ConfigMap", ".w"),
            Self::Web => own("apps/v1", "Deployment", ""),
            Self::VersionedWeb => own("apps/v1", "Deployment", &format!(".v{}", &version[..1])),
            Self::Draft | Self::Note => own("v1", "ConfigMap", ".note"),
            Self::Dated => own("v1", "ConfigMap", &format!(".at-{now}")),
            Self::Job => own("batch/v1", "Job", ""),
            Self::Migration => own("batch/v1", "Job", ".migration"),
            Self::Brief => own("batch/v1", "Job", ".brief"),
            Self::Grant => own(RBAC, "RoleBinding", ".grant"),
            Self::Password => own("v1", "Secret", ".password"),
            Self::Claim => own("v1", "PersistentVolumeClaim", ".data"),
            Self::Database => own("apps/v1", "StatefulSet", "-db"),
            Self::Kept => own("v1", "ConfigMap", ".kept"),
            Self::Extra => own("v1", "ConfigMap", ".extra"),
            Self::Space => ObjectRef::new("v1", "Namespace", None, &format!("{namespace}-{name}")),
            Self::Definition => {
                ObjectRef::new(DEFINITIONS, "CustomResourceDefinition", None, "widgets.example.com")
            }
            Self::Binding => ObjectRef::new(RBAC, "ClusterRoleBinding", None, "app"),
            Self::Common => ObjectRef::new("v1", "ConfigMap", Some(namespace), "common"),
        }
    }

    /// What [`content`] gives for the object, once it has been applied.
    pub fn content(self, inputs: &Inputs) -> String {
        let Inputs { namespace, name, version, v, w, now } = *inputs;
        match self {
            Self::Values => format!("{v} {version}"),
            Self::Tuned => w.into(),
            Self::Web | Self::VersionedWeb => format!("web:{v}"),
            Self::Note => now.to_string(),
            Self::Job => format!("job:{v}"),
            Self::Migration => "job:migration".into(),
            Self::Brief => "job:brief".into(),
            Self::Grant => v.into(),
            Self::Database => "db".into(),
            Self::Binding => format!("{namespace}-{name}"),
            Self::Common => name.into(),
            Self::Draft | Self::Dated | Self::Kept | Self::Extra => self.file(),
            Self::Password | Self::Claim | Self::Space | Self::Definition => String::new(),
        }
    }
}

/// The one field that matters in an object. That of a Secret cannot be foreseen, and is left out.
pub fn content(live: &Value) -> &str {
    let field = match live["kind"].as_str() {
        Some("ConfigMap") => &live["data"]["text"],
        Some("RoleBinding") => &live["roleRef"]["name"],
        Some("ClusterRoleBinding") => &live["subjects"][0]["name"],
        _ => &live["spec"]["template"]["spec"]["containers"][0]["image"],
    };
    field.as_str().unwrap_or("")
}

/// The claim that the StatefulSet of [`Part::Database`] makes.
pub fn claim_of(database: &ObjectRef) -> ObjectRef {
    let name = format!("disk-{}-0", database.name);
    ObjectRef::new("v1", "PersistentVolumeClaim", database.namespace.as_deref(), &name)
}
