//! The built `migrate` example, driven as a script would.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use workload_core::manifest;

/// Text that some YAML reader would take for something else, or would change.
const AWKWARD: &[&str] = &[
    "yes",
    "No",
    "y",
    "on",
    "OFF",
    "true",
    "null",
    "~",
    "",
    "0",
    "0644",
    "089",
    "1e3",
    "123e456",
    "1.0",
    "1_000",
    "0x1F",
    "0o17",
    "+1",
    ".inf",
    "1:30",
    "2024-05-07",
    "<<",
    "=",
    "- a",
    "a: b",
    "a #b",
    "*a",
    "&a",
    "!a",
    "%a",
    "@a",
    "'",
    "\"",
    "\\",
    " a",
    "a ",
    "\t",
    "---",
    "a\n---\nb",
    "a\nb\n",
    " a\nb",
    "\na",
    "\n",
    "a\n\n",
    "a \nb",
    "\ta\nb",
    "a\r\nb",
    "a\u{85}b",
    "a\u{2028}b",
    "a\n\u{2029}b",
    "\u{feff}a",
    "a\u{7f}",
    "a\u{a0}",
    "\u{fffe}",
    "é😀",
];

fn wrapper(name: &str, extra: &Value) -> Value {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{"name": "main"}]}});
    json!({
        "apiVersion": "workload.codeflare.dev/v1beta1", "kind": "AppWrapper", "metadata": {"name": name},
        "spec": {"priority": -2, "resources": {"GenericItems": [{"generictemplate": pod}, {"generictemplate": extra}]}},
    })
}

fn config_map(data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data})
}

fn migrate(folder: &Path, objects: &[Value], args: &[&str]) -> Output {
    let file = folder.join("old.json");
    std::fs::write(
        &file,
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    )
    .unwrap();
    let tests = std::env::current_exe().unwrap();
    let mut command = Command::new(tests.ancestors().nth(2).unwrap().join("examples/migrate"));
    command
        .arg(file)
        .args(args)
        .output()
        .expect("`cargo test` builds the example unless a test is picked")
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[tokio::test]
async fn strings_read_back_as_the_same_strings_here_and_in_kubectl() {
    let long = [
        "word ".repeat(40),
        "two  spaces ".repeat(20) + "end",
        format!(" {}", "a b".repeat(40)),
        "--- ".repeat(40) + "# a",
    ];
    let texts: Vec<_> = AWKWARD
        .iter()
        .copied()
        .chain(long.iter().map(String::as_str))
        .collect();
    let as_keys: Value = texts.iter().map(|text| (*text, json!(text))).collect();
    let template = config_map(
        &json!({"keys": as_keys, "list": texts, "others": [0, 420, 0.5, 1e-7, true, null, [], {}]}),
    );
    let folder = tempfile::tempdir().unwrap();
    let output = migrate(
        folder.path(),
        &[wrapper("a", &template), wrapper("b", &template)],
        &["--queue", "0644"],
    );
    assert!(output.status.success(), "{}", stderr(&output));

    let file = folder.path().join("new.yaml");
    std::fs::write(&file, &output.stdout).unwrap();
    let mut kubectl = Command::new(workload_testkit::kubectl().await.unwrap());
    kubectl.env("KUBECONFIG", folder.path().join("none"));
    let peer = kubectl
        .args(["label", "--local", "-o", "json", "a=b", "-f"])
        .arg(&file)
        .output()
        .unwrap();
    assert!(peer.status.success(), "{}", stderr(&peer));
    let theirs = serde_json::Deserializer::from_slice(&peer.stdout)
        .into_iter()
        .map(Result::unwrap);

    for read in [
        theirs.collect::<Vec<Value>>(),
        manifest::read(&file).unwrap(),
    ] {
        assert_eq!(read.len(), 2);
        for wrapper in read {
            assert_eq!(
                wrapper["metadata"]["labels"]["kueue.x-k8s.io/queue-name"],
                "0644"
            );
            assert_eq!(wrapper["spec"]["components"][1]["template"], template);
        }
    }
}

#[test]
fn warnings_go_to_stderr_and_general_ones_come_once() {
    let (folder, settings) = (tempfile::tempdir().unwrap(), config_map(&json!({})));
    let objects = [
        wrapper("a", &settings),
        settings.clone(),
        wrapper("b", &settings),
    ];
    let output = migrate(folder.path(), &objects, &["--priority-class", "-2=low"]);
    let log = stderr(&output);
    assert!(output.status.success(), "{log}");
    assert_eq!(log.matches("no queue is given").count(), 2);
    assert_eq!(log.matches("a failed pod now causes a reset").count(), 1);
    assert!(log.contains("ConfigMap settings is not a v1beta1 AppWrapper"));
    let printed = manifest::parse("stdout", &output.stdout).unwrap();
    assert_eq!(printed.len(), 2);
    assert_eq!(
        printed[1]["metadata"]["labels"],
        json!({"kueue.x-k8s.io/priority-class": "low"})
    );
}

#[test]
fn a_refusal_prints_no_yaml_and_names_the_wrapper_and_the_field() {
    let (folder, settings) = (tempfile::tempdir().unwrap(), config_map(&json!({})));
    let mut misspelt = wrapper("typo", &settings);
    misspelt["kind"] = json!("Appwrapper");
    for (objects, expected) in [
        (
            vec![wrapper("good", &settings), misspelt],
            "error: Appwrapper typo: kind",
        ),
        (
            vec![wrapper("good", &settings), wrapper("bad", &json!(null))],
            "error: AppWrapper bad: spec.resources.GenericItems[1].generictemplate",
        ),
        (vec![settings.clone()], "holds no v1beta1 AppWrapper"),
    ] {
        let output = migrate(folder.path(), &objects, &["--queue", "q"]);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(stderr(&output).contains(expected), "{}", stderr(&output));
    }
}
