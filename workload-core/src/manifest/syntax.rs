//! From text to JSON documents, through `serde_json` or `serde_saphyr`.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{DuplicateKeyPolicy, ExternalMessageSource, UserMessageFormatter};

use super::{Error, Limit, MAX_ALIASED_NODES, MAX_BYTES, MAX_DEPTH, MAX_NODES, nodes};

/// The non-empty documents in `text`.
pub(super) fn documents(name: &str, text: &str) -> Result<Vec<Value>, Error> {
    // As in kubectl, an opening brace means JSON if it parses as such, and flow YAML otherwise.
    let mut documents = match text.trim_start().strip_prefix('{') {
        None => yaml(name, text)?,
        // Each key or value takes a byte at least, so a short text need not be counted.
        Some(_) if text.len() > MAX_NODES && nodes::count(text) > MAX_NODES => {
            return Err(Error::past(name, Limit::Expansion));
        }
        Some(rest) => json(name, text).or_else(|not_json| {
            yaml(name, text).map_err(|not_yaml| match not_yaml {
                Error::Syntax { .. } if rest.trim_start().starts_with('"') => not_json,
                other => other,
            })
        })?,
    };
    for document in &mut documents {
        normalise(document, MAX_DEPTH).map_err(|limit| Error::past(name, limit))?;
    }
    Ok(documents)
}

fn json(name: &str, text: &str) -> Result<Vec<Value>, Error> {
    let stream = serde_json::Deserializer::from_str(text).into_iter();
    stream
        .collect::<Result<_, _>>()
        .map_err(|error| Error::Syntax {
            name: name.to_owned(),
            line: Some(error.line() as u64),
            message: error.to_string(),
        })
}

fn yaml(name: &str, text: &str) -> Result<Vec<Value>, Error> {
    // Every other budget is set where it cannot bind before those that we state.
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        emit_comments: false,
        // A snippet would copy neighbouring lines, such as a Secret's data, into logs.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_BYTES,
            max_events: 4 * MAX_NODES,
            max_documents: MAX_NODES,
            max_aliases: MAX_NODES,
            max_anchors: MAX_NODES,
            max_merge_keys: MAX_NODES,
            max_recorded_anchor_events: 2 * MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        match exceeded(&error) {
            Some(limit) => Error::past(name, limit),
            None => Error::Syntax {
                name: name.to_owned(),
                line: error.location().map(|location| location.line()),
                message: error.render_with_formatter(&UserMessageFormatter),
            },
        }
    })
}

fn exceeded(error: &serde_saphyr::Error) -> Option<Limit> {
    use serde_saphyr::Error::{AliasReplayLimitExceeded, Budget, ExternalMessage};
    match error.original_error() {
        Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => Some(Limit::Depth),
        Budget { .. } => Some(Limit::Expansion),
        AliasReplayLimitExceeded { .. } => Some(Limit::Aliases),
        // The scanner reads ahead of the budget, and has a nesting limit of its own.
        ExternalMessage { source, .. } => matches!(&**source, ExternalMessageSource::Parser(scan)
            if matches!(scan.kind(), ErrorKind::RecursionLimitExceeded))
        .then_some(Limit::Depth),
        _ => None,
    }
}

/// Turns whole floats into integers, as Go's JSON encoder does, and checks the depth.
fn normalise(value: &mut Value, levels: usize) -> Result<(), Limit> {
    let below = levels.checked_sub(1).ok_or(Limit::Depth);
    match value {
        Value::Array(items) => {
            let below = below?;
            items.iter_mut().try_for_each(|item| normalise(item, below))
        }
        Value::Object(fields) => {
            let below = below?;
            fields
                .values_mut()
                .try_for_each(|field| normalise(field, below))
        }
        Value::Number(number) if number.is_f64() => {
            // `Display` prints a whole float with neither a fraction nor an exponent.
            let whole = number
                .as_f64()
                .and_then(|float| float.to_string().parse::<i64>().ok());
            if let Some(whole) = whole {
                *number = whole.into();
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
