//! What a client presents to the server: an `Authorization` header, a certificate, or both.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;

pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<ClientCertificate>,
    /// When to ask its source again, even though the server has not refused it.
    pub renew_at: Option<SystemTime>,
}

/// Both parts are PEM.
#[derive(PartialEq)]
pub struct ClientCertificate {
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
}

pub fn bearer(token: &str) -> Result<HeaderValue, String> {
    sensitive_header(format!("Bearer {token}"))
}

pub fn basic(name: &str, password: &str) -> Result<HeaderValue, String> {
    sensitive_header(format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}"))))
}

fn sensitive_header(text: String) -> Result<HeaderValue, String> {
    let mut header =
        HeaderValue::try_from(text).map_err(|_| "the token holds a line break or a control character")?;
    header.set_sensitive(true);
    Ok(header)
}
