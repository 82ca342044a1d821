//! The commands that need neither state nor a cluster.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use super::Values;

#[derive(Subcommand)]
pub enum Local {
    /// Work on a package, without a cluster
    #[command(subcommand)]
    Package(Package),
    /// Publish and search catalogs
    #[command(subcommand)]
    Catalog(Catalog),
    /// Print a script that completes commands and options
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// A package, and where its children are.
#[derive(Args)]
pub struct Subject {
    /// A package or a chart: a folder, a .tgz, a URL, oci://HOST/PATH/NAME, or a name in a catalog
    #[arg(default_value = ".")]
    pub package: String,
    /// A folder of packages, or the path or URL of an index.yaml
    #[arg(long = "catalog", alias = "repo", value_name = "CATALOG")]
    pub catalogs: Vec<String>,
    /// The operator versions to choose from, for a name in a catalog
    #[arg(long, alias = "operator-version", value_name = "RANGE")]
    pub version: Option<String>,
    /// Accept this task kind without checking its spec, because a program that embeds the engine provides it
    #[arg(long = "task-kind", value_name = "KIND")]
    pub kinds: Vec<String>,
}

/// What a chart is to take the cluster for, when there is none to ask.
#[derive(Args)]
pub struct Offline {
    /// For a chart: the version of Kubernetes [default: 1.36.0]
    #[arg(long, value_name = "VERSION")]
    pub kube_version: Option<String>,
    /// For a chart: an additional GROUP/VERSION or GROUP/VERSION/Kind that the cluster serves
    #[arg(short = 'a', long, value_name = "API", value_delimiter = ',')]
    pub api_versions: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Notation {
    Mermaid,
    Dot,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaOf {
    Operator,
    Params,
    Fleet,
}

#[derive(Subcommand)]
pub enum Package {
    /// Make a package to start from, with a scenario and schemas for editors
    New {
        /// The folder to make; its name becomes the package's
        package: PathBuf,
    },
    /// Check a package and its children, and report all errors and warnings
    Verify {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        values: Box<Values>,
    },
    /// Print the objects that a plan applies, those of children included
    Render {
        #[command(flatten)]
        subject: Subject,
        /// The plan
        #[arg(long, default_value = "deploy", alias = "name")]
        plan: String,
        /// The instance's name [default: OPERATOR-instance]
        #[arg(long, value_name = "NAME", value_parser = super::label)]
        instance: Option<String>,
        /// Print the package tree and its Instance as KUDO's resources, for the controller
        #[arg(long, conflicts_with = "plan")]
        resources: bool,
        #[command(flatten)]
        cluster: Offline,
        #[command(flatten)]
        values: Box<Values>,
    },
    /// Draw the plans and the children
    Graph {
        #[command(flatten)]
        subject: Subject,
        /// Draw this plan only; it may be repeated
        #[arg(long = "plan", value_name = "PLAN")]
        plans: Vec<String>,
        /// The language of the drawing
        #[arg(long, value_enum, default_value = "mermaid")]
        format: Notation,
    },
    /// Run the scenarios under tests/ on a simulated cluster, in virtual time
    Test {
        /// The package's folder
        #[arg(default_value = ".")]
        package: PathBuf,
        /// Run these files only
        scenarios: Vec<PathBuf>,
        /// Rewrite each scenario's expected transcript to match what happens
        #[arg(long)]
        update: bool,
        /// Where children are found by name
        #[arg(long = "catalog", alias = "repo", value_name = "CATALOG")]
        catalogs: Vec<String>,
    },
    /// Print the JSON Schema of operator.yaml, params.yaml or a fleet file
    Schema {
        /// The file whose schema to print
        #[arg(value_enum)]
        file: SchemaOf,
    },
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
    /// Push a package or a chart to a registry, with its version as the tag
    Push {
        /// A folder or a .tgz
        package: PathBuf,
        /// oci://HOST/PATH, to which the package's name is added
        catalog: String,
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
    /// List the package versions whose name or description contains a text
    Search {
        /// The text, in upper or lower case [default: list all]
        text: Option<String>,
        /// A folder of packages, or the path or URL of an index.yaml
        #[arg(long = "catalog", alias = "repo", value_name = "CATALOG", required = true)]
        catalogs: Vec<String>,
    },
}
