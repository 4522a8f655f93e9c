//! An operator's periods and limits, and the annotations that override them for one wrapper.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use workload_core::duration;

use super::keys;

/// How patient an operator is with wrappers that do not say otherwise through [`keys`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "FaultToleranceConfig")]
#[non_exhaustive]
pub struct FaultTolerance {
    /// How long objects and their pods may take to be created. By default 1 minute.
    pub admission_grace_period: Duration,
    /// How long pods may take to start running. By default 5 minutes.
    pub warmup_grace_period: Duration,
    /// How long a failed pod is left for its own controller to deal with. By default 1 minute.
    pub failure_grace_period: Duration,
    /// How long to wait between a failure and the next attempt. By default 90 seconds.
    pub retry_pause_period: Duration,
    /// How long deletion may take before it is forced. By default 10 minutes.
    pub forceful_deletion_grace_period: Duration,
    /// How long a failed wrapper keeps its objects and its quota. By default not at all.
    pub deletion_on_failure_grace_period: Duration,
    /// The longest that a wrapper can make any of the periods above. By default 24 hours.
    pub grace_period_ceiling: Duration,
    /// How long a wrapper that has succeeded keeps its objects. By default 7 days.
    pub success_ttl: Duration,
    /// How many times to try again after a failure. By default 3.
    pub retry_limit: i32,
}

impl Default for FaultTolerance {
    fn default() -> Self {
        Self {
            admission_grace_period: Duration::from_mins(1),
            warmup_grace_period: Duration::from_mins(5),
            failure_grace_period: Duration::from_mins(1),
            retry_pause_period: Duration::from_secs(90),
            forceful_deletion_grace_period: Duration::from_mins(10),
            deletion_on_failure_grace_period: Duration::ZERO,
            grace_period_ceiling: Duration::from_hours(24),
            success_ttl: Duration::from_hours(7 * 24),
            retry_limit: 3,
        }
    }
}

impl FaultTolerance {
    /// The periods that the ceiling bounds, by the keys of their annotations.
    pub(super) fn periods(&mut self) -> [(&'static str, &mut Duration); 6] {
        [
            (
                keys::ADMISSION_GRACE_PERIOD,
                &mut self.admission_grace_period,
            ),
            (keys::WARMUP_GRACE_PERIOD, &mut self.warmup_grace_period),
            (keys::FAILURE_GRACE_PERIOD, &mut self.failure_grace_period),
            (keys::RETRY_PAUSE_PERIOD, &mut self.retry_pause_period),
            (
                keys::FORCEFUL_DELETION_GRACE_PERIOD,
                &mut self.forceful_deletion_grace_period,
            ),
            (
                keys::DELETION_ON_FAILURE_GRACE_PERIOD,
                &mut self.deletion_on_failure_grace_period,
            ),
        ]
    }
}

/// What holds for one wrapper.
#[derive(Debug)]
pub(super) struct Settings {
    pub(super) tolerance: FaultTolerance,
    terminal_codes: Vec<i64>,
    retryable_codes: Vec<i64>,
    /// The annotations that do not do what they say.
    pub(super) warnings: Vec<String>,
}

impl Settings {
    pub(super) fn new(defaults: &FaultTolerance, wrapper: &ObjectMeta) -> Self {
        let mut settings = Self {
            tolerance: defaults.clone(),
            terminal_codes: Vec::new(),
            retryable_codes: Vec::new(),
            warnings: Vec::new(),
        };
        for (key, value) in wrapper.annotations.iter().flatten() {
            if key.starts_with(keys::ANNOTATION_PREFIX)
                && let Err(problem) = settings.apply(key, value)
            {
                settings
                    .warnings
                    .push(format!("metadata.annotations[{key}]: {problem}"));
            }
        }
        settings
    }

    /// Whether a container that ends with this code rules out a retry.
    pub(super) fn is_terminal(&self, exit_code: i64) -> bool {
        let retryable =
            self.retryable_codes.is_empty() || self.retryable_codes.contains(&exit_code);
        exit_code != 0 && (self.terminal_codes.contains(&exit_code) || !retryable)
    }

    /// Takes as much of one annotation as can be used, and says what could not.
    fn apply(&mut self, key: &str, value: &str) -> Result<(), String> {
        let tolerance = &mut self.tolerance;
        let parsed = || duration::parse(value).map_err(|e| format!("{e}; the default is used"));
        match key {
            keys::TERMINAL_EXIT_CODES => read_codes(value, &mut self.terminal_codes),
            keys::RETRYABLE_EXIT_CODES => read_codes(value, &mut self.retryable_codes),
            keys::RETRY_LIMIT => {
                let problem = |_| format!("{value:?} is not a 32-bit integer; the default is used");
                tolerance.retry_limit = value.parse().map_err(problem)?;
                Ok(())
            }
            keys::SUCCESS_TTL => {
                let longest = tolerance.success_ttl;
                let ttl = Duration::try_from(parsed()?).ok();
                let ttl = ttl.filter(|ttl| !ttl.is_zero() && *ttl <= longest);
                tolerance.success_ttl = ttl.ok_or_else(|| {
                    format!(
                        "must be above 0 and at most the default, {}s, which is used",
                        longest.as_secs()
                    )
                })?;
                Ok(())
            }
            _ => {
                let ceiling = tolerance.grace_period_ceiling;
                let known = tolerance
                    .periods()
                    .into_iter()
                    .find(|(known, _)| *known == key);
                let (_, period) =
                    known.ok_or("is not a setting and has no effect; check its spelling")?;
                let asked = Duration::try_from(parsed()?).ok();
                *period = asked.unwrap_or_default().min(ceiling);
                if asked == Some(*period) {
                    return Ok(());
                }
                Err(format!(
                    "{value} is out of range; {}s is used",
                    period.as_secs()
                ))
            }
        }
    }
}

fn read_codes(list: &str, codes: &mut Vec<i64>) -> Result<(), String> {
    codes.extend(list.split(',').filter_map(|item| item.parse::<i64>().ok()));
    if list.is_empty() || codes.len() == list.split(',').count() {
        return Ok(());
    }
    Err(format!(
        "only {codes:?} of {list:?} are used; write integers and commas, without spaces"
    ))
}
