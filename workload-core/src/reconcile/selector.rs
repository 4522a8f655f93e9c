use std::collections::BTreeMap;

use crate::names::{InvalidName, NameRule};

/// A label selector whose keys and values stay text: none can add a clause.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<(String, Option<String>)>);

impl Selector {
    /// The selector that matches every object.
    pub fn all() -> Self {
        Self::default()
    }

    /// Also requires the label `key` to be `value`.
    #[must_use]
    pub fn equals(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.push((key.into(), Some(value.into())));
        self
    }

    /// Also requires the label `key`, with any value.
    #[must_use]
    pub fn exists(mut self, key: impl Into<String>) -> Self {
        self.0.push((key.into(), None));
        self
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|(key, wanted)| {
            labels
                .get(key)
                .is_some_and(|value| wanted.as_ref().is_none_or(|w| w == value))
        })
    }

    /// The selector in the API server's syntax.
    ///
    /// # Errors
    ///
    /// If a key or value is not one that a label can have, so that no object could match.
    pub fn to_query(&self) -> Result<String, InvalidName> {
        let clauses = self.0.iter().map(|(key, value)| {
            NameRule::LabelKey.check(key)?;
            let Some(value) = value else {
                return Ok(key.clone());
            };
            NameRule::LabelValue.check(value)?;
            Ok(format!("{key}={value}"))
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
                .to_query()
                .unwrap(),
            "a=1,b"
        );
        assert!(Selector::all().equals("a", "1,b!=2").to_query().is_err());
    }
}
