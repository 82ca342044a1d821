//! How go-yaml spells a string: plain, in quotes or as a block, and folded where a line grows long.

use std::fmt::Write;

use crate::template::meter::room_for;
use crate::yaml;

/// A line is folded at the first space after this column.
const FOLD_COLUMN: usize = 80;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::template) enum Style {
    /// `toYaml`, which goes through JSON to go-yaml 2. It folds long lines, and does not indent a list under its key.
    Plain,
    /// `toYamlPretty`, which is go-yaml 3.
    Pretty,
}

#[derive(PartialEq)]
enum Spelling {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Block,
}

/// The text so far.
pub(super) struct Lines {
    text: String,
    style: Style,
    column: usize,
    /// The present line holds more than its indentation.
    has_content: bool,
}

impl Lines {
    pub fn new(style: Style) -> Self {
        Self { text: String::new(), style, column: 0, has_content: false }
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn finish(mut self) -> String {
        self.new_line(0);
        self.text
    }

    pub fn new_line(&mut self, indent: usize) {
        if self.has_content {
            self.text.push('\n');
        }
        self.text.extend(std::iter::repeat_n(' ', indent));
        self.column = indent;
        self.has_content = false;
    }

    /// Writes something that needs no quotes, apart from what is on the line already.
    pub fn word(&mut self, word: &str) {
        if self.has_content {
            self.put(" ");
        }
        self.put(word);
    }

    pub fn key(&mut self, key: &str) {
        self.on_the_line(key, &spelling(key, self.style), None);
        self.put(":");
    }

    /// `indent` is the column at which its later lines begin.
    pub fn string(&mut self, text: &str, indent: usize) -> Result<(), String> {
        let spelling = spelling(text, self.style);
        if spelling == Spelling::Block {
            room_for(text.matches('\n').count(), indent)?;
            self.block(text, indent);
        } else {
            if indent > FOLD_COLUMN / 2 {
                room_for(text.matches(' ').count(), indent)?;
            }
            self.on_the_line(text, &spelling, (self.style == Style::Plain).then_some(indent));
        }
        Ok(())
    }

    fn put(&mut self, text: &str) {
        self.text += text;
        self.column += text.chars().count();
        self.has_content = true;
    }

    fn block(&mut self, text: &str, indent: usize) {
        self.word("|");
        if text.starts_with([' ', '\n']) {
            self.put("2");
        }
        if !text.ends_with('\n') {
            self.put("-");
        } else if text == "\n" || text.ends_with("\n\n") {
            self.put("+");
        }
        self.text.push('\n');
        for line in text.split_inclusive('\n') {
            if line != "\n" {
                self.text.extend(std::iter::repeat_n(' ', indent));
            }
            self.text += line;
        }
        self.has_content = !text.ends_with('\n');
    }

    /// With `fold_indent`, a single space after the fold column becomes a line break.
    fn on_the_line(&mut self, text: &str, spelling: &Spelling, fold_indent: Option<usize>) {
        let mark = match spelling {
            Spelling::SingleQuoted => "'",
            Spelling::DoubleQuoted => "\"",
            Spelling::Plain | Spelling::Block => "",
        };
        self.word(mark);
        let mut rest = text;
        while let Some((word, after)) = rest.split_once(' ') {
            self.escaped(word, spelling);
            let is_first_of_its_run = !word.is_empty();
            let is_last_of_its_run = !after.starts_with(' ');
            let may_fold = is_first_of_its_run
                && !after.is_empty()
                && (is_last_of_its_run || *spelling == Spelling::DoubleQuoted);
            match fold_indent {
                Some(indent) if may_fold && self.column > FOLD_COLUMN => {
                    self.new_line(indent);
                    self.put(if is_last_of_its_run { "" } else { "\\" });
                }
                _ => self.put(" "),
            }
            rest = after;
        }
        self.escaped(rest, spelling);
        self.put(mark);
    }

    fn escaped(&mut self, word: &str, spelling: &Spelling) {
        match spelling {
            Spelling::Plain | Spelling::Block => self.put(word),
            Spelling::SingleQuoted => self.put(&word.replace('\'', "''")),
            Spelling::DoubleQuoted => self.put(&with_escapes(word)),
        }
    }
}

fn with_escapes(word: &str) -> String {
    let mut escaped = String::with_capacity(word.len());
    for c in word.chars() {
        let number = u32::from(c);
        match c {
            '"' | '\\' => escaped.extend(['\\', c]),
            '\0' => escaped += "\\0",
            '\x07'..='\r' => escaped.extend(['\\', char::from(b"abtnvfr"[number as usize - 7])]),
            '\x1b' => escaped += "\\e",
            '\u{85}' => escaped += "\\N",
            '\u{2028}' => escaped += "\\L",
            '\u{2029}' => escaped += "\\P",
            _ if is_printable(c) => escaped.push(c),
            _ if number <= 0xff => _ = write!(escaped, "\\x{number:02X}"),
            _ if number <= 0xffff => _ = write!(escaped, "\\u{number:04X}"),
            _ => _ = write!(escaped, "\\U{number:08X}"),
        }
    }
    escaped
}

fn is_printable(c: char) -> bool {
    let is_excluded = matches!(c, '\u{feff}' | '\u{2028}' | '\u{2029}');
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && !is_excluded
}

fn spelling(text: &str, style: Style) -> Spelling {
    if text.contains('\n') {
        let fits_a_block = |c| is_printable(c) || (c == '\t' && style == Style::Pretty);
        let has_trailing_space = text.ends_with(' ') || text.contains(" \n");
        let is_block = text.chars().all(fits_a_block) && !has_trailing_space;
        return if is_block { Spelling::Block } else { Spelling::DoubleQuoted };
    }
    if !text.chars().all(is_printable) || (text != "<<" && yaml::is_ambiguous(text)) {
        return Spelling::DoubleQuoted;
    }
    let looks_like_syntax = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || text.ends_with([' ', ':'])
        || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start))
        || ["-", "?"].contains(&text)
        || text.contains(": ")
        || text.contains(" #");
    if looks_like_syntax { Spelling::SingleQuoted } else { Spelling::Plain }
}
