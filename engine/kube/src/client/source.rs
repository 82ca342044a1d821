//! Which of a user's credentials is presented, by kubectl's rules. No error here quotes one.

use std::fs;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use kube::config::AuthInfo;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;

use super::credential::{ClientCertificate, Credential, basic, bearer};
use super::plugin;

const READ_FILES_EVERY: Duration = Duration::from_secs(60);

/// Where a credential comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// The configuration itself holds it, or there is none.
    Inline,
    Files,
    Plugin,
}

impl Source {
    pub fn of(user: &AuthInfo) -> Self {
        let has_certificate_file =
            user.client_certificate.is_some() && user.client_certificate_data.is_none();
        let has_inline_credential =
            user.token.is_some() || user.username.is_some() || user.client_certificate_data.is_some();
        if user.token_file.is_some() || has_certificate_file {
            Self::Files
        } else if user.exec.is_some() && !has_inline_credential {
            Self::Plugin
        } else {
            Self::Inline
        }
    }

    /// Blocks while it reads files or runs a plugin.
    pub fn obtain(self, config: &kube::Config) -> Result<Credential, String> {
        if self == Self::Plugin
            && let Some(exec) = &config.auth_info.exec
        {
            return plugin::run(exec, config.disable_compression);
        }
        Ok(Credential {
            authorization: authorization(config)?,
            certificate: certificate(&config.auth_info)?,
            renew_at: Some(SystemTime::now() + READ_FILES_EVERY),
        })
    }

    pub fn error(self, why: String) -> kube::Error {
        match self {
            Self::Plugin => kube::Error::Auth(kube::client::AuthError::AuthExec(why)),
            Self::Inline | Self::Files => kube::Error::Service(why.into()),
        }
    }
}

fn authorization(config: &kube::Config) -> Result<Option<HeaderValue>, String> {
    let user = &config.auth_info;
    let inline_token = user.token.as_ref().map(ExposeSecret::expose_secret);
    if let Some(path) = &user.token_file {
        match read_token(path) {
            Ok(token) => return bearer(&token).map(Some),
            Err(why) if inline_token.is_none() => return Err(why),
            Err(_) => {}
        }
    }
    if let Some(token) = inline_token {
        return bearer(token).map(Some);
    }
    if let Some(name) = &user.username {
        let password = user.password.as_ref().map_or("", ExposeSecret::expose_secret);
        return basic(name, password).map(Some);
    }
    if let Some(provider) = &user.auth_provider {
        // kube sends this token, and would panic if it does not fit into a header.
        if let Some(token) = provider.config.get("id-token") {
            bearer(token)?;
        }
        return Ok(None);
    }
    let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
    let Some((login, _)) = authority.rsplit_once('@') else { return Ok(None) };
    let (name, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    basic(&decode(name), &decode(password)).map(Some)
}

fn read_token(path: &str) -> Result<String, String> {
    let text =
        fs::read_to_string(path).map_err(|error| format!("the token file {path} cannot be read: {error}"))?;
    match text.trim() {
        "" => Err(format!("the token file {path} is empty")),
        token => Ok(token.to_owned()),
    }
}

/// A key without a certificate is ignored, as it is by kubectl.
fn certificate(user: &AuthInfo) -> Result<Option<ClientCertificate>, String> {
    let chain_data = user.client_certificate_data.as_deref();
    let Some(chain) = data_or_file("client-certificate", chain_data, user.client_certificate.as_deref())?
    else {
        return Ok(None);
    };
    let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let key = data_or_file("client-key", key_data, user.client_key.as_deref())?;
    let key = key.ok_or("the client certificate has no client-key or client-key-data")?;
    Ok(Some(ClientCertificate { chain, key }))
}

/// The base64 may be wrapped over several lines.
fn data_or_file(field: &str, data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    if let Some(data) = data {
        let joined: String = data.split_whitespace().collect();
        return BASE64_STANDARD.decode(joined).map(Some).map_err(|_| format!("{field}-data is not base64"));
    }
    // The path is not quoted, because a key that was pasted into the wrong field would be.
    path.map(fs::read).transpose().map_err(|error| format!("the file of {field} cannot be read: {error}"))
}
