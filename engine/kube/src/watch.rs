//! Lists and then watches, and lists again after anything has gone wrong.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use phaseline::Backoff;
use phaseline::cluster::{ClusterError, ClusterErrorKind, Scope, WATCHED_LABEL, WatchEvent};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::discovery::Discovery;
use crate::errors::Fault;
use crate::retry::Pauses;

const REDISCOVER_AFTER: Duration = Duration::from_secs(5);
const LIST_WITHIN: Duration = Duration::from_secs(65);
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(30) };

/// Adds `apiVersion` and `kind`, which the items of a list lack.
pub fn with_type(mut object: Value, scope: &Scope) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.insert("apiVersion".into(), scope.api_version.as_str().into());
        fields.insert("kind".into(), scope.kind.as_str().into());
    }
    object
}

/// Follows the objects that bear our label or, with a `name`, the one that has that.
pub fn watch(
    client: kube::Client,
    discovery: Arc<Discovery>,
    scope: Scope,
    name: Option<&str>,
) -> BoxStream<'static, WatchEvent> {
    let config = match name {
        Some(name) => watcher::Config::default().fields(&format!("metadata.name={}", escape_field(name))),
        None => watcher::Config::default().labels(&format!("{}={}", WATCHED_LABEL.0, WATCHED_LABEL.1)),
    };
    let open = move |()| {
        let config = config.clone();
        let client = client.clone();
        let discovery = discovery.clone();
        let scope = scope.clone();
        async move {
            match discovery.resource(&client, &scope.api_version, &scope.kind).await {
                Ok(resource) => follow(client, scope, &resource.plural, config),
                Err(fault) => {
                    stream::iter([WatchEvent::Failed(fault.into())]).chain(silence(REDISCOVER_AFTER)).boxed()
                }
            }
        }
    };
    stream::repeat(()).then(open).flatten().boxed()
}

fn escape_field(value: &str) -> String {
    value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=")
}

/// kube's watcher, made anew after each error. Left to itself, that watcher has these faults:
///
/// - It resumes without an event, so the reader cannot tell that it has recovered.
/// - It never gets past a resource version that the server has not reached.
/// - It waits for a list for ever, and does not back off from one that fails.
pub fn restarting(
    api: Api<DynamicObject>,
    config: watcher::Config,
) -> BoxStream<'static, Result<Event<DynamicObject>, ClusterError>> {
    let events = watcher::watcher(api.clone(), config.clone()).boxed();
    let first = RestartingWatcher {
        api,
        config,
        events,
        is_listing: true,
        pauses: Pauses::new(BACKOFF),
        began_at: Instant::now(),
    };
    stream::unfold(first, |mut state| async { Some((state.next().await, state)) }).boxed()
}

struct RestartingWatcher {
    api: Api<DynamicObject>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<Event<DynamicObject>>>,
    is_listing: bool,
    pauses: Pauses,
    /// When the present watcher began, or will begin once its pause is over.
    began_at: Instant,
}

impl RestartingWatcher {
    async fn next(&mut self) -> Result<Event<DynamicObject>, ClusterError> {
        let patience = if self.is_listing { LIST_WITHIN } else { Duration::MAX };
        let error = match timeout(patience, self.events.next()).await {
            Ok(Some(Ok(event))) => {
                self.is_listing = matches!(event, Event::Init | Event::InitApply(_));
                return Ok(event);
            }
            Ok(Some(Err(error))) => outage(error),
            Ok(None) | Err(_) => ClusterError::new(ClusterErrorKind::Outage, "the list has had no answer"),
        };
        // A watcher that has lasted this long was well, so its error is the first of a new series.
        if self.began_at.elapsed() > BACKOFF.longest {
            self.pauses = Pauses::new(BACKOFF);
        }
        let pause = self.pauses.next_pause();
        self.events = silence(pause).chain(watcher::watcher(self.api.clone(), self.config.clone())).boxed();
        self.is_listing = true;
        self.began_at = Instant::now() + pause;
        Err(error)
    }
}

/// A watch recovers by itself, so whatever breaks it counts as an outage.
fn outage(error: watcher::Error) -> ClusterError {
    let outage = ClusterError::new(ClusterErrorKind::Outage, error.to_string());
    let (watcher::Error::InitialListFailed(cause)
    | watcher::Error::WatchStartFailed(cause)
    | watcher::Error::WatchFailed(cause)) = error
    else {
        return outage;
    };
    match Fault::from(cause) {
        Fault::Transport { source: Some(source), .. } => outage.with_source(source),
        Fault::Answer { message, .. } => ClusterError::new(ClusterErrorKind::Outage, message),
        _ => outage,
    }
}

/// A stream that ends after a while, with no item.
fn silence<T: Send + 'static>(span: Duration) -> BoxStream<'static, T> {
    stream::once(tokio::time::sleep(span)).filter_map(|()| future::ready(None)).boxed()
}

fn follow(
    client: kube::Client,
    scope: Scope,
    plural: &str,
    config: watcher::Config,
) -> BoxStream<'static, WatchEvent> {
    let (group, version) = scope.api_version.split_once('/').unwrap_or(("", &scope.api_version));
    let resource =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, &scope.kind), plural);
    let api: Api<DynamicObject> = match &scope.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    let plain = move |mut object: DynamicObject| {
        object.metadata.managed_fields = None;
        with_type(serde_json::to_value(object).unwrap_or_default(), &scope)
    };
    let mut listed = Vec::new();
    let events = restarting(api, config).filter_map(move |event| {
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
            Err(error) => Some(WatchEvent::Failed(error)),
        })
    });
    events.boxed()
}
