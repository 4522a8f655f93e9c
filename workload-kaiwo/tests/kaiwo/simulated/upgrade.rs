//! Running services and their children, as version 0.1.0 of this crate stored them.

use super::*;

fn upgraded(fixture: &str, user: Script) -> Cluster {
    let objects: Vec<Value> = serde_json::from_str(fixture).unwrap();
    let end = settle(
        &objects
            .into_iter()
            .fold(ray_cluster(), Simulation::object)
            .actor(user),
    );
    assert!(has_status(&chat(&end), "RUNNING"));
    end
}

const DEPLOYED: &str = include_str!("../released/deployment.json");
const ON_RAY: &str = include_str!("../released/ray.json");
/// Its child was built with a variable that is now built differently.
const REPEATING: &str = include_str!("../released/repeated-variable.json");

#[test]
fn an_upgrade_restarts_nothing_and_keeps_the_start_time() {
    for (fixture, pods) in [(DEPLOYED, 1), (ON_RAY, 2), (REPEATING, 1)] {
        let end = upgraded(fixture, Script::new().wait(MINUTE));
        assert_eq!(created(&end, &POD).len(), pods);
        let stored: Value = serde_json::from_str(fixture).unwrap();
        assert_eq!(
            chat(&end)["status"]["startTime"],
            stored[0]["status"]["startTime"]
        );
    }
}

#[test]
fn a_stored_hash_still_shows_that_an_edit_changes_nothing() {
    for (fixture, pods) in [(DEPLOYED, 1), (ON_RAY, 2)] {
        let user = Script::new()
            .wait(MINUTE)
            .edit("chat", json!({"version": "2"}));
        let end = upgraded(fixture, user);
        assert_eq!(verdict(&chat(&end), "SpecAccepted"), "True/ChildUnchanged");
        assert_eq!(created(&end, &POD).len(), pods);
    }
}

#[test]
fn a_label_that_is_edited_after_the_upgrade_reaches_the_pods() {
    let user = Script::new()
        .wait(MINUTE)
        .relabel(json!({"labels": {"team": "b"}}));
    assert_eq!(
        upgraded(DEPLOYED, user).list(&POD)[0].label("team"),
        Some("b")
    );
}
