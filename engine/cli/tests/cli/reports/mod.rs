//! Faults that the users of Helm, Flux, Argo CD and kapp have reported, and others of the same kinds, on a
//! real API server. A test that follows one public report names it.

mod custom_resources;
mod fields;
mod health;
mod manifests;
mod refusals;
mod removals;

/// The spec of a pod, with `more` in its one container.
fn pod(more: &str) -> String {
    format!("containers: [{{name: main, image: app, {more} }}]")
}

/// A CRD for Widgets in a group of the namespace's own. Each version has a name and the schema of its spec.
fn definition(versions: &[(&str, &str)], has_status: bool) -> String {
    let subresources = if has_status { "{status: {} }" } else { "{}" };
    let version = |(name, spec): &(&str, &str)| {
        let schema = format!("{{type: object, properties: {{spec: {spec}, status: {ANYTHING} }} }}");
        let is_stored = *name == "v1";
        format!(
            "{{name: {name}, served: true, storage: {is_stored}, subresources: {subresources}, schema: {{openAPIV3Schema: {schema} }} }}"
        )
    };
    let versions: Vec<_> = versions.iter().map(version).collect();
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.$NS.test}},
          spec: {{group: $NS.test, scope: Namespaced, names: {{kind: Widget, plural: widgets}}, versions: [{}]}} }}",
        versions.join(", ")
    )
}

const ANYTHING: &str = "{type: object, x-kubernetes-preserve-unknown-fields: true}";

fn widget(version: &str, spec: &str) -> String {
    format!("{{apiVersion: $NS.test/{version}, kind: Widget, metadata: {{name: one}}, spec: {spec} }}")
}

/// What kubectl calls that Widget.
fn the_widget(subject: &crate::subject::Subject) -> String {
    format!("widgets.{}.test/one", subject.namespace())
}
