//! [Phaseline](https://docs.rs/phaseline)'s [`Cluster`](phaseline::cluster::Cluster) on a real Kubernetes API server, and a
//! [store](ClusterStore) that keeps the state there.
//!
//! As with any library built on kube, the program chooses the `k8s-openapi` version and the
//! rustls provider.
//!
//! ```no_run
//! # async fn start() -> Result<(), Box<dyn std::error::Error>> {
//! use phaseline::{Engine, SledStore};
//! use phaseline_kube::KubeCluster;
//!
//! let client = phaseline_kube::build_client(kube::Config::infer().await?)?;
//! let cluster = KubeCluster::new(client);
//! let engine = Engine::builder(SledStore::open("state")?).cluster(cluster).start().await?;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod breaker;
mod client;
mod cluster;
#[cfg(feature = "controller")]
pub mod controller;
mod diagnostics;
mod discovery;
mod errors;
mod exec;
mod lease;
mod lists;
mod proxy;
mod redact;
mod retry;
mod store;
mod sync;
mod transport;
mod watch;

pub use self::client::build_client;
pub use self::cluster::KubeCluster;
pub use self::lease::{Election, Lease};
pub use self::store::ClusterStore;
#[doc(hidden)]
pub use self::store::{NotJoined, SharedStore};
