//! Medians, so that a benchmark can print ratios from one run.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;

/// The middle sample; `None` if there is none.
pub fn median(mut samples: Vec<Duration>) -> Option<Duration> {
    samples.sort_unstable();
    samples.get(samples.len() / 2).copied()
}

/// Criterion, taking about two seconds for each benchmark unless the command line says otherwise.
pub fn quick_criterion() -> Criterion {
    Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_millis(1500))
        .configure_from_args()
}

/// Benchmarks `routine` with Criterion, and returns the median seconds per call over its batches;
/// `None` if the command line filters it out.
pub fn measure<T>(
    criterion: &mut Criterion,
    name: &str,
    mut routine: impl FnMut() -> T,
) -> Option<f64> {
    let mut samples = Vec::new();
    criterion.bench_function(name, |bencher| {
        bencher.iter_custom(|calls| {
            let started = Instant::now();
            for _ in 0..calls {
                black_box(routine());
            }
            let elapsed = started.elapsed();
            samples.push(elapsed / u32::try_from(calls).unwrap_or(u32::MAX).max(1));
            elapsed
        });
    });
    median(samples).map(|time| time.as_secs_f64())
}
