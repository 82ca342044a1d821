//! Turns a kubeconfig's cluster and user into kube's configuration.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use http::uri::Scheme;
use kube::config::{AuthInfo, AuthProviderConfig, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::document::{AuthProvider, Cluster, Exec, User, Variable};

/// The name of the cluster's extension that is passed to an exec plugin.
const PLUGIN_EXTENSION: &str = "client.authentication.k8s.io/exec";

pub fn config(cluster: &Cluster, user: Option<&User>) -> Result<kube::Config, String> {
    let mut config = kube::Config::new(server_url(cluster)?);
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    let nobody = User::default();
    let user = user.unwrap_or(&nobody);
    // As with kubectl, the user's credentials are never sent without TLS.
    if config.cluster_url.scheme() != Some(&Scheme::HTTPS) {
        config.auth_info = impersonation(user);
        return Ok(config);
    }

    let authority = certificate_authority(cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.root_cert = match &authority {
        // The system's roots are not loaded then, since there may be none.
        _ if config.accept_invalid_certs => Some(Vec::new()),
        Some(pem) => Some(certificates(pem)?),
        None => None,
    };
    config.tls_server_name = cluster.tls_server_name.owned();
    config.auth_info = AuthInfo {
        token: user.token.owned().map(Into::into),
        token_file: user.token_file.owned(),
        username: user.username.owned(),
        password: user.password.owned().map(Into::into),
        client_certificate: user.client_certificate.owned(),
        client_certificate_data: user.client_certificate_data.owned(),
        client_key: user.client_key.owned(),
        client_key_data: user.client_key_data.owned().map(Into::into),
        auth_provider: user.auth_provider.as_ref().map(auth_provider),
        exec: user.exec.as_ref().map(|exec| plugin(exec, cluster, authority)).transpose()?,
        ..impersonation(user)
    };
    Ok(config)
}

/// The default state folder is found by this URL's text, so a URL that has a scheme is not normalised.
fn server_url(cluster: &Cluster) -> Result<Uri, String> {
    let server = cluster.server.get().ok_or("the context's cluster has no server")?;
    let url = if server.contains("://") { server.parse() } else { format!("http://{server}").parse::<Uri>() };
    match url {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(url),
        // It is not quoted, because it may hold a password.
        _ => Err("the cluster's server is neither an HTTP or HTTPS URL nor HOST:PORT".into()),
    }
}

/// Gives PEM. The base64 may be wrapped over several lines.
fn certificate_authority(cluster: &Cluster) -> Result<Option<Vec<u8>>, String> {
    if let Some(data) = cluster.certificate_authority_data.get() {
        let joined: String = data.split_whitespace().collect();
        let pem = BASE64_STANDARD.decode(joined).map_err(|_| "certificate-authority-data is not base64")?;
        return Ok(Some(pem));
    }
    let read = |path| std::fs::read(path).map_err(|error| format!("{path} cannot be read: {error}"));
    cluster.certificate_authority.get().map(read).transpose()
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let certificates: Vec<_> =
        CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
    if certificates.is_empty() {
        return Err("the certificate authority holds no certificate in PEM".into());
    }
    Ok(certificates)
}

fn impersonation(user: &User) -> AuthInfo {
    let extra = user.as_user_extra.iter().flatten();
    let extra = extra.map(|(key, values)| (key.clone(), values.clone().unwrap_or_default()));
    AuthInfo {
        impersonate: user.as_user.owned(),
        impersonate_uid: user.as_uid.owned(),
        impersonate_groups: Some(user.as_groups.clone()),
        impersonate_user_extra: Some(extra.collect()),
        ..AuthInfo::default()
    }
}

fn auth_provider(provider: &AuthProvider) -> AuthProviderConfig {
    let settings = provider.config.iter().flatten();
    AuthProviderConfig {
        name: provider.name.owned().unwrap_or_default(),
        config: settings.filter_map(|(key, value)| Some((key.clone(), value.owned()?))).collect(),
        ..AuthProviderConfig::default()
    }
}

fn plugin(exec: &Exec, cluster: &Cluster, authority: Option<Vec<u8>>) -> Result<ExecConfig, String> {
    let interactive_mode = match exec.interactive_mode.get() {
        None | Some("IfAvailable") => ExecInteractiveMode::IfAvailable,
        Some("Never") => ExecInteractiveMode::Never,
        Some("Always") => ExecInteractiveMode::Always,
        Some(_) => return Err("an exec plugin's interactiveMode is Never, IfAvailable or Always".into()),
    };
    let variable = |variable: &Variable| {
        HashMap::from([
            ("name".to_owned(), variable.name.owned().unwrap_or_default()),
            ("value".to_owned(), variable.value.owned().unwrap_or_default()),
        ])
    };
    let extension = cluster.extensions.iter().find(|named| named.name.get() == Some(PLUGIN_EXTENSION));
    let cluster_info = ExecAuthCluster {
        server: cluster.server.owned(),
        insecure_skip_tls_verify: cluster.insecure_skip_tls_verify.filter(|&skips| skips),
        certificate_authority_data: authority,
        proxy_url: cluster.proxy_url.owned(),
        tls_server_name: cluster.tls_server_name.owned(),
        config: extension.and_then(|named| named.extension.clone()),
    };
    Ok(ExecConfig {
        api_version: exec.api_version.owned(),
        command: exec.command.owned(),
        args: Some(exec.args.iter().flatten().map(|argument| argument.owned().unwrap_or_default()).collect()),
        env: Some(exec.env.iter().map(variable).collect()),
        install_hint: exec.install_hint.owned(),
        interactive_mode: Some(interactive_mode),
        provide_cluster_info: exec.provide_cluster_info.unwrap_or(false),
        cluster: Some(cluster_info),
        ..ExecConfig::default()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Release 0.1 named each state folder after the URL that kube's loader gave.
    #[test]
    fn a_server_has_the_url_that_kube_gives_it() {
        for server in
            ["https://a", "https://A:443/", "HTTPS://a/k8s/c-1/", "http://[::1]:80?x", "https://me:word@a/b"]
        {
            let cluster = json!({"server": server});
            let kubeconfig = json!({
                "current-context": "c",
                "contexts": [{"name": "c", "context": {"cluster": "c"}}],
                "clusters": [{"name": "c", "cluster": cluster}],
            });
            let kubeconfig: kube::config::Kubeconfig = serde_json::from_value(kubeconfig).unwrap();
            let theirs = kube::Config::try_from(kubeconfig).unwrap();
            let ours = config(&serde_json::from_value(cluster).unwrap(), None).unwrap();
            assert_eq!(ours.cluster_url.to_string(), theirs.cluster_url.to_string());
        }
    }
}
