use std::fmt::Write;

use serde_json::{Value, json};

use super::*;

fn objects(text: impl AsRef<[u8]>) -> Vec<Value> {
    parse("m.yaml", text).unwrap()
}

fn scalar(text: &str) -> Value {
    objects(format!("v: {text}"))[0]["v"].clone()
}

fn limit(text: &str) -> Limit {
    match parse("m.yaml", text) {
        Err(Error::TooLarge { limit, .. }) => limit,
        other => panic!("expected a limit, got {:?}", other.map(|all| all.len())),
    }
}

#[test]
fn scalars_read_as_in_kubectl() {
    for (texts, expected) in [
        ("y Y yes Yes YES on On ON true True TRUE", json!(true)),
        ("n N no No NO off Off OFF false False FALSE", json!(false)),
        ("0644 0o644 420 420.0 4.2e2", json!(420)),
        ("0x1F 0b11111 3_1", json!(31)),
        ("1e3 1_000", json!(1000)),
        ("0.5 .5", json!(0.5)),
        ("~ null Null NULL", json!(null)),
    ] {
        for text in texts.split(' ') {
            assert_eq!(scalar(text), expected, "{text}");
            assert_eq!(scalar(&format!("'{text}'")), json!(text));
        }
    }
    for text in [
        "12:30",
        "2025-03-09",
        "1.2.3",
        "500m",
        "1Gi",
        "nan",
        "inf",
        "Infinity",
        "=",
    ] {
        assert_eq!(scalar(text), json!(text));
    }
}

#[test]
fn documented_differences_from_kubectl() {
    assert_eq!(scalar("089"), json!("089"));
    assert_eq!(scalar("1_0.5"), json!("1_0.5"));
    assert_eq!(scalar("1__0"), json!("1__0"));
    assert!(parse("m", "v: 18446744073709551616").is_err());
    assert_eq!(scalar("yEs"), json!(true));
    assert_eq!(
        scalar("{on: a, 0644: b, 1: c}"),
        json!({"on": "a", "0644": "b", "1": "c"})
    );
    assert_eq!(scalar("[&b {x: 1}, {x: 3, <<: *b}]")[1], json!({"x": 3}));
    assert!(matches!(
        parse("m", "v: 123e456"),
        Err(Error::Syntax { line: Some(1), .. })
    ));
}

#[test]
fn merges_prefer_own_keys_then_earlier_sources() {
    let merged = scalar("[&a {x: 1, z: 1}, &b {x: 2, w: 2}, {<<: [*a, *b], z: 3}]");
    assert_eq!(merged[2], json!({"x": 1, "w": 2, "z": 3}));
    assert_eq!(scalar("{a: 1, a: 2}"), json!({"a": 2}));
}

#[test]
fn streams_skip_empty_documents_and_unwrap_lists() {
    let text = "# c\n---\n---\na: 1\n---\nkind: List\nitems: [{b: 2}, {kind: List}]\n---\n# c\n\
                ---\n{apiVersion: v1, kind: PodList, items: [{c: 3}]}\n---\nkind: AllowList";
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "c": 3});
    assert_eq!(
        objects(text),
        [
            json!({"a": 1}),
            json!({"b": 2}),
            pod,
            json!({"kind": "AllowList"})
        ]
    );
    assert!(objects("").is_empty());
}

#[test]
fn json_streams_and_flow_yaml_both_load() {
    let text = "{\n\t\"a\": \"\\ud83d\\ude00\\/\"}{\"b\": 2.0}";
    assert_eq!(objects(text), [json!({"a": "😀/"}), json!({"b": 2})]);
    assert_eq!(objects("{a: yes, # c\n}"), [json!({"a": true})]);
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    for clean in ["a: |\n  é\n  b\n---\nc: 1\n", "{\"a\":\n\"é\"}\n"] {
        let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(objects(&saved), objects(clean));
        assert_eq!(objects(utf16), objects(clean));
    }
}

#[test]
fn errors_name_the_source_and_the_place() {
    for (text, place) in [
        (&b"a: 1\nb: caf\xe9\n"[..], "line 2"),
        (b"a: 1\n---\nb: 1\n  c: 2\n", "line 4"),
        (b"a: 1\nb: *nowhere\n", "line 2"),
        (b"{\"a\": 1,\n\"b\": [}", "line 2"),
        (b"a: 1\n---\njust text", "document 2"),
        (b"kind: List\nitems: [{}, 3]", "document 1, items[1]"),
    ] {
        let message = parse("m.yaml", text).unwrap_err().to_string();
        assert!(
            message.starts_with("m.yaml") && message.contains(place),
            "{message}"
        );
    }
    assert_eq!(
        read("absent.yaml").unwrap_err().to_string(),
        "cannot read absent.yaml"
    );
}

#[test]
fn nesting_is_limited_alike_in_yaml_and_json() {
    for key in ["a", "\"a\""] {
        let nested = |n| format!("{}1{}", format!("{{{key}: ").repeat(n), "}".repeat(n));
        assert_eq!(objects(nested(MAX_DEPTH)).len(), 1);
        assert_eq!(limit(&nested(MAX_DEPTH + 1)), Limit::Depth);
        assert_eq!(limit(&nested(100_000)), Limit::Depth);
    }
}

#[test]
fn size_and_alias_expansion_are_limited() {
    assert_eq!(limit(&"#".repeat(MAX_BYTES + 1)), Limit::Size);
    let mut laughs = format!("a0: &a0 {}\n", "x".repeat(1000));
    for level in 1..12 {
        let uses = format!("*a{},", level - 1).repeat(9);
        writeln!(laughs, "a{level}: &a{level} [{uses}]").unwrap();
    }
    assert_eq!(limit(&laughs), Limit::Expansion);
    assert_eq!(
        limit(&laughs.replace(&"x".repeat(1000), "x")),
        Limit::Aliases
    );
}

#[test]
fn one_anchor_may_be_used_many_times() {
    let list = scalar(&format!("[&a {{x: 1}}, {}]", "*a, ".repeat(500)));
    assert_eq!(list, json!(vec![json!({"x": 1}); 501]));
}

#[test]
fn json_has_the_same_limit_on_keys_and_values() {
    let every_type = r#"{"a": [null, true, -1, 1, 0.5, "x"]} {}"#;
    assert_eq!(nodes::count(every_type), 10);
    // The mapping, its key and the list are three more.
    let list = |items: usize| format!("{{\"a\": [{}1]}}", "1,".repeat(items - 1));
    assert_eq!(objects(list(MAX_NODES - 3)).len(), 1);
    assert_eq!(limit(&list(MAX_NODES - 2)), Limit::Expansion);
}

#[test]
fn the_type_that_a_list_gives_its_items_counts_against_the_limits() {
    let list = |api_version: Value, kind: &str| {
        json!({"apiVersion": api_version, "kind": kind, "items": vec![json!({}); 30_000]})
            .to_string()
    };
    let long = "v".repeat(100_000);
    for text in [
        list(long.as_str().into(), "PodList"),
        list("v1".into(), &format!("{long}List")),
        list(vec![0; 10_000].into(), "PodList"),
    ] {
        assert_eq!(limit(&text), Limit::Expansion);
    }
    assert_eq!(objects(list("v1".into(), "PodList")).len(), 30_000);
}
