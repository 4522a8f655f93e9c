//! Refusing wrappers that are malformed, or that hold what their author may not create.

use serde_json::Value;
use workload_core::admission::{FieldError, Operation, Request, Response, Route, Webhook};
use workload_core::reconcile::{Declaration, ReadError, Reader, async_trait};

use super::demand::Demand;
use super::items::{ITEMS, template_field};
use super::{AppWrapper, State, Step};
use crate::template::{Template, check_wrapper_name};
use crate::{ComponentKinds, access};

/// The admission webhook of MCAD's AppWrappers.
///
/// The [`LifecycleReconciler`](super::LifecycleReconciler) creates objects with the operator's
/// permissions, so without this webhook whoever may create a wrapper may create all of its
/// [`ComponentKinds`].
#[derive(Clone, Debug)]
pub struct AppWrapperWebhook {
    kinds: ComponentKinds,
}

impl AppWrapperWebhook {
    /// Refuses a wrapper that is malformed, or holds an object that is not of these `kinds` or that
    /// its creator may not create. Its items can be changed only while it is queued.
    pub fn validating(kinds: ComponentKinds) -> Self {
        Self { kinds }
    }
}

#[async_trait]
impl Webhook for AppWrapperWebhook {
    fn route(&self) -> Route {
        Route::validating(AppWrapper::RESOURCE, [Operation::Create, Operation::Update])
    }

    fn declare(&self) -> Declaration {
        Declaration::new("mcad-webhook").permit(access::permission())
    }

    async fn review(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        if let Err(error) = request.check_size() {
            return Ok(Response::validated([error]));
        }
        let (new, old) = (request.object::<Value>()?, request.old_object::<Value>()?);
        // Whatever is stored, its finalizers and labels must stay editable.
        if old
            .as_ref()
            .is_some_and(|old| old.get("spec") == new.get("spec"))
        {
            return Ok(Response::allowed());
        }
        let wrapper = match AppWrapper::from_json(&new) {
            Ok(wrapper) => wrapper,
            Err(error) => return Ok(Response::validated([error])),
        };
        let items = &wrapper.spec.resources.generic_items;
        if let Some(old) = &old {
            if AppWrapper::from_json(old)
                .is_ok_and(|old| old.spec.resources.generic_items == *items)
            {
                return Ok(Response::allowed());
            }
            // The API server has put the stored status into the new object.
            if !matches!(
                (&wrapper.status.state, &wrapper.status.step),
                (State::Empty | State::Queued, Step::Idle)
            ) {
                let fix = "can be changed only while the AppWrapper is queued; delete it and create it again";
                return Ok(Response::validated([FieldError::forbidden(ITEMS, fix)]));
            }
        }

        let name = wrapper.metadata.name.as_deref().unwrap_or_default();
        let mut errors = Vec::from_iter(check_wrapper_name(name).err());
        errors.extend(Demand::of(&wrapper.spec).err());
        let mut kinds = Vec::new();
        for (position, item) in items.iter().enumerate() {
            let (field, json) = (template_field(position), &item.generic_template);
            match Template::parse(json, &field, &request.namespace) {
                Ok(template) => match self.kinds.objection(template.gvk()) {
                    None => kinds.push((field, template.gvk().clone())),
                    Some(objection) => errors.push(FieldError::forbidden(field, objection)),
                },
                Err(error) => errors.push(error),
            }
        }
        drop((new, old, wrapper));
        errors.extend(access::review(request, kinds, cluster).await);
        Ok(Response::validated(errors))
    }
}
