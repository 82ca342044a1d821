//! Version ranges in the syntax of Masterminds/semver, which KUDO and Helm use.

use std::cmp::Ordering;
use std::fmt;

use super::Version;

/// Longer text is no range that a person wrote.
const MAX_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    text: String,
    /// All comparisons of any one group must hold.
    groups: Vec<Vec<Comparison>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Is,
    IsNot,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come first.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::IsNot),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("=", Operator::Is),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

#[derive(Clone, Debug, PartialEq, Eq)]
struct Comparison {
    operator: Operator,
    /// With zeros for what was left out.
    bound: semver::Version,
    /// How many numbers were given. The rest are wild.
    given: usize,
    /// How many parts were written, `x` and `*` included.
    written: usize,
}

impl Range {
    pub fn parse(text: &str) -> Result<Self, String> {
        let groups = if text.len() <= MAX_BYTES { text.split("||").map(group).collect() } else { None };
        let shown: String = text.chars().take(100).collect();
        let groups = groups.ok_or_else(|| {
            format!("{shown:?} is not a version range, such as 1.2.3, ^1.2 or \">=1.2 <2\"")
        })?;
        Ok(Self { text: text.to_owned(), groups })
    }

    /// An appVersion may be any text, which then stands for itself alone.
    pub fn parse_or_literal(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|_| Self { text: text.to_owned(), groups: Vec::new() })
    }

    pub fn admits(&self, version: &Version) -> bool {
        let within = |version| {
            self.groups.iter().any(|group| group.iter().all(|comparison| comparison.holds(version)))
        };
        version.semver().is_some_and(within) || (self.groups.is_empty() && version.as_str() == self.text)
    }

    /// As Masterminds/semver 3.4 decides it, which Helm has. There, one bound that is a pre-release lets
    /// pre-releases into its whole group.
    pub fn admits_in_helm(&self, version: &Version) -> bool {
        let Some(version) = version.semver() else { return false };
        self.groups.iter().any(|group| {
            let is_eligible = version.pre.is_empty() || group.iter().any(|it| !it.bound.pre.is_empty());
            is_eligible && group.iter().all(|comparison| comparison.holds_in_helm(version))
        })
    }

    /// As Masterminds/semver 1.5 decides it, which KUDO's templates have.
    pub fn admits_in_sprig_2(&self, version: &Version) -> bool {
        let Some(version) = version.semver() else { return false };
        self.groups.iter().any(|group| group.iter().all(|comparison| comparison.holds_in_sprig_2(version)))
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn group(mut text: &str) -> Option<Vec<Comparison>> {
    let is_gap = |c: char| c.is_whitespace() || c == ',';
    let mut comparisons: Vec<Comparison> = Vec::new();
    loop {
        text = text.trim_start_matches(is_gap);
        if text.is_empty() {
            return Some(comparisons).filter(|all| !all.is_empty());
        }
        let (rest, operator) = match text.strip_prefix("- ") {
            Some(rest) => {
                comparisons.last_mut().filter(|lower| lower.operator == Operator::Is)?.operator =
                    Operator::AtLeast;
                (rest, Operator::AtMost)
            }
            None => OPERATORS
                .iter()
                .find_map(|(sign, operator)| Some((text.strip_prefix(sign)?, *operator)))
                .unwrap_or((text, Operator::Is)),
        };
        let rest = rest.trim_start();
        let (word, after) = rest.split_once(is_gap).unwrap_or((rest, ""));
        comparisons.push(Comparison::parse(operator, word)?);
        text = after;
    }
}

impl Comparison {
    fn parse(operator: Operator, word: &str) -> Option<Self> {
        let word = word.strip_prefix('v').unwrap_or(word);
        let (core, suffix) = word.split_at(word.find(['-', '+']).unwrap_or(word.len()));
        let parts = core.split('.').collect::<Vec<_>>();
        let is_wild = |part: &str| matches!(part, "x" | "X" | "*");
        let given = parts.iter().take_while(|part| !is_wild(part)).count();
        let zeroed: Vec<_> = parts
            .iter()
            .enumerate()
            .map(
                |(at, part)| {
                    if is_wild(part) || (at > given && part.parse::<u64>().is_ok()) { "0" } else { part }
                },
            )
            .collect();
        Some(Self {
            operator,
            bound: super::parse(&format!("{}{suffix}", zeroed.join(".")))?,
            given,
            written: parts.len(),
        })
    }

    fn holds(&self, version: &semver::Version) -> bool {
        // Only a bound that is a pre-release itself lets pre-releases in.
        let is_eligible = version.pre.is_empty()
            || !self.bound.pre.is_empty()
            || (self.operator, self.given) == (Operator::IsNot, 3);
        is_eligible && self.holds_by_order(version)
    }

    /// After these operators, version 3.4 takes a lone `*` for some zeros.
    fn holds_in_helm(&self, version: &semver::Version) -> bool {
        let given = match (self.operator, self.given) {
            (Operator::AtMost, 0) => 2,
            (Operator::Above | Operator::IsNot | Operator::Caret, 0) => 3,
            (_, given) => given,
        };
        Self { given, ..self.clone() }.holds_by_order(version)
    }

    /// Version 1.5 takes `1.2` for `1.2.0`, though it takes `1` for `1.x`. Its `<` with a wild bound admits
    /// all that the bound covers, its `>` ignores what is wild, and its `^` keeps only the major version.
    fn holds_in_sprig_2(&self, version: &semver::Version) -> bool {
        let is_wild = self.given < self.written || self.written == 1;
        let given = if is_wild { self.given } else { 3 };
        let (operator, given) = match self.operator {
            Operator::Below if is_wild => (Operator::AtMost, given),
            Operator::Above => (Operator::Above, 3),
            Operator::Caret => (Operator::Tilde, 1),
            other => (other, given),
        };
        Self { operator, given, ..self.clone() }.holds(version)
    }

    fn holds_by_order(&self, version: &semver::Version) -> bool {
        let Self { operator, bound, given, .. } = self;
        let numbers = |v: &semver::Version| [v.major, v.minor, v.patch];
        let leading = |count: usize| numbers(version)[..count].cmp(&numbers(bound)[..count]);
        let whole = version.cmp_precedence(bound);
        let order = if *given == 3 { whole } else { leading(*given) };
        match operator {
            Operator::Is => order == Ordering::Equal,
            Operator::IsNot => order != Ordering::Equal,
            Operator::Above => order.is_gt(),
            Operator::AtMost => order.is_le(),
            Operator::AtLeast => whole.is_ge(),
            Operator::Below => whole.is_lt(),
            Operator::Tilde => whole.is_ge() && leading((*given).min(2)).is_eq(),
            Operator::Caret => {
                let up_to_first_nonzero =
                    numbers(bound).iter().position(|number| *number != 0).map_or(3, |at| at + 1);
                whole.is_ge() && leading(up_to_first_nonzero.min(*given)).is_eq()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_has_its_bounds() {
        for (range, inside, outside) in [
            ("2.4.1", "v2.4.1+b", "2.4.2"),
            ("2.4", "2.4.9", "2.5"),
            ("> 2.4", "2.5", "2.4.9"),
            ("<=2.4", "2.4.9", "2.5"),
            ("~2.4.1", "2.4.9", "2.5"),
            ("^2.4", "2.9", "3"),
            ("^0.4.1", "0.4.9", "0.5"),
            ("2 - 3.1 || 5.x", "3.1.9", "4"),
            (">=2, !=2.4", "2.5", "2.4.7"),
            ("*", "0", "1.0.0-rc.1"),
            (">=2.0.0-0", "2.1.0-rc.1", "1.9"),
        ] {
            let range = Range::parse(range).unwrap();
            assert!(range.admits(&Version::new(inside)) && !range.admits(&Version::new(outside)), "{range}");
        }
    }

    #[test]
    fn what_is_no_range_is_refused_or_taken_literally() {
        for text in ["", "newest", "<", "1.2.3.4", "1 ||", "- 2", ">1 - 2", "1.x.y", "1 && 2", "é"] {
            assert!(Range::parse(text).is_err(), "{text}");
        }
        assert!(Range::parse_or_literal("newest").admits(&Version::new("newest")));
        assert!(!Range::parse_or_literal("newest").admits(&Version::new("1.0")));
    }
}
