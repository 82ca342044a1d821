//! Posts alerts to a webhook. Its URL is a secret, so no message quotes it.

use std::time::Duration;

use phaseline::status::{Alert, AlertKind};
use serde_json::{Value, json};
use ureq::tls::{RootCerts, TlsConfig};

use crate::args::Serving;
use crate::failure::Failure;
use crate::output::text::clean;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Webhook {
    url: http::Uri,
    agent: ureq::Agent,
}

impl Webhook {
    pub fn of(serving: &Serving) -> Result<Option<Self>, Failure> {
        // A Secret that was made from a file ends with a line break.
        let Some(text) = serving.webhook.as_deref().map(str::trim).filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let url =
            text.parse::<http::Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.ok_or_else(|| {
            Failure::refused("the webhook must be a URL that begins with https:// or http://")
        })?;
        // A POST that is redirected becomes a GET, whose success would deliver nothing.
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_global(Some(ANSWER_WITHIN))
            .max_redirects(0)
            .http_status_as_error(false);
        Ok(Some(Self { url, agent: config.build().new_agent() }))
    }

    pub async fn post(self, alert: Alert) -> Result<(), String> {
        let post =
            move || self.agent.post(self.url).content_type("application/json").send(body(&alert).to_string());
        match tokio::task::spawn_blocking(post).await.map_err(|error| error.to_string())? {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("the webhook has answered with {}", response.status())),
            Err(ureq::Error::Io(error)) => Err(format!("the webhook cannot be reached: {error}")),
            Err(ureq::Error::Timeout(_)) => Err("the webhook has not answered in time".into()),
            Err(_) => Err("the webhook cannot be reached".into()),
        }
    }
}

/// Slack shows `text`, and passes over the rest.
fn body(alert: &Alert) -> Value {
    let Alert { instance, plan, message, .. } = alert;
    let mut text = match alert.kind {
        AlertKind::Failure => format!("{instance}: plan {plan} has failed: {message}"),
        AlertKind::Recovery => format!("{instance}: plan {plan} has recovered: {message}"),
        _ => format!("{instance}: plan {plan} waits for approval of {message}"),
    };
    if alert.dropped > 0 {
        text += &format!(" ({} earlier alerts of this instance were dropped undelivered)", alert.dropped);
    }
    // With these three escaped, no text can mention a channel or pass for a link.
    let text = clean(&text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "phaseline": alert})
}
