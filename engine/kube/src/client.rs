//! A kube client that suits the engine.

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;

/// Builds a client for [`KubeCluster`](crate::KubeCluster) and [`Election`](crate::Election). It differs
/// from `kube::Client::try_from` in two ways.
///
/// - It repeats no request. The engine retries by itself, durably, and can then show an outage at once.
/// - It turns Nagle's algorithm off. With that on, the first request of each connection waits 40 ms for
///   the server to acknowledge the end of the TLS handshake.
///
/// If the configuration names a proxy, the connections are kube's own, and only the first point holds.
/// Call it within a Tokio runtime.
///
/// # Errors
///
/// It fails if the certificates, the credentials or the proxy's URL cannot be used. It does not speak to
/// the server. The error for a proxy's URL quotes that URL, with any password in it.
pub fn build_client(mut config: kube::Config) -> kube::Result<kube::Client> {
    config.default_retry = false;
    if config.proxy_url.is_some() {
        return config.try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    let http = HttpClient::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}
