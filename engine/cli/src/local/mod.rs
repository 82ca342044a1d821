//! Carries out the commands that need neither state nor a cluster.

mod publish;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::args::{Catalog, Local, Package};
use crate::failure::Failure;
use crate::output::Printer;
use crate::wire::Answer;

pub fn run(command: Local, printer: &Printer) -> Result<Answer, Failure> {
    match command {
        Local::Package(Package::Create { package, destination, overwrite }) => {
            publish::create(&package, &destination, overwrite)
        }
        Local::Catalog(Catalog::Index { dir, url }) => publish::index(&dir, url.as_deref(), printer),
        Local::Catalog(Catalog::Search { text, catalogs }) => {
            publish::search(&text.unwrap_or_default(), &catalogs, printer)
        }
    }
}

/// A reader sees the old file or the new one, and never a part.
fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let mut file =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(std::io::Error::from)
    };
    write().map_err(|error| Failure::refused(format!("{} cannot be written: {error}", path.display())))
}
