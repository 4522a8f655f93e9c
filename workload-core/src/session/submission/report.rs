//! What became of each object of a submission.

use std::fmt;

use crate::object::ObjectRef;
use crate::session::Applied;

/// What [`Submission::submit`](super::Submission::submit) did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Submitted {
    /// Every object in the manifest's order, under the name that it has in the cluster.
    pub objects: Vec<(ObjectRef, Standing)>,
    /// Those of them that run to an end; if there are none, those of any [known kind](crate::kinds).
    pub jobs: Vec<ObjectRef>,
}

/// How an object of a submission came to be there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// It is the session's.
    Applied(Applied),
    /// Somebody else made it, and it serves as it is. The session never changes or deletes it.
    Shared,
}

/// Whether deleting a submission deletes its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Claims {
    /// Persistent volumes and their claims stay.
    #[default]
    Keep,
    /// Those that the session created go.
    Delete,
}

/// What [`Submission::delete`](super::Submission::delete) did about one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Removal {
    /// Its deletion has begun.
    Deleted,
    /// It was not there.
    Absent,
    /// It holds data, or may hold other people's objects.
    Kept,
    /// The session did not create it.
    Foreign,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Applied(Applied::Created) => "created",
            Self::Applied(Applied::Updated) => "updated",
            Self::Applied(Applied::Replaced) => "replaced",
            Self::Applied(Applied::Unchanged) => "unchanged",
            Self::Shared => "used as it is",
        })
    }
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Deleted => "deleted",
            Self::Absent => "already gone",
            Self::Kept => "kept",
            Self::Foreign => "left alone: it is not this session's",
        })
    }
}
