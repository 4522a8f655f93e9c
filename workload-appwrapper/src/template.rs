//! What both generations require of a wrapped object, and how it becomes one that can be created.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use workload_core::admission::FieldError;
use workload_core::names::NameRule;
use workload_core::object::{Gvk, MetaExt, MetadataOnly, ObjectRef};
use workload_core::reconcile::Pinned;

use crate::api::{decode, is_wrapper};
use crate::expiry;

/// The API server cuts a `generateName` to this, so that the name fits in a label.
const LONGEST_PREFIX: usize = 58;

/// Checks that what a wrapper creates can be labelled with its name.
pub(crate) fn check_wrapper_name(name: &str) -> Result<(), FieldError> {
    NameRule::LabelValue.check(name).map_err(|error| {
        FieldError::invalid(
            "metadata.name",
            format!("pods are labelled with it, but {error}"),
        )
    })
}

/// An object's name or, failing that, its `generateName`. `field` is where the name belongs.
pub(crate) fn name_or_prefix<'a>(
    metadata: &'a ObjectMeta,
    field: &str,
) -> Result<&'a str, FieldError> {
    non_empty(metadata.name.as_deref())
        .or(non_empty(metadata.generate_name.as_deref()))
        .ok_or_else(|| FieldError::required(field, "set name or generateName"))
}

/// A wrapped object with a kind and a name, that is no wrapper and stays in its wrapper's namespace.
#[derive(Debug)]
pub(crate) struct Template<'a> {
    json: &'a Value,
    gvk: Gvk,
    metadata: ObjectMeta,
}

impl<'a> Template<'a> {
    /// Checks the object at `field` of a wrapper. An empty `namespace` is one not yet known.
    pub(crate) fn parse(json: &'a Value, field: &str, namespace: &str) -> Result<Self, FieldError> {
        let gvk = Gvk::of_json(json).ok_or_else(|| {
            FieldError::invalid(field, "must be an object with an apiVersion and a kind")
        })?;
        if is_wrapper(&gvk) {
            let fix = "an AppWrapper cannot hold another; list the inner one's objects instead";
            return Err(FieldError::forbidden(field, fix));
        }
        let MetadataOnly { metadata, .. } = decode(json, field)?;
        let own = metadata.namespace.as_deref().unwrap_or_default();
        if !own.is_empty() && !namespace.is_empty() && own != namespace {
            return Err(FieldError::forbidden(
                format!("{field}.metadata.namespace"),
                format!("{own:?} is not the AppWrapper's namespace \"{namespace:.63}\"; remove it"),
            ));
        }
        if metadata.controller().is_some() {
            return Err(FieldError::forbidden(
                format!("{field}.metadata.ownerReferences"),
                "the AppWrapper is the controller of its objects; remove the other one",
            ));
        }
        let name = name_or_prefix(&metadata, &format!("{field}.metadata.name"))?;
        // The one rule that names of all kinds share.
        if name.contains(['/', '%']) || [".", ".."].contains(&name) {
            return Err(FieldError::invalid(
                format!("{field}.metadata.name"),
                format!("{name:?} is not the name of an object"),
            ));
        }
        Ok(Self {
            json,
            gvk,
            metadata,
        })
    }

    pub(crate) fn gvk(&self) -> &Gvk {
        &self.gvk
    }

    /// The name, unless it is to be generated.
    pub(crate) fn name(&self) -> Option<&str> {
        non_empty(self.metadata.name.as_deref())
    }

    /// Where the object at `position` in `owner` lives. A `generateName` is completed from the two,
    /// so that a creation whose answer was lost can be repeated without making a second object.
    pub(crate) fn address(&self, owner: &Pinned, position: usize) -> ObjectRef {
        let generated = || {
            let prefix = self.metadata.generate_name.as_deref().unwrap_or_default();
            let hash = hex::encode(Sha256::digest(format!("{}/{position}", owner.uid)));
            let suffix = hash.chars().take(5);
            prefix.chars().take(LONGEST_PREFIX).chain(suffix).collect()
        };
        let name = self.name().map_or_else(generated, str::to_owned);
        ObjectRef::namespaced(self.gvk.clone(), &owner.object.namespace, name)
    }

    /// The object to create: at its [`address`](Self::address), controlled by `owner`, with those
    /// of `labels` whose keys it lacks, and without a [time to live](expiry).
    pub(crate) fn instantiate(
        &self,
        owner: &Pinned,
        position: usize,
        labels: &[(&str, &str)],
    ) -> Value {
        let address = self.address(owner, position);
        let mut metadata = ObjectMeta {
            name: Some(address.name),
            namespace: Some(address.namespace),
            // An object copied from a cluster has these, and could not be created with them.
            resource_version: None,
            uid: None,
            ..self.metadata.clone()
        };
        let own = metadata.labels.get_or_insert_default();
        for &(key, value) in labels {
            own.entry(key.to_owned()).or_insert(value.to_owned());
        }
        let owners = metadata.owner_references.get_or_insert_default();
        owners.push(owner.controller_reference());

        let mut object = self.json.as_object().cloned().unwrap_or_default();
        object.insert("metadata".to_owned(), json!(metadata));
        let mut object = object.into();
        expiry::withhold(&mut object);
        object
    }
}

fn non_empty(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}
