//! Which proxy leads to a cluster. The rules are those of Go, and so of kubectl. Those of kube and
//! hyper differ on loopback, on ports and on subdomains.

use std::net::IpAddr;

use http::Uri;
use http::uri::Scheme;
use ipnet::IpNet;

use super::Variables;

/// `configured` is the kubeconfig's `proxy-url`, from which no server is exempt.
pub fn choose(server: &Uri, configured: Option<&str>, variables: Variables) -> Result<Option<Uri>, String> {
    let Some(proxy) = configured.map(str::to_owned).or_else(|| from_environment(server, variables)) else {
        return Ok(None);
    };
    let url = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    // It is not quoted, because it may hold a password.
    url.parse().map(Some).map_err(|_| "the proxy's address is not a URL".into())
}

fn from_environment(server: &Uri, variables: Variables) -> Option<String> {
    let in_either_case = |name: &str| variables(name).or_else(|| variables(&name.to_lowercase()));
    let (variable, default_port) =
        if server.scheme() == Some(&Scheme::HTTPS) { ("HTTPS_PROXY", 443) } else { ("HTTP_PROXY", 80) };
    let host = server.host()?.trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let is_loopback = host == "localhost" || address(&host).is_some_and(|address| address.is_loopback());
    let exemptions = in_either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback || exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
        return None;
    }
    in_either_case(variable)
}

fn address(host: &str) -> Option<IpAddr> {
    host.parse::<IpAddr>().ok().map(|address| address.to_canonical())
}

/// An entry of `NO_PROXY` is `*`, a network, or an address or a domain with an optional port. A domain
/// covers its subdomains, and covers only those if it begins with `.` or `*.`.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        Some((name, listed_port)) if address(entry).is_none() => {
            if listed_port.parse() != Ok(port) {
                return false;
            }
            name.trim_matches(['[', ']'])
        }
        _ => entry,
    };
    if let Some(server) = address(host) {
        return address(name) == Some(server);
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The host of the proxy that is chosen.
    fn proxy(server: &str, configured: Option<&str>, no_proxy: &str) -> Option<String> {
        let variables = |name: &str| match name {
            "HTTPS_PROXY" => Some("for-https:3128".to_owned()),
            "http_proxy" => Some("http://for-http".to_owned()),
            "no_proxy" => Some(no_proxy.to_owned()),
            _ => None,
        };
        let url = choose(&server.parse().unwrap(), configured, &variables).unwrap()?;
        assert_eq!(url.scheme_str(), Some("http"));
        url.host().map(str::to_owned)
    }

    #[test]
    fn the_servers_scheme_chooses_the_variable_and_the_kubeconfig_wins() {
        assert_eq!(proxy("https://a.test", None, "").unwrap(), "for-https");
        assert_eq!(proxy("http://a.test", None, "").unwrap(), "for-http");
        assert_eq!(proxy("https://127.0.0.1", Some("http://own"), "*").unwrap(), "own");
    }

    #[test]
    fn loopback_and_what_no_proxy_lists_are_exempt() {
        for (server, no_proxy, is_exempt) in [
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]:6443", "", true),
            ("api.a.test", "b.test, *", true),
            ("api.a.test", ",b.test,, A.test ,", true),
            ("api.a.test", "*.a.test", true),
            ("a.test", ".a.test", false),
            ("beta.test", "a.test", false),
            ("a.test", "a.test:443", true),
            ("a.test:6443", "a.test:443", false),
            ("192.0.2.7", "192.0.2.0/24", true),
            ("192.0.2.7:6443", "192.0.2.7:6443", true),
            ("192.0.2.7", "2.7,198.51.100.0/24,<local>", false),
            ("[2001:db8::1]", "2001:db8::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
        ] {
            let chosen = proxy(&format!("https://{server}"), None, no_proxy);
            assert_eq!(chosen.is_none(), is_exempt, "{server} with {no_proxy}");
        }
    }
}
