//! Strings in quotes, as the verb `%q` writes them.

use std::io::Write;

/// Go's `unicode.IsPrint`.
pub(in crate::template) fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    // Rust escapes the same characters, as long as a combining mark does not come first.
    String::from_iter(['a', c]).escape_debug().count() == 2
}

pub(in crate::template) fn quote(text: &[u8]) -> Vec<u8> {
    quote_with(text, '"', false)
}

pub(super) fn quote_with(text: &[u8], mark: char, only_ascii: bool) -> Vec<u8> {
    let mut quoted = Vec::with_capacity(text.len() + 2);
    quoted.push(mark as u8);
    for chunk in text.utf8_chunks() {
        for c in chunk.valid().chars() {
            let number = u32::from(c);
            match c {
                _ if c == mark || c == '\\' => quoted.extend([b'\\', c as u8]),
                ' '..='~' => quoted.push(c as u8),
                '\x07'..='\r' => quoted.extend([b'\\', b"abtnvfr"[number as usize - 7]]),
                _ if c.is_ascii() => _ = write!(quoted, "\\x{number:02x}"),
                _ if is_printable(c) && !only_ascii => _ = write!(quoted, "{c}"),
                _ if number < 0x1_0000 => _ = write!(quoted, "\\u{number:04x}"),
                _ => _ = write!(quoted, "\\U{number:08x}"),
            }
        }
        for byte in chunk.invalid() {
            _ = write!(quoted, "\\x{byte:02x}");
        }
    }
    quoted.push(mark as u8);
    quoted
}
