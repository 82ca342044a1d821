//! Lists and then watches, and lists again after anything has gone wrong.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use phaseline::cluster::{ClusterError, ClusterErrorKind, Scope, WATCHED_LABEL, WatchEvent};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::KubeCluster;

const REDISCOVER_AFTER: Duration = Duration::from_secs(5);
const LIST_WITHIN: Duration = Duration::from_secs(65);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The items of a list do not say what they are.
pub fn typed(mut object: Value, scope: &Scope) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.insert("apiVersion".into(), scope.api_version.as_str().into());
        fields.insert("kind".into(), scope.kind.as_str().into());
    }
    object
}

pub fn watch(cluster: KubeCluster, scope: Scope) -> BoxStream<'static, WatchEvent> {
    let open = move |()| {
        let (cluster, scope) = (cluster.clone(), scope.clone());
        async move {
            match cluster.discovery.resource(&cluster.client, &scope.api_version, &scope.kind).await {
                Ok(resource) => follow(cluster.client, scope, &resource.plural),
                Err(fault) => {
                    let pause = stream::once(tokio::time::sleep(REDISCOVER_AFTER))
                        .filter_map(|()| future::ready(None));
                    stream::iter([WatchEvent::Failed(fault.into())]).chain(pause).boxed()
                }
            }
        }
    };
    stream::repeat(()).then(open).flatten().boxed()
}

/// kube's watcher, made anew after each error. Left to itself it would resume without a word, never get
/// past a version that the server has not reached, wait for a list for ever, and not back off from one that fails.
pub fn steady(
    api: Api<DynamicObject>,
    config: watcher::Config,
) -> BoxStream<'static, Result<Event<DynamicObject>, String>> {
    let events = watcher::watcher(api.clone(), config.clone()).boxed();
    let first =
        Steady { api, config, events, pause: Duration::ZERO, is_listing: true, since: Instant::now() };
    stream::unfold(first, |mut steady| async { Some((steady.next().await, steady)) }).boxed()
}

struct Steady {
    api: Api<DynamicObject>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<Event<DynamicObject>>>,
    /// Before `events` began.
    pause: Duration,
    is_listing: bool,
    /// When that pause began.
    since: Instant,
}

impl Steady {
    async fn next(&mut self) -> Result<Event<DynamicObject>, String> {
        let patience = if self.is_listing { LIST_WITHIN } else { Duration::MAX };
        let error = match timeout(patience, self.events.next()).await {
            Ok(Some(Ok(event))) => {
                self.is_listing = matches!(event, Event::Init | Event::InitApply(_));
                return Ok(event);
            }
            Ok(Some(Err(error))) => error.to_string(),
            Ok(None) | Err(_) => "the list has had no answer".into(),
        };
        let has_lasted = self.since.elapsed() > self.pause + LONGEST_PAUSE;
        self.pause = (self.pause * 2 * u32::from(!has_lasted)).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let pause = stream::once(tokio::time::sleep(self.pause)).filter_map(|()| future::ready(None));
        self.events = pause.chain(watcher::watcher(self.api.clone(), self.config.clone())).boxed();
        (self.is_listing, self.since) = (true, Instant::now());
        Err(error)
    }
}

fn follow(client: kube::Client, scope: Scope, plural: &str) -> BoxStream<'static, WatchEvent> {
    let (group, version) = scope.api_version.split_once('/').unwrap_or(("", &scope.api_version));
    let resource =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, &scope.kind), plural);
    let api: Api<DynamicObject> = match &scope.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    let config = watcher::Config::default().labels(&format!("{}={}", WATCHED_LABEL.0, WATCHED_LABEL.1));
    let plain = move |mut object: DynamicObject| {
        object.metadata.managed_fields = None;
        typed(serde_json::to_value(object).unwrap_or_default(), &scope)
    };
    let mut listed = Vec::new();
    let events = steady(api, config).filter_map(move |event| {
        future::ready(match event {
            Ok(Event::Init) => {
                listed.clear();
                None
            }
            Ok(Event::InitApply(object)) => {
                listed.push(plain(object));
                None
            }
            Ok(Event::InitDone) => Some(WatchEvent::Listed(std::mem::take(&mut listed))),
            Ok(Event::Apply(object)) => Some(WatchEvent::Changed(plain(object))),
            Ok(Event::Delete(object)) => Some(WatchEvent::Deleted(plain(object))),
            Err(error) => Some(WatchEvent::Failed(ClusterError::new(ClusterErrorKind::Outage, error))),
        })
    });
    events.boxed()
}
