//! Carries out the commands that need neither state nor a cluster.

mod charts;
mod files;
mod graph;
pub mod manifests;
mod notation;
mod publish;
mod render;
mod resources;
mod scaffold;
mod scenarios;
mod survey;

use std::path::Path;

use phaseline_plans::schema;

use self::files::{write, write_as};
use crate::args::{Catalog, Global, Local, Package, SchemaOf, help};
use crate::failure::Failure;
use crate::output::Printer;
use crate::prepare::merge;
use crate::wire::Answer;

pub fn run(command: Local, global: &Global, printer: &Printer) -> Result<Answer, Failure> {
    match command {
        Local::Package(Package::New { package }) => scaffold::new(&package),
        Local::Package(Package::Verify { subject, mut values }) => {
            merge(&mut values)?;
            survey::verify(&subject, &values.merged)
        }
        Local::Package(Package::Render { subject, plan, instance, resources, cluster, mut values }) => {
            merge(&mut values)?;
            let wanted =
                render::Wanted { instance, namespace: global.namespace.clone(), values: values.merged };
            survey::with_tree(&subject, printer, |survey, tree| match resources {
                true if tree.operators().iter().any(|it| it.chart.is_some()) => {
                    Err(Failure::refused("an OperatorVersion cannot hold a chart")
                        .help("publish it, and name it in an Instance's spec.source"))
                }
                true => resources::all(tree, wanted),
                false if tree.operator.chart.is_some() => {
                    charts::render(survey, tree, wanted, charts::release(&cluster, &plan)?, printer)
                }
                false => render::plan(survey, tree, wanted, &plan),
            })
        }
        Local::Package(Package::Graph { subject, plans, format }) => {
            survey::with_tree(&subject, printer, |_, tree| {
                Ok(Answer::Verbatim(notation::write(&graph::of(tree, &plans)?, format)))
            })
        }
        Local::Package(Package::Test { package, scenarios, update, catalogs }) => {
            scenarios::test(&package, scenarios, &catalogs, update)
        }
        Local::Package(Package::Schema { file }) => Ok(Answer::Verbatim(schema(file))),
        Local::Package(Package::Create { package, destination, overwrite }) => {
            publish::create(&package, &destination, overwrite)
        }
        Local::Package(Package::Push { package, catalog }) => publish::push(&package, &catalog),
        Local::Catalog(Catalog::Index { dir, url }) => publish::index(&dir, url.as_deref(), printer),
        Local::Catalog(Catalog::Search { text, catalogs }) => {
            publish::search(&text.unwrap_or_default(), &catalogs, printer)
        }
        Local::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut help::command(),
                help::program().replace(' ', "-"),
                &mut script,
            );
            Ok(Answer::Verbatim(String::from_utf8_lossy(&script).into_owned()))
        }
    }
}

fn schema(file: SchemaOf) -> String {
    format!(
        "{:#}\n",
        match file {
            SchemaOf::Operator => schema::operator(),
            SchemaOf::Params => schema::params(),
            SchemaOf::Fleet => schema::fleet(),
        }
    )
}

/// Puts an export in a file that only its owner can read.
pub fn save(answer: Answer, file: &Path) -> Result<Answer, Failure> {
    match answer {
        Answer::Verbatim(text) if file != Path::new("-") => {
            write_as(file, text.as_bytes(), 0o600).map(|()| Answer::Nothing)
        }
        other => Ok(other),
    }
}
