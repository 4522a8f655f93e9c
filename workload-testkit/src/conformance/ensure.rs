use std::fmt;

pub(super) fn ensure(holds: bool, problem: impl fmt::Display) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| problem.to_string())
}
