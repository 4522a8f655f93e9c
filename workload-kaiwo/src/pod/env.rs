//! Removing repeated environment variables without changing what a container sees.
//!
//! The last variable of a name wins, but `$(NAME)` in a value means the latest one before it.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;

use crate::api::EnvVar;

/// The most text that is copied for one variable. Values that double at each step stay small.
const MOST_COPIED: usize = 4096;

/// Removes repeats, except of a name that has an optional source. Which of those wins is only known
/// when the container starts.
pub(crate) fn reduce_repeats(env: &mut Vec<EnvVar>) {
    let optional = env.iter().filter(|variable| is_optional(variable));
    let kept = optional.map(|variable| variable.name.clone()).collect();
    remove_repeats_except(env, &kept);
}

/// Leaves one variable of each name.
pub(crate) fn remove_repeats(env: &mut Vec<EnvVar>) {
    remove_repeats_except(env, &BTreeSet::new());
}

fn remove_repeats_except(env: &mut Vec<EnvVar>, kept: &BTreeSet<String>) {
    let mut input = std::mem::take(env);
    let mut rest = input.as_mut_slice();
    while let Some((variable, later)) = rest.split_first_mut() {
        let next = later.iter().position(|it| it.name == variable.name);
        let next = next.filter(|_| !kept.contains(&variable.name));
        match next.and_then(|next| later.get_mut(..=next)) {
            None => env.push(variable.clone()),
            Some(readers) => env.extend(detach(variable, readers, env.len())),
        }
        rest = later;
    }
}

/// Makes `readers` independent of the name of `replaced`, by copying its value into them where that
/// is plain text. Otherwise it has to stay, and is returned under a name of its own.
fn detach(replaced: &EnvVar, readers: &mut [EnvVar], position: usize) -> Option<EnvVar> {
    let name = &replaced.name;
    let values = readers.iter().filter_map(|reader| reader.value.as_deref());
    let uses: usize = values.map(|value| references(value, name).len()).sum();
    if uses == 0 {
        return None;
    }
    let text = replaced.value.as_deref().unwrap_or_default();
    let is_plain = replaced.value_from.is_none() && !text.contains('$');
    let renamed = (!is_plain || text.len().saturating_mul(uses) > MOST_COPIED).then(|| EnvVar {
        name: format!("KAIWO_REPLACED_{position}_{name}"),
        ..replaced.clone()
    });
    let reference = renamed.as_ref().map(|it| format!("$({})", it.name));
    for value in readers
        .iter_mut()
        .filter_map(|reader| reader.value.as_mut())
    {
        for range in references(value, name).into_iter().rev() {
            value.replace_range(range, reference.as_deref().unwrap_or(text));
        }
    }
    renamed
}

/// Where the kubelet would expand `$(name)`. `$$` is an escaped `$`.
fn references(value: &str, name: &str) -> Vec<Range<usize>> {
    let (mut found, mut rest) = (Vec::new(), value);
    while let Some((_, after)) = rest.split_once('$') {
        let start = value.len() - after.len() - 1;
        let inside = after.strip_prefix('(').and_then(|it| it.split_once(')'));
        rest = inside.map_or(after.strip_prefix('$').unwrap_or(after), |(_, rest)| rest);
        if inside.is_some_and(|(referenced, _)| referenced == name) {
            found.push(start..value.len() - rest.len());
        }
    }
    found
}

fn is_optional(variable: &EnvVar) -> bool {
    let sources = variable.value_from.as_ref().and_then(Value::as_object);
    sources.is_some_and(|sources| sources.values().any(|source| source["optional"] == true))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    /// What a container sees of the variables `A` and `B`, worked out character by character.
    fn seen(env: &[EnvVar]) -> [Option<String>; 2] {
        let mut values = BTreeMap::<String, String>::new();
        for variable in env {
            let mut value = variable
                .value_from
                .as_ref()
                .map(Value::to_string)
                .unwrap_or_default();
            let mut chars = variable.value.as_deref().unwrap_or_default().chars();
            while let Some(c) = chars.next() {
                if c == '$' && chars.as_str().starts_with('$') {
                    value.extend(chars.next());
                } else if c == '$'
                    && chars.as_str().starts_with('(')
                    && chars.as_str().contains(')')
                {
                    let name: String = chars.by_ref().skip(1).take_while(|c| *c != ')').collect();
                    value += values.get(&name).unwrap_or(&format!("$({name})"));
                } else {
                    value.push(c);
                }
            }
            values.insert(variable.name.clone(), value);
        }
        ["A", "B"].map(|name| values.remove(name))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_container_sees_what_it_would_have_seen(
            entries in prop::collection::vec(("[AB]", r"(\$\([AB]\)|[$()Aé]){0,5}", 0..5_u8), 0..7),
        ) {
            let variable = |(name, value, kind): (String, String, u8)| match kind {
                0 => EnvVar { name, value: None, value_from: Some(json!({"fieldRef": value})) },
                _ => EnvVar::new(name, value),
            };
            let before: Vec<_> = entries.into_iter().map(variable).collect();
            let mut after = before.clone();
            remove_repeats(&mut after);
            prop_assert_eq!(seen(&after), seen(&before));
            prop_assert_eq!(after.iter().map(|it| &it.name).collect::<BTreeSet<_>>().len(), after.len());
        }
    }

    #[test]
    fn a_value_that_doubles_at_each_step_stays_small() {
        let mut env = vec![EnvVar::new("A", "$(A)$(A)"); 100];
        env.insert(0, EnvVar::new("A", "a"));
        remove_repeats(&mut env);
        assert!(json!(env).to_string().len() < 20_000);
    }
}
