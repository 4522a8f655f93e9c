use k8s_openapi::jiff::Timestamp;

use super::answer::Answer;
use super::reservation::Reservation;
use super::views::Reservations;
use crate::object::ApiResource;
use crate::reconcile::{Observed, Permission, Plan, View};

/// The logic behind Kueue's `AdmissionCheck` objects with one `spec.controllerName`. Its methods do
/// no I/O and read no clock. See the [module docs](crate::kueue::checks).
pub trait AdmissionCheck: Send + Sync + 'static {
    /// A view of the object that `spec.parameters` names. Without a
    /// [`parameters_kind`](Self::parameters_kind), it is a view of the `AdmissionCheck` object itself.
    type Parameters: View;

    /// The `spec.controllerName`, such as `example.com/approval`. It is also the field manager.
    fn controller_name(&self) -> &str;

    /// Answers for a Workload that holds quota and is not evicted.
    ///
    /// It is asked again whenever the Workload or the parameters change, also after it has answered
    /// ready, so that it can stop a running job.
    fn answer(
        &self,
        workload: &Reservation,
        parameters: &Self::Parameters,
        now: Timestamp,
    ) -> Answer;

    /// The cluster-scoped kind that `spec.parameters` has to name. By default it may name none.
    fn parameters_kind(&self) -> Option<ApiResource> {
        None
    }

    /// Checks parameters that have decoded. The other methods see only those that pass.
    ///
    /// # Errors
    ///
    /// What is wrong, for the condition `Active`. Queues that list the check admit nothing meanwhile.
    fn validate(&self, _parameters: &Self::Parameters) -> Result<(), String> {
        Ok(())
    }

    /// Keeps books on, or cleans up after, all the Workloads that are checked with these parameters.
    ///
    /// It is called whenever the parameters or a reservation change, and never twice at once for the
    /// same parameters. What it writes to their status reaches [`answer`](Self::answer), and survives
    /// a restart. As for any reconciler, a settled state gives an empty plan.
    fn account(
        &self,
        _workloads: &Reservations,
        _parameters: &Observed<Self::Parameters>,
        _now: Timestamp,
    ) -> Plan {
        Plan::new()
    }

    /// What the writes of [`account`](Self::account) need.
    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }
}
