//! Paths to fields of objects of any kind.
//!
//! ```
//! use serde_json::json;
//! use workload_core::path::FieldPath;
//!
//! let cluster = json!({"spec": {"groups": [{"size": 1}, {"size": 4}]}});
//! let sizes: FieldPath = "spec.groups[*].size".parse()?;
//! let found = sizes.expand(&cluster)?;
//! assert_eq!(found[1].to_string(), "spec.groups[1].size");
//! assert_eq!(found[1].get(&cluster)?, 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod schema;
mod syntax;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

pub use schema::{ExpectedField, FieldType, SchemaMismatch};
pub use syntax::ParsePathError;

/// A path into a JSON object, such as `spec.replicatedJobs[0].template`.
///
/// Keys are separated by dots and run to the next `.` or `[`. `[n]`, or a key of digits, indexes a
/// list. The wildcard `[*]` stands for every item of a list and `*` for every key of a mapping. The
/// empty path is the object itself. A path has at most [`MAX_STEPS`](Self::MAX_STEPS) steps.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<Step>);

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Step {
    /// A key of a mapping.
    Key(String),
    /// An item of a list, from 0.
    Index(usize),
    /// Every key of a mapping, in sorted order.
    AnyKey,
    /// Every item of a list.
    AnyIndex,
}

/// A path that leads nowhere in some object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PathError {
    /// A key is absent or null, or an index is past the end of its list.
    #[error("{path} is missing")]
    Missing {
        /// The path up to and including the step that failed.
        path: FieldPath,
    },
    /// A value is not of the type that the path needs.
    #[error("{} is not {expected}", if path.is_root() { "the object".to_owned() } else { path.to_string() })]
    WrongType {
        /// Where the value is.
        path: FieldPath,
        /// What it should be, such as "a mapping".
        expected: &'static str,
    },
}

impl Step {
    fn is_wildcard(&self) -> bool {
        matches!(self, Self::AnyKey | Self::AnyIndex)
    }

    fn index(&self) -> Option<usize> {
        match self {
            Self::Index(index) => Some(*index),
            Self::Key(key) => parse_index(key),
            Self::AnyKey | Self::AnyIndex => None,
        }
    }
}

/// Digits only: `usize::from_str` also takes a leading `+`.
fn parse_index(digits: &str) -> Option<usize> {
    digits
        .starts_with(|c: char| c.is_ascii_digit())
        .then(|| digits.parse().ok())?
}

impl FieldPath {
    /// The most steps that a parsed path may have.
    pub const MAX_STEPS: usize = 64;

    /// The steps, from the root.
    #[doc(hidden)]
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// Whether this is the object itself.
    #[doc(hidden)]
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The wildcards among the steps.
    #[doc(hidden)]
    pub fn wildcards(&self) -> impl Iterator<Item = &Step> {
        self.0.iter().filter(|step| step.is_wildcard())
    }

    /// The path of the mapping or list that holds this field; `None` for the root.
    #[doc(hidden)]
    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, steps)| Self(steps.to_vec()))
    }

    /// This path followed by one key, which is taken as it is.
    #[must_use]
    #[doc(hidden)]
    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.to_owned()))
    }

    /// The value at this path, or `None` if it or a parent is absent or null.
    ///
    /// # Errors
    ///
    /// If a step meets a value of the wrong type, or is a wildcard.
    pub fn find<'a>(&self, root: &'a Value) -> Result<Option<&'a Value>, PathError> {
        match self.get(root) {
            Err(PathError::Missing { .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The value at this path.
    ///
    /// # Errors
    ///
    /// As [`find`](Self::find), and if the value is absent or null.
    pub fn get<'a>(&self, root: &'a Value) -> Result<&'a Value, PathError> {
        self.0
            .iter()
            .enumerate()
            .try_fold(root, |value, (depth, step)| {
                let child = match (value, step, step.index()) {
                    (Value::Object(map), Step::Key(key), _) => map.get(key),
                    (Value::Array(items), _, Some(index)) => items.get(index),
                    _ => return Err(self.wrong_type(depth, step)),
                };
                child
                    .filter(|child| !child.is_null())
                    .ok_or_else(|| self.missing(depth))
            })
    }

    /// The value at this path, for changing it.
    ///
    /// # Errors
    ///
    /// As [`get`](Self::get).
    #[doc(hidden)]
    pub fn get_mut<'a>(&self, root: &'a mut Value) -> Result<&'a mut Value, PathError> {
        self.get(root)?;
        self.entry(root)
    }

    /// The place at this path, for writing to it. Absent mappings on the way are created, and an
    /// absent last key is created as null. Lists are never extended.
    ///
    /// # Errors
    ///
    /// If a step meets a value of the wrong type, is past the end of a list, or is a wildcard.
    #[doc(hidden)]
    pub fn entry<'a>(&self, root: &'a mut Value) -> Result<&'a mut Value, PathError> {
        self.0
            .iter()
            .enumerate()
            .try_fold(root, |value, (depth, step)| {
                if value.is_null() && matches!(step, Step::Key(_)) {
                    *value = Value::Object(Map::new());
                }
                match (value, step, step.index()) {
                    (Value::Object(map), Step::Key(key), _) => {
                        Ok(map.entry(key).or_insert(Value::Null))
                    }
                    (Value::Array(items), _, Some(index)) => {
                        items.get_mut(index).ok_or_else(|| self.missing(depth))
                    }
                    _ => Err(self.wrong_type(depth, step)),
                }
            })
    }

    /// The paths without wildcards that this one stands for in `root`, leaving out absent values.
    ///
    /// # Errors
    ///
    /// If a step meets a value of the wrong type.
    pub fn expand(&self, root: &Value) -> Result<Vec<Self>, PathError> {
        let mut paths = vec![Self::default()];
        for step in &self.0 {
            let mut longer = Vec::new();
            for path in &paths {
                match (step, path.find(root)?) {
                    (_, None) => {}
                    (Step::AnyKey, Some(Value::Object(map))) => {
                        // serde_json keeps insertion order if any crate in the build asks for that.
                        let mut keys: Vec<_> = map.keys().collect();
                        keys.sort();
                        longer.extend(keys.into_iter().map(|key| path.key(key)));
                    }
                    (Step::AnyIndex, Some(Value::Array(items))) => {
                        longer.extend((0..items.len()).map(|index| path.then(Step::Index(index))));
                    }
                    (Step::AnyKey | Step::AnyIndex, _) => {
                        return Err(path.wrong_type(path.0.len(), step));
                    }
                    _ => longer.push(path.then(step.clone())),
                }
            }
            paths = longer;
        }
        paths
            .into_iter()
            .filter_map(|path| {
                path.find(root)
                    .map(|found| found.map(|_| path.clone()))
                    .transpose()
            })
            .collect()
    }

    /// This path with its wildcards filled in as those of `pattern` were to give `expansion`.
    pub(crate) fn bind(&self, pattern: &Self, expansion: &Self) -> Self {
        let mut choices = pattern.choices(expansion);
        self.0
            .iter()
            .map(|step| {
                if step.is_wildcard() {
                    choices.next().unwrap_or(step)
                } else {
                    step
                }
            })
            .cloned()
            .collect()
    }

    /// What this path's wildcards stand for in one of its expansions.
    pub(crate) fn choices<'a>(&'a self, expansion: &'a Self) -> impl Iterator<Item = &'a Step> {
        self.0
            .iter()
            .zip(&expansion.0)
            .filter(|(step, _)| step.is_wildcard())
            .map(|(_, choice)| choice)
    }

    fn then(&self, step: Step) -> Self {
        self.0.iter().cloned().chain([step]).collect()
    }

    fn missing(&self, depth: usize) -> PathError {
        PathError::Missing {
            path: self.0.iter().take(depth + 1).cloned().collect(),
        }
    }

    fn wrong_type(&self, depth: usize, step: &Step) -> PathError {
        let expected = match step {
            Step::Key(_) | Step::AnyKey => "a mapping",
            Step::Index(_) | Step::AnyIndex => "a list",
        };
        PathError::WrongType {
            path: self.0.iter().take(depth).cloned().collect(),
            expected,
        }
    }
}

impl FromIterator<Step> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}
