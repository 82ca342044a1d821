//! The definitions that a package shares between its templates, and `include`, which calls one.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gotmpl::Value;

use super::instrument::Mentions;
use super::{Definitions, STACK_BYTES, describe, meter};

pub(super) const INCLUDE: &str = "include";
const MAX_DEPTH: usize = 30;

/// The `define` blocks of a package's `_*.tpl` files.
#[derive(Default)]
pub struct Helpers {
    /// By name, with the file that defines it.
    by_name: BTreeMap<String, Helper>,
    /// One of them changes a map that it is given.
    pub(super) change_maps: bool,
}

struct Helper {
    path: Arc<str>,
    file: Arc<Definitions>,
    mentions: Mentions,
}

impl Helpers {
    /// Gives the file that has the name already, if one has.
    pub(super) fn add(
        &mut self,
        name: String,
        path: &Arc<str>,
        file: &Arc<Definitions>,
        mentions: Mentions,
    ) -> Option<Arc<str>> {
        let helper = Helper { path: path.clone(), file: file.clone(), mentions };
        self.by_name.insert(name, helper).map(|earlier| earlier.path)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.by_name.keys().map(String::as_str)
    }

    /// Adds what the helpers mention that a template calls, directly or through others.
    pub(super) fn complete(&self, mentions: &mut Mentions) {
        let mut seen = BTreeSet::new();
        let mut open: Vec<String> = mentions.calls.keys().cloned().collect();
        let mut has_all = false;
        loop {
            if mentions.calls_any && !std::mem::replace(&mut has_all, true) {
                open.extend(self.by_name.keys().cloned());
            }
            let Some(name) = open.pop() else { return };
            if let Some(helper) = self.by_name.get(&name).filter(|_| seen.insert(name)) {
                mentions.include(&helper.mentions);
                open.extend(helper.mentions.calls.keys().cloned());
            }
        }
    }
}

/// What the present rendering can call.
struct Callable {
    own: Arc<Definitions>,
    helpers: Arc<Helpers>,
    depth: usize,
}

thread_local!(static CALLABLE: RefCell<Option<Callable>> = const { RefCell::new(None) });

pub(super) fn begin(own: &Arc<Definitions>, helpers: Option<&Arc<Helpers>>) {
    CALLABLE.set(helpers.map(|helpers| Callable { own: own.clone(), helpers: helpers.clone(), depth: 0 }));
}

/// Renders a definition, the calling file's own before a shared one, and gives its text.
pub(super) fn include(args: &[Value]) -> Result<Value, String> {
    let [Value::String(name), data] = args else { return Err("takes a name and a value".into()) };
    let (file, path) = CALLABLE.with_borrow_mut(|callable| {
        let callable = callable.as_mut().ok_or("is not available")?;
        if callable.depth >= MAX_DEPTH {
            return Err(format!("calls nest more than {MAX_DEPTH} deep"));
        }
        let found = match callable.helpers.by_name.get(&**name) {
            _ if callable.own.names.contains(&**name) => (callable.own.clone(), None),
            Some(helper) => (helper.file.clone(), Some(helper.path.clone())),
            None => return Err("there is no definition of that name".into()),
        };
        callable.depth += 1;
        Ok(found)
    })?;
    let text = meter::nested(|output| {
        stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, || {
            file.parsed.execute_template_fmt(output, name, data).map_err(describe)
        })
    });
    CALLABLE.with_borrow_mut(|callable| callable.iter_mut().for_each(|callable| callable.depth -= 1));
    match text {
        Ok(text) => Ok(Value::String(text.into())),
        // The innermost call has said where the fault is.
        Err(error) if error.message.starts_with(INCLUDE) => Err(error.message[INCLUDE.len() + 2..].into()),
        Err(error) => {
            let place = path.map_or("line ".to_owned(), |path| format!("{path}:"));
            Err(format!("{place}{}: {}", error.line, error.message))
        }
    }
}
