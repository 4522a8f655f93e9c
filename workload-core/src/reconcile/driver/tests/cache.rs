//! What events do to the cache, and which tasks they trigger.

use super::*;

#[test]
fn a_move_between_groups_triggers_both_and_refiles_the_object() {
    let rig = Rig::idle();
    assert_eq!(rig.apply(Changed(&item("a", 2, "h"))), ["g", "h"]);
    assert!(rig.members("ns", "g").is_empty());
    assert_eq!(rig.members("ns", "h"), ["a"]);
    assert_eq!(rig.apply(Deleted(&item("a", 3, "h"))), ["h"]);
    assert!(rig.members("ns", "h").is_empty());
}

#[test]
fn a_namespace_does_not_include_those_that_it_is_a_prefix_of() {
    let rig = Rig::idle();
    rig.apply(Changed(&item("ns-2/b", 2, "g")));
    rig.apply(Changed(&item("ns2/c", 3, "g")));
    assert_eq!(rig.members("ns", "g"), ["a"]);
    assert_eq!(rig.members("", "g").len(), 3);
}

#[test]
fn a_new_listing_shows_only_when_whole_and_triggers_only_what_it_changes() {
    let rig = Rig::idle();
    rig.apply(Changed(&item("same", 2, "quiet")));
    for event in [ListStarted, Listed(&item("abandoned", 3, "x")), ListStarted] {
        assert!(rig.apply(event).is_empty());
    }
    rig.apply(Listed(&item("same", 2, "quiet")));
    rig.apply(Listed(&item("b", 4, "h")));
    assert_eq!(rig.members("ns", "g"), ["a"]);
    assert_eq!(rig.apply(ListFinished), ["g", "h"]);
    assert!(rig.members("ns", "g").is_empty());
    assert_eq!(names(&rig.driver.all_tasks()), ["h", "quiet"]);
}

#[test]
fn an_undecodable_object_is_reported_by_name_and_left_out_of_lists() {
    let rig = Rig::idle();
    let applied = rig.driver.apply(STREAM, Changed(&item("bad", 2, 7)));
    let error = applied.error.unwrap();
    assert!(error.to_string().starts_with("Item ns/bad does not decode"));
    let cache = &rig.driver.cache;
    assert_eq!(cache.get(&items(), "ns", "bad").unwrap_err(), error);
    assert_eq!(cache.list(&items(), "ns").unwrap().len(), 1);
    assert_eq!(rig.apply(Changed(&item("bad", 3, "g"))), ["g"]);
}

#[test]
fn a_panic_in_an_index_or_a_trigger_costs_one_object() {
    let rig = Rig::idle();
    let (cursed, fine) = (item("a", 2, "cursed"), item("b", 3, "h"));
    for event in [ListStarted, Listed(&cursed), Listed(&fine)] {
        rig.apply(event);
    }
    assert_eq!(rig.apply(ListFinished), ["h"]);
    assert_eq!(rig.members("ns", "h"), ["b"]);
}

#[test]
fn equal_watches_share_a_stream_that_is_optional_only_if_all_agree() {
    let mut driver = Driver::new();
    driver.add_reads(&Declaration::new("hook").read(&items().optional()));
    assert!(driver.is_optional(STREAM));
    driver.add(Groups(|_| Ok(Plan::new())));
    assert_eq!(driver.streams().count(), 1);
    assert!(!driver.is_optional(STREAM));
    let undeclared = driver.cache.list(&Watch::<Item>::new(ITEMS), "");
    assert_eq!(undeclared.unwrap_err(), ReadError::Undeclared(ITEMS));
}

#[test]
fn an_object_without_a_uid_is_reported_and_not_offered_for_writes() {
    let rig = Rig::idle();
    let object = json!({"metadata": {"namespace": "ns", "name": "b"}, "group": "g"});
    rig.apply(Changed(&object.to_string()));
    let error = rig.driver.cache.get(&items(), "ns", "b").unwrap_err();
    assert_eq!(
        error.to_string(),
        "Item ns/b does not decode: it has no metadata.uid"
    );
    assert_eq!(rig.members("ns", "g"), ["a"]);
}

#[test]
fn objects_that_a_test_makes_up_have_different_uids() {
    let uid = |name: &str| {
        let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}});
        Observed::<Value>::from_json(&object)
            .unwrap()
            .uid()
            .to_owned()
    };
    assert_ne!(uid("a"), uid("b"));
}

#[test]
fn a_read_error_keeps_the_decoders() {
    let rig = Rig::idle();
    for json in [item("bad", 2, 7), json!({"metadata": {}}).to_string()] {
        let error = rig.driver.apply(STREAM, Changed(&json)).error.unwrap();
        assert!(error.source().unwrap().is::<serde_json::Error>(), "{error}");
    }
}

#[test]
fn a_new_listing_decodes_only_what_has_changed_and_every_keeper_has_its_say_once() {
    let keeping = |mark| {
        items().keeping(move |item, _| {
            item.group.push(mark);
            Ok(())
        })
    };
    let (mut driver, first) = (Driver::new(), keeping('1'));
    driver.add_reads(
        &Declaration::new("a")
            .read(&first)
            .read(&items())
            .read(&first),
    );
    driver.add_reads(&Declaration::new("b").read(&keeping('2')));
    let list = |version_of_b| {
        let (a, b) = (item("a", 1, "g"), item("b", version_of_b, "g"));
        for event in [ListStarted, Listed(&a), Listed(&b)] {
            driver.apply(STREAM, event);
        }
        let staged = crate::reconcile::cache::read(&driver.cache.streams[0].1);
        let shared = staged
            .listing
            .within("")
            .map(|entry| Arc::strong_count(entry) > 1);
        let shared: Vec<_> = shared.collect();
        drop(staged);
        driver.apply(STREAM, ListFinished);
        shared
    };
    assert_eq!(list(2), [false, false]);
    assert_eq!(list(3), [true, false]);
    let cached = driver.cache.list(&items(), "").unwrap();
    assert_eq!(
        cached.iter().map(|item| &item.group).collect::<Vec<_>>(),
        ["g12", "g12"]
    );
}
