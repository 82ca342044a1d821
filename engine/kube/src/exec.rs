//! Runs a command in a container, and reads a file from one by running `cat`.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{Api, AttachParams, AttachedProcess};
use phaseline::ObjectRef;
use phaseline::cluster::{ClusterError, ClusterErrorKind, Command, Executed};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::errors::Fault;
use crate::transport::in_time;

const SHELLS: [&str; 4] = ["sh", "ash", "dash", "bash"];

/// Why a command has no exit code.
enum NoExitCode {
    TooMuchOutput,
    /// The runtime could not run it, or has lost it.
    Refused(String),
    ConnectionCut,
}

/// Before Kubernetes 1.30, the only way to end a command's input is to close the connection. The command would
/// run, its outcome would be lost, and it would be run again without end.
pub fn check_takes_stdin(server_version: &str) -> Result<(), ClusterError> {
    let minor =
        server_version.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    if minor.is_some_and(|minor| minor < 30) {
        let message = format!(
            "a command with `stdin` needs Kubernetes 1.30 or later, and the cluster has {server_version}"
        );
        return Err(ClusterError::new(ClusterErrorKind::Fatal, message));
    }
    Ok(())
}

pub async fn start(
    client: &kube::Client,
    pod: &ObjectRef,
    command: &Command,
) -> Result<AttachedProcess, Fault> {
    let api: Api<Pod> = Api::namespaced(client.clone(), pod.namespace.as_deref().unwrap_or(""));
    let params = AttachParams::default().container(&command.container).stdin(command.stdin.is_some());
    let words = with_a_lasting_shell(command);
    in_time(async { Ok(api.exec(&pod.name, &words, &params).await?) }).await
}

/// containerd ends a command's input as soon as its stdout or stderr is closed, and reports no error.
/// That happens with `sh -c 'cat > file'`, because the shell replaces itself with its last command.
/// A shell that has a trap to run stays until the end, and so keeps both open.
fn with_a_lasting_shell(command: &Command) -> Vec<String> {
    let mut words = command.words.clone();
    if command.stdin.is_some()
        && let Some(script) = script_of_a_shell(&mut words)
    {
        script.insert_str(0, "trap : EXIT; ");
    }
    words
}

/// The script in a command such as `sh -ec SCRIPT` or `bash -o pipefail -c SCRIPT`.
fn script_of_a_shell(words: &mut [String]) -> Option<&mut String> {
    let (program, arguments) = words.split_first_mut()?;
    if !SHELLS.contains(&program.rsplit('/').next()?) {
        return None;
    }
    let mut has_a_script = false;
    let mut arguments = arguments.iter_mut();
    while let Some(word) = arguments.next() {
        match word.strip_prefix('-') {
            None => return has_a_script.then_some(word),
            Some("-") => return arguments.next().filter(|_| has_a_script),
            Some(long_option) if long_option.starts_with('-') => {}
            Some(letters) => {
                has_a_script |= letters.contains('c');
                if letters.contains('o') {
                    // The next word is the name of that option.
                    arguments.next();
                }
            }
        }
    }
    None
}

/// Waits for a command that has been started, with no deadline.
pub async fn finish(process: AttachedProcess, command: &Command) -> Result<Executed, ClusterError> {
    let fatal = |message: String| ClusterError::new(ClusterErrorKind::Fatal, message);
    follow(process, command).await.map_err(|cause| match cause {
        NoExitCode::TooMuchOutput => {
            fatal(format!("the command has written more than {} bytes", command.limit))
        }
        NoExitCode::Refused(why) if why.contains("no such file") || why.contains("not found in $PATH") => {
            fatal("the container has no such program".into())
        }
        NoExitCode::Refused(why) if why.contains("permission denied") => {
            fatal("the program may not be run".into())
        }
        // The runtime's own words may quote the command, and so a parameter.
        NoExitCode::Refused(_) => {
            ClusterError::new(ClusterErrorKind::Outage, "the container runtime has lost the command")
        }
        NoExitCode::ConnectionCut => connection_cut().into(),
    })
}

pub async fn read_file(
    client: &kube::Client,
    pod: &ObjectRef,
    container: &str,
    path: &str,
    limit: usize,
) -> Result<Vec<u8>, ClusterError> {
    let fatal = |message: String| ClusterError::new(ClusterErrorKind::Fatal, message);
    // No shell is involved, and a path that looks like an option stays a path.
    let path = if path.starts_with('/') { path.to_owned() } else { format!("./{path}") };
    let mut command = Command::new(container, vec!["cat".into(), path]);
    command.limit = limit;
    let process = start(client, pod, &command).await?;
    match in_time(async { Ok(follow(process, &command).await) }).await? {
        Ok(executed) if executed.exit_code == 0 => Ok(executed.stdout),
        Ok(_) => Err(fatal("the file is missing or unreadable".into())),
        Err(NoExitCode::TooMuchOutput) => Err(fatal(format!("the file has more than {limit} bytes"))),
        Err(NoExitCode::Refused(why)) => Err(ClusterError::new(ClusterErrorKind::MayClear, why)),
        Err(NoExitCode::ConnectionCut) => Err(connection_cut().into()),
    }
}

fn connection_cut() -> Fault {
    Fault::transport("the connection to the pod was cut")
}

/// Only the status tells a command that has ended from a connection that has.
async fn follow(mut process: AttachedProcess, command: &Command) -> Result<Executed, NoExitCode> {
    let status = process.take_status().ok_or(NoExitCode::ConnectionCut)?;
    let stdin = process.stdin().zip(command.stdin.as_deref());
    let feed = async {
        if let Some((mut pipe, input)) = stdin {
            _ = pipe.write_all(input).await;
            _ = pipe.shutdown().await;
        }
        // A command may end without reading all its input, so the feeding never decides when it has ended.
        std::future::pending().await
    };
    let outputs = futures::future::try_join(
        read(process.stdout(), command.limit),
        read(process.stderr(), command.limit),
    );
    let (stdout, stderr) = tokio::select! {
        outputs = outputs => outputs?,
        never = feed => never,
    };
    Ok(Executed::new(exit_code(status.await.ok_or(NoExitCode::ConnectionCut)?)?, stdout, stderr))
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: usize) -> Result<Vec<u8>, NoExitCode> {
    let mut bytes = Vec::new();
    let mut pipe = pipe.ok_or(NoExitCode::ConnectionCut)?.take(limit as u64 + 1);
    pipe.read_to_end(&mut bytes).await.map_err(|_| NoExitCode::ConnectionCut)?;
    if bytes.len() > limit { Err(NoExitCode::TooMuchOutput) } else { Ok(bytes) }
}

fn exit_code(status: Status) -> Result<i64, NoExitCode> {
    match (status.status.as_deref(), status.reason.as_deref()) {
        (Some("Success"), _) => Ok(0),
        (_, Some("NonZeroExitCode")) => {
            let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
            let cause = causes.into_iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"));
            Ok(cause.and_then(|cause| cause.message?.parse().ok()).filter(|code| *code != 0).unwrap_or(1))
        }
        _ => Err(NoExitCode::Refused(status.message.unwrap_or_default())),
    }
}

#[cfg(test)]
mod tests {
    use kube::client::Body;
    use phaseline::cluster::Cluster;

    use super::*;
    use crate::KubeCluster;

    /// The server tells its version, and forbids everything else.
    async fn error_of_a_command(version: &'static str, stdin: Option<&str>) -> ClusterError {
        let server = tower::service_fn(move |request: http::Request<Body>| async move {
            let status = if request.uri().path() == "/version" { 200 } else { 403 };
            let body =
                serde_json::json!({"gitVersion": version, "code": status, "message": "exec is forbidden"});
            let body = body.to_string();
            http::Response::builder().status(status).body(Body::from(body.into_bytes()))
        });
        let mut command = Command::new("db", vec!["psql".into()]);
        command.stdin = stdin.map(Vec::from);
        let pod = ObjectRef::new("v1", "Pod", Some("shop"), "db-0");
        KubeCluster::new(kube::Client::new(server, "shop")).exec(&pod, &command).await.err().unwrap()
    }

    #[test]
    fn only_a_shells_script_that_gets_input_is_given_a_trap() {
        let sent = |words: &[&str], has_input: bool| {
            let mut command = Command::new("db", words.iter().map(|word| (*word).to_owned()).collect());
            command.stdin = has_input.then(Vec::new);
            with_a_lasting_shell(&command)
        };
        assert_eq!(sent(&["sh", "-c", "cat > f"], true), ["sh", "-c", "trap : EXIT; cat > f"]);
        assert_eq!(
            sent(&["/bin/bash", "-o", "pipefail", "-ec", "--", "cat > $0", "f"], true),
            ["/bin/bash", "-o", "pipefail", "-ec", "--", "trap : EXIT; cat > $0", "f"]
        );
        assert_eq!(sent(&["sh", "-c", "cat > f"], false), ["sh", "-c", "cat > f"]);
        let others: [&[&str]; 3] = [
            &["psql", "-c", "select 1"],
            &["sh", "load.sh", "-c", "users"],
            &["sh", "-s", "--", "-c", "users"],
        ];
        for words in others {
            assert_eq!(sent(words, true), words);
        }
    }

    #[tokio::test]
    async fn a_command_with_input_is_not_started_on_a_server_that_cannot_end_the_input() {
        let refused = error_of_a_command("v1.29.8-eks-a737599", Some("select 1")).await;
        assert_eq!(refused.kind, ClusterErrorKind::Fatal);
        assert!(refused.message.contains("needs Kubernetes 1.30"), "{refused}");
        for (version, stdin) in [("v1.30.0", Some("select 1")), ("v1.29.8", None)] {
            let tried = error_of_a_command(version, stdin).await;
            assert!(tried.message.contains("exec is forbidden"), "{tried}");
        }
    }
}
