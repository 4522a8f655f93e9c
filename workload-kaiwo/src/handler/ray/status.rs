//! What an AppWrapper and its RayService say about a service.

use workload_appwrapper::v1beta2::Phase;

use super::spec::RAY_SERVICE;
use crate::api::WorkloadStatus;
use crate::handler::child::text;
use crate::handler::{Child, Observation};

pub(super) fn judge(wrapper: &Child, ray: Option<&Child>) -> Observation {
    if wrapper.phase() == Phase::Failed.as_str() {
        return Observation::new(WorkloadStatus::Failed)
            .because("The AppWrapper has failed")
            .even_without_admission();
    }
    // A service has no end. Its pods were deleted and exited 0, and the wrapper gave up its quota.
    if wrapper.phase() == Phase::Succeeded.as_str() {
        return Observation {
            needs_new_child: true,
            ..Observation::new(WorkloadStatus::Starting)
        };
    }
    let Some(ray) = ray else {
        return Observation::new(WorkloadStatus::Starting);
    };
    if ray.is_ready_as(RAY_SERVICE.gvk()) {
        return Observation::new(WorkloadStatus::Running);
    }
    // KubeRay reports a service's first cluster as the pending one.
    let applications: Vec<_> = ["activeServiceStatus", "pendingServiceStatus"]
        .into_iter()
        .filter_map(|side| {
            ray.status
                .get(side)?
                .get("applicationStatuses")?
                .as_object()
        })
        .flatten()
        .collect();
    let troubles = [
        ("DEPLOY_FAILED", WorkloadStatus::Failed),
        ("UNHEALTHY", WorkloadStatus::Error),
    ];
    let trouble = troubles.into_iter().find_map(|(state, status)| {
        let (name, application) = applications
            .iter()
            .find(|(_, a)| text(a, "status") == state)?;
        let detail = text(application, "message");
        let message = format!("The Serve application {name} is {state}. {detail}");
        Some(Observation::new(status).because(message.trim_end()))
    });
    trouble.unwrap_or_else(|| Observation::new(WorkloadStatus::Starting))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn readiness_outranks_a_failed_application_which_outranks_an_unhealthy_one() {
        use WorkloadStatus::{Error, Failed, Running, Starting};
        let app = |state| json!({"applicationStatuses": {"llm": {"status": state}}});
        let ready = |status| json!([{"type": "Ready", "status": status}]);
        for (status, expected) in [
            (json!(null), Starting),
            (
                json!({"conditions": ready("False"), "pendingServiceStatus": app("DEPLOYING")}),
                Starting,
            ),
            (
                json!({"conditions": ready("True"), "pendingServiceStatus": app("DEPLOY_FAILED")}),
                Running,
            ),
            (
                json!({"activeServiceStatus": app("UNHEALTHY"), "pendingServiceStatus": app("DEPLOY_FAILED")}),
                Failed,
            ),
            (json!({"activeServiceStatus": app("DEPLOY_FAILED")}), Failed),
            (json!({"activeServiceStatus": app("UNHEALTHY")}), Error),
        ] {
            let ray = Child {
                status,
                ..Child::default()
            };
            assert_eq!(
                judge(&Child::default(), Some(&ray)).status,
                expected,
                "{ray:?}"
            );
        }
        assert_eq!(judge(&Child::default(), None).status, Starting);
    }
}
