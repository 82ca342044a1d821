//! The commands that need neither state nor a cluster.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Local {
    /// Work on a package, without a cluster
    #[command(subcommand)]
    Package(Package),
    /// Publish and search catalogs
    #[command(subcommand)]
    Catalog(Catalog),
}

#[derive(Subcommand)]
pub enum Package {
    /// Pack a folder into a tarball, the same bytes every time
    Create {
        /// The package's folder
        package: PathBuf,
        /// The folder to put the tarball in
        #[arg(long, value_name = "DIR", default_value = ".")]
        destination: PathBuf,
        /// Replace a tarball of the same name that has other content
        #[arg(long)]
        overwrite: bool,
    },
}

#[derive(Subcommand)]
pub enum Catalog {
    /// Write the index.yaml of a folder of tarballs
    Index {
        /// The folder
        dir: PathBuf,
        /// Where the folder is served, for KUDO, which needs absolute URLs [default: relative ones]
        #[arg(long)]
        url: Option<String>,
    },
    /// List the versions whose name or description holds a text
    Search {
        /// The text, in any case [default: list all]
        text: Option<String>,
        /// A folder of packages, or the path or URL of an index.yaml
        #[arg(long = "catalog", alias = "repo", value_name = "CATALOG", required = true)]
        catalogs: Vec<String>,
    },
}
