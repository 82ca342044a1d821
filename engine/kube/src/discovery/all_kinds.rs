//! Every kind that the server has, in every version, as a chart's `.Capabilities` show them.

use futures::future::try_join_all;
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList};
use phaseline::cluster::Served;
use serde_json::Value;

use super::{all_versions, resources};
use crate::errors::Fault;
use crate::transport;

type Kinds = Vec<(String, Served)>;

/// It always asks, because another instance may just have brought a CRD. That takes two requests. A server that has
/// no aggregated discovery takes one for each API version.
pub async fn served_kinds(client: &kube::Client) -> Result<Kinds, Fault> {
    let ask = |path| transport::get_as(client, path, ACCEPT_AGGREGATED_DISCOVERY_V2);
    let (core, groups) = futures::try_join!(ask("/api"), ask("/apis"))?;
    let mut found = Found::default();
    if !found.add(core) || !found.add(groups) {
        return of_versions(client, &all_versions(client).await?).await;
    }
    found.kinds.extend(of_versions(client, &found.stale_versions).await?);
    Ok(found.kinds)
}

/// An extension server that is down has no kinds, as for Helm. Otherwise a chart could not be upgraded in order to
/// mend that very server.
async fn of_versions(client: &kube::Client, api_versions: &[String]) -> Result<Kinds, Fault> {
    let ask = async |api_version: &String| {
        let kinds = match resources(client, api_version).await {
            Err(Fault::Answer { code: 503, .. }) => return Ok(Kinds::new()),
            answer => answer?.into_iter(),
        };
        Ok::<_, Fault>(kinds.map(|(kind, it)| (kind, Served::new(api_version, it.namespaced))).collect())
    };
    Ok(try_join_all(api_versions.iter().map(ask)).await?.concat())
}

#[derive(Default)]
struct Found {
    kinds: Kinds,
    /// The server could not renew what it knows of these API versions.
    stale_versions: Vec<String>,
}

impl Found {
    /// It gives `false` if the document is not one of aggregated discovery.
    fn add(&mut self, document: Value) -> bool {
        if document["kind"] != "APIGroupDiscoveryList" {
            return false;
        }
        let Ok(list) = serde_json::from_value::<APIGroupDiscoveryList>(document) else { return false };
        for group in list.items {
            let name = group.metadata.and_then(|metadata| metadata.name).filter(|name| !name.is_empty());
            let prefix = name.map(|name| format!("{name}/")).unwrap_or_default();
            for version in group.versions {
                let api_version = format!("{prefix}{}", version.version.unwrap_or_default());
                if version.freshness.as_deref() == Some("Stale") {
                    self.stale_versions.push(api_version);
                    continue;
                }
                for resource in version.resources {
                    // A resource that has only subresources has no kind.
                    let kind = resource.response_kind.and_then(|it| it.kind).filter(|kind| !kind.is_empty());
                    let is_namespaced = resource.scope.as_deref() == Some("Namespaced");
                    self.kinds.extend(kind.map(|kind| (kind, Served::new(&api_version, is_namespaced))));
                }
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn kinds_of(server: fn(&str) -> (u16, Value)) -> Vec<String> {
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| async move {
            let (status, body) = server(request.uri().path());
            let body = kube::client::Body::from(body.to_string().into_bytes());
            http::Response::builder().status(status).body(body)
        });
        let kinds = served_kinds(&kube::Client::new(service, "default")).await.unwrap();
        kinds.iter().map(|(kind, it)| format!("{} {kind} {}", it.api_version, it.namespaced)).collect()
    }

    fn aggregated(groups: Value) -> (u16, Value) {
        (200, json!({"kind": "APIGroupDiscoveryList", "items": groups}))
    }

    fn one_version(resource: &str, kind: &str) -> (u16, Value) {
        (200, json!({"resources": [{"name": resource, "kind": kind, "namespaced": true}]}))
    }

    #[tokio::test]
    async fn only_stale_versions_are_asked_for_by_themselves() {
        let server = |path: &str| {
            let stale = |group| {
                let resources = json!([{"responseKind": {"kind": "Old"}, "scope": "Cluster"}]);
                let versions = json!([{"version": "v1", "freshness": "Stale", "resources": resources}]);
                json!({"metadata": {"name": group}, "versions": versions})
            };
            match path {
                "/api" => aggregated(json!([{"metadata": {}, "versions": [{"version": "v1", "resources": [
                    {"responseKind": {"kind": "Pod"}, "scope": "Namespaced"},
                    {"responseKind": {"kind": "Node"}, "scope": "Cluster"},
                    {"responseKind": {"kind": ""}},
                ]}]}])),
                "/apis" => aggregated(json!([stale("down.io"), stale("back.io")])),
                "/apis/down.io/v1" => (503, json!({})),
                "/apis/back.io/v1" => one_version("news", "New"),
                _ => (500, json!({})),
            }
        };
        assert_eq!(kinds_of(server).await, ["v1 Pod true", "v1 Node false", "back.io/v1 New true"]);
    }

    #[tokio::test]
    async fn an_older_server_is_asked_for_each_version() {
        let server = |path: &str| match path {
            "/api" => (200, json!({"kind": "APIVersions"})),
            "/apis" => (200, json!({"groups": [{"versions": [{"groupVersion": "batch/v1"}]}]})),
            "/api/v1" => one_version("pods", "Pod"),
            "/apis/batch/v1" => one_version("jobs", "Job"),
            _ => (500, json!({})),
        };
        assert_eq!(kinds_of(server).await, ["v1 Pod true", "batch/v1 Job true"]);
    }
}
