use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{FieldPath, Step, parse_index};

/// Text that is not a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a field path: {problem}")]
pub struct ParsePathError {
    text: String,
    problem: &'static str,
}

impl FromStr for FieldPath {
    type Err = ParsePathError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text).map(Self).map_err(|problem| ParsePathError {
            text: text.to_owned(),
            problem,
        })
    }
}

fn parse(text: &str) -> Result<Vec<Step>, &'static str> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    if text
        .matches(['.', '['])
        .nth(FieldPath::MAX_STEPS - 1)
        .is_some()
    {
        return Err("it has more than 64 steps");
    }
    let mut steps = Vec::new();
    for segment in text.split('.') {
        let mut parts = segment.split('[');
        steps.push(match parts.next().unwrap_or_default() {
            "" => return Err("a key is empty; write it like spec.groups[0].template"),
            "*" => Step::AnyKey,
            key => Step::Key(key.to_owned()),
        });
        for part in parts {
            steps.push(
                match part
                    .strip_suffix(']')
                    .ok_or("a '[' needs a ']' before the next '.' or '['")?
                {
                    "*" => Step::AnyIndex,
                    digits => Step::Index(
                        parse_index(digits).ok_or("brackets hold a number from 0, or *")?,
                    ),
                },
            );
        }
    }
    Ok(steps)
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| {
            let dot = if position == 0 { "" } else { "." };
            match step {
                Step::Key(key) => write!(f, "{dot}{key}"),
                Step::AnyKey => write!(f, "{dot}*"),
                Step::Index(index) => write!(f, "[{index}]"),
                Step::AnyIndex => f.write_str("[*]"),
            }
        })
    }
}

impl Serialize for FieldPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}
