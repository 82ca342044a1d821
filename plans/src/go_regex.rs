//! Rewrites a regular expression from Go's syntax into that of the `regex` crate.
//!
//! Go's classes such as `\w` are ASCII. It takes a `{` that begins no count literally, as it does `[`, `&&` and `--`
//! within a class. It also has `\Q…\E`, and takes any escaped punctuation literally.

/// Go refuses a larger count.
const MAX_COUNT: usize = 1000;

/// It is `None` for a fault that the crate would not notice.
pub(crate) fn translate(pattern: &str) -> Option<String> {
    let mut translator = Translator { rest: pattern, output: String::new() };
    while let Some(c) = translator.next() {
        match c {
            '\\' => translator.escape()?,
            '[' => translator.class()?,
            '{' => translator.count()?,
            '}' | ']' => translator.output += &literal(c),
            _ => translator.output.push(c),
        }
    }
    Some(translator.output)
}

struct Translator<'a> {
    rest: &'a str,
    output: String,
}

/// What an escape stands for, in or out of a class.
enum Member {
    Character(char),
    /// It is spelt so that it can stand within a class too.
    Class(String),
}

fn literal(c: char) -> String {
    format!("\\x{{{:x}}}", u32::from(c))
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, expected: &str) -> bool {
        let rest = self.rest.strip_prefix(expected);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Reads up to `end`, and past it.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn count(&mut self) -> Option<()> {
        let length = self.rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(self.rest.len());
        let bounds = &self.rest[..length];
        let is_count = self.rest[length..].starts_with('}')
            && bounds.starts_with(|c: char| c.is_ascii_digit())
            && bounds.matches(',').count() <= 1;
        if !is_count {
            self.output += &literal('{');
            return Some(());
        }
        self.until("}");
        self.output += &format!("{{{bounds}}}");
        let fits =
            |bound: &str| bound.is_empty() || bound.parse().is_ok_and(|count: usize| count <= MAX_COUNT);
        bounds.split(',').all(fits).then_some(())
    }

    fn escape(&mut self) -> Option<()> {
        for (name, spelling) in [("b", r"(?-u:\b)"), ("B", r"(?-u:\B)"), ("A", r"\A"), ("z", r"\z")] {
            if self.eat(name) {
                self.output += spelling;
                return Some(());
            }
        }
        let spelling = if self.eat("Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            regex::escape(quoted)
        } else {
            match self.escaped_member()? {
                Member::Character(c) => literal(c),
                Member::Class(class) => class,
            }
        };
        self.output += &spelling;
        Some(())
    }

    fn escaped_member(&mut self) -> Option<Member> {
        let class = |spelling: &str| Some(Member::Class(spelling.to_owned()));
        let number = |digits: &str, radix| char::from_u32(u32::from_str_radix(digits, radix).ok()?);
        let after_backslash = self.rest;
        let character = match self.next()? {
            'd' => return class("[0-9]"),
            'D' => return class("[^0-9]"),
            'w' => return class("[0-9A-Za-z_]"),
            'W' => return class("[^0-9A-Za-z_]"),
            's' => return class(r"[\t\n\f\r ]"),
            'S' => return class(r"[^\t\n\f\r ]"),
            letter @ ('p' | 'P') => {
                let name = if self.eat("{") { self.until("}")?.to_owned() } else { self.next()?.into() };
                let is_negated = (letter == 'P') != name.starts_with('^');
                return class(&format!(
                    "\\{}{{{}}}",
                    if is_negated { 'P' } else { 'p' },
                    name.trim_start_matches('^')
                ));
            }
            'x' if self.eat("{") => number(self.until("}")?, 16)?,
            'x' => number(&String::from_iter([self.next()?, self.next()?]), 16)?,
            first @ '0'..='7' => {
                let length =
                    after_backslash.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
                self.rest = &after_backslash[length..];
                // A lone digit would be a back reference, which Go does not have.
                number(&after_backslash[..length], 8).filter(|_| first == '0' || length > 1)?
            }
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => c,
            _ => return None,
        };
        Some(Member::Character(character))
    }

    fn class(&mut self) -> Option<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.output += opening;
        // A `]` that comes first is a member.
        loop {
            let spelling = match self.member()? {
                Member::Class(class) => class,
                Member::Character(low) if !self.rest.starts_with("-]") && self.eat("-") => {
                    match self.member()? {
                        Member::Character(high) => format!("{}-{}", literal(low), literal(high)),
                        Member::Class(_) => return None,
                    }
                }
                Member::Character(c) => literal(c),
            };
            self.output += &spelling;
            if self.eat("]") {
                self.output.push(']');
                return Some(());
            }
        }
    }

    fn member(&mut self) -> Option<Member> {
        if self.rest.starts_with("[:") && self.rest[2..].contains(":]") {
            return Some(Member::Class(format!("{}:]", self.until(":]")?)));
        }
        match self.next()? {
            '\\' => self.escaped_member(),
            c => Some(Member::Character(c)),
        }
    }
}
