use serde_json::json;

use super::*;

fn path(text: &str) -> FieldPath {
    text.parse().unwrap()
}

#[test]
fn paths_print_as_they_were_written() {
    for text in ["", "spec", "a.b[0][12].c", "a.*.b[*]", "a.0"] {
        assert_eq!(path(text).to_string(), text);
    }
}

#[test]
fn bad_syntax_is_refused() {
    let too_long = "a.".repeat(64) + "a";
    for text in [
        ".", "a.", ".a", "a..b", "[0]", "a[", "a[]", "a[-1]", "a[+1]", "a[0]b", "a[x]", &too_long,
    ] {
        assert!(text.parse::<FieldPath>().is_err(), "{text:?}");
    }
    assert_eq!(path(&too_long[2..]).steps().len(), FieldPath::MAX_STEPS);
}

#[test]
fn an_error_names_the_step_that_failed() {
    let object = json!({"spec": {"list": [{"a": 1}], "text": "x", "nothing": null}});
    let message = |text| path(text).get(&object).unwrap_err().to_string();
    assert_eq!(message("spec.tmpl.spec"), "spec.tmpl is missing");
    assert_eq!(message("spec.nothing.a"), "spec.nothing is missing");
    assert_eq!(message("spec.list[1].a"), "spec.list[1] is missing");
    assert_eq!(message("spec.text.a"), "spec.text is not a mapping");
    assert_eq!(message("spec[0]"), "spec is not a list");
    assert_eq!(path("spec.list.0.a").get(&object), Ok(&json!(1)));
}

#[test]
fn wildcards_expand_to_what_exists() {
    let object =
        json!({"roles": {"b": {"sets": [{"t": 1}, {}]}, "a": {"sets": [{"t": 2}]}, "c": {}}});
    let pattern = path("roles.*.sets[*].t");
    let found = pattern.expand(&object).unwrap();
    assert_eq!(
        found,
        [path("roles.a.sets[0].t"), path("roles.b.sets[0].t")]
    );
    assert_eq!(
        path("roles.*.size").bind(&pattern, &found[1]),
        path("roles.b.size")
    );
    assert_eq!(
        path("roles[*]").expand(&object).unwrap_err().to_string(),
        "roles is not a list"
    );
}

#[test]
fn entry_creates_mappings_but_no_list_items() {
    let mut object = json!({"list": []});
    *path("spec.runPolicy.suspend").entry(&mut object).unwrap() = json!(true);
    assert!(path("list[0]").entry(&mut object).is_err());
    assert_eq!(
        object,
        json!({"list": [], "spec": {"runPolicy": {"suspend": true}}})
    );
}
