//! Pulls packages from an OCI registry and pushes them there, in the form that Helm uses. The functions block.
//!
//! A registry is reached by HTTPS, and `SSL_CERT_FILE` can name the authorities to trust. One on this machine's
//! loopback may also speak plain HTTP.

mod challenge;
mod tag_list;

use std::io;
use std::time::Duration;

use futures::StreamExt;
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use phaseline_plans::package::archive;
use url::Url;

use super::{agent, logins};

const CHART_CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";
const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const OLD_CHART_LAYER: &str = "application/tar+gzip";
const PACKAGE_CONFIG: &str = "application/vnd.phaseline.config.v1+json";
const PACKAGE_LAYER: &str = "application/vnd.phaseline.package.v1.tar+gzip";

const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a call has failed. The error of the library is kept until it is known whether plain HTTP is worth a try.
enum Fault {
    Library(OciDistributionError),
    /// The registry wants a login, or another one.
    Unauthorized,
    Other(String),
}

impl From<OciDistributionError> for Fault {
    fn from(error: OciDistributionError) -> Self {
        match error {
            OciDistributionError::UnauthorizedError { .. }
            | OciDistributionError::AuthenticationFailure(_)
            | OciDistributionError::ServerError { code: 401, .. } => Self::Unauthorized,
            other => Self::Library(other),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

struct Connection {
    client: Client,
    reference: Reference,
    login: RegistryAuth,
    scheme: &'static str,
    /// For the requests that the library cannot make.
    agent: ureq::Agent,
    /// The header `Authorization` for those requests.
    authorization: Option<String>,
}

pub fn tags(address: &str) -> Result<Vec<String>, String> {
    call(address, RegistryOperation::Pull, async |it| tag_list::read(it))
}

/// Whether the address has a chart, and not a package of another kind.
pub fn is_chart(address: &str) -> Result<bool, String> {
    call(address, RegistryOperation::Pull, async |it| {
        Ok(it.manifest().await?.config.media_type == CHART_CONFIG)
    })
}

/// The tarball, checked against its digest.
pub fn pull(address: &str, max_bytes: u64) -> Result<Vec<u8>, String> {
    call(address, RegistryOperation::Pull, async |it| {
        let manifest = it.manifest().await?;
        let is_package = |kind: &str| [CHART_LAYER, OLD_CHART_LAYER, PACKAGE_LAYER].contains(&kind);
        let layer = manifest.layers.iter().find(|layer| is_package(&layer.media_type));
        let layer = layer.ok_or_else(|| Fault::Other("it is neither a chart nor a package".into()))?;
        let too_large = || Fault::Other(format!("it is larger than {} MiB", max_bytes >> 20));
        if u64::try_from(layer.size).is_ok_and(|size| size > max_bytes) {
            return Err(too_large());
        }
        // The digest alone is passed on. A layer may list other URLs, and nothing must be sent to those.
        let mut pieces = it.client.pull_blob_stream(&it.reference, layer.digest.as_str()).await?.stream;
        let mut bytes = Vec::new();
        while let Some(piece) = pieces.next().await {
            bytes.extend_from_slice(&piece.map_err(|error| Fault::Other(error.to_string()))?);
            if bytes.len() as u64 > max_bytes {
                return Err(too_large());
            }
        }
        check_digest("tarball", &bytes, &layer.digest).map(|()| bytes)
    })
}

/// `description` is the JSON of what the package says of itself. It gives the digest of the manifest.
pub fn push(address: &str, tarball: &[u8], description: &str, is_chart: bool) -> Result<String, String> {
    call(address, RegistryOperation::Push, async |it| {
        let (config_type, layer_type) =
            if is_chart { (CHART_CONFIG, CHART_LAYER) } else { (PACKAGE_CONFIG, PACKAGE_LAYER) };
        let layer = ImageLayer::new(tarball.to_vec(), layer_type.into(), None);
        let config = Config::new(description.as_bytes().to_vec(), config_type.into(), None);
        it.client.push(&it.reference, &[layer], config, &it.login, None).await?;
        Ok(it.client.pull_manifest_raw(&it.reference, &it.login, &[OCI_IMAGE_MEDIA_TYPE]).await?.1)
    })
}

fn check_digest(what: &str, bytes: &[u8], expected: &str) -> Result<(), Fault> {
    let actual = format!("sha256:{}", archive::sha256(bytes));
    if actual == expected {
        return Ok(());
    }
    Err(Fault::Other(format!(
        "its {what} does not match its digest: that is {expected}, and it has {actual}"
    )))
}

impl Connection {
    /// The URL of something under the name, such as `tags/list`.
    fn url(&self, path: &str) -> Result<Url, Fault> {
        let host = self.reference.resolve_registry();
        let url = format!("{}://{host}/v2/{}/{path}", self.scheme, self.reference.repository());
        Url::parse(&url).map_err(|error| Fault::Other(format!("its address is not valid: {error}")))
    }

    async fn manifest(&self) -> Result<OciImageManifest, Fault> {
        let (bytes, _) =
            self.client.pull_manifest_raw(&self.reference, &self.login, &[OCI_IMAGE_MEDIA_TYPE]).await?;
        if let Some(digest) = self.reference.digest() {
            check_digest("manifest", &bytes, digest)?;
        }
        serde_json::from_slice(&bytes).map_err(|_| Fault::Other("it is neither a chart nor a package".into()))
    }
}

fn reference(address: &str) -> Result<Reference, String> {
    let malformed =
        || "it is not of the form oci://HOST/PATH/NAME, with or without :TAG or @DIGEST".to_owned();
    let (host, path) = address.trim_start_matches("oci://").split_once('/').ok_or_else(malformed)?;
    // The library would take a host without a dot for a path on Docker Hub, so it gets only the rest to parse.
    let rest: Reference = format!("localhost/{}", path.replace('+', "_")).parse().map_err(|_| malformed())?;
    let is_a_host = |c: char| c.is_ascii_alphanumeric() || "-.:[]".contains(c);
    if host.is_empty() || !host.chars().all(is_a_host) {
        return Err(malformed());
    }
    let repository = rest.repository().to_owned();
    Ok(match rest.digest() {
        Some(digest) => Reference::with_digest(host.into(), repository, digest.into()),
        None => Reference::with_tag(host.into(), repository, rest.tag().unwrap_or("latest").into()),
    })
}

fn is_loopback(host: &str) -> bool {
    match Url::parse(&format!("http://{host}")).as_ref().map(Url::host) {
        Ok(Some(url::Host::Domain(name))) => name == "localhost",
        Ok(Some(url::Host::Ipv4(address))) => address.is_loopback(),
        Ok(Some(url::Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    }
}

/// The library is asynchronous and its callers block, perhaps on a runtime's thread. So it gets a thread of its own.
fn call<T: Send>(
    address: &str,
    operation: RegistryOperation,
    work: impl AsyncFn(&Connection) -> Result<T, Fault> + Sync,
) -> Result<T, String> {
    if rustls::crypto::CryptoProvider::get_default().is_none() {
        return Err("this program has installed no default rustls CryptoProvider".into());
    }
    let reference = reference(address)?;
    let host = reference.registry();
    let login = logins::for_registry(host)?;
    let attempt = async |protocol| {
        let scheme = if matches!(protocol, ClientProtocol::Http) { "http" } else { "https" };
        let config = ClientConfig {
            protocol,
            connect_timeout: Some(Duration::from_secs(10)),
            read_timeout: Some(READ_TIMEOUT),
            use_monolithic_push: true,
            ..ClientConfig::default()
        };
        let client = Client::try_from(config)?;
        let credentials = login
            .as_ref()
            .map_or(RegistryAuth::Anonymous, |it| RegistryAuth::Basic(it.user.clone(), it.password.clone()));
        let token = client.auth(&reference, &credentials, operation).await?;
        let mut connection = Connection {
            client,
            reference: reference.clone(),
            login: credentials,
            scheme,
            agent: agent::new(READ_TIMEOUT),
            authorization: token.as_ref().map(|token| format!("Bearer {token}")),
        };
        match work(&connection).await {
            Err(Fault::Unauthorized) if token.is_none() => {
                challenge::answer(&mut connection, operation, login.as_ref()).await?;
                work(&connection).await
            }
            outcome => outcome,
        }
    };
    let either = async || match attempt(ClientProtocol::Https).await {
        Err(fault) if is_loopback(host) && speaks_no_tls(&fault) => attempt(ClientProtocol::Http).await,
        outcome => outcome,
    };
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| error.to_string())?;
        let outcome =
            runtime.block_on(async { tokio::time::timeout(Duration::from_secs(120), either()).await });
        outcome
            .map_err(|_| "the registry did not answer in time")?
            .map_err(|fault| explain(fault, host, login.is_some()))
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .map_err(|_| "the registry's answer could not be read")?
}

fn causes(error: &OciDistributionError) -> impl Iterator<Item = String> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
        .map(ToString::to_string)
}

/// The server has answered the handshake with something that is not TLS. A certificate that is not trusted is another matter.
fn speaks_no_tls(fault: &Fault) -> bool {
    matches!(fault, Fault::Library(error) if causes(error).any(|cause| cause.contains("corrupt message")))
}

fn explain(fault: Fault, host: &str, has_a_login: bool) -> String {
    match fault {
        Fault::Other(message) => message,
        Fault::Unauthorized => match has_a_login {
            true => format!("the registry refuses the login that is saved for {host}"),
            false => format!(
                "the registry wants a login; save one with `helm registry login {host}` or `docker login {host}`"
            ),
        },
        Fault::Library(error) => causes(&error).last().unwrap_or_default().chars().take(500).collect(),
    }
}
