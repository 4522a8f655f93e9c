/// Labels or annotations.
pub(super) type Strings = std::collections::BTreeMap<String, String>;

/// The trimmed text, unless nothing is left of it.
pub(super) fn non_blank(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}
