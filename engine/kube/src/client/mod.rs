//! A kube client that suits the engine.

mod connection;
mod credential;
mod plugin;
mod renewal;
mod source;

use std::sync::Arc;

use self::renewal::RenewingClient;
use self::source::Source;

/// Builds a client for [`KubeCluster`](crate::KubeCluster) and [`Election`](crate::Election). It differs
/// from `kube::Client::try_from` in these ways.
///
/// - It repeats no request that may have taken effect. The engine retries by itself, durably, and can then
///   show an outage at once.
/// - It turns Nagle's algorithm off, unless the configuration names a proxy. With that on, the first request
///   of each connection waits 40 ms for the server to acknowledge the end of the TLS handshake.
/// - It chooses credentials as kubectl does. A token file is trimmed and wins over an inline token, and an
///   exec plugin runs only if there is no other credential.
/// - It renews them. Token and certificate files are read again every minute, and a plugin runs again when
///   its token or certificate expires. Both also happen after a 401, at most once a second, and the refused
///   request is sent once more if the credential has changed.
///
/// Call it within a Tokio runtime. It blocks while an exec plugin runs for the first time, which may be as
/// long as a person takes to log in, so call it in `spawn_blocking` if other tasks are running. Renewals do
/// not block the runtime.
///
/// # Errors
///
/// It fails if the certificates, the credentials or the proxy's URL cannot be used. It does not speak to
/// the server. The error for a proxy's URL quotes that URL, with any password in it.
pub fn build_client(mut config: kube::Config) -> kube::Result<kube::Client> {
    config.default_retry = false;
    let source = Source::of(&config.auth_info);
    let credential = source.obtain(&config).map_err(|why| source.error(why))?;
    if source == Source::Inline {
        return connection::open(&config, &credential);
    }
    let namespace = config.default_namespace.clone();
    let client = Arc::new(RenewingClient::new(config, source, credential)?);
    Ok(kube::Client::new(tower::service_fn(move |request| client.clone().send(request)), namespace))
}
