//! What the Kueue of a MultiKueue manager is granted, in its own cluster and in each worker. It
//! watches whole clusters, so these are cluster roles even for an operator of one namespace.

use serde_json::Value;
use workload_core::kueue::{KueueVersion, Workload};
use workload_core::object::ApiResource;
use workload_core::reconcile::Verb::{Create, Delete, Get, List, Patch, Update, Watch};
use workload_core::reconcile::{Permission, QueuedKind, Verb};

use super::Installation;
use super::roles::{account, grant};
use crate::operator::{Operator, OperatorError, rbac};

pub(super) fn objects(
    operator: &Operator,
    installation: &Installation,
) -> Result<Vec<Value>, OperatorError> {
    let all = || operator.queued_kinds();
    let kinds: Vec<_> = all().filter(|kind| kind.can_be_dispatched).collect();
    let is_wanted = installation.is_multikueue_worker || all().any(|kind| kind.is_on_manager);
    if is_wanted && kinds.is_empty() {
        return Err(OperatorError::NothingToDispatch);
    }
    let mut objects = on_manager(&kinds, installation).map_or_else(Vec::new, Vec::from);
    if installation.is_multikueue_worker {
        objects.extend(on_worker(&kinds, installation));
    }
    Ok(objects)
}

/// Kueue reads a job to copy it, and writes the copy's status back.
fn on_manager(kinds: &[&QueuedKind], installation: &Installation) -> Option<[Value; 2]> {
    let dispatched = || kinds.iter().filter(|kind| kind.is_on_manager);
    let namespace = dispatched().next()?.kueue_namespace.clone();
    let namespace = namespace.unwrap_or_else(|| "kueue-system".to_owned());
    let rules = rbac::rules(dispatched().flat_map(|kind| {
        let read = Permission::new(&kind.resource, [Get, List, Watch]);
        [read, status(&kind.resource, [Patch])]
    }));
    let name = format!("{}-multikueue-manager", installation.name);
    let account = [&namespace, &installation.kueue_account];
    Some(grant(None, &name, &rules, account))
}

/// Kueue makes and removes the copies, and evicts through the status of a Workload's.
fn on_worker(kinds: &[&QueuedKind], installation: &Installation) -> [Value; 3] {
    let workloads = KueueVersion::default().resource::<Workload>();
    let copied = kinds.iter().map(|kind| &kind.resource).chain([&workloads]);
    let copying = copied.map(|kind| Permission::new(kind, [Get, List, Watch, Create, Delete]));
    let rules = rbac::rules(copying.chain([
        Permission::new(&workloads, [Update]),
        status(&workloads, [Update, Patch]),
    ]));
    let (home, name) = (&installation.namespace, &installation.name);
    let (user, role) = (
        format!("{name}-multikueue"),
        format!("{name}-multikueue-worker"),
    );
    let [role, binding] = grant(None, &role, &rules, [home, &user]);
    [account(home, &user), role, binding]
}

fn status<const N: usize>(kind: &ApiResource, verbs: [Verb; N]) -> Permission {
    let mut permission = Permission::status(kind);
    permission.verbs = verbs.into();
    permission
}
