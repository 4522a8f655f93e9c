//! How much of a job the webhooks decode.

use std::any::TypeId;
use std::borrow::Cow;

use crate::admission::Keep::{self, All, Only};
use crate::admission::Request;
use crate::kueue::{BatchJob, GenericJob};
use crate::reconcile::ReadError;

const METADATA: Keep = Only(&[("annotations", All), ("labels", All)]);
const CONTAINER: Keep = Only(&[("resources", All)]);
const POD_SPEC: Keep = Only(&[
    ("containers", CONTAINER),
    ("initContainers", CONTAINER),
    ("overhead", All),
    ("resources", All),
    ("schedulingGates", All),
]);
const SPEC: Keep = Only(&[
    ("completionMode", All),
    ("completions", All),
    ("parallelism", All),
    ("suspend", All),
    (
        "template",
        Only(&[("metadata", METADATA), ("spec", POD_SPEC)]),
    ),
]);
/// All that suspending and validating a [`BatchJob`] look at. The API server checks the rest.
const BATCH_JOB: Keep = Only(&[("metadata", METADATA), ("spec", SPEC)]);

/// The request as `J` is to see it. Any other type's rules may read any field, so it gets them all.
pub(super) fn for_job<J: GenericJob>(request: &Request) -> Result<Cow<'_, Request>, ReadError> {
    if TypeId::of::<J>() == TypeId::of::<BatchJob>() {
        return request.narrowed(&BATCH_JOB).map(Cow::Owned);
    }
    Ok(Cow::Borrowed(request))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kueue::DeclaredJob;

    #[test]
    fn the_view_of_a_job_does_not_grow_with_its_environment() {
        let job = |container: Value| {
            let template =
                json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}});
            json!({"spec": {"parallelism": 2, "template": template}})
        };
        let resources = json!({"limits": {"cpu": "1"}});
        let whole = job(json!({"env": vec![json!({"name": "A"}); 20_000], "resources": resources}));
        let request = Request::update(&whole, &whole);

        let view = for_job::<BatchJob>(&request).unwrap();
        let expected = job(json!({"resources": resources}));
        assert_eq!(view.object::<Value>().unwrap(), expected);
        assert_eq!(view.old_object::<Value>().unwrap(), Some(expected));
        assert!(view.check_both_sizes().is_ok());
        assert!(
            for_job::<DeclaredJob>(&request)
                .unwrap()
                .check_both_sizes()
                .is_err()
        );
    }
}
