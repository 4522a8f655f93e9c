//! Status writes that are pinned to a UID alone.
//!
//! The status endpoint of a custom resource discards the request's metadata, except for the version,
//! before it checks anything. A UID alone would therefore not stop the write from landing on a new
//! object of the same name, so it is sent with the version that has just been seen under that UID.

use kube::core::Request;
use workload_core::object::MetadataOnly;
use workload_core::reconcile::{ApiError, ApiErrorKind, Write};

use super::{ApiServer, failure, request};

/// How often to look again when another writer gets in between the read and the write.
const RETRIES: usize = 3;

pub(super) fn needs_version(write: &Write) -> bool {
    // Only the group of a built-in kind can lack a dot.
    write.subresource().is_some()
        && write.target().is_some_and(|target| {
            target.resource_version.is_none() && target.object.gvk.group().contains('.')
        })
}

impl ApiServer {
    pub(super) async fn write_at_current_version(
        &self,
        mut write: Write,
        collection: &Request,
    ) -> Result<String, ApiError> {
        let (object, mut retries) = (write.object(), 0..RETRIES);
        loop {
            let read = collection.get_subresource("status", &object.name);
            let read = request::metadata_only(read.map_err(failure::invalid)?);
            let current: MetadataOnly = self.read(&object.gvk, read).await?;
            if let Write::PatchStatus { target, .. } | Write::ApplyStatus { target, .. } =
                &mut write
            {
                if current.metadata.uid.as_ref() != Some(&target.uid) {
                    let message = "another object has taken its name";
                    return Err(ApiError::new(ApiErrorKind::Conflict, message));
                }
                target.resource_version = current.metadata.resource_version;
            }
            match self.write_once(&write, &object, collection).await {
                Err(error) if error.kind == ApiErrorKind::Conflict && retries.next().is_some() => {}
                result => return result,
            }
        }
    }
}
