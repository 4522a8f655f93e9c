use std::collections::BTreeMap;

use crate::names::{InvalidName, NameRule};

/// A label selector whose keys and values stay text: none can add a clause.
// Not kube-core's `Selector`, which prints keys and values unchecked, so that a value taken from an
// object can add a clause.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<(String, Requirement)>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Requirement {
    Exists,
    Equals(String),
    NotEquals(String),
}

impl Selector {
    /// The selector that matches every object.
    pub fn all() -> Self {
        Self::default()
    }

    /// Also requires the label `key` to be `value`.
    #[must_use]
    pub fn equals(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.push((key.into(), Requirement::Equals(value.into())));
        self
    }

    /// Also requires the label `key` to be absent, or anything but `value`.
    #[must_use]
    pub fn not_equals(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0
            .push((key.into(), Requirement::NotEquals(value.into())));
        self
    }

    /// Also requires the label `key`, with any value.
    #[must_use]
    pub fn exists(mut self, key: impl Into<String>) -> Self {
        self.0.push((key.into(), Requirement::Exists));
        self
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|(key, requirement)| match requirement {
            Requirement::Exists => labels.contains_key(key),
            Requirement::Equals(value) => labels.get(key) == Some(value),
            Requirement::NotEquals(value) => labels.get(key) != Some(value),
        })
    }

    /// Whether it requires a value that no label can have.
    pub(super) fn needs_an_impossible_value(&self) -> bool {
        self.0.iter().any(|(_, requirement)| {
            matches!(requirement, Requirement::Equals(value) if !NameRule::LabelValue.accepts(value))
        })
    }

    /// The selector in the API server's syntax.
    ///
    /// # Errors
    ///
    /// If a key or value is not one that a label can have.
    #[doc(hidden)]
    pub fn to_query(&self) -> Result<String, InvalidName> {
        let clauses = self.0.iter().map(|(key, requirement)| {
            NameRule::LabelKey.check(key)?;
            let (operator, value) = match requirement {
                Requirement::Exists => return Ok(key.clone()),
                Requirement::Equals(value) => ("=", value),
                Requirement::NotEquals(value) => ("!=", value),
            };
            NameRule::LabelValue.check(value)?;
            Ok(format!("{key}{operator}{value}"))
        });
        Ok(clauses.collect::<Result<Vec<_>, _>>()?.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_add_a_clause() {
        assert_eq!(
            Selector::all()
                .equals("a", "1")
                .exists("b")
                .not_equals("c", "2")
                .to_query()
                .unwrap(),
            "a=1,b,c!=2"
        );
        assert!(Selector::all().equals("a", "1,b!=2").to_query().is_err());
    }
}
