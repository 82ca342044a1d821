//! Which cluster a command is for, and how to tell it from another.

use std::fmt;
use std::time::Duration;

use kube::Config;
use kube::client::AuthError;
use phaseline::cluster::{ClusterError, ClusterErrorKind};
use phaseline::{Backoff, Cluster, ObjectRef};
use phaseline_kube::KubeCluster;
use serde::{Deserialize, Serialize};

use crate::args::Global;
use crate::failure::Failure;
use crate::kubeconfig;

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
            Self::Real { server, uid: None } => write!(f, "the cluster at {}", without_login(server)),
            Self::Real { server, uid: Some(uid) } => {
                write!(f, "the cluster at {} (kube-system {uid})", without_login(server))
            }
        }
    }
}

/// Leaves out the `user:password@` that a URL may have.
fn without_login(server: &str) -> String {
    let url = server.parse::<http::Uri>().unwrap_or_default();
    let login = url.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    match login {
        Some((login, _)) => server.replacen(&format!("{login}@"), "", 1),
        None => server.to_owned(),
    }
}

/// Finds the cluster as kubectl does, without speaking to it.
pub fn config(global: &Global) -> Result<Config, Failure> {
    let mut config = kubeconfig::load(global.kubeconfig.as_deref(), global.context.as_deref())
        .map_err(|why| Failure::refused(format!("there is no usable kubeconfig: {why}")).help(OR_SIMULATE))?;
    let name = http::HeaderValue::from_static(concat!("phaseline/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, name));
    Ok(config)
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
    let place = without_login(&server) + &way;
    let unusable = |why: &dyn fmt::Display| {
        Failure::refused(format!("{place}: {why}"))
            .help(format!("check that the cluster is up; or {OR_SIMULATE}"))
    };
    let no_credentials = |why: &dyn fmt::Display| {
        Failure::refused(format!("{place}: {why}")).help(format!("check the kubeconfig; or {OR_SIMULATE}"))
    };
    // An exec plugin may wait for a person to log in, so this has no deadline.
    let built = tokio::task::spawn_blocking(|| phaseline_kube::build_client(config)).await;
    let client = built.map_err(Failure::refused)?.map_err(|error| match error {
        kube::Error::ProxyProtocolUnsupported { .. } => {
            Failure::refused(format!("{place}: the proxy's protocol is not supported"))
                .help("begin its URL with http://, https:// or socks5://")
        }
        kube::Error::Auth(AuthError::AuthExec(why)) => no_credentials(&why),
        kube::Error::Service(why) => no_credentials(&why),
        // kube's messages may quote a key, or the output of an auth provider's command.
        kube::Error::Auth(_) => no_credentials(&"the auth-provider gave no token"),
        kube::Error::RustlsTls(kube::client::RustlsTlsError::InvalidIdentityPem(_)) => {
            no_credentials(&"the client certificate or its key is not PEM")
        }
        error => no_credentials(&error),
    })?;
    let cluster = KubeCluster::new(client.clone());
    let uid = tokio::time::timeout(REACH_WITHIN, identify(&cluster)).await;
    let uid = uid.map_err(|_| {
        unusable(&format!("the cluster cannot be reached: no answer within {} s", REACH_WITHIN.as_secs()))
    })?;
    let uid = uid.map_err(|error| unusable(&error))?;
    Ok((Connection { client, cluster }, Identity::Real { server, uid }))
}

/// Reads the cluster's UID. It retries through a short outage, and reports a server that is down within two seconds.
/// A server that answers with `Retry-After` is up, so those answers do not count as failures.
async fn identify(cluster: &KubeCluster) -> Result<Option<String>, ClusterError> {
    const BACKOFF: Backoff =
        Backoff { first: Duration::from_millis(50), longest: Duration::from_millis(800) };
    const RETRIES: u32 = 5;
    let mut failures = 0;
    loop {
        let error = match kube_system(cluster).await {
            Err(error) if error.kind == ClusterErrorKind::Outage => error,
            answer => return answer,
        };
        let pause = match error.retry_after {
            Some(asked) => asked.max(Duration::from_millis(100)),
            None if failures == RETRIES => return Err(error),
            None => {
                failures += 1;
                BACKOFF.pause(failures, std::process::id().into())
            }
        };
        tokio::time::sleep(pause).await;
    }
}

/// The UID of `kube-system`, if the user may read it. The server's version is read at the same time, so that
/// `cluster` has it ready for the request to come.
async fn kube_system(cluster: &KubeCluster) -> Result<Option<String>, ClusterError> {
    let namespace = ObjectRef::new("v1", "Namespace", None, "kube-system");
    let (live, version) = tokio::join!(cluster.get(&namespace), cluster.version());
    let uid = match live {
        Ok(live) => live.and_then(|live| live["metadata"]["uid"].as_str().map(str::to_owned)),
        // The user may not read it, or is not let in at all. Discovery tells which, since every user may ask for that.
        Err(error) if error.kind == ClusterErrorKind::MayClear => {
            cluster.kind("", None, "Pod").await.map(|_| None)?
        }
        Err(error) => return Err(error),
    };
    version.map(|_| uid)
}
