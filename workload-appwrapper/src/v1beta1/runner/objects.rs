//! Finding the objects behind a wrapper's items, and creating those that are missing.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::object::{MetadataOnly, ObjectRef};
use workload_core::reconcile::{
    ApiErrorKind, FailedWrite, Observed, Plan, ReadError, Reader, Scope, Selector, Verb, Write,
};

use super::{NAME, Severity, fail, startup_deadline};
use crate::components::{ComponentWatches, Presence};
use crate::teardown::PODS;
use crate::template::Template;
use crate::v1beta1::items::{self, template_field};
use crate::v1beta1::keys::{NAME_LABEL, NAMESPACE_LABEL};
use crate::v1beta1::wrapper::{Item, Move, Wrapper};
use crate::v1beta1::{State, Step};
use crate::{ComponentKinds, access};

#[derive(Debug)]
pub(super) struct Objects {
    pub(super) kinds: ComponentKinds,
    pub(super) watches: ComponentWatches,
}

#[derive(Debug)]
pub(super) enum Creation {
    Impossible(FieldError),
    Due {
        missing: Vec<Value>,
        /// Why the last attempt to create one of them failed.
        refusal: Option<(usize, FailedWrite)>,
    },
}

#[derive(Debug, Default)]
pub(super) struct Remains {
    pub(super) items: Vec<Presence>,
    pub(super) pods: Vec<Observed<MetadataOnly>>,
}

impl Objects {
    /// Every item is checked before any is created.
    pub(super) async fn creation(
        &self,
        wrapper: &Observed<Wrapper>,
        cluster: &Reader<'_>,
    ) -> Result<Creation, ReadError> {
        let (name, namespace) = (wrapper.name(), wrapper.namespace());
        if let Some(error) = items::check_name(name)
            .err()
            .or(wrapper.demand.clone().err())
        {
            return Ok(Creation::Impossible(error));
        }
        let labels = [(NAME_LABEL, name), (NAMESPACE_LABEL, namespace)];
        let (mut missing, mut refusal) = (Vec::new(), None);
        for (position, item) in wrapper.items.iter().enumerate() {
            let mut json = item.template();
            items::label(&mut json, name, namespace);
            let (template, address) = match self.locate(wrapper, position, &json, cluster).await? {
                Ok(located) => located,
                Err(error) => return Ok(Creation::Impossible(error)),
            };
            // A cache may still hold the object of the last attempt.
            match Presence::read_live(&address, wrapper.uid(), cluster).await? {
                Presence::Owned(_) => {}
                Presence::Foreign => {
                    let problem = format!(
                        "{address} exists and is not this AppWrapper's; delete it or use another name"
                    );
                    return Ok(Creation::Impossible(FieldError::forbidden(
                        template_field(position),
                        problem,
                    )));
                }
                Presence::Absent => {
                    let failed = cluster
                        .failed_write()
                        .filter(|failed| failed.verb == Verb::Create && failed.object == address);
                    refusal = refusal.or(failed.map(|failed| (position, failed.clone())));
                    missing.push(template.instantiate(wrapper.pinned(), position, &labels));
                }
            }
        }
        Ok(Creation::Due { missing, refusal })
    }

    pub(super) async fn remains(
        &self,
        wrapper: &Observed<Wrapper>,
        cluster: &Reader<'_>,
    ) -> Result<Remains, ReadError> {
        let mut remains = Remains::default();
        for (position, item) in wrapper.items.iter().enumerate() {
            remains
                .items
                .push(self.presence(wrapper, position, item, cluster).await?);
        }
        if wrapper.scheduling.force_deletion_time().is_some() {
            let both = Selector::all()
                .equals(NAME_LABEL, wrapper.name())
                .equals(NAMESPACE_LABEL, wrapper.namespace());
            remains.pods = cluster
                .list_live(PODS.gvk(), wrapper.namespace(), &both)
                .await?;
        }
        Ok(remains)
    }

    /// An item that cannot be created is absent.
    pub(super) async fn presence(
        &self,
        wrapper: &Observed<Wrapper>,
        position: usize,
        item: &Item,
        cluster: &Reader<'_>,
    ) -> Result<Presence, ReadError> {
        let json = item.template();
        match self.locate(wrapper, position, &json, cluster).await? {
            Ok((_, address)) => self.watches.find(&address, wrapper.uid(), cluster).await,
            Err(_) => Ok(Presence::Absent),
        }
    }

    /// An item and the address of its object. The inner error says why the item cannot be created.
    async fn locate<'a>(
        &self,
        wrapper: &Observed<Wrapper>,
        position: usize,
        json: &'a Value,
        cluster: &Reader<'_>,
    ) -> Result<Result<(Template<'a>, ObjectRef), FieldError>, ReadError> {
        let template = match items::check(json, position, wrapper.namespace(), &self.kinds) {
            Ok(template) => template,
            Err(error) => return Ok(Err(error)),
        };
        let gvk = template.gvk();
        let problem = match cluster.discover(gvk).await?.map(|served| served.scope) {
            None => format!("the cluster does not serve {gvk}; install its CRD"),
            Some(Scope::Cluster) => access::cluster_scoped(gvk),
            Some(Scope::Namespaced) => {
                let address = template.address(wrapper.pinned(), position);
                return Ok(Ok((template, address)));
            }
        };
        Ok(Err(FieldError::invalid(template_field(position), problem)))
    }
}

impl Creation {
    pub(super) fn decide(&self, wrapper: &Observed<Wrapper>, now: Timestamp) -> Plan {
        let (missing, refusal) = match self {
            Self::Impossible(error) => {
                return fail(wrapper, Severity::Fatal, &error.to_string(), now);
            }
            Self::Due { missing, refusal } => (missing, refusal),
        };
        if let Some((position, failed)) = refusal {
            let severity = match failed.error.kind {
                ApiErrorKind::Invalid | ApiErrorKind::KindNotServed => Some(Severity::Fatal),
                // A hiccup of the API server should not cost a restart.
                ApiErrorKind::Unavailable
                | ApiErrorKind::Conflict
                | ApiErrorKind::AlreadyExists
                    if now < startup_deadline(wrapper) =>
                {
                    None
                }
                _ => Some(Severity::Passing),
            };
            if let Some(severity) = severity {
                return fail(
                    wrapper,
                    severity,
                    &format!("{}: {failed}", template_field(*position)),
                    now,
                );
            }
        }
        let creations: Plan = missing.iter().cloned().map(Write::create).collect();
        creations.then(Move::by(NAME, wrapper, now).to(State::Running, Step::Created))
    }
}
