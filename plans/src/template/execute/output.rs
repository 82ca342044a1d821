//! The text that a rendering writes, and where in the template each of its lines comes from.

use std::fmt;
use std::sync::Arc;

use super::Body;
use crate::template::meter::MAX_VALUE_BYTES;
use crate::template::sparing::exceeds;
use crate::template::syntax::File;

/// The text that a template gave.
pub struct Rendered {
    pub text: String,
    file: Arc<File>,
    /// For each line of `text`, the offset in the template of what wrote the first thing on it.
    origins: Vec<u32>,
}

impl Rendered {
    pub fn source_line(&self, rendered_line: usize) -> usize {
        source_line(&self.file, &self.origins, rendered_line)
    }
}

impl fmt::Debug for Rendered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rendered")
    }
}

fn source_line(file: &File, origins: &[u32], rendered_line: usize) -> usize {
    let origin = origins.get(rendered_line.saturating_sub(1)).or(origins.last());
    origin.map_or(1, |&offset| file.line(offset as usize))
}

#[derive(Default)]
pub(super) struct Output {
    bytes: Vec<u8>,
    origins: Vec<u32>,
    /// How many calls of `include` and `tpl` are under way. They write at the end, and take their text out again.
    captures: usize,
}

impl Output {
    /// `is_source` says that the text stands in the template as it is, from `offset` on.
    pub fn write(&mut self, text: &[u8], offset: u32, is_source: bool) -> Result<(), String> {
        if exceeds(self.bytes.len() + text.len(), MAX_VALUE_BYTES) {
            return Err(format!("the template renders to more than {} MiB", MAX_VALUE_BYTES >> 20));
        }
        if self.captures == 0 && !text.is_empty() {
            if self.bytes.last().is_none_or(|&last| last == b'\n') {
                self.origins.push(offset);
            }
            let later_lines = memchr::memchr_iter(b'\n', &text[..text.len() - 1]);
            self.origins
                .extend(later_lines.map(|at| if is_source { offset + at as u32 + 1 } else { offset }));
        }
        self.bytes.extend_from_slice(text);
        Ok(())
    }

    pub fn begin_capture(&mut self) -> usize {
        self.captures += 1;
        self.bytes.len()
    }

    /// Takes out what was written since the capture began.
    pub fn end_capture(&mut self, start: usize) -> Arc<[u8]> {
        self.captures -= 1;
        let text = self.bytes[start..].into();
        self.bytes.truncate(start);
        text
    }

    /// The error is the template's line that has written something other than UTF-8.
    pub fn finish(self, body: &Body) -> Result<Rendered, usize> {
        match String::from_utf8(self.bytes) {
            Ok(text) => Ok(Rendered { text, file: body.file.clone(), origins: self.origins }),
            Err(error) => {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                Err(source_line(&body.file, &self.origins, memchr::memchr_iter(b'\n', valid).count() + 1))
            }
        }
    }
}
