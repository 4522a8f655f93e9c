use proptest::prelude::*;
use workload_core::session::{Error, GenericRuntime, Runtime, TemplateVars};

use crate::support::{assert_says, plain};

fn render(text: &str) -> Result<String, Error> {
    let mut vars = TemplateVars::default();
    vars.session_name = "{{s}}".into();
    vars.render("m.yaml", text)
}

#[test]
fn the_supported_actions_render_as_in_go() {
    for (text, expected) in [
        ("a{{.SessionName}}b{{ .RunID }}c}}", "a{{s}}bc}}"),
        ("a \n\t{{- .RunID -}}\r\n b", "ab"),
        ("a {{\n.RunID\n}} b", "a  b"),
        ("a {{/* }} */}} b {{- /* c */ -}} d", "a  bd"),
        (r#"{{ "}}\"\n\x41\101\u00e9" }}{{`\n"`}}"#, "}}\"\nAAé\\n\""),
        (r#"{{ " " }}{{- "" }}"#, " "),
    ] {
        assert_eq!(render(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn every_other_action_is_an_error_with_its_line() {
    for action in [
        "{{ if .RunID }}",
        "{{ .RunID | quote }}",
        "{{ .RunID.X }}",
        "{{ . }}",
        "{{}}",
        "{{ 3 }}",
        "{{ .runID }}",
        "{{ .RunID ",
        "{{ \"a }}",
        "{{ `a }}",
        "{{/* a }}",
        "{{-.RunID}}",
        "{{ .RunID-}}",
        "{{ /* a */ }}",
        r#"{{ "\q" }}"#,
        r#"{{ "\xff" }}"#,
        "{{",
    ] {
        assert_says(
            render(&format!("a\n{{{{/*\n*/}}}}\nb: {action}\n")),
            &["m.yaml, line 4:"],
        );
    }
}

#[test]
fn an_unquoted_run_id_of_digits_is_reported() {
    let session = plain().labels([("okdev.io/run-id", "12345678")]);
    let text = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\n  labels:\n    run: {{ .RunID }}";
    assert_says(
        GenericRuntime::from_text(session, text).workload_name(),
        &["\"run\"", "quotes"],
    );
}

proptest! {
    #![proptest_config(crate::pods::seeded())]

    #[test]
    fn any_text_can_be_quoted_and_none_panics(text in r#"(\{\{|\}\}|[-"\\ .é/*xU7f\n]|\.RunID){0,12}"#) {
        let _ = render(&text);
        prop_assert_eq!(render(&format!("{{{{`{text}`}}}}")).unwrap(), text);
    }
}
