//! The labels of metrics.

pub(super) type Labels = Vec<(&'static str, String)>;

/// Makes a label's value of any text. A plan may have any name, and that must not be able to end its label.
pub(super) fn label_value(text: &str) -> String {
    text.chars().take(63).map(|c| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' }).collect()
}
