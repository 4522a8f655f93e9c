use std::sync::Arc;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::snapshot::{Configured, Subject};
use super::views::CheckedWorkload;
use super::*;
use crate::kueue::KueueVersion;
use crate::object::MetadataOnly;
use crate::reconcile::{Observed, Plan, View};

const EARLIER: &str = "2026-01-01T00:00:00Z";
const NOW: &str = "2026-01-02T00:00:00Z";

struct Says(Answer);

impl AdmissionCheck for Says {
    type Parameters = MetadataOnly;

    fn controller_name(&self) -> &'static str {
        "example.com/says"
    }

    fn answer(&self, _: &Reservation, _: &MetadataOnly, _: Timestamp) -> Answer {
        self.0.clone()
    }
}

fn seen<T: View>(object: &Value) -> Arc<Observed<T>> {
    Arc::new(Observed::from_json(object).unwrap())
}

fn entry(name: &str, state: &str) -> Value {
    json!({"name": name, "state": state, "message": "", "lastTransitionTime": EARLIER})
}

/// A reserved Workload that also has these conditions.
fn workload(entries: &[Value], holding: &[&str]) -> Value {
    let conditions = ["QuotaReserved"].iter().chain(holding);
    let condition = |type_| json!({"type": type_, "status": "True", "lastTransitionTime": EARLIER});
    let template = json!({"spec": {"nodeSelector": {"zone": "a"}}});
    let assignment = json!({"name": "main", "count": 4, "resourceUsage": {"cpu": "2", "gpu": "8"}});
    json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
        "metadata": {"namespace": "a", "name": "b", "resourceVersion": "7"},
        "spec": {"podSets": [{"name": "main", "count": 6, "template": template}]},
        "status": {
            "conditions": conditions.map(condition).collect::<Vec<_>>(),
            "admission": {"clusterQueue": "q", "podSetAssignments": [assignment]},
            "admissionChecks": entries,
        },
    })
}

/// The checks `ours` and `also-ours` give `answer`.
fn decide_in(version: KueueVersion, workload: &Value, answer: Answer) -> Plan {
    let checks = ["ours", "also-ours"].map(|name| {
        let object = json!({
            "apiVersion": version.api_version(), "kind": "AdmissionCheck",
            "metadata": {"name": name}, "spec": {"controllerName": "example.com/says"},
        });
        Configured {
            object: seen(&object),
            parameters: Ok(seen(&object)),
        }
    });
    let subject = Subject::Workload {
        workload: seen(workload),
        checks: checks.into(),
        failed_write: None,
    };
    subject.decide(&Says(answer), version, NOW.parse().unwrap())
}

fn decide(workload: &Value, answer: Answer) -> Plan {
    decide_in(KueueVersion::V1Beta2, workload, answer)
}

fn sent(plan: &Plan) -> Value {
    let body = plan.writes().next().map(crate::reconcile::Write::body);
    body.unwrap_or_default()["status"]["admissionChecks"].clone()
}

#[test]
fn a_write_has_all_our_entries_with_every_field_and_no_others() {
    let mut ready = entry("also-ours", "Ready");
    ready["podSetUpdates"] = json!([{"name": "main", "labels": {"a": "b"}}]);
    let mut reset = entry("ours", "Pending");
    let stale =
        json!({"podSetUpdates": [{"name": "main"}], "requeueAfterSeconds": 8, "retryCount": 3});
    json_patch::merge(&mut reset, &stale);
    let workload = workload(&[reset, entry("theirs", "Pending"), ready.clone()], &[]);

    let plan = decide(&workload, Answer::ready());
    ready["requeueAfterSeconds"] = json!(0);
    let answered = json!({
        "name": "ours", "state": "Ready", "message": "", "lastTransitionTime": NOW,
        "podSetUpdates": [], "requeueAfterSeconds": 0,
    });
    assert_eq!(sent(&plan), json!([answered, ready]));
    let body = plan.writes().next().unwrap().body();
    assert_eq!(body["metadata"]["resourceVersion"], "7");

    let old = decide_in(KueueVersion::V1Beta1, &workload, Answer::ready());
    assert!(sent(&old)[0].get("requeueAfterSeconds").is_none());
}

#[test]
fn an_answer_is_written_only_where_it_does_good() {
    let update = || Answer::ready_with([PodSetUpdate::new("main").label("a", "b")]);
    // The entry's state, the Workload's other conditions and the answer; the state and time sent.
    let table: [(_, &[&str], _, _); 12] = [
        ("Pending", &[], Answer::pending(""), None),
        (
            "Pending",
            &[],
            Answer::pending("why"),
            Some(("Pending", EARLIER)),
        ),
        ("Pending", &[], Answer::reject(""), Some(("Rejected", NOW))),
        ("Pending", &["Evicted"], Answer::retry(""), None),
        ("Pending", &["Evicted"], Answer::ready(), None),
        ("Pending", &["Finished"], Answer::ready(), None),
        ("Pending", &["DeactivationTarget"], Answer::ready(), None),
        ("Ready", &[], update(), None),
        ("Ready", &[], Answer::pending(""), Some(("Pending", NOW))),
        ("Ready", &["Admitted"], Answer::pending(""), None),
        (
            "Ready",
            &["Admitted"],
            Answer::retry(""),
            Some(("Retry", NOW)),
        ),
        ("Retry", &[], Answer::ready(), None),
    ];
    for (state, holding, answer, expected) in table {
        let case = format!("{state} {holding:?} {answer:?}");
        let sent = sent(&decide(&workload(&[entry("ours", state)], holding), answer));
        let found = sent[0]["state"]
            .as_str()
            .zip(sent[0]["lastTransitionTime"].as_str());
        assert_eq!(found, expected, "{case}");
    }
}

#[test]
fn retries_back_off_unless_the_job_runs() {
    let table: [(u32, &[&str], u32); 5] = [
        (0, &[], 0),
        (1, &[], 2),
        (5, &[], 32),
        (u32::MAX, &[], 60),
        (5, &["Admitted"], 0),
    ];
    for (retries, holding, delay) in table {
        let mut entry = entry("ours", "Pending");
        entry["retryCount"] = json!(retries);
        let plan = decide(&workload(&[entry], holding), Answer::retry("no nodes"));
        assert_eq!(sent(&plan)[0]["requeueAfterSeconds"], delay);
    }
}

#[test]
fn an_update_that_cannot_be_used_rejects_the_workload_and_says_why() {
    let main = || PodSetUpdate::new("main");
    let tolerant = (0..9).fold(main(), |update, _| update.toleration(Toleration::default()));
    let table = [
        (vec![PodSetUpdate::new("workers")], "no such pod set"),
        (vec![main(), main()], "given twice"),
        (vec![tolerant], "more than 8"),
        (vec![main().label("a", "b c")], "\"b c\" is not a valid"),
        (
            vec![main().annotation("a/b/c", "")],
            "\"a/b/c\" is not a valid",
        ),
        (vec![main().node_label("zone", "b")], "zone"),
    ];
    for (updates, cause) in table {
        let workload = workload(&[entry("ours", "Pending")], &[]);
        let plan = decide(&workload, Answer::ready_with(updates));
        let entry = &sent(&plan)[0];
        assert_eq!(
            (&entry["state"], &entry["podSetUpdates"]),
            (&json!("Rejected"), &json!([]))
        );
        assert!(
            entry["message"].as_str().unwrap().contains(cause),
            "{entry}"
        );
        assert_eq!(plan.events().count(), 1);
    }
}

#[test]
fn only_a_time_to_come_wakes_it() {
    let workload = workload(&[entry("ours", "Ready")], &["Admitted"]);
    let wake = |time| decide(&workload, Answer::ready().until(time)).wake_at;
    assert_eq!(wake(Timestamp::MAX), Some(Timestamp::MAX));
    assert_eq!(wake(Timestamp::UNIX_EPOCH), None);
}

#[test]
fn reclaimed_pods_are_not_counted() {
    // Four of six pods were admitted.
    for (reclaimed, count, cpu, gpus) in [(2, 4, "2", "8"), (3, 3, "1500m", "6"), (6, 0, "0", "0")]
    {
        let mut workload = workload(&[], &[]);
        workload["status"]["reclaimablePods"] = json!([{"name": "main", "count": reclaimed}]);
        let reservation = Reservation::from_json(&workload).unwrap();
        let usage = ["cpu", "gpu"].map(|name| reservation.usage(name).unwrap().to_string());
        assert_eq!(reservation.pod_sets[0].count, count);
        assert_eq!(usage, [cpu, gpus]);
    }
}

#[test]
fn the_pods_of_a_workload_are_kept_only_while_it_holds_quota_under_a_check() {
    let is_kept = |workload: Value| seen::<CheckedWorkload>(&workload).held.is_some();
    let entries = [entry("ours", "Ready")];
    assert!(is_kept(workload(&entries, &[])));
    assert!(!is_kept(workload(&entries, &["Finished"])));
    assert!(!is_kept(workload(&[], &[])));
}
