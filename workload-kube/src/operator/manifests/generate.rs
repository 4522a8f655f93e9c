use serde_json::Value;

use super::{Installation, Part, certificate, multikueue, roles, webhooks, workload};
use crate::operator::{Operator, OperatorError};

impl Operator {
    /// The objects that install the operator, [`Part`] by part. It needs no cluster.
    ///
    /// The roles hold exactly what was declared, permission to record Events, and the Lease.
    ///
    /// Webhooks are registered only if the operator has an address for them, or the installation
    /// says how to reach them. They refuse requests while the operator is down, and so never apply
    /// to what starts the operator, Kueue or Kubernetes itself.
    ///
    /// # Errors
    ///
    /// If a name or namespace is malformed, there is an image and the operator could not run in it, or
    /// MultiKueue is asked for and can dispatch none of the operator's kinds.
    pub fn manifests(&self, installation: &Installation) -> Result<Vec<Value>, OperatorError> {
        self.check_settings()?;
        installation.check()?;
        let is_reachable = self.webhook_address().is_some() || installation.webhooks.is_some();
        let has_webhooks = is_reachable && !self.webhooks.is_empty();
        let wants = |part| installation.only.is_none_or(|only| only == part);
        let workload = workload::objects(self, installation, has_webhooks)?;

        let mut objects = Vec::new();
        if wants(Part::Rbac) {
            objects.extend(roles::objects(self, installation));
            objects.extend(multikueue::objects(self, installation)?);
        }
        if wants(Part::Certificate) && self.webhook_address().is_some() {
            objects.extend(certificate::objects(installation));
        }
        if wants(Part::Workload) {
            objects.extend(workload);
        }
        if wants(Part::Webhooks) && has_webhooks {
            objects.extend(webhooks::objects(self, installation));
        }
        Ok(objects)
    }
}
