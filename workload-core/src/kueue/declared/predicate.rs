//! Statements about an object's fields, as descriptions write them.

use serde::Deserialize;
use serde_json::Value;

use crate::kueue::podset::is_set;
use crate::path::FieldPath;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub(super) enum Predicate {
    Condition(String),
    IsSet(FieldPath),
    In(FieldPath, Vec<Value>),
    NotIn(FieldPath, Vec<Value>),
    SumReaches(Vec<FieldPath>, FieldPath),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
}

/// Every form in one struct, so that a misspelt key is reported by name.
#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a test such as {condition: Complete}"
)]
struct Written {
    condition: Option<String>,
    field: Option<FieldPath>,
    #[serde(rename = "in")]
    among: Option<Vec<Value>>,
    not_in: Option<Vec<Value>>,
    sum: Option<Vec<FieldPath>>,
    at_least: Option<FieldPath>,
    all: Option<Vec<Predicate>>,
    any: Option<Vec<Predicate>>,
}

impl TryFrom<Written> for Predicate {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let Written {
            condition,
            field,
            among,
            not_in,
            sum,
            at_least,
            all,
            any,
        } = written;
        let wrong = "write one of {condition}, {field}, {field, in}, {field, notIn}, {sum, atLeast}, {all} and {any}, none empty";
        let of_field = match (field, among, not_in) {
            (None, None, None) => None,
            (Some(field), ..) if field.is_root() => return Err(wrong),
            (Some(field), None, None) => Some(Self::IsSet(field)),
            (Some(field), Some(values), None) if !values.is_empty() => {
                Some(Self::In(field, values))
            }
            (Some(field), None, Some(values)) if !values.is_empty() => {
                Some(Self::NotIn(field, values))
            }
            _ => return Err(wrong),
        };
        let of_sum = match (sum, at_least) {
            (None, None) => None,
            (Some(terms), Some(goal)) if !terms.is_empty() => Some(Self::SumReaches(terms, goal)),
            _ => return Err(wrong),
        };
        if condition.as_ref().is_some_and(String::is_empty)
            || [&all, &any].into_iter().flatten().any(Vec::is_empty)
        {
            return Err(wrong);
        }
        let mut forms = [
            condition.map(Self::Condition),
            of_field,
            of_sum,
            all.map(Self::All),
            any.map(Self::Any),
        ]
        .into_iter()
        .flatten();
        forms.next().filter(|_| forms.next().is_none()).ok_or(wrong)
    }
}

impl Predicate {
    pub(super) fn holds(&self, object: &Value) -> bool {
        match self {
            Self::Condition(type_) => true_condition(object, type_).is_some(),
            Self::IsSet(field) => values(field, object).into_iter().any(is_set),
            Self::In(field, wanted) => is_among(field, wanted, object),
            Self::NotIn(field, unwanted) => !is_among(field, unwanted, object),
            Self::SumReaches(terms, goal) => {
                let total = |field| {
                    values(field, object)
                        .into_iter()
                        .filter_map(Value::as_i64)
                        .map(i128::from)
                        .sum::<i128>()
                };
                terms.iter().map(total).sum::<i128>() >= total(goal).max(1)
            }
            Self::All(parts) => parts.iter().all(|part| part.holds(object)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(object)),
        }
    }

    /// The message of the first condition that it names and that holds.
    pub(super) fn message<'a>(&self, object: &'a Value) -> Option<&'a str> {
        match self {
            Self::Condition(type_) => true_condition(object, type_)?.get("message")?.as_str(),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().find_map(|part| part.message(object))
            }
            _ => None,
        }
    }
}

fn true_condition<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    let says = |condition: &Value, key, wanted: &str| {
        condition.get(key).is_some_and(|value| value == wanted)
    };
    let conditions = object.pointer("/status/conditions")?.as_array()?;
    conditions
        .iter()
        .find(|condition| says(condition, "type", type_) && says(condition, "status", "True"))
}

fn values<'a>(field: &FieldPath, object: &'a Value) -> Vec<&'a Value> {
    field
        .expand(object)
        .into_iter()
        .flatten()
        .filter_map(|path| path.get(object).ok())
        .collect()
}

/// An absent field counts as the empty string, which is how Go's controllers see it.
fn is_among(field: &FieldPath, candidates: &[Value], object: &Value) -> bool {
    match values(field, object).as_slice() {
        [] => candidates.iter().any(|candidate| candidate == ""),
        found => found.iter().any(|value| candidates.contains(value)),
    }
}
