//! The `Exec` kind: a command in a running container.

use phaseline_plans::names::{ObjectRef, items, text};
use phaseline_plans::operation::{Exec, Operation};
use phaseline_plans::problem::suggest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{failure_unless_retried, only_describe, read_target, rendered};
use crate::base::cluster::{ClusterErrorKind, Command, Executed};
use crate::base::json::{annotation, is_terminating};
use crate::base::logs::ContainerLog;
use crate::base::pods;
use crate::kinds::{TaskContext, TaskError, TaskKind};
use crate::objects::Journal;

/// kubectl goes by this annotation too.
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// How much of a failed command's output is shown to the user who is waiting.
const SHOWN_LINES: usize = 20;

const INTERRUPTED: &str = "the command was interrupted, and may or may not have done its work; it has \
                           atMostOnce, so only plan retry runs it again";

pub(super) struct ExecKind;

/// The note of a command with `atMostOnce`.
#[derive(Serialize, Deserialize)]
struct Started {
    round: u32,
}

impl TaskKind for ExecKind {
    type Spec = Operation;

    async fn run(&self, spec: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        if context.note::<Started>()?.is_some_and(|started| started.round == context.round()) {
            return Err(TaskError::fatal(INTERRUPTED));
        }
        let exec: Exec = rendered(context)?;
        let pod = ObjectRef::new("v1", "Pod", Some(&context.instance().namespace), &exec.pod);
        let container =
            running_container(context, &pod, exec.container).await.map_err(|error| error.about(&pod))?;
        let mut command = Command::new(&container, exec.command);
        command.stdin = exec.stdin.map(String::into_bytes);
        if spec.at_most_once {
            context.keep_note(&Started { round: context.round() }).await?;
        }
        context.waiting(format!("{pod}: the command is running"));
        let executed = match context.cluster()?.exec(&pod, &command).await {
            Ok(executed) => executed,
            Err(error) if spec.at_most_once && error.is_transient() => {
                return Err(TaskError::fatal(format!("{INTERRUPTED} ({error})")));
            }
            Err(error) => {
                if spec.at_most_once && error.kind == ClusterErrorKind::MayClear {
                    context.forget_note().await?;
                }
                return Err(error.about(&pod).into());
            }
        };
        if executed.exit_code != 0 {
            show_output(context, &pod, container, &executed);
            let cause = format!("{pod}: the command exited with {}", executed.exit_code);
            return Err(if spec.at_most_once {
                TaskError::fatal(cause)
            } else {
                failure_unless_retried(context, cause)
            });
        }
        context.output("stdout", String::from_utf8_lossy(&executed.stdout));
        context.output("stderr", String::from_utf8_lossy(&executed.stderr));
        Ok(())
    }

    async fn preview(&self, _: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        only_describe(context, format_args!("run a command in Pod {}", rendered::<Exec>(context)?.pod));
        Ok(())
    }
}

/// The name of the container that is meant, once a command can be run in it.
async fn running_container(
    context: &TaskContext,
    pod: &ObjectRef,
    wanted: Option<String>,
) -> Result<String, TaskError> {
    let live = read_target(context, pod).await?;
    let containers = items(&live, "/spec/containers").iter().chain(items(&live, "/spec/initContainers"));
    let names = containers.map(|container| text(container, "/name"));
    let default = annotation(&live, DEFAULT_CONTAINER).or(names.clone().next()).unwrap_or_default();
    let name = wanted.filter(|name| !name.is_empty()).unwrap_or_else(|| default.to_owned());
    if !names.clone().any(|known| known == name) {
        let help = suggest(&name, names).map_or(String::new(), |help| format!("; {help}"));
        return Err(TaskError::fatal(format!("it has no container {name:?}{help}")));
    }
    let is_running = |status: &Value| status["name"] == *name && status["state"]["running"].is_object();
    if is_terminating(&live) {
        Err(TaskError::may_clear("it is being deleted"))
    } else if !pods::containers(&live).any(is_running) {
        Err(TaskError::may_clear(format!("its container {name} is not running")))
    } else {
        Ok(name)
    }
}

/// The output may hold anything, so it goes to whoever listens, and is not stored. A task with a secret output
/// may have printed that, and shows nothing.
fn show_output(context: &TaskContext, pod: &ObjectRef, container: String, executed: &Executed) {
    if context.assignment.task().outputs.iter().any(|output| output.is_secret) {
        return;
    }
    let output = if executed.stderr.is_empty() { &executed.stdout } else { &executed.stderr };
    let output = context.hide_secrets(String::from_utf8_lossy(output).into_owned());
    let mut lines: Vec<_> =
        output.lines().rev().take(SHOWN_LINES).map(|line| line.chars().take(1000).collect()).collect();
    lines.reverse();
    let exit_code = Some(executed.exit_code);
    context.show_log(ContainerLog {
        pod: pod.name.clone(),
        container,
        exit_code,
        lines,
        termination_message: None,
    });
}
