//! Carrying out a plan.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use serde::Deserialize;

use super::expectation::Reply;
use crate::object::{MetaExt, MetadataOnly};
use crate::reconcile::cluster::Cluster;
use crate::reconcile::{ApiError, ApiErrorKind, Effect, FailedWrite, Pinned, Write};

/// Performs `effects` in order, and calls `written` after each write that succeeded, and without a
/// reply after each that may have.
pub(super) async fn perform(
    effects: Vec<Effect>,
    reporter: &str,
    cluster: &dyn Cluster,
    mut written: impl FnMut(&Write, Option<&Reply>) + Send,
) -> Result<(), FailedWrite> {
    // By UID, the versions that this plan's own writes produced.
    let mut versions: HashMap<String, String> = HashMap::new();
    for effect in effects {
        let (limit, mut writes) = match effect {
            Effect::Event(event) => {
                cluster.record(reporter, event);
                continue;
            }
            Effect::Write(write) => (1, vec![write]),
            Effect::Parallel { limit, writes } => (limit.max(1), writes),
        };
        for target in writes.iter_mut().filter_map(Write::target_mut) {
            if let (Some(seen), Some(produced)) =
                (&mut target.resource_version, versions.get(&target.uid))
            {
                seen.clone_from(produced);
            }
        }

        let mut failure: Option<FailedWrite> = None;
        let mut results = stream::iter(writes)
            .map(|write| async move {
                let result = send(cluster, &write).await;
                (write, result)
            })
            .buffer_unordered(limit);
        while let Some((write, result)) = results.next().await {
            if matches!(&result, Err(failed) if failed.error.kind == ApiErrorKind::Unavailable) {
                written(&write, None);
            }
            match result {
                Ok(reply) => {
                    written(&write, Some(&reply));
                    // After a write to any version, the new one may hold changes that were never seen.
                    let exact = write
                        .target()
                        .filter(|target| target.resource_version.is_some());
                    versions.extend(
                        exact
                            .map(|target| target.uid.clone())
                            .zip(reply.metadata.resource_version),
                    );
                }
                // A real refusal says more than a conflict does.
                Err(failed) if failure.as_ref().is_none_or(|first| first.error.is_stale()) => {
                    failure = Some(failed);
                }
                Err(_) => {}
            }
        }
        failure.map_or(Ok(()), Err)?;
    }
    Ok(())
}

pub(super) async fn send(cluster: &dyn Cluster, write: &Write) -> Result<Reply, FailedWrite> {
    let answer = match write {
        // The preconditions would replace it, and leave a patch that succeeds and does nothing.
        Write::Patch { patch, .. } if !patch.is_object() => Err(ApiError::new(
            ApiErrorKind::Invalid,
            "a patch must be a JSON merge patch, which is an object",
        )),
        _ => cluster.write(write).await,
    };
    let reply = match answer {
        Ok(_) if matches!(write, Write::Delete { .. }) => Ok(Reply::default()),
        Ok(json) => read_reply(&json).and_then(|reply| stored(write, reply)),
        Err(error)
            if matches!(write, Write::Delete { .. }) && error.kind == ApiErrorKind::NotFound =>
        {
            Ok(Reply::default())
        }
        Err(error) => Err(error),
    };
    reply.map_err(|error| FailedWrite {
        subject: subject(write).map(Box::new),
        ..FailedWrite::new(write.object(), write.verb(), error)
    })
}

fn subject(write: &Write) -> Option<Pinned> {
    write.target().cloned().or_else(|| {
        let created = MetadataOnly::deserialize(write.body()).ok()?;
        let owner = created.metadata.controller()?;
        Some(Pinned::of_owner(owner, &write.object().namespace))
    })
}

/// An answer that cannot be read says as little about the write as one that was lost.
fn read_reply(json: &str) -> Result<Reply, ApiError> {
    serde_json::from_str(json).map_err(|error| {
        let message = format!("unreadable answer: {error}");
        ApiError::new(ApiErrorKind::Unavailable, message).caused_by(error)
    })
}

/// An object keeps its version through a write that changes nothing.
fn stored(write: &Write, reply: Reply) -> Result<Reply, ApiError> {
    match write {
        Write::Patch {
            target,
            patch,
            must_change: true,
        } if target.resource_version.is_some()
            && target.resource_version == reply.metadata.resource_version =>
        {
            let message = format!(
                "the API server accepted {patch:.200} but stored none of it; \
                 the kind's schema lacks the field, or a webhook takes it out",
                patch = patch.to_string()
            );
            Err(ApiError::new(ApiErrorKind::Discarded, message))
        }
        _ => Ok(reply),
    }
}
