//! The names of the tests' images. Each is built and loaded when a test first uses it.

use std::sync::LazyLock;

use super::root_folder::RootFolder;
use crate::user::{binary, project};

pub static SHELL: LazyLock<String> =
    LazyLock::new(|| RootFolder::with_busybox().load("localhost/shell:test", &[]));

// These four are busybox's httpd, on the port of the program that it stands in for.
pub static API: LazyLock<String> = LazyLock::new(|| web_server("api", 3000));
pub static EXPORTER: LazyLock<String> = LazyLock::new(|| web_server("exporter", 9187));
pub static MEMCACHED: LazyLock<String> = LazyLock::new(|| web_server("memcached", 11211));
pub static NGINX: LazyLock<String> = LazyLock::new(|| web_server("nginx", 80));

/// A real PostgreSQL, from where `.ci/tools` installs it.
pub static POSTGRES: LazyLock<String> = LazyLock::new(|| {
    let prefix = project().join("target/ci/postgres").canonicalize().expect(".ci/tools must have been run");
    let root = RootFolder::with_busybox();
    for program in ["postgres", "initdb", "psql", "pg_dump", "pg_isready"] {
        root.install(program, &prefix.join("bin").join(program));
    }
    for needed_by_initdb in ["share", "lib/plpgsql.so", "lib/dict_snowball.so"] {
        root.copy(&prefix.join(needed_by_initdb));
    }
    root.write("/etc/passwd", "root:x:0:0::/:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n");
    root.write("/etc/group", "root:x:0:\npostgres:x:999:\n");
    root.write("/entry-point", include_str!("postgres-entry-point.sh"));
    root.load("localhost/postgres:test", &["/entry-point"])
});

/// The binary under test. It starts only once in a pod, so a replica that is killed stays dead.
pub static PHASELINE: LazyLock<String> = LazyLock::new(|| {
    let root = RootFolder::with_busybox();
    root.install("phaseline", &binary().canonicalize().unwrap());
    // A pod's /dev/shm outlives its containers.
    root.write("/entry-point", "#!/bin/sh\nmkdir /dev/shm/started && exec phaseline \"$@\"\n");
    root.load("localhost/phaseline:test", &["/entry-point"])
});

/// Its front page is its name, unless a volume covers nginx's folder.
fn web_server(name: &str, port: u16) -> String {
    let root = RootFolder::with_busybox();
    root.write("/usr/share/nginx/html/index.html", name);
    let script = format!("trap exit TERM; httpd -f -p {port} -h /usr/share/nginx/html & wait");
    root.load(&format!("localhost/{name}:test"), &["sh", "-c", &script])
}
