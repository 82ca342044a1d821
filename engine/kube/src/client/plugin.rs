//! Runs a kubeconfig's exec plugin. No error quotes its arguments, its environment or its output, any of
//! which may hold a credential. What it writes to stderr is for the user, and goes to our stderr.

use std::io::{self, IsTerminal, Read};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use super::credential::{ClientCertificate, Credential, bearer};

const MAX_OUTPUT_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
struct ExecCredential {
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

/// Blocks until the plugin has ended.
pub fn run(exec: &ExecConfig, disable_compression: bool) -> Result<Credential, String> {
    let program = exec.command.as_deref().ok_or("the exec plugin has no command")?;
    let credential = command(program, exec, disable_compression)
        .and_then(|command| output(command, exec.install_hint.as_deref()))
        .and_then(|output| parse(&output));
    credential.map_err(|why| format!("the exec plugin {program} {why}"))
}

fn command(program: &str, exec: &ExecConfig, disable_compression: bool) -> Result<Command, String> {
    let has_terminal = io::stdin().is_terminal();
    let is_interactive = match exec.interactive_mode {
        Some(ExecInteractiveMode::Never) => false,
        Some(ExecInteractiveMode::Always) if !has_terminal => {
            return Err("needs a terminal, and stdin is not one".into());
        }
        _ => has_terminal,
    };
    let mut spec = json!({"interactive": is_interactive});
    if exec.provide_cluster_info
        && let Some(cluster) = &exec.cluster
    {
        spec["cluster"] = json!(cluster);
        if disable_compression {
            spec["cluster"]["disable-compression"] = true.into();
        }
    }
    let request = json!({"kind": "ExecCredential", "apiVersion": exec.api_version, "spec": spec});

    let mut command = Command::new(program);
    command.args(exec.args.iter().flatten());
    for variable in exec.env.iter().flatten() {
        if let Some(name) = variable.get("name") {
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
    }
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    for name in exec.drop_env.iter().flatten() {
        command.env_remove(name);
    }
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    command.stdout(Stdio::piped());
    Ok(command)
}

fn output(mut command: Command, install_hint: Option<&str>) -> Result<Vec<u8>, String> {
    let mut child = command.spawn().map_err(|error| match (error.kind(), install_hint) {
        (io::ErrorKind::NotFound, Some(hint)) => format!("is not installed\n{}", hint.trim()),
        (io::ErrorKind::NotFound, None) => "is not installed".into(),
        _ => format!("cannot be started: {error}"),
    })?;
    let mut output = Vec::new();
    // The pipe is closed before the wait, so a plugin that prints without end does not hang.
    let read = child.stdout.take().map(|pipe| pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut output));
    let status = child.wait();
    let status = read.transpose().and(status).map_err(|error| format!("cannot be read from: {error}"))?;
    if !status.success() {
        return Err(format!("failed ({status})"));
    }
    Ok(output)
}

fn parse(output: &[u8]) -> Result<Credential, String> {
    let answer: ExecCredential =
        serde_saphyr::from_slice(output).map_err(|_| "did not print an ExecCredential")?;
    let status = answer.status.unwrap_or_default();
    let given = |field: Option<String>| field.filter(|text| !text.is_empty());

    let authorization = given(status.token).map(|token| bearer(&token)).transpose();
    let authorization = authorization.map_err(|why| format!("gave a token that cannot be sent: {why}"))?;
    let certificate = match (given(status.client_certificate_data), given(status.client_key_data)) {
        (Some(chain), Some(key)) => Some(ClientCertificate { chain: chain.into(), key: key.into() }),
        (None, None) if authorization.is_some() => None,
        _ => return Err("gave neither a token alone nor a certificate with its key".into()),
    };
    let expiry = given(status.expiration_timestamp).map(|text| text.parse::<jiff::Timestamp>()).transpose();
    let expiry = expiry.map_err(|_| "gave an expirationTimestamp that is not in the form of RFC 3339")?;
    // If it has expired on arrival, a clock is wrong. It then serves until the server refuses it, since
    // otherwise the plugin would run for every request.
    let renew_at = expiry
        .and_then(|expiry| SystemTime::try_from(expiry).ok())
        .filter(|expiry| *expiry > SystemTime::now());
    Ok(Credential { authorization, certificate, renew_at })
}
