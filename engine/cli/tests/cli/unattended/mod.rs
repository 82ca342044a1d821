//! Schedules, windows, drift, alerts, and the web view's routes. `engine/cli/web/tests` has the page in a browser.

mod alerts;
mod controller;
mod page;
mod policies;

use crate::user::{Running, User};

/// Writes the package `db`. Its `update` is disruptive, `ask` waits for an approval, and `break` fails.
fn write_package(user: &User) {
    let plan = |task: &str| format!("phases: [{{name: main, steps: [{{name: {task}, tasks: [{task}]}}]}}]");
    let operator = format!(
        "apiVersion: phaseline.dev/v1
name: db
operatorVersion: 1.0.0
tasks:
  - {{name: objects, kind: Apply, spec: {{resources: [objects.yaml]}}}}
  - {{name: dump, kind: Dummy, spec: {{done: true}}}}
  - {{name: fail, kind: Dummy, spec: {{wantErr: true, fatal: true}}}}
  - {{name: ask, kind: Approval, spec: {{message: '<!channel> Go on?'}}}}
plans:
  deploy: {{{objects}}}
  update: {{{objects}, disruptive: true}}
  backup: {{{}}}
  ask: {{{}}}
  break: {{{}}}
",
        plan("dump"),
        plan("ask"),
        plan("fail"),
        objects = plan("objects"),
    );
    user.write("db/operator.yaml", operator);
    user.write(
        "db/params.yaml",
        "parameters: [{name: LEVEL, default: first-level}, {name: PASSWORD, default: hunter2}]",
    );
    user.write(
        "db/templates/objects.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Name }}'}, data: {level: '{{ .Params.LEVEL }}'} }
---
{apiVersion: v1, kind: Secret, metadata: {name: '{{ .Name }}'}, stringData: {password: '{{ .Params.PASSWORD }}'} }",
    );
}

fn simulating() -> User {
    let user = User::simulating();
    write_package(&user);
    user
}

/// Gives the process and its URL.
fn serve(user: &User, options: &str) -> (Running, String) {
    let serve = user.start(format!("serve --listen 0 {options}").trim()).until("Listening on");
    let url = serve.last_word();
    (serve.until("Serving"), url)
}

/// A window that is closed now: it opens once a year, for a second.
const CLOSED: &str = "17 4 29 2 *=1s";
