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

    /// Each redirect must be within reach too.
    #[cfg(feature = "http")]
    fn get(&self, url: &Url) -> io::Result<(Box<dyn Read>, Url)> {
        use super::{agent, logins};

        if rustls::crypto::CryptoProvider::get_default().is_none() {
            return Err(io::Error::other("this program has installed no default rustls CryptoProvider"));
        }
        let client = self.agent.get_or_init(|| agent::new(std::time::Duration::from_secs(10)));
        let login = if url.username().is_empty() { logins::for_repository(url) } else { None };
        let check = |next: &Url| {
            self.reach.check(next).map_err(|refusal| io::Error::other(format!("it redirects, and {refusal}")))
        };
        let (response, from) = agent::get(client, url, login.as_ref().map(agent::basic).as_deref(), check)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("the server answered HTTP {}", response.status().as_u16())));
        }
        Ok((Box::new(response.into_body().into_reader()), from))
    }

    #[cfg(not(feature = "http"))]
    fn get(&self, _: &Url) -> io::Result<(Box<dyn Read>, Url)> {
        Err(io::Error::other("this program was built without Phaseline's `http` feature"))
    }

    /// From the first of the URLs that has it. If none has, the refusal is that of the first.
    pub fn tarball(&self, urls: &[Url], sha256: Option<&str>) -> Result<Location, Refusal> {
        let mut first_refusal = None;
        for url in urls {
            match self.verified(url, sha256) {
                Ok(bytes) => return Location::unpack(&shown(url), &bytes[..]).map_err(Refusal::unreadable),
                Err(refusal) => _ = first_refusal.get_or_insert(refusal),
            }
        }
        Err(first_refusal.unwrap_or_else(|| {
            Refusal::new(RefusalKind::Unavailable, "the index gives no URL for the package")
        }))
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
