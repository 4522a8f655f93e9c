use std::{fmt::Debug, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use crate::{Error, Result};

/// Long enough for a machine that is busy compiling; only a failing test waits it out.
pub(crate) const PATIENCE: Duration = Duration::from_mins(2);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How long the last probe may run past the deadline.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// Calls `probe` until `accept` likes its value, and returns that value.
///
/// An error of the probe counts as "not yet". `what` completes the phrase "waiting for".
///
/// # Errors
///
/// After two minutes, [`Error::Timeout`] with the last value or error seen.
pub async fn eventually<T: Debug, E: Debug, F: Future<Output = Result<T, E>>>(
    what: &str,
    probe: impl FnMut() -> F,
    accept: impl FnMut(&T) -> bool,
) -> Result<T> {
    eventually_within(PATIENCE, what, probe, accept).await
}

/// [`eventually`] with a deadline of your own.
///
/// # Errors
///
/// After `limit`, [`Error::Timeout`] with the last value or error seen.
pub async fn eventually_within<T: Debug, E: Debug, F: Future<Output = Result<T, E>>>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> F,
    mut accept: impl FnMut(&T) -> bool,
) -> Result<T> {
    let started = Instant::now();
    let left = || limit.saturating_sub(started.elapsed());
    let mut last_seen = "nothing; the probe never returned".to_owned();
    let mut pause = FIRST_PAUSE;
    loop {
        match timeout(left().max(LAST_CHANCE), probe()).await {
            Ok(Ok(value)) if accept(&value) => return Ok(value),
            Ok(Ok(value)) => last_seen = format!("{value:?}"),
            Ok(Err(error)) => last_seen = format!("{error:?}"),
            Err(_) => {}
        }
        if left().is_zero() {
            return Err(Error::Timeout {
                what: what.to_owned(),
                waited: limit,
                last_seen,
            });
        }
        sleep(pause.min(left())).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
