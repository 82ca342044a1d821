//! The text of a kubeconfig. Any field may be missing, null or empty, and unknown ones are ignored.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Deserializer};
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

const MAX_BYTES: u64 = 64 << 20;

/// A string, of which an empty one counts as absent.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Text(Option<String>);

impl Text {
    pub fn get(&self) -> Option<&str> {
        self.0.as_deref().filter(|text| !text.is_empty())
    }

    pub fn owned(&self) -> Option<String> {
        self.get().map(str::to_owned)
    }

    /// Takes it for a path, which starts from `folder` if it is relative.
    fn resolve_in(&mut self, folder: &Path) {
        self.0 = self.get().map(|path| folder.join(path).to_string_lossy().into_owned());
    }
}

/// Reads a list that may be null, and leaves out its null items.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = Option::<Vec<Option<T>>>::deserialize(deserializer)?;
    Ok(items.into_iter().flatten().flatten().collect())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Document {
    pub current_context: Text,
    #[serde(deserialize_with = "list")]
    contexts: Vec<NamedContext>,
    #[serde(deserialize_with = "list")]
    clusters: Vec<NamedCluster>,
    #[serde(deserialize_with = "list")]
    users: Vec<NamedUser>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedContext {
    name: Text,
    context: Option<Context>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedCluster {
    name: Text,
    cluster: Option<Cluster>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedUser {
    name: Text,
    user: Option<User>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: Text,
    pub user: Text,
    pub namespace: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Text,
    pub certificate_authority: Text,
    pub certificate_authority_data: Text,
    pub insecure_skip_tls_verify: Option<bool>,
    pub tls_server_name: Text,
    pub proxy_url: Text,
    pub disable_compression: Option<bool>,
    #[serde(deserialize_with = "list")]
    pub extensions: Vec<Extension>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Extension {
    pub name: Text,
    pub extension: Option<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub token: Text,
    #[serde(rename = "tokenFile")]
    pub token_file: Text,
    pub username: Text,
    pub password: Text,
    pub client_certificate: Text,
    pub client_certificate_data: Text,
    pub client_key: Text,
    pub client_key_data: Text,
    #[serde(rename = "as")]
    pub as_user: Text,
    pub as_uid: Text,
    #[serde(deserialize_with = "list")]
    pub as_groups: Vec<String>,
    pub as_user_extra: Option<HashMap<String, Option<Vec<String>>>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: Text,
    pub config: Option<HashMap<String, Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: Text,
    pub command: Text,
    pub args: Option<Vec<Text>>,
    #[serde(deserialize_with = "list")]
    pub env: Vec<Variable>,
    pub install_hint: Text,
    pub interactive_mode: Text,
    pub provide_cluster_info: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: Text,
    pub value: Text,
}

impl Document {
    /// Reads YAML or JSON, in UTF-8 or UTF-16. The paths in the result are absolute.
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let unreadable = |error| format!("{name} cannot be read: {error}");
        let mut bytes = Vec::new();
        let file = File::open(path).map_err(unreadable)?;
        if file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MAX_BYTES {
            return Err(format!("{name} is larger than {} MiB", MAX_BYTES >> 20));
        }
        let mut document = Self::parse(&bytes).map_err(|line| match line {
            Some(line) => format!("{name} is not a valid kubeconfig, at line {line}"),
            None => format!("{name} is not a valid kubeconfig"),
        })?;
        if let Some(folder) = std::path::absolute(path).map_err(unreadable)?.parent() {
            document.resolve_paths(folder);
        }
        Ok(document)
    }

    /// The error is only the number of the line, since the parser's message would quote the line.
    ///
    /// kubectl ignores all YAML documents but the first. Later ones are merged here for as long as they
    /// are valid, which changes nothing that the first one defines.
    fn parse(mut bytes: &[u8]) -> Result<Self, Option<u64>> {
        let options = serde_saphyr::options! {
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        };
        let mut documents = serde_saphyr::read_with_options::<_, Self>(&mut bytes, options);
        let first = documents.next().transpose().map_err(|error| error.location().map(|at| at.line()))?;
        let mut merged = first.unwrap_or_default();
        for document in documents.map_while(Result::ok) {
            merged.append(document);
        }
        Ok(merged)
    }

    fn resolve_paths(&mut self, folder: &Path) {
        for cluster in self.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            cluster.certificate_authority.resolve_in(folder);
        }
        for user in self.users.iter_mut().filter_map(|named| named.user.as_mut()) {
            user.token_file.resolve_in(folder);
            user.client_certificate.resolve_in(folder);
            user.client_key.resolve_in(folder);
            // A bare command is looked for on the PATH.
            if let Some(exec) = &mut user.exec
                && exec.command.get().is_some_and(|command| command.contains('/'))
            {
                exec.command.resolve_in(folder);
            }
        }
    }

    /// Adds a later file. Of two entries with one name, the earlier one is used, and used whole.
    pub fn append(&mut self, later: Self) {
        if self.current_context.get().is_none() {
            self.current_context = later.current_context;
        }
        self.contexts.extend(later.contexts);
        self.clusters.extend(later.clusters);
        self.users.extend(later.users);
    }

    pub fn context(&self, name: &str) -> Option<&Context> {
        self.contexts.iter().find(|named| named.name.get().unwrap_or_default() == name)?.context.as_ref()
    }

    pub fn cluster(&self, name: &str) -> Option<&Cluster> {
        self.clusters.iter().find(|named| named.name.get().unwrap_or_default() == name)?.cluster.as_ref()
    }

    pub fn user(&self, name: &str) -> Option<&User> {
        self.users.iter().find(|named| named.name.get().unwrap_or_default() == name)?.user.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_looks_like_a_number_keeps_its_spelling() {
        for name in ["7", "007", "1.10", "1e3", "y", "true"] {
            let text = format!(
                "current-context: {name}\ncontexts: [{{name: {name}, context: {{namespace: {name}}}}}]"
            );
            let document = Document::parse(text.as_bytes()).unwrap();
            assert_eq!(document.current_context.get(), Some(name));
            assert_eq!(document.context(name).unwrap().namespace.get(), Some(name));
        }
    }

    #[test]
    fn a_file_without_content_defines_nothing() {
        for text in ["", "\n", "# comment", "---\n", "null", "{}", "\u{feff}", "contexts: null\nusers:\n"] {
            assert!(Document::parse(text.as_bytes()).unwrap().contexts.is_empty(), "{text:?}");
        }
    }

    #[test]
    fn text_that_is_no_kubeconfig_is_an_error() {
        let deep = format!("clusters: [{{cluster: {{extensions: [{{extension: {}", "[".repeat(100_000));
        for bytes in [&b"[1]"[..], b"users: 3", b"\xff\xfea", b"a: \xff", b"a: *b", deep.as_bytes()] {
            assert!(Document::parse(bytes).is_err(), "{:.20}", String::from_utf8_lossy(bytes));
        }
    }

    #[test]
    fn a_file_may_have_thousands_of_entries() {
        let entry =
            |number| format!("- {{name: c{number}, context: {{cluster: c, user: u, namespace: n}}}}\n");
        let text = format!("contexts:\n{}", String::from_iter((0..5000).map(entry)));
        assert!(Document::parse(text.as_bytes()).unwrap().context("c4999").is_some());
    }
}
