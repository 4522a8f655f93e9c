//! Finding the objects behind a wrapper's items.

use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::reconcile::{Observed, ReadError, Reader};

use super::hand_over;
use crate::components::{Components, Presence, Trust};
use crate::lineage::Wrapped;
use crate::template::Template;
use crate::v1beta1::items::{self, template_field};
use crate::v1beta1::wrapper::Wrapper;

/// One item, and what has its name.
#[derive(Debug)]
pub(super) struct ItemObject {
    pub(super) position: usize,
    /// The template, with the wrapper's labels.
    pub(super) template: Value,
    pub(super) object: Wrapped,
    /// Whether a change to the object triggers a pass.
    pub(super) is_watched: bool,
}

/// What is known of a wrapper's items.
#[derive(Debug, Default)]
pub(super) struct ItemObjects {
    /// The items that can be created, in order.
    pub(super) found: Vec<ItemObject>,
    /// Why the first of the others cannot be.
    pub(super) obstacle: Option<FieldError>,
}

impl ItemObjects {
    pub(super) async fn read(
        wrapper: &Observed<Wrapper>,
        components: &Components,
        cluster: &Reader<'_>,
        trust: Trust,
    ) -> Result<Self, ReadError> {
        // Go's MCAD leaves most objects without the label by which they are cached.
        let trust = match trust {
            Trust::Absence if hand_over::is_inherited(wrapper) => Trust::Presence,
            other => other,
        };
        let mut objects = Self::default();
        for (position, item) in wrapper.items.iter().enumerate() {
            let field = template_field(position);
            let mut template = item.template();
            items::label(&mut template, wrapper.name(), wrapper.namespace());
            let address = match Template::parse(&template, &field, wrapper.namespace()) {
                Ok(template) => template.address(wrapper.pinned(), position),
                Err(error) => {
                    objects.obstacle.get_or_insert(error);
                    continue;
                }
            };
            let forbidden = |problem| FieldError::forbidden(&field, problem);
            if let Some(problem) = components.obstacle(&address.gvk, cluster).await? {
                objects.obstacle.get_or_insert(forbidden(problem));
                continue;
            }
            let found = components
                .find(&address, wrapper.uid(), trust, cluster)
                .await;
            let presence = match found {
                Err(error) if components.is_forbidden_kind(&address.gvk, &error) => {
                    objects.obstacle.get_or_insert(forbidden(error.to_string()));
                    continue;
                }
                found => found?,
            };
            let is_watched = presence.owned().is_some() && components.covers(&address.gvk);
            let object = Wrapped {
                address,
                presence: recognize(presence, wrapper, cluster).await?,
                makes_pods: items::labels_pods(&template),
            };
            objects.found.push(ItemObject {
                position,
                template,
                object,
                is_watched,
            });
        }
        Ok(objects)
    }

    pub(super) fn wrapped(&self) -> Vec<Wrapped> {
        self.found.iter().map(|item| item.object.clone()).collect()
    }
}

/// Takes an object that Go's MCAD created for the wrapper's own.
async fn recognize(
    presence: Presence,
    wrapper: &Observed<Wrapper>,
    cluster: &Reader<'_>,
) -> Result<Presence, ReadError> {
    let Presence::Foreign(object) = &presence else {
        return Ok(presence);
    };
    if !hand_over::may_be_inherited(object, wrapper) {
        return Ok(presence);
    }
    Ok(
        match cluster.get_live::<Value>(&object.pinned().object).await? {
            None => Presence::Absent,
            Some(whole)
                if whole.uid() == object.uid() && hand_over::has_labels(&whole, wrapper) =>
            {
                Presence::Owned(object.clone())
            }
            Some(_) => presence,
        },
    )
}
