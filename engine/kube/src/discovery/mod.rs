//! Which kinds the server has, asked for one API version at a time and remembered. That a kind is
//! missing is never remembered, since a CRD may bring it at any moment.

mod all_kinds;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use http::Method;
use phaseline::cluster::Served;
use serde_json::Value;
use tokio::sync::{Mutex, RwLock};

pub use self::all_kinds::served_kinds;
use crate::errors::Fault;
use crate::transport;

#[derive(Clone)]
pub struct Resource {
    pub plural: String,
    /// It has the subresource `status`.
    pub has_status: bool,
    namespaced: bool,
    listable: bool,
}

#[derive(Default)]
pub struct Discovery {
    /// By API version, and then by kind.
    known: RwLock<BTreeMap<String, BTreeMap<String, Resource>>>,
    /// For each API version, held while it is asked for, so that a burst of tasks asks once.
    asking: Mutex<BTreeMap<String, std::sync::Arc<Mutex<()>>>>,
    /// The server's version, and when it was last asked for.
    version: Mutex<Option<(String, Instant)>>,
}

pub fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// The list under `key` in a discovery document; empty if nothing is served there.
async fn listed(client: &kube::Client, path: &str, key: &str) -> Result<Vec<Value>, Fault> {
    match transport::send(client, Method::GET, path, None).await {
        Err(Fault::Answer { code: 404, .. }) => Ok(Vec::new()),
        document => Ok(document?[key].as_array().cloned().unwrap_or_default()),
    }
}

/// The kinds of one API version.
async fn resources(client: &kube::Client, api_version: &str) -> Result<BTreeMap<String, Resource>, Fault> {
    let mut kinds = BTreeMap::new();
    let resources = listed(client, &root(api_version), "resources").await?;
    for resource in &resources {
        // A name with a slash is that of a subresource.
        if let Some(plural) = resource["name"].as_str().filter(|name| !name.contains('/'))
            && let Some(kind) = resource["kind"].as_str()
        {
            let namespaced = resource["namespaced"] == true;
            let listable = resource["verbs"].as_array().is_some_and(|verbs| verbs.contains(&"list".into()));
            let status = format!("{plural}/status");
            let has_status = resources.iter().any(|other| other["name"] == *status);
            kinds.insert(
                kind.to_owned(),
                Resource { plural: plural.into(), has_status, namespaced, listable },
            );
        }
    }
    Ok(kinds)
}

/// A group's API versions. The server lists the best first.
fn api_versions(versions: &[Value]) -> Vec<String> {
    versions.iter().filter_map(|version| version["groupVersion"].as_str().map(str::to_owned)).collect()
}

async fn all_versions(client: &kube::Client) -> Result<Vec<String>, Fault> {
    let groups = transport::send(client, Method::GET, "/apis", None).await?;
    let groups = groups["groups"].as_array().ok_or_else(|| Fault::transport("the answer lists no groups"))?;
    let mut all_versions = vec!["v1".to_owned()];
    for group in groups {
        all_versions.extend(api_versions(group["versions"].as_array().map_or(&[], Vec::as_slice)));
    }
    Ok(all_versions)
}

impl Discovery {
    /// Asked for once a minute at most. While the server is silent, the last answer stands.
    pub async fn version(&self, client: &kube::Client) -> Result<String, Fault> {
        transport::in_time(async {
            let mut known = self.version.lock().await;
            let last = match &mut *known {
                Some((version, at)) if at.elapsed() < Duration::from_secs(60) => return Ok(version.clone()),
                Some((version, at)) => {
                    *at = Instant::now();
                    Some(version.clone())
                }
                None => None,
            };
            let info = transport::send(client, Method::GET, "/version", None).await;
            let version = info
                .map(|info| info["gitVersion"].as_str().unwrap_or("").to_owned())
                .or_else(|fault| last.ok_or(fault))?;
            *known = Some((version.clone(), Instant::now()));
            Ok(version)
        })
        .await
    }

    pub async fn resource(
        &self,
        client: &kube::Client,
        api_version: &str,
        kind: &str,
    ) -> Result<Resource, Fault> {
        self.find(client, api_version, kind).await?.ok_or_else(|| Fault::no_kind(api_version, kind))
    }

    pub async fn served(
        &self,
        client: &kube::Client,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<Served>, Fault> {
        let candidates = match (group, version) {
            ("", version) => vec![version.unwrap_or("v1").to_owned()],
            (_, Some(version)) => vec![format!("{group}/{version}")],
            (_, None) => self.versions(client, group, kind).await?,
        };
        for api_version in candidates {
            if let Some(resource) = self.find(client, &api_version, kind).await? {
                return Ok(Some(Served::new(api_version, resource.namespaced)));
            }
        }
        Ok(None)
    }

    /// The API version and name of each kind that lives in namespaces and can be listed, in the best
    /// version that has it. It asks afresh, and fails if any group does not answer, because callers take
    /// a kind that is missing here to have no objects.
    pub async fn namespaced_kinds(&self, client: &kube::Client) -> Result<Vec<(String, String)>, Fault> {
        let all_versions = all_versions(client).await?;
        let answers =
            try_join_all(all_versions.iter().map(|api_version| resources(client, api_version))).await?;

        let mut found = BTreeMap::new();
        let mut known = self.known.write().await;
        for (api_version, kinds) in all_versions.into_iter().zip(answers) {
            let group = api_version.split_once('/').map_or("", |(group, _)| group);
            for (kind, resource) in &kinds {
                if resource.namespaced && resource.listable {
                    found.entry((group.to_owned(), kind.clone())).or_insert_with(|| api_version.clone());
                }
            }
            // A version that was not known stays so, lest it be taken for its group's best.
            if let Some(remembered) = known.get_mut(&api_version) {
                *remembered = kinds;
            }
        }
        Ok(found.into_iter().map(|((_, kind), api_version)| (api_version, kind)).collect())
    }

    pub async fn forget(&self, api_version: &str) {
        self.known.write().await.remove(api_version);
    }

    async fn versions(&self, client: &kube::Client, group: &str, kind: &str) -> Result<Vec<String>, Fault> {
        let has_it = |(api_version, kinds): &(&String, &BTreeMap<_, _>)| {
            api_version.split('/').next() == Some(group) && kinds.contains_key(kind)
        };
        if let Some((api_version, _)) = self.known.read().await.iter().rfind(has_it) {
            return Ok(vec![api_version.clone()]);
        }
        let versions = listed(client, &format!("/apis/{group}"), "versions").await?;
        Ok(api_versions(&versions))
    }

    async fn find(
        &self,
        client: &kube::Client,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Resource>, Fault> {
        let remembered = async || self.known.read().await.get(api_version)?.get(kind).cloned();
        if let Some(resource) = remembered().await {
            return Ok(Some(resource));
        }
        let turn = self.asking.lock().await.entry(api_version.to_owned()).or_default().clone();
        // The deadline covers the queue, so that one silent server does not cost each caller its own.
        transport::in_time(async {
            let _asking = turn.lock().await;
            if remembered().await.is_none() {
                let kinds = resources(client, api_version).await?;
                self.known.write().await.insert(api_version.to_owned(), kinds);
            }
            Ok(remembered().await)
        })
        .await
    }
}
