//! The three dialects. They share a syntax, and differ in their functions, their limits and a few rules.

use super::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// sprig 2.22 and `toYaml`. A missing key is an error.
    Kudo,
    /// KUDO's, with `include`.
    Phaseline,
    /// sprig 3.3 and Helm's additions. A missing key is nil.
    Helm,
}

impl Dialect {
    /// Release 0.1 had one type for all integers, and took the numbers in parameters for integers. Packages
    /// that were written for it rely on that, so a package's template converts a number where Go would fail.
    pub fn is_lenient(self) -> bool {
        self != Self::Helm
    }

    /// The number, if this dialect takes the value for an integer.
    pub fn as_integer(self, value: &Value) -> Option<i128> {
        if self.is_lenient() { value.as_whole_number() } else { value.as_integer() }
    }

    /// The most that all templates together may have within `{{ }}`. Parsed, it takes about 30 times the room.
    pub fn max_code_bytes(self) -> usize {
        match self {
            Self::Kudo | Self::Phaseline => 512 << 10,
            Self::Helm => 4 << 20,
        }
    }

    /// A package spends them on one template, and a chart on all of its own.
    pub fn max_steps(self) -> usize {
        match self {
            Self::Kudo | Self::Phaseline => 2_000_000,
            Self::Helm => 5_000_000,
        }
    }

    /// How deep blocks, parentheses and calls may nest while a template runs.
    pub fn max_nesting(self) -> usize {
        match self {
            Self::Kudo | Self::Phaseline => 1000,
            Self::Helm => 10_000,
        }
    }
}
