//! The HTTP client for chart repositories and registries. It blocks.

use std::io;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use super::logins::Login;

const MAX_REDIRECTS: usize = 10;

pub type Response = ureq::http::Response<ureq::Body>;

/// `patience` is how long a server may take to begin its answer. An answer of any status is a response.
pub fn new(patience: Duration) -> Agent {
    Agent::config_builder()
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_recv_response(Some(patience))
        .timeout_global(Some(Duration::from_secs(60)))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .build()
        .into()
}

/// The value of the header `Authorization` for a login.
pub fn basic(login: &Login) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", login.user, login.password)))
}

/// Gives the answer, and where it came from after any redirects. `check` may refuse a redirect.
///
/// `authorization`, and a login in `first` itself, go to the scheme, host and port of `first` and nowhere else.
pub fn get(
    agent: &Agent,
    first: &Url,
    authorization: Option<&str>,
    check: impl Fn(&Url) -> io::Result<()>,
) -> io::Result<(Response, Url)> {
    let mut url = first.clone();
    for _ in 0..=MAX_REDIRECTS {
        let is_the_same_server = url.origin() == first.origin();
        if is_the_same_server && url.username().is_empty() {
            // Neither can fail on a URL that has a host.
            _ = url.set_username(first.username());
            _ = url.set_password(first.password());
        }
        let mut request = agent.get(url.as_str());
        if is_the_same_server && let Some(authorization) = authorization {
            request = request.header("Authorization", authorization);
        }
        let response = request.call().map_err(as_io_error)?;
        if !response.status().is_redirection() {
            return Ok((response, url));
        }
        let location = response.headers().get("location").and_then(|text| url.join(text.to_str().ok()?).ok());
        let location = location.filter(|next| ["http", "https"].contains(&next.scheme()));
        url = location.ok_or_else(|| io::Error::other("the server redirects to no usable address"))?;
        check(&url)?;
    }
    Err(io::Error::other("the server redirects too often"))
}

pub fn as_io_error(error: ureq::Error) -> io::Error {
    match error {
        ureq::Error::Timeout(_) => {
            io::Error::new(io::ErrorKind::TimedOut, "the server did not answer in time")
        }
        other => other.into_io(),
    }
}
