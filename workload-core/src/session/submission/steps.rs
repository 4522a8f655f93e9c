//! Applies and deletes a submission.

use serde_json::Value;

use super::document::Document;
use super::manifest::Submission;
use super::report::{Claims, Removal, Standing, Submitted};
use crate::object::ObjectRef;
use crate::session::apply::contains;
use crate::session::prepare::{items, text};
use crate::session::runtime::delete_options;
use crate::session::{
    Applied, ApplyClient, DeleteClient, Desired, Error, IfMissing, Key, ReadClient, WorkloadType,
};

impl Submission {
    /// Applies every object, in order. Nothing is sent unless all of them can be prepared.
    ///
    /// An object that is not a workload may be somebody else's, and is then used as it is: a
    /// namespace, a volume or a claim always, and any other if it has all that the manifest says.
    ///
    /// # Errors
    ///
    /// As [`prepare`](Self::prepare) and [`ApplyClient::apply`], and [`Error::AlreadyEnded`] if a
    /// job has ended before and the client does not replace it. Earlier objects stay applied.
    pub async fn submit<C>(&self, client: &C) -> Result<Submitted, Error>
    where
        C: ApplyClient + ReadClient + ?Sized,
    {
        self.submit_all(client, &self.load()?).await
    }

    async fn submit_all<C>(&self, client: &C, documents: &[Document]) -> Result<Submitted, Error>
    where
        C: ApplyClient + ReadClient + ?Sized,
    {
        let mut submitted = Submitted::default();
        for (document, desired) in documents.iter().zip(self.prepare_all(documents)?) {
            let standing = place(client, document, &desired).await?;
            let reference = document.reference.clone();
            submitted.objects.push((reference, standing));
        }
        let any_ends = documents.iter().any(Document::ends);
        let is_job = |it: &&Document| it.ends() || (!any_ends && it.kind().is_some());
        let jobs = documents.iter().filter(is_job);
        submitted.jobs = jobs.map(|job| job.reference.clone()).collect();
        Ok(submitted)
    }

    /// Deletes what the session created from this manifest, last object first, and does not wait.
    ///
    /// A document with `generateName` stands for every object that the session made from it.
    /// Namespaces and CustomResourceDefinitions always stay, as they may hold other people's objects.
    ///
    /// # Errors
    ///
    /// If the manifest cannot be loaded, or a request fails. Deleting again goes on from there.
    pub async fn delete<C>(
        &self,
        client: &C,
        claims: Claims,
    ) -> Result<Vec<(ObjectRef, Removal)>, Error>
    where
        C: DeleteClient + ReadClient + ?Sized,
    {
        let options = delete_options(&self.session, WorkloadType::Generic, IfMissing::Fail)?;
        let mut removals = Vec::new();
        for document in self.load()?.iter().rev() {
            let stays =
                document.holds_objects() || (document.holds_data() && claims == Claims::Keep);
            for object in self.made_from(client, document).await? {
                let removal = if stays {
                    Removal::Kept
                } else {
                    match client.delete_by_ref(&object, &options).await {
                        Ok(()) => Removal::Deleted,
                        Err(Error::NotFound(_) | Error::UnservedKind(_)) => Removal::Absent,
                        Err(Error::ForeignObject { .. }) => Removal::Foreign,
                        Err(error) => return Err(error),
                    }
                };
                removals.push((object, removal));
            }
        }
        Ok(removals)
    }

    async fn made_from<C: ReadClient + ?Sized>(
        &self,
        client: &C,
        document: &Document,
    ) -> Result<Vec<ObjectRef>, Error> {
        let Some(prefix) = &document.prefix else {
            return Ok(vec![document.reference.clone()]);
        };
        let (gvk, namespace) = (&document.reference.gvk, &document.reference.namespace);
        let key = self.session.keys.get(Key::Session);
        let mut labels = self.session.checked_labels(WorkloadType::Generic)?;
        labels.retain(|label, _| *label == key);
        let selector = self.session.keys.discovery_selector(&labels)?;
        let found = client.list_objects(gvk, namespace, &selector).await?;
        // The pods of the session's jobs have its label too, and may have the same prefix.
        let controls = |owner: &Value| owner["controller"] == true;
        let is_made = |object: &&Value| {
            text(object, "/metadata/generateName") == prefix
                && !items(&object["metadata"]["ownerReferences"])
                    .iter()
                    .any(controls)
        };
        let named = |it| ObjectRef::namespaced(gvk.clone(), namespace, text(it, "/metadata/name"));
        Ok(found.iter().filter(is_made).map(named).collect())
    }
}

async fn place<C>(client: &C, document: &Document, desired: &Desired) -> Result<Standing, Error>
where
    C: ApplyClient + ReadClient + ?Sized,
{
    let reference = &document.reference;
    match (client.apply(desired).await, document.kind()) {
        (Ok(Applied::Unchanged | Applied::Updated), Some(kind))
            if kind.can_finish()
                && let Some(live) = client.get_object(reference).await?
                && let Some(outcome) = kind.outcome(&live) =>
        {
            Err(Error::AlreadyEnded {
                object: Box::new(reference.clone()),
                outcome: Box::new(outcome),
            })
        }
        (Err(foreign @ Error::ForeignObject { .. }), None) => {
            let live = client.get_object(reference).await?;
            let serves = live.is_some_and(|live| serves(document, live));
            serves.then_some(Standing::Shared).ok_or(foreign)
        }
        (applied, _) => applied.map(Standing::Applied),
    }
}

fn serves(document: &Document, mut live: Value) -> bool {
    // A cluster-scoped object may have been written with a namespace.
    let namespace = document.object["metadata"].get("namespace");
    if let (Some(namespace), Some(Value::Object(metadata))) = (namespace, live.get_mut("metadata"))
    {
        metadata.insert("namespace".to_owned(), namespace.clone());
    }
    document.holds_data()
        || document.reference.gvk.kind() == "Namespace"
        || contains(&live, &document.object)
}
