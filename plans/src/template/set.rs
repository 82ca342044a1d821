//! The templates of a chart and its subcharts. They share their definitions, their data and their limits.

use std::collections::HashMap;
use std::sync::Arc;

use super::context::{Answers, Seed};
use super::dialect::Dialect;
use super::execute::{Body, Fault, Machine, Namespace, Rendered, define_all};
use super::format::NO_VALUE;
use super::session::{Session, Trace};
use super::sparing::exceeds;
use super::syntax::{self, File};
use super::value::Value;
use crate::problem::LineError;
use crate::time::Time;

/// The most that all the files of a set may render to.
const MAX_WRITTEN_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct TemplateSet<'a> {
    /// The definitions, and each file under its name.
    namespace: Namespace,
    /// Many subcharts bring the same library along, and each text is parsed only once.
    parsed: HashMap<&'a str, Arc<File>>,
    code: usize,
}

/// One rendering of a set's files.
pub(crate) struct SetRenderer<'a> {
    namespace: &'a Namespace,
    machine: Machine<'a>,
    /// The length of the texts so far.
    written: usize,
}

impl<'a> TemplateSet<'a> {
    /// Adds a file. Its definitions replace those of earlier files.
    pub fn add(&mut self, name: &str, source: &'a str) -> Result<(), Vec<LineError>> {
        let file = match self.parsed.get(source) {
            Some(file) => file.clone(),
            None => {
                let file = Arc::new(syntax::parse(source, Dialect::Helm, &mut self.code)?);
                self.parsed.insert(source, file.clone());
                file
            }
        };
        let body = Body::of_file(Some(name.into()), file);
        define_all(&mut self.namespace, &body);
        self.namespace.insert(name.as_bytes().into(), body);
        Ok(())
    }

    /// Lets `work` render files, and also tells what else they have done.
    /// The data that they were given is of no use afterwards.
    pub fn render<T>(
        &self,
        seed: &Seed,
        now: Time,
        answers: &Answers,
        work: impl FnOnce(&mut SetRenderer) -> T,
    ) -> (T, Trace) {
        let session = Session::new(Dialect::Helm, seed, now, answers);
        let namespaces = [&self.namespace];
        let result = work(&mut SetRenderer {
            namespace: &self.namespace,
            machine: Machine::new(&session, &namespaces),
            written: 0,
        });
        (result, session.trace.take())
    }
}

impl SetRenderer<'_> {
    /// Renders a file that was added under this name. After a fault, no other may be rendered.
    pub fn file(&mut self, name: &str, data: Value) -> Result<Rendered, Fault> {
        let unknown = || Fault { message: format!("there is no template {name}"), trail: Vec::new() };
        let body = self.namespace.get(name.as_bytes()).ok_or_else(unknown)?;
        let mut rendered = self.machine.render(body, name, data)?;
        self.written += rendered.text.len();
        if exceeds(self.written, MAX_WRITTEN_BYTES) {
            let message = format!("the chart renders to more than {} MiB", MAX_WRITTEN_BYTES >> 20);
            return Err(Fault { message, trail: Vec::new() });
        }
        if rendered.text.contains(NO_VALUE) {
            rendered.text = rendered.text.replace(NO_VALUE, "");
        }
        Ok(rendered)
    }
}
