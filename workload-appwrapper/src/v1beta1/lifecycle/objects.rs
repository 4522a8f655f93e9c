//! Finding the objects behind a wrapper's items, and creating those that are missing.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::object::{MetadataOnly, ObjectRef};
use workload_core::reconcile::{
    ApiErrorKind, FailedWrite, Observed, Plan, ReadError, Reader, Selector, Verb, Write,
};

use super::{NAME, Severity, fail, startup_deadline};
use crate::cluster::PODS;
use crate::components::{Components, Presence, is_hopeless};
use crate::template::{Template, check_wrapper_name};
use crate::v1beta1::items::{self, template_field};
use crate::v1beta1::keys::{NAME_LABEL, NAMESPACE_LABEL};
use crate::v1beta1::wrapper::{Item, Move, Wrapper};
use crate::v1beta1::{State, Step};

#[derive(Debug)]
pub(super) struct Objects {
    pub(super) components: Components,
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
        if let Some(error) = check_wrapper_name(name)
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
            let impossible = |problem| {
                Creation::Impossible(FieldError::forbidden(template_field(position), problem))
            };
            let presence = match Presence::read_live(&address, wrapper.uid(), cluster).await {
                Err(error) if self.components.is_out_of_reach(&address.gvk, &error) => {
                    return Ok(impossible(error.to_string()));
                }
                presence => presence?,
            };
            match presence {
                Presence::Owned(_) => {}
                Presence::Foreign => {
                    let cure = "delete it or use another name";
                    return Ok(impossible(format!(
                        "{address} exists and is not this AppWrapper's; {cure}"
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
        let Ok((_, address)) = self.locate(wrapper, position, &json, cluster).await? else {
            return Ok(Presence::Absent);
        };
        match self.components.find(&address, wrapper.uid(), cluster).await {
            Err(error) if self.components.is_out_of_reach(&address.gvk, &error) => {
                Ok(Presence::Absent)
            }
            found => found,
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
        let field = template_field(position);
        let template = match Template::parse(json, &field, wrapper.namespace()) {
            Ok(template) => template,
            Err(error) => return Ok(Err(error)),
        };
        if let Some(obstacle) = self.components.obstacle(template.gvk(), cluster).await? {
            return Ok(Err(FieldError::forbidden(field, obstacle)));
        }
        let address = template.address(wrapper.pinned(), position);
        Ok(Ok((template, address)))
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
                kind if is_hopeless(kind) => Some(Severity::Fatal),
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
