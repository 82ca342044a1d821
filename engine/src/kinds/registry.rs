//! The task kinds that an embedder has registered.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use phaseline_plans::compile::CustomKinds;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::task_kind::{Method, Working, call};
use super::{TaskContext, TaskError, TaskKind};

/// A [`TaskKind`] that takes its spec as it is stored.
pub(super) trait Registered: Send + Sync {
    fn check(&self, spec: &Value) -> Result<(), String>;
    fn call<'a>(&'a self, spec: &'a Value, context: &'a TaskContext, method: Method) -> Working<'a>;
}

impl<K: TaskKind<Spec: DeserializeOwned>> Registered for K {
    fn check(&self, spec: &Value) -> Result<(), String> {
        K::Spec::deserialize(spec).map(drop).map_err(|error| error.to_string())
    }

    fn call<'a>(&'a self, spec: &'a Value, context: &'a TaskContext, method: Method) -> Working<'a> {
        async move { call(self, &K::Spec::deserialize(spec).map_err(TaskError::fatal)?, context, method).await }
            .boxed()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Kinds(BTreeMap<String, Arc<dyn Registered>>);

impl Kinds {
    pub fn register(&mut self, name: String, kind: impl TaskKind<Spec: DeserializeOwned>) {
        self.0.insert(name, Arc::new(kind));
    }

    pub(super) fn get(&self, name: &str) -> Option<&dyn Registered> {
        Some(&**self.0.get(name)?)
    }
}

impl CustomKinds for Kinds {
    fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    fn check(&self, kind: &str, spec: &Value) -> Option<Result<(), String>> {
        Some(self.0.get(kind)?.check(spec))
    }
}
