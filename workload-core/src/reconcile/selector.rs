use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use kube_core::{Expression, SelectorExt};

use crate::names::{InvalidName, NameRule};

/// A label selector whose keys and values stay text: none can add a clause.
///
/// It converts to and from kube's `Selector`, which has the set operators too.
// That one prints keys and values unchecked, so that a value taken from an object can add a clause.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Expression>);

impl Selector {
    /// The selector that matches every object.
    pub fn all() -> Self {
        Self::default()
    }

    /// Also requires the label `key` to be `value`.
    #[must_use]
    pub fn equals(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.push(Expression::Equal(key.into(), value.into()));
        self
    }

    /// Also requires the label `key` to be absent, or anything but `value`.
    #[must_use]
    pub fn not_equals(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.push(Expression::NotEqual(key.into(), value.into()));
        self
    }

    /// Also requires the label `key`, with any value.
    #[must_use]
    pub fn exists(mut self, key: impl Into<String>) -> Self {
        self.0.push(Expression::Exists(key.into()));
        self
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|expression| expression.matches(labels))
    }

    /// Whether it requires a value that no label can have.
    pub(super) fn needs_an_impossible_value(&self) -> bool {
        self.0.iter().any(|expression| {
            matches!(expression, Expression::Equal(_, value) if !NameRule::LabelValue.accepts(value))
        })
    }

    /// The selector in the API server's syntax.
    ///
    /// # Errors
    ///
    /// If a key or value is not one that a label can have.
    #[doc(hidden)]
    pub fn to_query(&self) -> Result<String, InvalidName> {
        let mut clauses = Vec::new();
        for expression in &self.0 {
            let (key, values) = operands(expression);
            NameRule::LabelKey.check(key)?;
            (values.iter()).try_for_each(|value| NameRule::LabelValue.check(value))?;
            // The API server reads `()` as a set that holds the empty value.
            match expression {
                Expression::In(..) if values.is_empty() => clauses.push(format!("{key},!{key}")),
                Expression::NotIn(..) if values.is_empty() => {}
                _ => clauses.push(expression.to_string()),
            }
        }
        Ok(clauses.join(","))
    }
}

fn operands(expression: &Expression) -> (&String, Vec<&String>) {
    match expression {
        Expression::In(key, values) | Expression::NotIn(key, values) => {
            (key, values.iter().collect())
        }
        Expression::Equal(key, value) | Expression::NotEqual(key, value) => (key, vec![value]),
        Expression::Exists(key) | Expression::DoesNotExist(key) => (key, Vec::new()),
    }
}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for expression in &self.0 {
            operands(expression).hash(state);
        }
    }
}

impl From<kube_core::Selector> for Selector {
    fn from(selector: kube_core::Selector) -> Self {
        Self(selector.into_iter().collect())
    }
}

impl From<Selector> for kube_core::Selector {
    fn from(selector: Selector) -> Self {
        selector.0.into_iter().collect()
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

    #[test]
    fn kubes_selectors_keep_their_meaning() {
        use Expression::{DoesNotExist, In, NotIn};
        let set = |values: &[&str]| values.iter().map(ToString::to_string).collect();
        let labels = BTreeMap::from([("a".to_owned(), "1".to_owned())]);
        for (expression, query, matches) in [
            (In("a".into(), set(&["1", "2"])), Some("a in (1,2)"), true),
            (NotIn("a".into(), set(&["1"])), Some("a notin (1)"), false),
            (DoesNotExist("b".into()), Some("!b"), true),
            (In("a".into(), set(&[])), Some("a,!a"), false),
            (NotIn("a".into(), set(&[])), Some(""), true),
            (In("a".into(), set(&["1),b in (2"])), None, false),
        ] {
            let theirs = kube_core::Selector::from(expression);
            let ours = Selector::from(theirs.clone());
            assert_eq!(ours.to_query().ok().as_deref(), query);
            assert_eq!(ours.matches(&labels), matches);
            assert_eq!(kube_core::Selector::from(ours), theirs);
        }
    }
}
