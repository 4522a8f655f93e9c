use std::io;

use super::Limit;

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
    pub(crate) fn past(name: &str, limit: Limit) -> Self {
        Self::TooLarge {
            name: name.to_owned(),
            limit,
        }
    }
}
