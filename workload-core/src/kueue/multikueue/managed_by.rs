//! A job's `spec.managedBy`, which is the one place where Kueue's generic adapter looks.

use serde_json::{Value, json};

use crate::admission::FieldError;
use crate::kueue::GenericJob;
use crate::kueue::keys::MULTIKUEUE;
use crate::path::{ExpectedField, FieldPath, FieldType};

/// A schema that lacks the field would drop it without a word.
pub(in crate::kueue) fn expected() -> ExpectedField {
    let path = FieldPath::default().key("spec").key("managedBy");
    ExpectedField::new(path, FieldType::String)
}

pub(in crate::kueue) fn is_multikueue(job: &Value) -> bool {
    job["spec"]["managedBy"] == MULTIKUEUE
}

/// Takes a new job from the kind's own `controller`. One that names a third stays that one's.
pub(in crate::kueue) fn hand_over(job: &mut Value, controller: &str) {
    let named = &job["spec"]["managedBy"];
    if named.is_null() || named == "" || named == controller {
        json_patch::merge(job, &json!({"spec": {"managedBy": MULTIKUEUE}}));
    }
}

/// Refuses to move a job between the clusters while it may have pods in either. Each side is a job,
/// and whether it [names MultiKueue](is_multikueue).
pub(in crate::kueue) fn validate_update<J: GenericJob>(
    (old, was_remote): (&J, bool),
    (new, is_remote): (&J, bool),
) -> Option<FieldError> {
    let is_at_rest = old.is_suspended() && !old.is_active() && new.is_suspended();
    (was_remote != is_remote && !is_at_rest).then(|| {
        let rule = format!(
            "it can change to or from {MULTIKUEUE} only while the job is suspended and has no pods"
        );
        FieldError::forbidden("spec.managedBy", rule)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kueue::JobKind;

    #[test]
    fn only_a_job_of_the_kinds_own_controller_is_handed_over() {
        for (named, expected) in [
            (json!(null), json!(MULTIKUEUE)),
            (json!(""), json!(MULTIKUEUE)),
            (json!("example.com/own"), json!(MULTIKUEUE)),
            (json!("example.com/third"), json!("example.com/third")),
            (json!(7), json!(7)),
        ] {
            let mut job = json!({"spec": {"managedBy": named, "size": 1}});
            hand_over(&mut job, "example.com/own");
            assert_eq!(job, json!({"spec": {"managedBy": expected, "size": 1}}));
        }
    }

    #[test]
    fn a_job_changes_hands_only_at_rest() {
        let job = |suspend: bool, active: i32| {
            let job = json!({"spec": {"suspend": suspend}, "status": {"active": active}});
            JobKind::batch().decode(&job).unwrap()
        };
        for (old, new, may_change) in [
            (job(true, 0), job(true, 0), true),
            (job(true, 1), job(true, 1), false),
            (job(false, 0), job(true, 0), false),
            (job(true, 0), job(false, 0), false),
        ] {
            for was in [true, false] {
                assert!(validate_update((&old, was), (&new, was)).is_none());
                let fault = validate_update((&old, was), (&new, !was));
                assert_eq!(fault.is_none(), may_change, "{old:?} {new:?}");
            }
        }
    }
}
