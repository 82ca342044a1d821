//! The names of the tests' images. Each is built and loaded when a test first uses it.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use super::root_folder::{RootFolder, output_of};
use crate::user::{binary, node, project};

pub static SHELL: LazyLock<String> =
    LazyLock::new(|| RootFolder::with_busybox().load("localhost/shell:test", &[]));

// These four are busybox's httpd, on the port of the program that it stands in for.
pub static API: LazyLock<String> = LazyLock::new(|| web_server("api", 3000));
pub static EXPORTER: LazyLock<String> = LazyLock::new(|| web_server("exporter", 9187));
pub static MEMCACHED: LazyLock<String> = LazyLock::new(|| web_server("memcached", 11211));
pub static NGINX: LazyLock<String> = LazyLock::new(|| web_server("nginx", 80));

/// A real PostgreSQL 16, which starts as the official image does.
pub static POSTGRES: LazyLock<String> = LazyLock::new(|| {
    let root = RootFolder::with_busybox();
    add_postgres(&root, "postgres", "/usr/local/bin");
    root.write("/entry-point", include_str!("postgres-entry-point.sh"));
    root.load("localhost/postgres:test", &["/entry-point"])
});

/// PostgreSQL 16 and 17, each where Debian has it.
pub static TWO_POSTGRES: LazyLock<String> = LazyLock::new(|| {
    let root = RootFolder::with_busybox();
    add_postgres(&root, "postgres", "/usr/lib/postgresql/16/bin");
    add_postgres(&root, "postgres-17", "/usr/lib/postgresql/17/bin");
    root.load("localhost/two-postgres:test", &[])
});

/// Adds what `.ci/tools` has installed under this name, with its programs in the folder `bin`.
fn add_postgres(root: &RootFolder, name: &str, bin: &str) {
    let prefix = project().join("target/ci").join(name).canonicalize().expect(".ci/tools must have been run");
    let programs = "postgres initdb psql pg_basebackup pg_controldata pg_ctl pg_dump pg_dumpall pg_isready \
                    pg_resetwal pg_restore pg_upgrade vacuumdb";
    for program in programs.split(' ') {
        root.install_at(&Path::new(bin).join(program), &prefix.join("bin").join(program));
    }
    for needed_by_the_server in ["share", "lib/plpgsql.so", "lib/dict_snowball.so", "lib/libpqwalreceiver.so"]
    {
        root.copy(&prefix.join(needed_by_the_server));
    }
    root.write("/etc/passwd", "root:x:0:0::/:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n");
    root.write("/etc/group", "root:x:0:\npostgres:x:999:\n");
}

/// The binary under test. It starts only once in a pod, so a replica that is killed stays dead.
pub static CONTROLLER_THAT_STARTS_ONCE: LazyLock<String> = LazyLock::new(|| {
    let root = RootFolder::with_busybox();
    root.install("phaseline", &binary().canonicalize().unwrap());
    // A pod's /dev/shm outlives its containers.
    root.write("/entry-point", "#!/bin/sh\nmkdir /dev/shm/started && exec phaseline \"$@\"\n");
    root.load("localhost/phaseline:test", &["/entry-point"])
});

/// The controller's image, built as the manual says.
pub static CONTROLLER: LazyLock<String> = LazyLock::new(|| {
    let name = "localhost/controller:test";
    let folder = TempDir::new().unwrap();
    let archive = folder.path().join("image.tar");
    output_of(Command::new(project().join("engine/cli/image/build")).arg(binary()).arg(name).arg(&archive));
    output_of(ctr().args(["images", "import"]).arg(archive));
    name.to_owned()
});

/// A command for the node's container runtime.
pub fn ctr() -> Command {
    let mut ctr = Command::new(node().join("bin/ctr"));
    ctr.arg("--address").arg(node().join("containerd.sock")).arg("--namespace=k8s.io");
    ctr
}

/// Its front page is its name, unless a volume covers nginx's folder.
fn web_server(name: &str, port: u16) -> String {
    let root = RootFolder::with_busybox();
    root.write("/usr/share/nginx/html/index.html", name);
    let script = format!("trap exit TERM; httpd -f -p {port} -h /usr/share/nginx/html & wait");
    root.load(&format!("localhost/{name}:test"), &["sh", "-c", &script])
}
