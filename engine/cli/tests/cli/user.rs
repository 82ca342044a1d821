//! Somebody at a terminal, with a home folder of their own.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;

pub struct User {
    home: TempDir,
    /// Given to every command.
    pub options: Vec<String>,
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

pub fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

pub fn binary() -> PathBuf {
    std::env::var_os("PHASELINE_BIN").unwrap_or(env!("CARGO_BIN_EXE_phaseline").into()).into()
}

/// Asks again and again, for two minutes at most.
#[track_caller]
pub fn eventually<T: PartialEq<U> + std::fmt::Debug, U: std::fmt::Debug>(ask: impl Fn() -> T, expected: U) {
    let start = Instant::now();
    while let answer = ask()
        && answer != expected
    {
        assert!(start.elapsed().as_secs() < 120, "it stays {answer:?}, and not {expected:?}");
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
}

pub fn bed() -> PathBuf {
    std::env::var_os("PHASELINE_TEST_BED").expect("PHASELINE_TEST_BED must name a running test bed").into()
}

/// The folder of the cluster whose node runs real containers.
pub fn node() -> PathBuf {
    std::env::var_os("PHASELINE_TEST_NODE").expect("PHASELINE_TEST_NODE must name a running real node").into()
}

impl User {
    /// Has no kubeconfig, and finds the project's examples under `examples/`.
    pub fn new() -> Self {
        let home = TempDir::new().unwrap();
        std::os::unix::fs::symlink(project().join("examples"), home.path().join("examples")).unwrap();
        Self { home, options: Vec::new() }
    }

    pub fn simulating() -> Self {
        Self { options: vec!["--simulate".into()], ..Self::new() }
    }

    /// Works in a namespace that does not exist yet.
    pub fn on_the_bed() -> Self {
        for file in ["tmp/tls.key", "tmp/tls.crt", "tmp/index.html", "out/password"]
            .map(|file| bed().join("podfs").join(file))
        {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "from the pod").unwrap();
        }
        Self::in_a_new_namespace(&bed())
    }

    /// Works on the real node, in a namespace that does not exist yet.
    pub fn on_the_node() -> Self {
        Self::in_a_new_namespace(&node())
    }

    fn in_a_new_namespace(cluster: &Path) -> Self {
        let namespace = format!("u{}", &uuid::Uuid::new_v4().simple().to_string()[..8]);
        let kubeconfig = cluster.join("kubeconfig").display().to_string();
        Self { options: vec!["--kubeconfig".into(), kubeconfig, "-n".into(), namespace], ..Self::new() }
    }

    pub fn namespace(&self) -> &str {
        &self.options[3]
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    pub fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    /// Starts a command. `PHASELINE_BIN` may name another build than the one under test.
    pub fn start(&self, line: &str) -> Running {
        self.spawn(Command::new(binary()).args(line.split(' ')).args(&self.options))
    }

    /// Starts a line of shell, in which `phaseline` has the user's options.
    pub fn shell(&self, line: &str) -> Running {
        let script = format!("phaseline() {{ \"$0\" \"$@\" $OPTIONS; }}\n{line}");
        let mut shell = Command::new("sh");
        shell.env("PATH", std::env::var_os("PATH").unwrap()).env("OPTIONS", self.options.join(" "));
        self.spawn(shell.args(["-c", &script]).arg(binary()))
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        let given: Vec<_> = command
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
            .collect();
        command.env_clear().envs(given).env("HOME", self.home.path()).current_dir(self.home.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Running { stderr: BufReader::new(child.stderr.take().unwrap()), child, err: String::new() }
    }

    #[track_caller]
    pub fn exits(&self, status: i32, line: &str) -> Ran {
        self.start(line).exits(status)
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.exits(0, line).out
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} -o json"))).unwrap()
    }

    /// Each run's plan and status.
    pub fn history(&self, instance: &str) -> Vec<String> {
        let runs = self.json(&format!("plan history --instance {instance}"));
        runs.as_array()
            .unwrap()
            .iter()
            .map(|run| format!("{} {}", run["plan"], run["status"]).replace('"', ""))
            .collect()
    }

    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.write("manifests.yaml", format!("---\n{manifests}"));
        self.kubectl(&format!("apply -f {}", self.path("manifests.yaml").display()));
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        let output = Command::new("kubectl")
            .args(&self.options)
            .arg("--cache-dir")
            .arg(self.path("kube"))
            .args(line.split(' '))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

pub struct Running {
    child: Child,
    stderr: BufReader<ChildStderr>,
    pub err: String,
}

impl Running {
    /// The last word that it has said.
    pub fn last_word(&self) -> String {
        self.err.split_whitespace().last().unwrap().to_owned()
    }

    /// Reads its progress up to a line that holds this text.
    #[track_caller]
    pub fn until(mut self, text: &str) -> Self {
        loop {
            let start = self.err.len();
            assert!(
                self.stderr.read_line(&mut self.err).unwrap() > 0,
                "it never said {text:?}:\n{}",
                self.err
            );
            if self.err[start..].contains(text) {
                return self;
            }
        }
    }

    pub fn signal(self, signal: &str) -> Self {
        assert!(
            Command::new("sh")
                .args(["-c", r#"kill -"$0" "$1""#, signal, &self.child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        self
    }

    #[track_caller]
    pub fn exits(self, expected: i32) -> Ran {
        let ran = self.ends();
        assert_eq!(ran.status, expected, "{}{}", ran.out, ran.err);
        ran
    }

    /// Unless it has ended already.
    pub fn killed(mut self) -> Ran {
        self.child.kill().unwrap();
        self.ends()
    }

    /// Sends it SIGKILL at the deadline, unless it has ended by then. No other signal may end it.
    /// `on_line` sees each line of its progress, and may move the deadline.
    pub fn killed_at(mut self, mut deadline: Instant, mut on_line: impl FnMut(&str, &mut Instant)) -> Ran {
        const SIGKILL: i32 = 9;
        let (sender, lines) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for line in self.stderr.by_ref().lines().map_while(Result::ok) {
                    self.err += &format!("{line}\n");
                    sender.send(line).unwrap();
                }
                drop(sender);
            });
            while let Some(time_left) = deadline.checked_duration_since(Instant::now()) {
                match lines.recv_timeout(time_left) {
                    Ok(line) => on_line(&line, &mut deadline),
                    Err(mpsc::RecvTimeoutError::Timeout) => break,
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                }
            }
            self.child.kill().unwrap();
        });
        let signal = self.child.wait().unwrap().signal();
        assert!(matches!(signal, None | Some(SIGKILL)), "it died of signal {signal:?}:\n{}", self.err);
        self.ends()
    }

    /// The status is -1 if it was killed.
    pub fn ends(mut self) -> Ran {
        let mut out = String::new();
        let mut stdout = self.child.stdout.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| stdout.read_to_string(&mut out).unwrap());
            self.stderr.read_to_string(&mut self.err).unwrap();
        });
        Ran { status: self.child.wait().unwrap().code().unwrap_or(-1), out, err: self.err.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
