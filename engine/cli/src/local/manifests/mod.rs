//! What runs the controller in a cluster.

mod common;
mod rights;
mod workload;

use serde_json::{Value, json};

use crate::args::{Global, Manifests, SYSTEM_NAMESPACE};
use crate::output::Printer;

/// One controller, whose objects all bear its name.
struct Installation<'a> {
    name: String,
    namespace: &'a str,
    shard: Option<String>,
    options: &'a Manifests,
}

impl Installation<'_> {
    fn metadata(&self) -> Value {
        json!({"name": self.name, "namespace": self.namespace})
    }

    /// For objects that have no namespace, or are in those of others.
    fn name_in_the_cluster(&self) -> String {
        format!("{}.{}", self.name, self.namespace)
    }
}

pub fn all(global: &Global, options: &Manifests, printer: &Printer) -> Vec<Value> {
    let shard = global.storage.shard_for(Some(&options.share));
    if let Some(shard) = &shard
        && global.storage.shard.is_none()
    {
        printer.warn(&format!(
            "this controller is named after its namespaces and selector, so other ones would make a second controller; \
             add --shard {shard} to keep this one when they change"
        ));
    }
    let installation = Installation {
        name: shard.as_ref().map_or("phaseline".into(), |shard| format!("phaseline-{shard}")),
        namespace: global.namespace.as_deref().unwrap_or(SYSTEM_NAMESPACE),
        shard,
        options,
    };
    let mut objects = if options.no_common { Vec::new() } else { common::objects(installation.namespace) };
    objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": installation.metadata()}));
    objects.extend(rights::all(&installation));
    objects.extend(workload::all(&installation, global));
    if !options.no_common {
        objects.extend(common::guard(&installation));
    }
    objects
}
