//! Puts together the files of an image from those of this machine, and loads it into the node.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::user::{node, project};

pub struct RootFolder(TempDir);

/// What a command prints. It must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl RootFolder {
    pub fn with_busybox() -> Self {
        let root = TempDir::new().unwrap();
        output_of(Command::new("cp").arg("-a").arg(node().join("busybox/.")).arg(root.path()));
        Self(root)
    }

    /// Where a path of the image is on this machine. Its folder is created.
    fn place(&self, path: &Path) -> PathBuf {
        let place = self.0.path().join(path.strip_prefix("/").unwrap());
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        place
    }

    /// Everybody may read and run the file.
    pub fn write(&self, path: &str, text: &str) {
        let file = self.place(Path::new(path));
        fs::write(&file, text).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Copies a file or a folder to the path that it has on this machine.
    pub fn copy(&self, path: &Path) {
        output_of(Command::new("cp").arg("-RLT").arg(path).arg(self.place(path)));
    }

    /// Copies a program and the libraries that it loads, and puts it on the image's PATH under this name.
    pub fn install(&self, name: &str, program: &Path) {
        self.install_at(&Path::new("/usr/local/bin").join(name), program);
    }

    /// Copies a program and the libraries that it loads, and links to it from this path of the image.
    pub fn install_at(&self, link: &Path, program: &Path) {
        self.copy(program);
        let libraries = output_of(Command::new("ldd").arg(program));
        for library in libraries.split_whitespace().filter(|word| word.starts_with('/')).map(Path::new) {
            if !self.place(library).exists() {
                self.copy(library);
            }
        }
        symlink(program, self.place(link)).unwrap();
    }

    /// Gives the name back.
    pub fn load(self, name: &str, entry_point: &[&str]) -> String {
        // A container need not run as root, whatever the umask here is.
        output_of(Command::new("chmod").args(["-R", "a+rX"]).arg(self.0.path()));
        let mut testbed = Command::new("python3");
        testbed.arg(project().join("engine/kube/testbed")).arg("image").arg(node());
        output_of(testbed.arg(name).arg(self.0.path()).args(entry_point));
        name.to_owned()
    }
}
