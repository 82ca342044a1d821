//! A client that presents one credential for as long as it lives.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::credential::{ClientCertificate, Credential};

pub fn open(config: &kube::Config, credential: &Credential) -> kube::Result<kube::Client> {
    let mut config = with_authorization(config, credential);
    if config.proxy_url.is_some() {
        if let Some(certificate) = &credential.certificate {
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(&certificate.chain));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(&certificate.key).into());
        }
        return config.try_into();
    }
    let mut connector = TimeoutConnector::new(connector(&config, credential.certificate.as_ref())?);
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

/// Leaves kube only the impersonation and an auth provider, so that it reads no file and runs no plugin.
fn with_authorization(config: &kube::Config, credential: &Credential) -> kube::Config {
    let mut config = config.clone();
    let user = config.auth_info;
    config.auth_info = AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    };
    match &credential.authorization {
        Some(header) => config.headers.push((http::header::AUTHORIZATION, header.clone())),
        None => config.auth_info.auth_provider = user.auth_provider,
    }
    config
}

fn connector(
    config: &kube::Config,
    certificate: Option<&ClientCertificate>,
) -> kube::Result<HttpsConnector<HttpConnector>> {
    let unusable = |why: &str| kube::Error::Service(why.into());
    let mut tls = config.rustls_client_config()?;
    if let Some(certificate) = certificate {
        let key = certified_key(certificate, tls.crypto_provider()).map_err(unusable)?;
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(key));
    }
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|_| unusable("tls-server-name is no host name or address"))?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    Ok(builder.enable_http1().wrap_connector(tcp))
}

/// rustls's own way refuses a certificate of X.509 version 1, which `openssl x509 -req` makes and the API
/// server accepts. Here the certificate is for the server to judge.
fn certified_key(
    certificate: &ClientCertificate,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, &'static str> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&certificate.chain).flatten().collect();
    if chain.is_empty() {
        return Err("the client certificate is not a certificate in PEM");
    }
    let key = PrivateKeyDer::from_pem_slice(&certificate.key)
        .map_err(|_| "the client key is not an unencrypted key in PEM")?;
    let key = provider
        .key_provider
        .load_private_key(key)
        .map_err(|_| "the client key's algorithm or size is not supported")?;
    let certified = CertifiedKey::new(chain, key);
    if certified.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
        return Err("the client key does not belong to the client certificate");
    }
    Ok(certified)
}
