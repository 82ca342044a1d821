//! Reads indexes and tarballs from files and servers, within limits, and caches tarballs by digest.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use phaseline_plans::package::{Location, archive, is_url};
use url::Url;

use super::{Reach, reference, registry};
use crate::base::error::{Refusal, RefusalKind};

const MAX_BYTES: u64 = 32 << 20;

/// A path becomes a `file:` URL, so that relative URLs work alike in every index.
pub fn locate(address: &str) -> Result<Url, Refusal> {
    let url = match is_url(address) {
        true => Url::parse(address).map_err(|error| format!("the URL is not valid: {error}")),
        false => std::path::absolute(address)
            .ok()
            .and_then(|path| Url::from_file_path(path).ok())
            .ok_or(format!("{address:?} is not a path")),
    };
    url.map_err(|why| Refusal::new(RefusalKind::Unavailable, why))
}

/// Without the parts that may hold credentials.
pub fn shown(url: &Url) -> String {
    match url.to_file_path() {
        Ok(path) if url.scheme() == "file" => path.display().to_string(),
        _ if url.scheme() == "oci" => {
            format!("oci://{}", &url[url::Position::BeforeHost..url::Position::AfterPath])
        }
        _ => format!("{}{}", url.origin().ascii_serialization(), url.path()),
    }
}

pub(super) fn unavailable(address: &str, why: &str) -> Refusal {
    let address = locate(address).map_or("the address".to_owned(), |url| shown(&url));
    Refusal::new(RefusalKind::Unavailable, format!("{address} cannot be read: {why}"))
}

#[derive(Default)]
pub struct Fetcher {
    pub reach: Reach,
    cache: Option<PathBuf>,
    #[cfg(feature = "http")]
    agent: std::sync::OnceLock<ureq::Agent>,
    /// A server that did not answer once is not waited for again.
    silent: std::sync::Mutex<std::collections::BTreeMap<String, String>>,
}

impl Fetcher {
    pub fn new(cache: Option<PathBuf>, reach: Reach) -> Self {
        // The cache gives a tarball to whoever knows its digest. That would get round a limit on the hosts.
        let cache = if matches!(reach, Reach::Everywhere) { cache } else { None };
        Self { reach, cache, ..Self::default() }
    }

    /// The content, and where it came from after any redirects.
    pub fn read(&self, url: &Url) -> Result<(Vec<u8>, Url), Refusal> {
        let unavailable = |why: String| {
            Refusal::new(RefusalKind::Unavailable, format!("{} cannot be read: {why}", shown(url)))
        };
        self.reach.check(url)?;
        if reference::is_registry(url.as_str()) {
            return Ok((registry::pull(url.as_str(), MAX_BYTES).map_err(unavailable)?, url.clone()));
        }
        let server = url.origin().ascii_serialization();
        if let Some(why) = crate::base::sync::lock(&self.silent).get(&server) {
            return Err(unavailable(why.clone()));
        }
        let opened = match url.to_file_path() {
            Ok(path) if url.scheme() == "file" => {
                File::open(path).map(|file| (Box::new(file) as Box<dyn Read>, url.clone()))
            }
            _ => self.get(url),
        };
        let mut bytes = Vec::new();
        match opened.and_then(|(body, from)| body.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| from)) {
            Ok(_) if bytes.len() as u64 > MAX_BYTES => {
                Err(unavailable(format!("it is larger than {} MiB", MAX_BYTES >> 20)))
            }
            Ok(from) => Ok((bytes, from)),
            Err(error) => {
                if error.kind() == io::ErrorKind::TimedOut {
                    crate::base::sync::lock(&self.silent).insert(server, error.to_string());
                }
                Err(unavailable(error.to_string()))
            }
        }
    }

    /// It follows redirects by itself, because each must be within reach.
    #[cfg(feature = "http")]
    fn get(&self, first: &Url) -> io::Result<(Box<dyn Read>, Url)> {
        const MAX_REDIRECTS: usize = 10;
        let mut url = first.clone();
        for redirects in 0..=MAX_REDIRECTS {
            let response = self.ask(&url, redirects == 0)?;
            if !response.status().is_redirection() {
                return Ok((Box::new(response.into_body().into_reader()), url));
            }
            let location =
                response.headers().get("location").and_then(|text| url.join(text.to_str().ok()?).ok());
            let location = location.filter(|next| ["http", "https"].contains(&next.scheme()));
            url = location.ok_or_else(|| io::Error::other("the server redirects to no usable address"))?;
            self.reach
                .check(&url)
                .map_err(|refusal| io::Error::other(format!("it redirects, and {refusal}")))?;
        }
        Err(io::Error::other("the server redirects too often"))
    }

    #[cfg(feature = "http")]
    fn ask(&self, url: &Url, with_login: bool) -> io::Result<ureq::http::Response<ureq::Body>> {
        use std::time::Duration;

        use ureq::tls::{RootCerts, TlsConfig};

        if rustls::crypto::CryptoProvider::get_default().is_none() {
            return Err(io::Error::other("this program has installed no default rustls CryptoProvider"));
        }
        let agent = self.agent.get_or_init(|| {
            let patience = Some(Duration::from_secs(10));
            let whole = Some(Duration::from_secs(60));
            let config = ureq::Agent::config_builder()
                .max_redirects(0)
                .timeout_connect(patience)
                .timeout_recv_response(patience)
                .timeout_global(whole);
            config
                .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
                .build()
                .into()
        });
        let mut request = agent.get(url.as_str());
        if with_login
            && url.username().is_empty()
            && let Some(login) = super::logins::for_repository(url)
        {
            let pair = base64::Engine::encode(
                &base64::prelude::BASE64_STANDARD,
                format!("{}:{}", login.user, login.password),
            );
            request = request.header("Authorization", format!("Basic {pair}"));
        }
        request.call().map_err(|error| match error {
            ureq::Error::Timeout(_) => {
                io::Error::new(io::ErrorKind::TimedOut, "the server did not answer in time")
            }
            ureq::Error::StatusCode(code) => io::Error::other(format!("the server answered HTTP {code}")),
            other => other.into_io(),
        })
    }

    #[cfg(not(feature = "http"))]
    fn get(&self, _: &Url) -> io::Result<(Box<dyn Read>, Url)> {
        Err(io::Error::other("this program was built without Phaseline's `http` feature"))
    }

    /// From the first of the URLs that has it.
    pub fn tarball(&self, urls: &[Url], sha256: Option<&str>) -> Result<Location, Refusal> {
        let mut outcome =
            Err(Refusal::new(RefusalKind::Unavailable, "the index gives no URL for the package"));
        for url in urls {
            outcome = self.verified(url, sha256).map(|bytes| (url, bytes));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
            .and_then(|(url, bytes)| Location::unpack(&shown(url), &bytes[..]).map_err(Refusal::unreadable))
    }

    fn verified(&self, url: &Url, sha256: Option<&str>) -> Result<Vec<u8>, Refusal> {
        let Some(expected) = sha256 else { return Ok(self.read(url)?.0) };
        let folder = if url.scheme() == "file" { None } else { self.cache.as_ref() };
        let cached = folder.and_then(|folder| fs::read(folder.join(expected)).ok());
        if let Some(bytes) = cached.filter(|bytes| archive::sha256(bytes) == expected) {
            return Ok(bytes);
        }
        let (bytes, _) = self.read(url)?;
        let actual = archive::sha256(&bytes);
        if actual != expected {
            let message = format!(
                "{} does not match its digest: the index says {expected}, and it has {actual}",
                shown(url)
            );
            return Err(Refusal::new(RefusalKind::Unavailable, message));
        }
        let keep = |folder: &PathBuf| {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&bytes)?;
            file.persist(folder.join(expected)).map_err(io::Error::from)
        };
        if let Some(Err(error)) = folder.map(keep) {
            tracing::warn!(%error, "a tarball could not be cached");
        }
        Ok(bytes)
    }
}
