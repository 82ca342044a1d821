//! Reads a file from a container, by running `cat` in it.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, AttachParams};
use phaseline::ObjectRef;
use phaseline::cluster::{ClusterError, ClusterErrorKind};
use tokio::io::AsyncReadExt;

use crate::errors::Fault;
use crate::transport::in_time;

pub async fn read_file(
    client: &kube::Client,
    pod: &ObjectRef,
    container: &str,
    path: &str,
    limit: usize,
) -> Result<Vec<u8>, ClusterError> {
    let api: Api<Pod> = Api::namespaced(client.clone(), pod.namespace.as_deref().unwrap_or(""));
    let fatal = |message: String| Ok(Err(ClusterError::new(ClusterErrorKind::Fatal, message)));
    let cut_short = || Fault::transport("the connection to the pod was cut");
    // No shell is involved, and a path that looks like an option stays a path.
    let path = if path.starts_with('/') { path.to_owned() } else { format!("./{path}") };
    in_time(async {
        let params = AttachParams::default().container(container).stderr(false);
        let mut process = api.exec(&pod.name, ["cat", &path], &params).await?;
        let (stdout, status) = process.stdout().zip(process.take_status()).ok_or_else(cut_short)?;
        let mut content = Vec::new();
        stdout.take(limit as u64 + 1).read_to_end(&mut content).await.map_err(|_| cut_short())?;
        if content.len() > limit {
            process.abort();
            return fatal(format!("the file has more than {limit} bytes"));
        }
        // Only the status tells a whole file from a part.
        match status.await.ok_or_else(cut_short)? {
            status if status.status.as_deref() == Some("Success") => Ok(Ok(content)),
            status if status.reason.as_deref() == Some("NonZeroExitCode") => {
                fatal("the file is missing or unreadable".into())
            }
            status => {
                Ok(Err(ClusterError::new(ClusterErrorKind::MayClear, status.message.unwrap_or_default())))
            }
        }
    })
    .await?
}
