//! What a [`Cluster`](super::cluster::Cluster) is asked, and answers, when a task reaches into a running workload.

/// A command for [`Cluster::exec`](super::cluster::Cluster::exec).
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Command {
    /// The container's name.
    pub container: String,
    /// The program and its arguments. No shell reads them.
    pub words: Vec<String>,
    /// What it reads, if anything.
    pub stdin: Option<Vec<u8>>,
    /// The most bytes that it may write to each of its two outputs.
    pub limit: usize,
}

impl Command {
    /// A command with no input, and a limit of 1 MiB.
    pub fn new(container: impl Into<String>, words: Vec<String>) -> Self {
        Self { container: container.into(), words, stdin: None, limit: 1 << 20 }
    }
}

/// How a command has ended. Its output may hold anything, so it must get into no error.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Executed {
    /// 0 if it has succeeded.
    pub exit_code: i64,
    /// All that the command wrote to its standard output.
    pub stdout: Vec<u8>,
    /// All that it wrote to its standard error.
    pub stderr: Vec<u8>,
}

impl Executed {
    /// For implementations of [`Cluster::exec`](super::cluster::Cluster::exec).
    pub fn new(exit_code: i64, stdout: Vec<u8>, stderr: Vec<u8>) -> Self {
        Self { exit_code, stdout, stderr }
    }
}

/// A request for [`Cluster::call_service`](super::cluster::Cluster::call_service).
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpRequest {
    /// The number or the name of one of the Service's ports.
    pub port: String,
    /// Such as `GET`.
    pub method: String,
    /// It may have a query. It must not have `..` as a segment.
    pub path: String,
    /// The name and the value of each header.
    pub headers: Vec<(String, String)>,
    /// It may be empty.
    pub body: Vec<u8>,
    /// The most bytes that the answer's body may have.
    pub limit: usize,
}

impl HttpRequest {
    /// A request with no headers and no body, and a limit of 1 MiB.
    pub fn new(port: impl Into<String>, method: impl Into<String>, path: impl Into<String>) -> Self {
        Self {
            port: port.into(),
            method: method.into(),
            path: path.into(),
            headers: Vec::new(),
            body: Vec::new(),
            limit: 1 << 20,
        }
    }
}

/// What a Service has answered. The body may hold anything, so it must get into no error.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpResponse {
    /// Such as 200.
    pub status: u16,
    /// All of it.
    pub body: Vec<u8>,
}

impl HttpResponse {
    /// For implementations of [`Cluster::call_service`](super::cluster::Cluster::call_service).
    pub fn new(status: u16, body: Vec<u8>) -> Self {
        Self { status, body }
    }
}

/// The answer to [`Cluster::evict`](super::cluster::Cluster::evict).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eviction {
    /// The pod is going, or has gone.
    Accepted,
    /// A disruption budget forbids it for now, and this says how.
    Blocked(String),
}
