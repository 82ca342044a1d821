//! A reader who types the commands of a page.
//!
//! Pages run side by side, so each gets stand-ins for three things that it may name:
//!
//! - port 8080 of loopback is any free port;
//! - `oci://registry.example` is an empty registry on loopback, to which the reader is logged in;
//! - on the test bed, the namespace `default` of the kubeconfig is a new one. Any other namespace that a page
//!   names must be one that no other page or test uses.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::output;
use super::page::{Example, Page};
use crate::charts::registry::Registry;
use crate::controller::administrator;
use crate::user::{Running, User, bed, binary};

const REGISTRY: &str = "oci://registry.example";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Terminal {
    // The processes come first, so that they end before their home folder is removed.
    background: Vec<Running>,
    registry: Option<Registry>,
    user: User,
    has_cluster: bool,
    /// The `export` commands so far.
    exports: String,
    /// What a page says, and what stands in for it.
    stand_ins: Vec<(String, String)>,
    /// What stands in for `default`. It is replaced only in output, since that word has other meanings.
    namespace: Option<String>,
}

impl Terminal {
    pub fn without_a_cluster() -> Self {
        Self::of(User::new())
    }

    pub fn on_the_bed(page: &Page) -> Self {
        let mut user = administrator();
        let namespace = user.namespace().to_owned();
        user.options.clear();
        let kubeconfig = std::fs::read(bed().join("kubeconfig")).unwrap();
        let mut kubeconfig: Value = serde_json::from_slice(&kubeconfig).unwrap();
        kubeconfig["contexts"][0]["context"]["namespace"] = namespace.as_str().into();
        user.write(".kube/config", kubeconfig.to_string());

        let mut terminal = Self::of(user);
        terminal.has_cluster = true;
        terminal.namespace = Some(namespace);
        if page.blocks.iter().flat_map(|block| &block.lines).any(|line| line.contains(REGISTRY)) {
            terminal.start_registry();
        }
        terminal
    }

    fn of(user: User) -> Self {
        std::fs::create_dir(user.path(".bin")).unwrap();
        symlink(binary(), user.path(".bin/phaseline")).unwrap();
        // With this, `phaseline ui` opens no browser.
        symlink("/usr/bin/true", user.path(".bin/xdg-open")).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let before_a_port = ["--listen ", "localhost:", "127.0.0.1:"];
        Self {
            background: Vec::new(),
            registry: None,
            user,
            has_cluster: false,
            exports: String::new(),
            stand_ins: before_a_port.map(|text| (format!("{text}8080"), format!("{text}{port}"))).into(),
            namespace: None,
        }
    }

    fn start_registry(&mut self) {
        let registry = Registry::start(&self.user);
        registry.log_in(&self.user);
        self.exports.push_str("export SSL_CERT_FILE=$HOME/ca.pem\n");
        self.stand_ins.push((REGISTRY.to_owned(), format!("oci://{}", registry.host)));
        self.registry = Some(registry);
    }

    pub fn follow(mut self, page: &Page) {
        for block in &page.blocks {
            if block.needs_cluster && !self.has_cluster {
                continue;
            }
            if let Some(file) = &block.file {
                self.user.write(file, self.with_stand_ins(&block.lines.join("\n")) + "\n");
            } else if block.language == "console" {
                for example in block.examples() {
                    if let Err(fault) = self.enter(&example) {
                        panic!("{}:{}: $ {}\n{fault}", page.path, example.line, example.command);
                    }
                }
            }
        }
    }

    fn enter(&mut self, example: &Example) -> Result<(), String> {
        let command = self.with_stand_ins(&example.command);
        if let Some(command) = command.strip_suffix(" &") {
            return self.leave_running(command, example);
        }
        if command.starts_with("export ") {
            self.exports.push_str(&format!("{command}\n"));
        }
        let mut ran = self.start(&command).ends();
        ran.out = self.as_the_page_says(&ran.out);
        ran.err = self.as_the_page_says(&ran.err);
        if ran.status == example.status && output::fits_result(&example.shown, &ran) {
            return Ok(());
        }
        let messages = output::messages(&ran.err);
        Err(format!("It exits with {}.\n--- stderr\n{messages}--- stdout\n{}", ran.status, ran.out))
    }

    fn leave_running(&mut self, command: &str, example: &Example) -> Result<(), String> {
        if example.shown.is_empty() {
            return Err("Show a line of its output, so that the test can tell when it is up.".to_owned());
        }
        let log = format!(".log-{}", example.line);
        self.user.write(&log, "");
        // Without `timeout` in between, it is the process that is killed when the page ends.
        let script = format!("{}exec {command} >{log} 2>&1", self.exports);
        self.background.push(self.spawn(Command::new("sh").args(["-c", &script])));

        let expected = [&example.shown[..], &["...".to_owned()]].concat();
        let start = Instant::now();
        loop {
            let printed = std::fs::read(self.user.path(&log)).unwrap();
            let printed = output::messages(&self.as_the_page_says(&String::from_utf8_lossy(&printed)));
            if output::fits(&expected, &printed) {
                return Ok(());
            }
            if start.elapsed() > PATIENCE / 2 {
                return Err(format!("It prints:\n{printed}"));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Runs a command that redraws a plan's tree on a terminal, and gives the last drawing with all that follows.
    pub fn last_screen(&self, command: &str) -> String {
        let recorded = self.start(&format!("TERM=xterm script -qec '{command}' /dev/null")).exits(0).out;
        let erase_line = "\x1b[2K";
        let last = recorded.rsplit(erase_line).next().unwrap();
        console::strip_ansi_codes(last).replace('\r', "")
    }

    fn start(&self, command: &str) -> Running {
        let script = format!("{}{command}", self.exports);
        self.spawn(Command::new("timeout").arg(PATIENCE.as_secs().to_string()).args(["sh", "-c", &script]))
    }

    fn spawn(&self, command: &mut Command) -> Running {
        let path = format!("{}:{}", self.user.path(".bin").display(), std::env::var("PATH").unwrap());
        self.user.spawn(command.env("PATH", path).env("USER", "you"))
    }

    fn with_stand_ins(&self, text: &str) -> String {
        self.stand_ins.iter().fold(text.to_owned(), |text, (said, stand_in)| text.replace(said, stand_in))
    }

    fn as_the_page_says(&self, printed: &str) -> String {
        let mut text = printed.to_owned();
        for (said, stand_in) in &self.stand_ins {
            text = text.replace(stand_in, said);
        }
        if let Some(registry) = &self.registry {
            text = text.replace(&registry.host, "registry.example");
        }
        if let Some(namespace) = &self.namespace {
            text = text.replace(namespace, "default");
        }
        text
    }
}
