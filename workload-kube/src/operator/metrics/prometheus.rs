//! Measurements under the names that controller-runtime gives them.

use std::sync::{Arc, Mutex};

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use super::{Ending, Measurement};
use crate::lock::lock;

const SECONDS: [f64; 15] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0,
];

type Labels<const N: usize> = [(&'static str, String); N];
type Timings = Family<Labels<1>, Histogram>;

pub(super) struct Families {
    registry: Arc<Mutex<Registry>>,
    passes: Family<Labels<2>, Counter>,
    errors: Family<Labels<1>, Counter>,
    terminal_errors: Family<Labels<1>, Counter>,
    panics: Family<Labels<1>, Counter>,
    pass_time: Timings,
    workers: Family<Labels<1>, Gauge>,
    running: Family<Labels<1>, Gauge>,
    waiting: Family<Labels<2>, Gauge>,
    queued: Family<Labels<2>, Counter>,
    jobs_waiting: Family<Labels<1>, Gauge>,
    jobs_started: Family<Labels<1>, Counter>,
    jobs_stopped: Family<Labels<1>, Counter>,
    missing: Family<Labels<1>, Gauge>,
    restarts: Family<Labels<1>, Counter>,
    reviews: Family<Labels<2>, Counter>,
    review_time: Timings,
    certificate_reads: Counter,
    certificate_errors: Counter,
    certificate_expiry: Family<Labels<1>, Gauge>,
    leading: Family<Labels<1>, Gauge>,
    stale: Family<Labels<1>, Gauge>,
}

impl Families {
    /// The encoder appends `_total` to the names of counters.
    #[rustfmt::skip]
    pub(super) fn register(registry: Arc<Mutex<Registry>>) -> Self {
        fn add<M: Metric + Clone>(registry: &Mutex<Registry>, name: &str, help: &str, metric: M) -> M {
            lock(registry).register(name, help, metric.clone());
            metric
        }
        let r = &*registry;
        let timings = || Timings::new_with_constructor(|| Histogram::new(SECONDS));
        Self {
            passes: add(r, "controller_runtime_reconcile", "Passes, by result", Family::default()),
            errors: add(r, "controller_runtime_reconcile_errors", "Passes that failed", Family::default()),
            terminal_errors: add(r, "controller_runtime_terminal_reconcile_errors", "Failures not retried", Family::default()),
            panics: add(r, "controller_runtime_reconcile_panics", "Passes that panicked", Family::default()),
            pass_time: add(r, "controller_runtime_reconcile_time_seconds", "Length of a pass", timings()),
            workers: add(r, "controller_runtime_max_concurrent_reconciles", "Passes allowed at once", Family::default()),
            running: add(r, "controller_runtime_active_workers", "Passes running", Family::default()),
            waiting: add(r, "workqueue_depth", "Keys that are due and not yet running", Family::default()),
            queued: add(r, "workqueue_adds", "Keys that fell due", Family::default()),
            jobs_waiting: add(r, "workload_jobs_waiting", "Jobs that wait for admission", Family::default()),
            jobs_started: add(r, "workload_jobs_started", "Jobs that were started", Family::default()),
            jobs_stopped: add(r, "workload_jobs_stopped", "Jobs that were stopped before their end", Family::default()),
            missing: add(r, "workload_kind_missing", "1 while a declared kind's CRD is waited for", Family::default()),
            restarts: add(r, "workload_task_restarts", "Tasks that returned or panicked", Family::default()),
            reviews: add(r, "controller_runtime_webhook_requests", "Admission requests, by status", Family::default()),
            review_time: add(r, "controller_runtime_webhook_latency_seconds", "Time to answer one", timings()),
            certificate_reads: add(r, "certwatcher_read_certificate", "Changed key pairs read", Counter::default()),
            certificate_errors: add(r, "certwatcher_read_certificate_errors", "Key pairs refused", Counter::default()),
            certificate_expiry: add(r, "certwatcher_certificate_expiration_timestamp_seconds", "When the one in use expires", Family::default()),
            leading: add(r, "leader_election_master_status", "1 while this replica leads", Family::default()),
            stale: add(r, "workload_stale_watches", "Watches that have not heard from the API server", Family::default()),
            registry,
        }
    }

    pub(super) fn record(&self, subject: &str, measurement: Measurement) {
        let label = |name| (name, subject.to_owned());
        let controller = || [label("controller")];
        let queue = || [label("controller"), label("name")];
        let gauge = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        match measurement {
            Measurement::Workers(limit) => {
                self.workers.get_or_create(&controller()).set(gauge(limit));
            }
            Measurement::Queued => {
                self.queued.get_or_create(&queue()).inc();
            }
            Measurement::Load { waiting, running } => {
                self.waiting.get_or_create(&queue()).set(gauge(waiting));
                self.running
                    .get_or_create(&controller())
                    .set(gauge(running));
            }
            Measurement::Pass(ending, time) => {
                let result = match ending {
                    Ending::Success => "success",
                    Ending::RequeueAfter => "requeue_after",
                    Ending::Requeue => "requeue",
                    Ending::Error | Ending::TerminalError | Ending::Panic => "error",
                };
                let labels = [label("controller"), ("result", result.to_owned())];
                self.passes.get_or_create(&labels).inc();
                let labels = controller();
                let timing = self.pass_time.get_or_create(&labels);
                timing.observe(time.as_secs_f64());
                // Adding zero makes the series exist before the first failure, as alerts need.
                for (family, happened) in [
                    (&self.errors, result == "error"),
                    (&self.terminal_errors, ending == Ending::TerminalError),
                    (&self.panics, ending == Ending::Panic),
                ] {
                    family.get_or_create(&labels).inc_by(happened.into());
                }
            }
            Measurement::JobsWaiting(jobs) => {
                self.jobs_waiting
                    .get_or_create(&controller())
                    .set(gauge(jobs));
                self.jobs_started.get_or_create(&controller()).inc_by(0);
                self.jobs_stopped.get_or_create(&controller()).inc_by(0);
            }
            Measurement::JobStarted => {
                self.jobs_started.get(&controller()).map(|jobs| jobs.inc());
            }
            Measurement::JobStopped => {
                self.jobs_stopped.get(&controller()).map(|jobs| jobs.inc());
            }
            Measurement::KindMissing(is_missing) => {
                let missing = self.missing.get_or_create(&[label("resource")]);
                missing.set(is_missing.into());
            }
            Measurement::TaskEnded(has_ended) => {
                let restarts = self.restarts.get_or_create(&[label("task")]);
                restarts.inc_by(has_ended.into());
            }
            Measurement::Review(code, time) => {
                let labels = [("code", code.to_string()), label("webhook")];
                self.reviews.get_or_create(&labels).inc();
                let timing = self.review_time.get_or_create(&[label("webhook")]);
                timing.observe(time.as_secs_f64());
            }
            Measurement::CertificateRead(is_good) => {
                self.certificate_reads.inc();
                self.certificate_errors.inc_by((!is_good).into());
            }
            Measurement::CertificateExpiry(time) => {
                let expiry = self.certificate_expiry.get_or_create(&[label("path")]);
                expiry.set(time);
            }
            Measurement::StaleWatches(more) => {
                self.stale.get_or_create(&[label("resource")]).inc_by(more);
            }
            Measurement::Leading(leads) => {
                let status = self.leading.get_or_create(&[label("name")]);
                status.set(i64::from(leads));
            }
        }
    }

    pub(super) fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &lock(&self.registry))?;
        Ok(text)
    }
}
