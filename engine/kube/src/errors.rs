//! Sorts what went wrong into the engine's classes. The status code alone does not tell: under
//! server-side apply a typo in a manifest is a 500, and so is a webhook that is down.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use phaseline::cluster::{ClusterError, ClusterErrorKind, is_denial};
use phaseline::store::StoreError;
use serde_json::Value;

use crate::redact;

#[derive(Clone, Debug)]
pub enum Fault {
    /// The server was not reached, or its answer did not arrive.
    Transport {
        message: String,
        /// Only errors of the connection are kept. Others may quote an object or a credential.
        source: Option<Arc<kube::Error>>,
    },
    Credentials(String),
    Answer {
        code: u16,
        message: String,
        /// The kind of resource that the answer is about, if it names an object.
        about: Option<String>,
        /// The paths of the fields that make an object invalid.
        fields: Vec<String>,
        retry_after: Option<Duration>,
    },
}

impl Fault {
    pub fn transport(message: impl Into<String>) -> Self {
        Self::Transport { message: message.into(), source: None }
    }

    /// The body is a `Status`, or else plain text, as from a proxy or with some 429s.
    pub fn answer(code: u16, body: &[u8], retry_after: Option<Duration>) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let plain = || {
            format!(
                "HTTP {code}: {}",
                String::from_utf8_lossy(body).trim().chars().take(200).collect::<String>()
            )
        };
        let causes = status["details"]["causes"].as_array().map_or(&[][..], Vec::as_slice);
        let message = status["message"].as_str().map_or_else(plain, |all| redact::diffs(all, causes));
        let fields = causes.iter().filter_map(|cause| cause["field"].as_str().map(str::to_owned)).collect();
        let about =
            status["details"]["name"].as_str().and(status["details"]["kind"].as_str()).map(str::to_owned);
        let retry_after =
            retry_after.or(status["details"]["retryAfterSeconds"].as_u64().map(Duration::from_secs));
        Self::Answer { code, message, about, fields, retry_after }
    }

    pub fn no_kind(api_version: &str, kind: &str) -> Self {
        Self::Answer {
            code: 404,
            message: format!("the cluster has no kind {kind} in {api_version}"),
            about: None,
            fields: Vec::new(),
            retry_after: None,
        }
    }

    pub fn message(&self) -> &str {
        let (Self::Transport { message, .. } | Self::Credentials(message) | Self::Answer { message, .. }) =
            self;
        message
    }

    /// The paths of the fields that make an object invalid, such as `spec.ports[1].name`.
    pub fn fields(&self) -> &[String] {
        match self {
            Self::Answer { code: 422, fields, .. } => fields,
            _ => &[],
        }
    }

    /// The server's validation has refused the object.
    pub fn is_invalid(&self) -> bool {
        !self.fields().is_empty() && !self.fields().iter().any(|field| field == "metadata.uid")
    }

    /// The object is not there.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Answer { code: 404, about: Some(_), .. })
    }

    /// The server itself has not answered, though a load balancer may have.
    pub fn is_unanswered(&self) -> bool {
        matches!(self, Self::Transport { .. })
            || matches!(self, Self::Answer { code: 502..=504, message, .. } if message.starts_with("HTTP "))
    }

    pub fn is_outage(&self) -> bool {
        ClusterError::from(self.clone()).kind == ClusterErrorKind::Outage
    }

    /// How long the server has asked us to wait, or zero.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Answer { retry_after: Some(pause), .. } => *pause,
            _ => Duration::ZERO,
        }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Answer { code: 409, .. })
    }

    /// Nothing is served at this URL.
    pub fn is_unknown_path(&self) -> bool {
        matches!(self, Self::Answer { code: 404, about: None, .. })
    }
}

impl From<kube::Error> for Fault {
    fn from(error: kube::Error) -> Self {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let root = causes.last().map_or_else(|| error.to_string(), ToString::to_string);
        match error {
            kube::Error::Api(status) => {
                Self::answer(status.code, &serde_json::to_vec(&status).unwrap_or_default(), None)
            }
            kube::Error::Auth(_) => Self::Credentials(root),
            kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(code)) => {
                Self::answer(code.as_u16(), b"the server refused to exec in the pod", None)
            }
            error if is_of_connection(&error) => {
                Self::Transport { message: root, source: Some(error.into()) }
            }
            _ => Self::transport(root),
        }
    }
}

fn is_of_connection(error: &kube::Error) -> bool {
    match error {
        kube::Error::HyperError(_) => true,
        kube::Error::Service(cause) => cause.is::<hyper_util::client::legacy::Error>(),
        _ => false,
    }
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        Self::Unavailable(ClusterError::from(fault).message)
    }
}

impl From<Fault> for ClusterError {
    fn from(fault: Fault) -> Self {
        let (code, message, about, retry_after) = match fault {
            Fault::Transport { message, source } => {
                let error =
                    Self::new(ClusterErrorKind::Outage, format!("the cluster cannot be reached: {message}"));
                return match source {
                    Some(source) => error.with_source(source),
                    None => error,
                };
            }
            Fault::Credentials(why) => {
                return Self::new(
                    ClusterErrorKind::MayClear,
                    format!("no credentials for the cluster: {why}"),
                );
            }
            Fault::Answer { code, message, about, retry_after, .. } => (code, message, about, retry_after),
        };
        let mut error = Self::new(classify(code, &message), redact::values(&message));
        if code == 404 && about.as_deref() == Some("namespaces") {
            error.message += "; create it, or install with --create-namespace";
        }
        if TOO_LARGE.iter().any(|phrase| message.contains(phrase)) {
            error.message = format!("it is too large for the cluster to store: {}", error.message);
        }
        error.retry_after = retry_after;
        error
    }
}

/// How the API server, etcd and the connection between them refuse an object for its size.
const TOO_LARGE: [&str; 3] = ["request is too large", "message larger than max", "entity too large"];

fn classify(code: u16, message: &str) -> ClusterErrorKind {
    const MALFORMED: [&str; 2] = ["failed to create typed patch object", "failed to convert new object"];
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match code {
        _ if is_denial(message) || says(&MALFORMED) || says(&TOO_LARGE) => ClusterErrorKind::Fatal,
        409 => ClusterErrorKind::Conflict,
        422 if message.contains("metadata.uid") => ClusterErrorKind::Conflict,
        408 | 410 | 429 | 500.. => ClusterErrorKind::Outage,
        401 | 403 | 404 => ClusterErrorKind::MayClear,
        _ => ClusterErrorKind::Fatal,
    }
}

#[cfg(test)]
mod tests {
    use ClusterErrorKind::*;

    use super::*;

    #[test]
    fn the_message_decides_where_the_code_cannot() {
        for (code, message, class) in [
            (
                500,
                "failed to create typed patch object (a/b; /v1, Kind=Service): .spec.ports: duplicate entries",
                Fatal,
            ),
            (500, "Internal error occurred: failed calling webhook \"x\": connection refused", Outage),
            (500, "etcdserver: request is too large", Fatal),
            (500, "rpc error: trying to send message larger than max (2400000 vs. 2097152)", Fatal),
            (403, "pods \"a\" is forbidden: maximum cpu usage per Container is 1, but limit is 2", Fatal),
            (400, "admission webhook \"x\" denied the request: no", Fatal),
            (403, "unable to create new content in namespace a because it is being terminated", Fatal),
            (403, "pods \"a\" is forbidden: exceeded quota: q", MayClear),
            (403, "User \"u\" cannot patch resource \"pods\"", MayClear),
            (422, "Service \"a\" is invalid", Fatal),
            (409, "the object has been modified", Conflict),
            (503, "", Outage),
        ] {
            assert_eq!(classify(code, message), class, "{message}");
        }
    }

    #[test]
    fn a_plain_text_429_keeps_its_retry_after() {
        let error =
            ClusterError::from(Fault::answer(429, b"Too many requests\n", Some(Duration::from_secs(7))));
        assert_eq!(
            (error.kind, &*error.message, error.retry_after),
            (Outage, "HTTP 429: Too many requests", Some(Duration::from_secs(7)))
        );
    }
}
