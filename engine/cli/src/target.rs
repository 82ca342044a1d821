//! Which cluster a command is for, and how to tell it from another.

use std::fmt;
use std::time::Duration;

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::{self as hyper, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};
use phaseline::cluster::{ClusterError, ClusterErrorKind};
use phaseline::{Cluster, ObjectRef};
use phaseline_kube::KubeCluster;
use serde::{Deserialize, Serialize};

use crate::args::Global;
use crate::failure::Failure;

const REACH_WITHIN: Duration = Duration::from_secs(10);
const OR_SIMULATE: &str =
    "name a cluster with --kubeconfig, --context or KUBECONFIG, or try the package with --simulate";

/// It is stored in the state folder, so it is part of the format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Identity {
    Simulated,
    /// `uid` is that of `kube-system`, if the user may read it.
    Real {
        server: String,
        uid: Option<String>,
    },
}

impl Identity {
    /// A cluster may move to another address, and another may be made at the same one.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Real { uid: Some(a), .. }, Self::Real { uid: Some(b), .. }) => a == b,
            (Self::Real { server: a, .. }, Self::Real { server: b, .. }) => a == b,
            _ => self == other,
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Simulated => f.write_str("the simulated cluster"),
            Self::Real { server, uid: None } => write!(f, "the cluster at {server}"),
            Self::Real { server, uid: Some(uid) } => write!(f, "the cluster at {server} (kube-system {uid})"),
        }
    }
}

/// Finds the cluster as kubectl does, without speaking to it.
pub async fn config(global: &Global) -> Result<Config, Failure> {
    let read = global.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let options = KubeConfigOptions { context: global.context.clone(), ..Default::default() };
    let config = match read {
        Ok(kubeconfig) => Config::from_custom_kubeconfig(kubeconfig, &options).await,
        Err(error) if global.kubeconfig.is_some() || global.context.is_some() => Err(error),
        Err(error @ (KubeconfigError::ReadConfig(..) | KubeconfigError::FindPath)) => {
            Config::incluster().map_err(|_| error)
        }
        Err(error) => Err(error),
    };
    let mut config = config.map_err(|error| {
        // The parser's own message would quote the file, which holds credentials.
        let why = if let KubeconfigError::Parse(_) = error {
            "it is not a valid kubeconfig".into()
        } else {
            error.to_string()
        };
        Failure::refused(format!("there is no usable kubeconfig: {why}")).help(OR_SIMULATE)
    })?;
    config.default_retry = false;
    let name = http::HeaderValue::from_static(concat!("phaseline/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, name));
    Ok(config)
}

/// kube's own leaves Nagle's algorithm on, so that the first request of each connection waits 40 ms
/// for the server to acknowledge the end of the TLS handshake.
fn client(config: Config) -> kube::Result<kube::Client> {
    if config.proxy_url.is_some() {
        return config.try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(hyper::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector));
    Ok(kube::Client::new(service, config.default_namespace))
}

pub struct Connection {
    pub client: kube::Client,
    pub cluster: KubeCluster,
}

pub async fn connect(config: Config) -> Result<(Connection, Identity), Failure> {
    let server = config.cluster_url.to_string();
    // The rest of a proxy's URL may hold a password.
    let proxy = config.proxy_url.as_ref().and_then(http::Uri::host);
    let way = proxy.map(|host| format!(", through the proxy {host}")).unwrap_or_default();
    let unusable = |why: &dyn fmt::Display| {
        Failure::refused(format!("{server}{way}: {why}"))
            .help(format!("check that the cluster is up; or {OR_SIMULATE}"))
    };
    let client = client(config).map_err(|error| match error {
        kube::Error::ProxyProtocolUnsupported { .. } => {
            Failure::refused(format!("{server}{way}: the proxy's protocol is not supported"))
                .help("begin its URL with http://, https:// or socks5://")
        }
        error => unusable(&error),
    })?;
    let cluster = KubeCluster::new(client.clone());
    let identify = async {
        // A hiccup is outlasted, and a server that is down is reported within two seconds.
        let mut pauses = [50, 100, 200, 400, 800].map(Duration::from_millis).into_iter();
        loop {
            match kube_system(&cluster).await {
                Err(error) if error.kind == ClusterErrorKind::Outage => {
                    let asked = error.retry_after.map(|pause| pause.max(Duration::from_millis(100)));
                    tokio::time::sleep(asked.or_else(|| pauses.next()).ok_or(error)?).await
                }
                answer => return answer,
            }
        }
    };
    let uid = tokio::time::timeout(REACH_WITHIN, identify).await;
    let uid = uid.map_err(|_| {
        unusable(&format!("the cluster cannot be reached: no answer within {} s", REACH_WITHIN.as_secs()))
    })?;
    let uid = uid.map_err(|error| unusable(&error))?;
    Ok((Connection { client, cluster }, Identity::Real { server, uid }))
}

/// Its UID, if the user may read it. The cluster learns its version on the way, for the request to come.
async fn kube_system(cluster: &KubeCluster) -> Result<Option<String>, ClusterError> {
    let namespace = ObjectRef::new("v1", "Namespace", None, "kube-system");
    let (live, version) = tokio::join!(cluster.get(&namespace), cluster.version());
    let uid = match live {
        Ok(live) => live.and_then(|live| live["metadata"]["uid"].as_str().map(str::to_owned)),
        // Anybody who is let in at all may ask for the kinds.
        Err(error) if error.kind == ClusterErrorKind::MayClear => {
            cluster.kind("", None, "Pod").await.map(|_| None)?
        }
        Err(error) => return Err(error),
    };
    version.map(|_| uid)
}
