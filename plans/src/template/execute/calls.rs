//! Definitions, how they are found by name, and the two functions that render one: `include` and `tpl`.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use bstr::ByteSlice;

use super::{Machine, Outcome, Spot};
use crate::template::format::NO_VALUE;
use crate::template::syntax::{self, Definition, File};
use crate::template::value::{Text, Value, lossy};

/// One definition of a file, or the file's own body.
#[derive(Clone)]
pub(in crate::template) struct Body {
    /// `None` for a text that was given to `tpl`.
    pub path: Option<Arc<str>>,
    pub file: Arc<File>,
    index: usize,
}

pub(in crate::template) type Namespace = HashMap<Text, Body>;

impl Body {
    pub fn of_file(path: Option<Arc<str>>, file: Arc<File>) -> Self {
        Self { path, index: file.body(), file }
    }

    pub fn definition(&self) -> &Definition {
        &self.file.definitions[self.index]
    }

    pub(super) fn spot(&self, offset: u32) -> Spot {
        let definition = self.definition().name.as_deref().map(|name| lossy(name).into_owned());
        Spot { file: self.path.clone(), line: self.file.line(offset as usize), definition }
    }
}

/// Adds a file's definitions. Each replaces an earlier one of its name, unless it is blank.
pub(in crate::template) fn define_all(namespace: &mut Namespace, file: &Body) {
    for (index, definition) in file.file.definitions.iter().enumerate() {
        if let Some(name) = &definition.name
            && !(definition.is_blank(&file.file.source) && namespace.contains_key(name))
        {
            namespace.insert(name.clone(), Body { index, ..file.clone() });
        }
    }
}

impl Machine<'_> {
    pub(super) fn find(&self, name: &[u8]) -> Outcome<Body> {
        self.session.meter.read(name.len() * (1 + self.local_namespaces.len()))?;
        let local = self.local_namespaces.iter().rev().map(|namespace| &**namespace);
        let found = local.chain(self.namespaces.iter().copied()).find_map(|namespace| namespace.get(name));
        found.cloned().ok_or_else(|| {
            let shown: String = lossy(name).chars().take(200).collect();
            format!("no template defines {shown:?}")
        })
    }

    /// Renders a definition, and gives its text.
    pub(super) fn include(&mut self, name: &[u8], data: Value) -> Outcome<Text> {
        let body = self.find(name)?;
        self.capture(&body, data)
    }

    /// Renders a text as a template. It sees every definition, and its own last only as long as it runs.
    pub(super) fn tpl(&mut self, source: &Text, data: Value) -> Outcome<Text> {
        self.session.meter.read(source.len())?;
        let mut text = source.clone();
        if source.contains_str("{{") {
            let (body, own) = self.parse_text(source)?;
            let outer_count = self.local_namespaces.len();
            if !own.is_empty() {
                self.local_namespaces.push(own);
            }
            text = self.capture(&body, data)?;
            self.local_namespaces.truncate(outer_count);
        }
        Ok(if text.contains_str(NO_VALUE) { text.replace(NO_VALUE, "").into() } else { text })
    }

    fn parse_text(&mut self, source: &Text) -> Outcome<(Body, Rc<Namespace>)> {
        const TREE_BYTES_FOR_EACH_OF_CODE: usize = 32;
        if let Some(parsed) = self.parsed_texts.get(source) {
            return Ok(parsed.clone());
        }
        let mut code = 0;
        let file = syntax::parse(&lossy(source), self.session.dialect, &mut code).map_err(|errors| {
            let first = errors.first().map(ToString::to_string).unwrap_or_default();
            format!("tpl: its text does not parse: {first}")
        })?;
        self.session.meter.made(source.len() + code * TREE_BYTES_FOR_EACH_OF_CODE)?;
        let body = Body::of_file(None, Arc::new(file));
        let mut own = Namespace::new();
        define_all(&mut own, &body);
        own.retain(|name, body| !body.definition().is_blank(&body.file.source) || self.find(name).is_err());
        let parsed = (body, Rc::new(own));
        self.parsed_texts.insert(source.clone(), parsed.clone());
        Ok(parsed)
    }

    fn capture(&mut self, body: &Body, data: Value) -> Outcome<Text> {
        let start = self.output.begin_capture();
        self.call(body, (!data.is_nil()).then_some(data))?;
        let text = self.output.end_capture(start);
        self.session.meter.made(text.len())?;
        Ok(text)
    }
}
