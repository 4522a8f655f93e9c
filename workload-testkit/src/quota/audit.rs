use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::breach::{Breach, Rule};
use super::ledger::Ledger;

/// Compares the pods that exist with what Kueue charges for them.
///
/// Give it every version of the pods, the Workloads, the namespaces and whatever owns pods, in the
/// order in which they were stored. `docs/quota-audit.md` has the rules and their exemptions.
///
/// ```
/// use k8s_openapi::jiff::Timestamp;
/// use serde_json::json;
/// use workload_testkit::quota::{QuotaAudit, Rule};
///
/// let mut pod = json!({
///     "apiVersion": "v1",
///     "kind": "Pod",
///     "metadata": {"namespace": "team", "name": "solo", "uid": "1"},
///     "spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]},
/// });
/// let (mut audit, now) = (QuotaAudit::new(), Timestamp::UNIX_EPOCH);
/// audit.changed(&pod, now).unwrap();
///
/// // It is started for a Workload that does not exist.
/// pod["spec"]["schedulingGates"] = json!([]);
/// pod["metadata"]["annotations"] = json!({"kueue.x-k8s.io/workload": "pod-solo"});
/// assert_eq!(audit.changed(&pod, now).unwrap_err().rule, Rule::PodsAreCharged);
/// ```
#[derive(Debug, Default)]
pub struct QuotaAudit {
    namespaces: BTreeMap<String, Ledger>,
}

impl QuotaAudit {
    /// An audit that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes in an object that was created or changed at `now`.
    ///
    /// # Errors
    ///
    /// If that makes more pods run than are charged. The audit can go on.
    pub fn changed(&mut self, object: &Value, now: Timestamp) -> Result<(), Breach> {
        let metadata = &object["metadata"];
        if let Some(namespace) = metadata["namespace"].as_str() {
            let ledger = self.namespaces.entry(namespace.to_owned()).or_default();
            return verdict(namespace, ledger.change(object, now).map(uncharged));
        }
        if let Some(name) = metadata["name"].as_str()
            && object["kind"] == "Namespace"
        {
            let ledger = self.namespaces.entry(name.to_owned()).or_default();
            ledger.is_deleting = !metadata["deletionTimestamp"].is_null();
        }
        Ok(())
    }

    /// Takes in that an object is gone. Only its namespace and UID are read.
    ///
    /// # Errors
    ///
    /// As for [`changed`](Self::changed).
    pub fn removed(&mut self, object: &Value, now: Timestamp) -> Result<(), Breach> {
        let text = |key| object["metadata"][key].as_str();
        let Some((namespace, uid)) = text("namespace").zip(text("uid")) else {
            return Ok(());
        };
        let ledger = self.namespaces.get_mut(namespace);
        let finding = ledger.and_then(|ledger| ledger.remove(uid, now));
        verdict(namespace, finding.map(uncharged))
    }

    /// Judges a cluster in which nobody has anything left to do, by every [`Rule`]. Gives the first
    /// breach of each namespace.
    pub fn once_quiet(&self, now: Timestamp) -> impl Iterator<Item = Breach> {
        let namespaces = self.namespaces.iter();
        namespaces.filter_map(move |(name, ledger)| verdict(name, ledger.judge_quiet(now)).err())
    }
}

fn uncharged(detail: String) -> (Rule, String) {
    (Rule::PodsAreCharged, detail)
}

fn verdict(namespace: &str, finding: Option<(Rule, String)>) -> Result<(), Breach> {
    finding.map_or(Ok(()), |(rule, detail)| {
        Err(Breach {
            rule,
            namespace: namespace.to_owned(),
            detail,
        })
    })
}
