//! `examples/ledger` with a real PostgreSQL.

use serde_json::json;

use super::images::{API, EXPORTER, POSTGRES, SHELL};
use super::tenant::Tenant;
use crate::user::eventually;

fn install(user: &Tenant) {
    let images = json!({
        "API_IMAGE": *API,
        "DATABASE_IMAGE": *POSTGRES,
        "METRICS_IMAGE": *EXPORTER,
        "PASSWORD_IMAGE": *SHELL,
    });
    user.write("images.yaml", images.to_string());
    assert_eq!(user.completes("install examples/ledger --instance l -P images.yaml"), "l: deploy COMPLETE\n");
}

/// Runs SQL as a client of the ledger would: through its Service, with the password that its API is given.
#[track_caller]
pub fn query(user: &Tenant, ledger: &str, sql: &str) -> String {
    let password = user.exec(&format!("deployment/{ledger}-api"), "echo -n $PGPASSWORD");
    let pod = format!("{ledger}-db-0");
    user.comes_to_print(&pod, &format!("pg_isready -q -h {ledger}-db && echo -n up"), "up");
    user.exec(&pod, &format!("PGPASSWORD={password} psql -h {ledger}-db -U postgres -Atc '{sql}'"))
}

/// Reads a file of the ledger's backup volume, from a pod that mounts it.
#[track_caller]
pub fn read_backup(user: &Tenant, ledger: &str, file: &str) -> String {
    let container = json!({
        "name": "reader",
        "image": *SHELL,
        "command": ["cat", format!("/backups/{file}")],
        "volumeMounts": [{"name": "backups", "mountPath": "/backups"}],
    });
    let volume =
        json!({"name": "backups", "persistentVolumeClaim": {"claimName": format!("{ledger}-backups")}});
    let spec = json!({"restartPolicy": "Never", "containers": [container], "volumes": [volume]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "reader"}, "spec": spec});
    user.apply(&pod.to_string());
    eventually(|| user.kubectl("get pod reader -o jsonpath={.status.phase}"), "Succeeded");
    let content = user.kubectl("logs reader");
    user.kubectl("delete pod reader");
    content
}

#[test]
#[ignore = "needs the real node"]
fn a_ledger_is_installed_scaled_backed_up_updated_and_uninstalled() {
    let user = Tenant::new();
    install(&user);
    assert_eq!(user.ready_replicas("l-api"), "2");
    assert_eq!(query(&user, "l", "insert into entries (cents) values (4711)"), "INSERT 0 1\n");
    let intruder = user.try_exec("l-db-0", "PGPASSWORD=wrong psql -h l-db -U postgres -c 'select 1'");
    assert!(String::from_utf8_lossy(&intruder.stderr).contains("password authentication failed"));

    let started_at = query(&user, "l", "select pg_postmaster_start_time()");
    assert_eq!(user.completes("update --instance l -p API_REPLICAS=3"), "l: scale COMPLETE\n");
    assert_eq!(user.ready_replicas("l-api"), "3");
    assert_eq!(query(&user, "l", "select pg_postmaster_start_time()"), started_at);

    user.completes("plan trigger --instance l --name backup -p BACKUP_NAME=friday");
    let dump = read_backup(&user, "l", "friday.sql");
    assert!(dump.contains("COPY public.entries (id, cents) FROM stdin;\n1\t4711\n"), "{dump}");

    // PostgreSQL reads this setting only when it starts.
    assert_eq!(query(&user, "l", "show max_connections"), "100\n");
    user.completes("update --instance l -p MAX_CONNECTIONS=42 -p METRICS=true");
    assert_eq!(query(&user, "l", "show max_connections"), "42\n");
    assert_eq!(query(&user, "l", "select cents from entries"), "4711\n");
    user.comes_to_print("deployment/l-metrics", "wget -qO- 127.0.0.1:9187", "exporter");
    assert_eq!(
        user.history("l"),
        ["deploy COMPLETE", "scale COMPLETE", "backup COMPLETE", "deploy COMPLETE"]
    );

    user.completes("uninstall --instance l");
    user.comes_to_have_no_workloads();
    assert_eq!(user.kubectl("get pvc -o jsonpath={.items[*].metadata.name}"), "data-l-db-0 l-backups");
}

#[test]
#[ignore = "needs the real node"]
fn a_reinstall_over_the_kept_volume_finds_its_data_and_still_has_its_password() {
    let user = Tenant::new();
    install(&user);
    query(&user, "l", "insert into entries (cents) values (4711)");
    user.completes("uninstall --instance l");
    user.comes_to_have_no_workloads();

    install(&user);
    assert_eq!(query(&user, "l", "select cents from entries"), "4711\n");

    user.completes("uninstall --instance l --purge");
    assert_eq!(user.kubectl("get pvc,secrets -o name"), "");
}
