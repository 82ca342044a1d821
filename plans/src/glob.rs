//! Patterns for paths, as in a chart's `.Files.Glob` and `.helmignore`.

use regex::Regex;

/// `*` and `?` stay within one part of a path, and `**` does not. `[a-c]`, `[!a]` and `{a,b}` are choices.
pub struct Glob(Regex);

impl Glob {
    /// It is `None` if a bracket or a brace is left open.
    pub fn new(pattern: &str) -> Option<Self> {
        let literal = |c: char| regex::escape(c.encode_utf8(&mut [0; 4]));
        let mut expression = String::new();
        let mut open_braces = 0;
        let mut characters = pattern.chars().peekable();
        while let Some(c) = characters.next() {
            match c {
                '*' if characters.next_if_eq(&'*').is_some() => expression += ".*",
                '*' => expression += "[^/]*",
                '?' => expression += "[^/]",
                '\\' => expression += &literal(characters.next()?),
                '[' => {
                    expression +=
                        if characters.next_if(|c| "!^".contains(*c)).is_some() { "[^" } else { "[" };
                    loop {
                        match characters.next()? {
                            ']' => break expression.push(']'),
                            '-' => expression.push('-'),
                            member => expression += &literal(member),
                        }
                    }
                }
                '{' => {
                    open_braces += 1;
                    expression += "(?:";
                }
                ',' if open_braces > 0 => expression.push('|'),
                '}' if open_braces > 0 => {
                    open_braces -= 1;
                    expression.push(')');
                }
                other => expression += &literal(other),
            }
        }
        Regex::new(&format!("(?s)^{expression}$")).ok().map(Self)
    }

    pub fn matches(&self, path: &str) -> bool {
        self.0.is_match(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_matches_what_it_should() {
        for (pattern, inside, outside) in [
            ("files/*", "files/a.txt", "files/deep/a.txt"),
            ("files/**", "files/deep/a.txt", "other/a.txt"),
            ("**.yaml", "a/b/c.yaml", "a/b/c.yml"),
            ("?.{txt,md}", "a.md", "ab.md"),
            ("[!a-c].x", "d.x", "b.x"),
            (r"a\*", "a*", "ab"),
        ] {
            let glob = Glob::new(pattern).unwrap();
            assert!(glob.matches(inside) && !glob.matches(outside), "{pattern}");
        }
        assert!(Glob::new("[a").is_none() && Glob::new("{a,b").is_none());
    }
}
