//! Finds the cluster, the user and the namespace as kubectl does, without speaking to the cluster.
//!
//! kube's own loader refuses many files that kubectl accepts. No error here quotes a file's text, which
//! holds credentials. [`phaseline_kube::build_client`] chooses among the credentials and renews them.

mod convert;
mod document;
mod proxy;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use self::document::Document;

/// Where Kubernetes mounts a pod's service account.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Gives the value of an environment variable, unless it is unset or empty.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// `file` and `context` are the options `--kubeconfig` and `--context`. An empty one counts as absent.
pub fn load(file: Option<&Path>, context: Option<&str>) -> Result<kube::Config, String> {
    let variables = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    let file = file.filter(|file| !file.as_os_str().is_empty());
    let paths = match file {
        Some(file) => vec![file.to_owned()],
        None => default_paths(env::var_os("KUBECONFIG")),
    };
    let mut merged = Document::default();
    for path in &paths {
        let is_skipped = file.is_none() && matches!(path.try_exists(), Ok(false));
        if !is_skipped {
            merged.append(Document::read(path)?);
        }
    }

    let pod_namespace = pod_namespace(Path::new(SERVICE_ACCOUNT), &variables);
    let Some(name) = context.filter(|name| !name.is_empty()).or(merged.current_context.get()) else {
        let namespace = pod_namespace.ok_or_else(|| why_no_context(&paths))?;
        let mut config = kube::Config::incluster().map_err(|error| error.to_string())?;
        config.default_namespace = namespace;
        return Ok(config);
    };
    let context = merged.context(name).ok_or(format!("there is no context {name:?}"))?;
    let cluster = merged.cluster(context.cluster.get().unwrap_or_default());
    let cluster = cluster.ok_or(format!("the cluster of the context {name:?} is not defined"))?;
    let mut config = convert::config(cluster, merged.user(context.user.get().unwrap_or_default()))?;
    config.proxy_url = proxy::choose(&config.cluster_url, cluster.proxy_url.get(), &variables)?;
    config.default_namespace = context.namespace.owned().or(pod_namespace).unwrap_or("default".into());
    Ok(config)
}

fn default_paths(variable: Option<OsString>) -> Vec<PathBuf> {
    match variable {
        Some(list) if !list.is_empty() => {
            env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
        }
        _ => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    }
}

fn why_no_context(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    if paths.is_empty() {
        "no file is named".into()
    } else if paths.iter().any(|path| path.exists()) {
        format!("no current-context is set in {}", names.join(" or "))
    } else {
        format!("there is no file {}", names.join(" or "))
    }
}

/// `None` unless this process runs in a pod that has a service account.
fn pod_namespace(service_account: &Path, variables: Variables) -> Option<String> {
    variables("KUBERNETES_SERVICE_HOST")?;
    variables("KUBERNETES_SERVICE_PORT")?;
    if !service_account.join("token").is_file() {
        return None;
    }
    let mounted = fs::read_to_string(service_account.join("namespace")).unwrap_or_default();
    let mounted = match mounted.trim() {
        "" => "default",
        name => name,
    };
    Some(variables("POD_NAMESPACE").unwrap_or(mounted.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_known_by_its_variables_and_its_token() {
        let folder = tempfile::tempdir().unwrap();
        let account = folder.path();
        let in_pod = |name: &str| name.starts_with("KUBERNETES_SERVICE_").then(|| "set".to_owned());
        assert_eq!(pod_namespace(account, &in_pod), None);

        fs::write(account.join("token"), "token").unwrap();
        assert_eq!(pod_namespace(account, &|_| None), None);
        assert_eq!(pod_namespace(account, &in_pod).unwrap(), "default");

        fs::write(account.join("namespace"), "mounted\n").unwrap();
        assert_eq!(pod_namespace(account, &in_pod).unwrap(), "mounted");
        assert_eq!(pod_namespace(account, &|name| Some(name.into())).unwrap(), "POD_NAMESPACE");
    }
}
