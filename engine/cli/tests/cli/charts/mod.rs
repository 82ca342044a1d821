//! Helm charts, and Helm itself beside them.

mod adoption;
mod definitions;
mod mock;
mod published;
mod records;
pub mod registry;
mod registry_quirks;
mod repositories;
mod sources;
mod unchanged;
mod values;
mod waiting;

use std::process::Command;

use crate::user::{Running, User};

/// The header `Authorization` of the user `me` with the password `secret`.
const LOGIN: &str = "Basic bWU6c2VjcmV0";

impl User {
    /// Makes `app-VERSION.tgz` in the user's home, and gives its content.
    fn pack_chart(&self, version: &str) -> Vec<u8> {
        // A folder called `app` would be taken in place of the catalog's chart.
        self.write_chart("source", "app", version);
        self.ok("package create source");
        std::fs::read(self.path(&format!("app-{version}.tgz"))).unwrap()
    }

    /// Starts Helm with the user's home and options, and with the authorities in `ca.pem` if there is such a file.
    fn start_helm(&self, line: &str) -> Running {
        let mut helm = Command::new("helm");
        helm.env("PATH", std::env::var_os("PATH").unwrap()).env("SSL_CERT_FILE", self.path("ca.pem"));
        self.spawn(helm.args(line.split(' ')).args(&self.options))
    }

    #[track_caller]
    fn helm(&self, line: &str) -> String {
        self.start_helm(line).exits(0).out
    }

    /// Writes a chart with one ConfigMap, which says what the chart is.
    fn write_chart(&self, folder: &str, name: &str, version: &str) {
        self.write(
            &format!("{folder}/Chart.yaml"),
            format!("apiVersion: v2\nname: {name}\nversion: {version}\n"),
        );
        self.write(
            &format!("{folder}/templates/map.yaml"),
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Chart.Name }}-{{ .Chart.Version }}'} }",
        );
    }
}
