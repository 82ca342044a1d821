//! Scripted faults and delays.

use std::time::Duration;

use phaseline_plans::names::{items, text};
use phaseline_plans::problem::Problem;
use phaseline_plans::yaml;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::base::cluster::{ClusterError, ClusterErrorKind, Executed, HttpResponse};
use crate::base::json;

const POD_START: Duration = Duration::from_millis(500);

/// What goes wrong on a [`SimulatedCluster`](super::SimulatedCluster), and how long things take.
///
/// The first rule that matches applies, `times` times or else always.
///
/// ```
/// # fn main() -> Result<(), phaseline::Problem> {
/// phaseline::simulation::Script::from_yaml("faults.yaml", "
/// requests:
///   - {verb: apply, kind: Deployment, name: web, error: outage, times: 2}
/// pods:
///   - {image: 'shop:typo', outcome: never-ready}
///   - {delay: 2s}
/// commands:
///   - {pod: db-0, command: snapshot, stdout: snap-1}
/// http:
///   - {service: db, path: /status, status: 503, times: 1}
/// ")?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    requests: Vec<Fault>,
    pods: Vec<PodRule>,
    commands: Vec<CommandRule>,
    http: Vec<HttpRule>,
    /// Custom kinds that should get a status from a controller, which the simulated cluster does not have.
    pub(super) awaited: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ApiVerb {
    Get,
    Apply,
    Patch,
    Delete,
    Exec,
    Http,
    Evict,
    /// Reading Events or a log.
    Diagnose,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Fault {
    verb: Option<ApiVerb>,
    kind: Option<String>,
    name: Option<String>,
    times: Option<u32>,
    #[serde(deserialize_with = "duration")]
    pub delay: Duration,
    error: Option<Class>,
    message: Option<String>,
    #[serde(deserialize_with = "duration")]
    retry_after: Duration,
    /// The request takes effect, and only its answer is the error.
    pub lost: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Class {
    Outage,
    MayClear,
    Fatal,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PodRule {
    /// The start of the pod's name.
    name: String,
    /// Any part of one of its images.
    image: String,
    times: Option<u32>,
    #[serde(deserialize_with = "duration")]
    delay: Duration,
    outcome: Outcome,
    /// What a pod that fails has written, or why a volume cannot be mounted.
    message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct CommandRule {
    /// The start of the pod's name.
    pod: String,
    /// Any part of the command, with its words joined by spaces.
    command: String,
    times: Option<u32>,
    #[serde(deserialize_with = "duration")]
    delay: Duration,
    exit_code: i64,
    #[serde(deserialize_with = "text_or_json")]
    stdout: Option<String>,
    #[serde(deserialize_with = "text_or_json")]
    stderr: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpRule {
    service: Option<String>,
    method: Option<String>,
    /// The start of the path.
    path: String,
    times: Option<u32>,
    #[serde(deserialize_with = "duration")]
    delay: Duration,
    status: Option<u16>,
    #[serde(deserialize_with = "text_or_json")]
    body: Option<String>,
}

/// How long one pod takes to start, and what becomes of it.
#[derive(Clone)]
pub(super) struct PodStart {
    pub delay: Duration,
    pub outcome: Outcome,
    pub message: String,
}

impl Default for PodRule {
    fn default() -> Self {
        Self {
            name: String::new(),
            image: String::new(),
            times: None,
            delay: POD_START,
            outcome: Outcome::Ready,
            message: String::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Outcome {
    Ready,
    Fail,
    NeverReady,
    NeverMounted,
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    humantime::parse_duration(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

fn text_or_json<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Some(match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        other => other.to_string(),
    }))
}

/// Uses up one of a rule's turns.
fn spend(times: &mut Option<u32>) {
    *times = times.map(|left| left - 1);
}

impl Script {
    /// Reads a script. `file` names it in errors.
    pub fn from_yaml(file: &str, text: &str) -> Result<Self, Problem> {
        // Our own reader has the limits on depth and aliases that serde's lacks.
        if yaml::parse(text).map_err(|error| error.in_file(file))?.is_null() {
            return Ok(Self::default());
        }
        serde_yaml::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Problem::new(file, error.location().map(|at| at.line()), error.to_string()))
    }

    pub(super) fn fault(&mut self, verb: ApiVerb, kind: &str, name: &str) -> Option<Fault> {
        let fits = |wanted: &Option<String>, actual| wanted.as_deref().is_none_or(|wanted| wanted == actual);
        let mut open = self.requests.iter_mut().filter(|fault| fault.times != Some(0));
        let fault = open.find(|fault| {
            fault.verb.is_none_or(|v| v == verb) && fits(&fault.kind, kind) && fits(&fault.name, name)
        })?;
        spend(&mut fault.times);
        Some(fault.clone())
    }

    /// How a command ends, and how long it takes.
    pub(super) fn command(&mut self, pod: &str, command: &str) -> (Executed, Duration) {
        let fits = |rule: &&mut CommandRule| {
            rule.times != Some(0) && pod.starts_with(&rule.pod) && command.contains(&rule.command)
        };
        let mut unscripted = CommandRule::default();
        let rule = self.commands.iter_mut().find(fits).unwrap_or(&mut unscripted);
        spend(&mut rule.times);
        let [stdout, stderr] =
            [&rule.stdout, &rule.stderr].map(|text| text.clone().unwrap_or_default().into_bytes());
        (Executed::new(rule.exit_code, stdout, stderr), rule.delay)
    }

    /// What a Service answers, and how long it takes.
    pub(super) fn response(&mut self, service: &str, method: &str, path: &str) -> (HttpResponse, Duration) {
        let fits = |rule: &&mut HttpRule| {
            rule.times != Some(0)
                && rule.service.as_ref().is_none_or(|wanted| wanted == service)
                && rule.method.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(method))
                && path.trim_start_matches('/').starts_with(rule.path.trim_start_matches('/'))
        };
        let mut unscripted = HttpRule::default();
        let rule = self.http.iter_mut().find(fits).unwrap_or(&mut unscripted);
        spend(&mut rule.times);
        (
            HttpResponse::new(rule.status.unwrap_or(200), rule.body.as_deref().unwrap_or("{}").into()),
            rule.delay,
        )
    }

    /// How long a pod takes to start, and what becomes of it.
    pub(super) fn pod_start(&mut self, pod: &Value) -> PodStart {
        let containers = || items(pod, "/spec/initContainers").iter().chain(items(pod, "/spec/containers"));
        let fits = |rule: &&mut PodRule| {
            rule.times != Some(0)
                && json::name(pod).starts_with(&rule.name)
                && containers().any(|container| text(container, "/image").contains(&rule.image))
        };
        let mut unscripted = PodRule::default();
        let rule = self.pods.iter_mut().find(fits).unwrap_or(&mut unscripted);
        spend(&mut rule.times);
        PodStart { delay: rule.delay, outcome: rule.outcome, message: rule.message.clone() }
    }
}

impl Fault {
    pub fn error(&self) -> Option<ClusterError> {
        let (kind, message) = match self.error? {
            Class::Outage => (ClusterErrorKind::Outage, "the server is unavailable (scripted)"),
            Class::MayClear => (ClusterErrorKind::MayClear, "forbidden: exceeded quota (scripted)"),
            Class::Fatal => (ClusterErrorKind::Fatal, "the request is denied (scripted)"),
        };
        let retry_after = Some(self.retry_after).filter(|delay| !delay.is_zero());
        Some(ClusterError {
            retry_after,
            ..ClusterError::new(kind, self.message.as_deref().unwrap_or(message))
        })
    }
}
