//! The state folder: `db/` is the store, `run/` has the lock and the socket, `cache/` has
//! tarballs from servers, `cluster.json` says whose state this is, `settings.json` holds the
//! options that it remembers, and `used.json` tells a store that was emptied from a new one.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::{UnixListener, UnixStream};

use crate::args::Settings;
use crate::failure::Failure;
use crate::target::Identity;

const CLUSTER: &str = "cluster.json";
const SETTINGS: &str = "settings.json";
const USED: &str = "used.json";

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    /// The default folder of the cluster at `server`, or of the simulated one.
    pub fn default_for(server: Option<&str>) -> Result<Self, Failure> {
        let base = etcetera::choose_base_strategy()
            .map_err(|error| Failure::refused(error).help("name a state folder with --state"))?;
        let name = server.map_or("simulated".into(), |server| {
            format!("cluster-{}", &phaseline_plans::package::digest([server])[..16])
        });
        Ok(Self(base.state_dir().unwrap_or_else(|| base.data_dir()).join("phaseline").join(name)))
    }

    /// A cluster store needs settings of its own, and no `db/`.
    pub fn for_cluster_store(&self, place: &str) -> Self {
        Self(self.0.join("stores").join(place))
    }

    pub fn db(&self) -> PathBuf {
        self.0.join("db")
    }

    /// A `db/` alone is not enough: a mistyped `--state` may name a folder that has one of its own.
    pub fn has_store(&self) -> bool {
        self.db().join("format").is_file() || self.db().join("db").is_file()
    }

    /// Notes that the store has held an instance, before the last trace of that is removed.
    pub fn mark_used(&self) -> Result<(), Failure> {
        self.write(USED, &true)
    }

    pub fn is_marked_used(&self) -> bool {
        self.0.join(USED).exists()
    }

    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    fn fault(&self, error: io::Error) -> Failure {
        Failure::refused(format!("the state folder {} cannot be used: {error}", self.0.display()))
            .help("name another with --state")
    }

    pub fn create(&self) -> Result<(), Failure> {
        DirBuilder::new()
            .mode(0o700)
            .recursive(true)
            .create(self.0.join("run"))
            .map_err(|error| self.fault(error))
    }

    /// `None` while another process holds the folder. The system lets go when a process dies.
    pub fn try_lock(&self) -> Result<Option<File>, Failure> {
        self.create()?;
        let lock = || {
            let file = File::create(self.0.join("run/lock"))?;
            match file.try_lock() {
                Ok(()) => Ok(Some(file)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        lock().map_err(|error| self.fault(error))
    }

    /// The socket's path, which is valid while the file stays open. Such a path may have only about 100 bytes, so
    /// on Linux it goes through a descriptor of the folder.
    fn socket(&self) -> io::Result<(File, PathBuf)> {
        let run = File::open(self.0.join("run"))?;
        let folder = if cfg!(target_os = "linux") {
            format!("/proc/self/fd/{}", run.as_raw_fd()).into()
        } else {
            self.0.join("run")
        };
        Ok((run, folder.join("socket")))
    }

    /// For the holder of the lock. Only this user can enter `run/`.
    pub fn listen(&self) -> Result<UnixListener, Failure> {
        let bind = |(run, path): (File, PathBuf)| {
            run.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            _ = fs::remove_file(&path);
            let listener = UnixListener::bind(&path)?;
            fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).map(|()| listener)
        };
        self.socket().and_then(bind).map_err(|error| self.fault(error))
    }

    pub async fn connect(&self) -> Option<UnixStream> {
        let (_run, path) = self.socket().ok()?;
        UnixStream::connect(path).await.ok()
    }

    pub fn cluster(&self) -> Result<Option<Identity>, Failure> {
        self.read(CLUSTER)
    }

    /// Refuses a cluster that is not the folder's.
    pub fn check(&self, cluster: &Identity) -> Result<(), Failure> {
        let Some(own) = self.cluster()?.filter(|own| !own.is(cluster)) else { return Ok(()) };
        let help = match own {
            Identity::Simulated => "add --simulate, or name another folder with --state",
            Identity::Real { .. } => {
                "name another folder with --state; if that cluster is gone for good, delete this one"
            }
        };
        Err(Failure::refused(format!(
            "the state folder {} belongs to {own}, not to {cluster}",
            self.0.display()
        ))
        .help(help))
    }

    /// Makes the folder this cluster's, and tells whether it was nobody's before.
    pub fn bind(&self, cluster: &Identity) -> Result<bool, Failure> {
        self.check(cluster)?;
        let is_new = self.cluster()?.is_none();
        if is_new {
            self.write(CLUSTER, cluster)?;
        }
        Ok(is_new)
    }

    pub fn unbind(&self) {
        _ = fs::remove_file(self.0.join(CLUSTER));
    }

    /// The settings in force, once those that are `given` have been added.
    pub fn remember(&self, given: &Settings) -> Result<Settings, Failure> {
        let old: Settings = self.read(SETTINGS)?.unwrap_or_default();
        let new = Settings {
            history_limit: given.history_limit.or(old.history_limit),
            pipe_image: given.pipe_image.clone().or(old.pipe_image.clone()),
        };
        if new != old {
            self.write(SETTINGS, &new)?;
        }
        Ok(new)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Failure> {
        match fs::read(self.0.join(name))
            .and_then(|bytes| serde_json::from_slice(&bytes).map_err(io::Error::other))
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| self.fault(io::Error::other(format!("{name}: {error}")))),
        }
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<(), Failure> {
        let write = |folder: &Path| {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(value)?)?;
            file.as_file().sync_all()?;
            file.persist(folder.join(name))?;
            File::open(folder)?.sync_all()
        };
        write(&self.0).map_err(|error| self.fault(error))
    }
}
