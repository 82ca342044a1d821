//! The logins that Helm and Docker keep. Each is handed out only for the host that it was saved for.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use phaseline_plans::names::{items, text};
use phaseline_plans::yaml;
use url::Url;

pub struct Login {
    pub user: String,
    pub password: String,
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// One of Helm's files. `own_variable` can name it directly.
fn helm_file(own_variable: &str, name: &str) -> Option<PathBuf> {
    let usual = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let base = || variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(usual)));
    let folder = || variable("HELM_CONFIG_HOME").or_else(|| Some(base()?.join("helm")));
    variable(own_variable).or_else(|| Some(folder()?.join(name)))
}

/// From `helm registry login`, and otherwise from `docker login`. `host` includes any port.
pub fn for_registry(host: &str) -> Result<Option<Login>, String> {
    let docker = variable("DOCKER_CONFIG").or_else(|| Some(env::home_dir()?.join(".docker")));
    let files =
        [helm_file("HELM_REGISTRY_CONFIG", "registry/config.json"), docker.map(|it| it.join("config.json"))];
    // Docker Hub's logins are saved under its old address.
    let is_hub = ["docker.io", "registry-1.docker.io", "index.docker.io"].contains(&host);
    let server = if is_hub { "https://index.docker.io/v1/" } else { host };
    for path in files.into_iter().flatten() {
        let Ok(file) = File::open(&path) else { continue };
        match docker_credential::get_credential_from_reader(std::io::BufReader::new(file), server) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Ok(Some(Login { user, password }));
            }
            Ok(DockerCredential::IdentityToken(_)) => {
                return Err(format!(
                    "{} has an identity token for it, and only passwords work",
                    path.display()
                ));
            }
            // A helper also fails when it has no login for the host. Its own words may hold a password.
            Err(
                CredentialRetrievalError::NoCredentialConfigured
                | CredentialRetrievalError::HelperFailure { .. },
            ) => {}
            Err(_) => tracing::warn!(file = %path.display(), "no login could be read from this file"),
        }
    }
    Ok(None)
}

/// A chart repository from `helm repo add`.
struct Repository {
    url: Url,
    login: Option<Login>,
}

fn repositories() -> Vec<Repository> {
    let file = helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml")
        .and_then(|path| fs::read_to_string(path).ok());
    let Some(root) = file.and_then(|text| yaml::parse(&text).ok()).map(yaml::Node::into_json) else {
        return Vec::new();
    };
    let repository = |entry: &serde_json::Value| {
        let login =
            Login { user: text(entry, "/username").into(), password: text(entry, "/password").into() };
        Some(Repository {
            url: text(entry, "/url").parse().ok()?,
            login: (!login.user.is_empty()).then_some(login),
        })
    };
    items(&root, "/repositories").iter().filter_map(repository).collect()
}

/// The login of the repository on the same scheme, host and port whose path the URL shares most of.
pub fn for_repository(url: &Url) -> Option<Login> {
    let shared = |repository: &Repository| {
        repository.url.path().split('/').zip(url.path().split('/')).take_while(|(a, b)| a == b).count()
    };
    repositories().into_iter().filter(|it| it.url.origin() == url.origin()).max_by_key(shared)?.login
}
