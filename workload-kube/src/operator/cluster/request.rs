//! The HTTP request for a [`Write`]. kube's builder checks and escapes the object's name.

use http::HeaderValue;
use http::header::ACCEPT;
use kube::core::params::{DeleteParams, Patch, PatchParams, PostParams};
use kube::core::request::{Error, Request};
use serde_json::Value;
use workload_core::reconcile::{Ownership, Write};

/// Only the metadata of a reply is read. Aggregated APIs may not offer that form, hence the second.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

pub(super) fn of(
    write: &Write,
    collection: &Request,
    name: &str,
) -> Result<http::Request<Vec<u8>>, Error> {
    let (body, plain) = (write.body(), PatchParams::default());
    let request = match write {
        Write::Create { .. } => create(collection, &body)?,
        Write::Patch { .. } => collection.patch(name, &plain, &Patch::Merge(body))?,
        Write::PatchStatus { .. } => {
            collection.patch_subresource("status", name, &plain, &Patch::Merge(body))?
        }
        Write::Apply {
            manager, ownership, ..
        } => collection.patch(name, &applying(manager, *ownership), &Patch::Apply(body))?,
        Write::ApplyStatus {
            manager, ownership, ..
        } => {
            let params = applying(manager, *ownership);
            collection.patch_subresource("status", name, &params, &Patch::Apply(body))?
        }
        Write::Delete { .. } => collection
            .delete(name, &DeleteParams::default())?
            .map(|_| body.to_string().into_bytes()),
        _ => {
            let problem = "this sort of write needs a newer workload-kube";
            return Err(Error::Validation(problem.to_owned()));
        }
    };
    Ok(metadata_only(request))
}

fn applying(manager: &str, ownership: Ownership) -> PatchParams {
    let mut params = PatchParams::apply(manager);
    params.force = ownership == Ownership::Force;
    params
}

pub(super) fn metadata_only(mut request: http::Request<Vec<u8>>) -> http::Request<Vec<u8>> {
    let accept = HeaderValue::from_static(METADATA_ONLY);
    request.headers_mut().insert(ACCEPT, accept);
    request
}

pub(super) fn create(
    collection: &Request,
    object: &Value,
) -> Result<http::Request<Vec<u8>>, Error> {
    collection.create(&PostParams::default(), object.to_string().into_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use workload_core::object::{Gvk, ObjectRef};
    use workload_core::reconcile::Pinned;

    use super::*;

    fn writes(name: &str) -> [Write; 4] {
        let pod = Pinned::new(ObjectRef::namespaced(Gvk::new("v1", "Pod"), "a", name), "u");
        [
            Write::patch(&pod, json!({})),
            Write::patch_status(&pod, json!({})),
            Write::apply_status(&pod, "m&dryRun=All", Ownership::Respect, json!({})),
            Write::delete(&pod),
        ]
    }

    #[test]
    fn a_name_cannot_alter_the_url() {
        let pods = Request::new("/pods");
        for name in ["", ".", "..", "a/exec", "a%2Fexec"] {
            for write in writes(name) {
                assert!(of(&write, &pods, name).is_err(), "{write:?}");
            }
        }
        let name = "a?dryRun=All#";
        for write in writes(name) {
            let uri = of(&write, &pods, name).unwrap().uri().clone();
            assert!(uri.path().starts_with("/pods/a%3FdryRun=All%23"), "{uri}");
            assert!(!uri.query().unwrap_or("").contains("dryRun="), "{uri}");
        }
    }
}
