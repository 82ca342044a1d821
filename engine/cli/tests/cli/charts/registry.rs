//! A real registry on loopback, with TLS and a login.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::user::{User, eventually};

pub const PASSWORD: &str = "open-sesame";

pub struct Registry {
    pub host: String,
    process: Child,
}

impl Registry {
    /// Its files are in the user's home, under `registry/`. Its authority is in `ca.pem`.
    pub fn start(user: &User) -> Self {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let certificates = format!(
            "openssl req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem && \
             openssl req -x509 {key} -subj /CN=registry -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key \
                 -addext subjectAltName=IP:127.0.0.1,DNS:localhost -addext basicConstraints=CA:FALSE"
        );
        user.shell(&certificates).exits(0);
        user.write("users/Chart.yaml", "{apiVersion: v2, name: users, version: 1.0.0}");
        let line = format!("{{{{ htpasswd \"reader\" \"{PASSWORD}\" | quote }}}}");
        user.write(
            "users/templates/a.yaml",
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{a: {line} }} }}"),
        );
        let rendered = user.helm("template users");
        user.write("htpasswd", rendered.split('"').nth(1).unwrap());

        let host = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let configuration = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": user.path("registry")}},
            "http": {"addr": host, "tls": {"certificate": user.path("tls.pem"), "key": user.path("tls.key")}},
            "auth": {"htpasswd": {"realm": "test", "path": user.path("htpasswd")}},
        });
        user.write("registry.yaml", configuration.to_string());
        let mut server = Command::new("docker-registry");
        server.arg("serve").arg(user.path("registry.yaml")).stdout(Stdio::null()).stderr(Stdio::null());
        let registry = Self { process: server.spawn().expect("docker-registry must be on the PATH"), host };
        eventually(|| TcpStream::connect(&registry.host).is_ok(), true);
        registry
    }

    /// Logs the user in with Helm.
    pub fn log_in(&self, user: &User) {
        user.helm(&format!("registry login {} -u reader -p {PASSWORD}", self.host));
    }

    pub fn address(&self, name: &str) -> String {
        format!("oci://{}/charts/{name}", self.host)
    }

    /// Packs a folder and pushes it, both with Helm. It gives the digest of the manifest.
    pub fn push(&self, user: &User, folder: &str) -> String {
        let tarball = user.helm(&format!("package {folder}")).split_whitespace().last().unwrap().to_owned();
        let pushed = user.start_helm(&format!("push {tarball} oci://{}/charts", self.host)).exits(0);
        (pushed.out + &pushed.err)
            .split_whitespace()
            .find(|word| word.starts_with("sha256:"))
            .unwrap()
            .to_owned()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
