use std::fmt;

use serde_json::Value;

/// The largest manifest, in bytes. It also bounds the text that YAML aliases may expand to.
pub const MAX_BYTES: usize = 16 << 20;
/// The deepest nesting of mappings and lists.
pub const MAX_DEPTH: usize = 64;
/// The most keys and values in a manifest, counting each use of an alias in full.
pub const MAX_NODES: usize = 1_000_000;
/// The most keys, values and brackets that all the aliases of a YAML document may stand for.
pub const MAX_ALIASED_NODES: usize = 200_000;

/// A limit on manifests. It displays as what was exceeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// [`MAX_BYTES`].
    Size,
    /// [`MAX_DEPTH`].
    Depth,
    /// [`MAX_NODES`] or [`MAX_BYTES`], once aliases are expanded, the items of a list have their
    /// type, or a session has made its additions.
    Expansion,
    /// [`MAX_ALIASED_NODES`].
    Aliases,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mib = MAX_BYTES >> 20;
        match self {
            Self::Size => write!(f, "larger than the limit of {mib} MiB; split it"),
            Self::Depth => write!(f, "nested deeper than the limit of {MAX_DEPTH} levels"),
            Self::Aliases => write!(
                f,
                "aliases expand past the limit of {MAX_ALIASED_NODES} nodes"
            ),
            Self::Expansion => write!(
                f,
                "past the limit of {MAX_NODES} keys and values or {mib} MiB of text, \
                 once aliases, lists and pod templates are expanded; split it"
            ),
        }
    }
}

/// How much there is of a manifest, for the steps that add to one after it has been read.
#[derive(Default)]
pub(crate) struct Extent {
    nodes: usize,
    bytes: usize,
}

impl Extent {
    pub(crate) fn add(&mut self, value: &Value) {
        self.nodes += 1;
        match value {
            Value::String(text) => self.bytes += text.len(),
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(fields) => fields.iter().for_each(|(key, it)| self.add_field(key, it)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub(super) fn add_field(&mut self, key: &str, value: &Value) {
        self.nodes += 1;
        self.bytes += key.len();
        self.add(value);
    }

    pub(crate) fn check(&self) -> Result<(), Limit> {
        if self.nodes > MAX_NODES || self.bytes > MAX_BYTES {
            return Err(Limit::Expansion);
        }
        Ok(())
    }
}
