use std::{fmt, io};

use super::{MAX_ALIASED_NODES, MAX_BYTES, MAX_DEPTH, MAX_NODES};

/// Why a manifest could not be read. `name` is the file, or the name given to
/// [`parse`](super::parse).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what each field holds")]
pub enum Error {
    /// The file could not be opened or read.
    #[error("cannot read {name}")]
    Read { name: String, source: io::Error },
    /// The bytes are not text in a supported encoding.
    #[error("{name}, line {line}: not valid UTF-8; save the file as UTF-8")]
    Encoding { name: String, line: usize },
    /// The text is neither YAML nor JSON. The message ends with the line and column.
    #[error("{name}: {message}")]
    Syntax {
        name: String,
        line: Option<u64>,
        message: String,
    },
    /// A document, or an item of a `List`, is a scalar or a sequence.
    #[error("{name}, {place}: expected an object, written as a mapping of keys to values")]
    NotAnObject { name: String, place: String },
    /// The manifest is past one of the limits.
    #[error("{name}: {limit}")]
    TooLarge { name: String, limit: Limit },
}

impl Error {
    pub(super) fn past(name: &str, limit: Limit) -> Self {
        Self::TooLarge {
            name: name.to_owned(),
            limit,
        }
    }
}

/// A limit on manifests. It displays as what was exceeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// [`MAX_BYTES`].
    Size,
    /// [`MAX_DEPTH`].
    Depth,
    /// [`MAX_NODES`] or [`MAX_BYTES`], once aliases are expanded.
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
                 with aliases expanded; split it or use fewer aliases"
            ),
        }
    }
}
