use std::borrow::Cow;

/// Labels or annotations.
pub(super) type Strings = std::collections::BTreeMap<String, String>;

/// The trimmed text, unless nothing is left of it.
pub(super) fn non_blank(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

/// The text with each control character but the tab written as an escape, such as `\u{1b}`, so that
/// it stays on one line and cannot steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() && c != '\t';
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}
