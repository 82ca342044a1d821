//! Which sources of packages an engine may read.

use url::Url;

use crate::base::error::{Refusal, RefusalKind};

/// It holds for everything that is fetched: a package, a catalog, what an index lists, a chart's
/// dependencies, and where a server redirects to.
#[derive(Clone, Debug, Default)]
pub enum Reach {
    #[default]
    Everywhere,
    /// No file of this machine, and only these servers. Each is `HOST` or `HOST:PORT`.
    Hosts(Vec<String>),
}

impl Reach {
    pub fn check_files(&self) -> Result<(), Refusal> {
        match self {
            Self::Everywhere => Ok(()),
            Self::Hosts(_) => Err(Refusal::new(
                RefusalKind::Other,
                "a source may not be a file or a folder of the controller",
            )),
        }
    }

    pub fn check(&self, url: &Url) -> Result<(), Refusal> {
        let Self::Hosts(allowed) = self else { return Ok(()) };
        let Some(host) = url.host_str().filter(|_| ["http", "https", "oci"].contains(&url.scheme())) else {
            return self.check_files();
        };
        // A registry's address is read again by other rules, which know no user's name before the host.
        let is_plain = url.scheme() != "oci" || (url.username().is_empty() && url.password().is_none());
        let server = url.port().map_or(host.to_owned(), |port| format!("{host}:{port}"));
        let with_usual_port = format!("{host}:{}", url.port_or_known_default().unwrap_or(443));
        let is_it =
            |name: &String| name.eq_ignore_ascii_case(&server) || name.eq_ignore_ascii_case(&with_usual_port);
        if is_plain && allowed.iter().any(is_it) {
            return Ok(());
        }
        let message = format!("{server} is not among the hosts that the administrator allows for sources");
        Err(Refusal::new(RefusalKind::Other, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_servers_are_reached() {
        let reach = Reach::Hosts(vec!["charts.example".into(), "localhost:5000".into()]);
        let is_allowed = |url: &str| reach.check(&url.parse().unwrap()).is_ok();
        for url in [
            "https://CHARTS.example/a",
            "http://charts.example:80",
            "oci://charts.example/a:1",
            "oci://localhost:5000/a",
        ] {
            assert!(is_allowed(url), "{url}");
        }
        for url in [
            "file:///etc/passwd",
            "file://charts.example/etc/passwd",
            "https://charts.example:8443/a",
            "https://charts.example.other.example/a",
            "https://charts.example@other.example/a",
            "oci://other.example@charts.example/a",
            "oci://localhost/a",
        ] {
            assert!(!is_allowed(url), "{url}");
        }
    }
}
