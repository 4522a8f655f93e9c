use std::time::Duration;

use workload_core::names::NameRule;
use workload_core::object::{ApiResource, ObjectRef};
use workload_core::reconcile::Verb;

use crate::operator::OperatorError;
use crate::operator::rbac::Rule;

const LEASES: ApiResource = ApiResource::from_static("coordination.k8s.io/v1", "Lease", "leases");

/// Lets several replicas run, of which one reconciles.
///
/// The leader renews its Lease seven times in each lease duration. If it has not managed to for a
/// third of the duration it starts no more passes, and after two thirds it stops writing and stands
/// for election again. The others take over once the Lease has not changed for a whole duration by
/// their own clocks, or as soon as they see that a clean shutdown has released it.
#[derive(Clone, Debug)]
#[must_use]
pub struct LeaderElection {
    pub(super) lease: ObjectRef,
    pub(super) seconds: u16,
}

impl LeaderElection {
    /// An election on the Lease with this namespace and name, which is created if need be.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            lease: ObjectRef::namespaced(LEASES.gvk().clone(), namespace, name),
            seconds: 15,
        }
    }

    /// How long a dead leader keeps the others waiting: 15 seconds by default, and at least 1.
    pub fn lease_seconds(mut self, seconds: u16) -> Self {
        self.seconds = seconds.max(1);
        self
    }

    pub(in crate::operator) fn namespace(&self) -> &str {
        &self.lease.namespace
    }

    pub(in crate::operator) fn check(&self) -> Result<(), OperatorError> {
        let namespace = NameRule::DnsLabel.check(&self.lease.namespace);
        namespace.map_err(OperatorError::invalid("the namespace of the Lease"))?;
        let name = NameRule::DnsSubdomain.check(&self.lease.name);
        name.map_err(OperatorError::invalid("the name of the Lease"))
    }

    /// RBAC cannot limit `create` to one name.
    pub(in crate::operator) fn rules(&self) -> [Rule; 2] {
        let mut own = Rule::new(&LEASES, [Verb::Get, Verb::Patch]);
        own.name = Some(self.lease.name.clone());
        [Rule::new(&LEASES, [Verb::Create]), own]
    }

    pub(super) fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }
}
