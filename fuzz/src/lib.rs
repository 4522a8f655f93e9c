//! What must hold for any input to each parser. A broken rule is a panic, as libFuzzer needs.

use serde_json::{Value, json};
use workload_core::kueue::{GenericJob, JobDescription, JobKind, PodSetInfo};
use workload_core::path::FieldPath;
use workload_core::resources::Quantity;
use workload_core::session::TemplateVars;
use workload_core::{duration, manifest};

/// Checks one input, and returns whether the parser accepted it.
pub type Check = fn(&str) -> bool;

/// The parsers, by the name of their folder of seeds.
pub const PARSERS: [(&str, Check); 5] = [
    ("quantity", quantity),
    ("duration", duration),
    ("path", path),
    ("template", template),
    ("declaration", declaration),
];

fn quantity(text: &str) -> bool {
    let Ok(amount) = text.parse::<Quantity>() else {
        return false;
    };
    assert_eq!(amount.to_string().parse(), Ok(amount));
    assert_eq!(amount.to_decimal().to_string().parse(), Ok(amount));
    assert_eq!(amount.checked_add(amount), amount.checked_mul(2));
    assert_eq!(amount.checked_sub(amount), Some(Quantity::ZERO));
    assert_eq!(amount.round_up_to_millis().to_millis(), amount.to_millis());
    assert_eq!(amount.round_up_to_units().to_units(), amount.to_units());
    true
}

fn duration(text: &str) -> bool {
    let Ok(span) = duration::parse(text) else {
        return false;
    };
    assert_eq!(duration::parse(&duration::format(span)), Ok(span));
    true
}

fn path(text: &str) -> bool {
    let Ok(path) = text.parse::<FieldPath>() else {
        return false;
    };
    assert_eq!(path.to_string().parse().as_ref(), Ok(&path));
    let object = json!({"a": [{"b": 1, "c": null}, [2], "x"], "b": {"0": {"a": true}, "1": []}});
    for found in path.expand(&object).into_iter().flatten() {
        let mut copy = object.clone();
        assert_eq!(
            found.entry(&mut copy).ok().as_deref(),
            found.get(&object).ok()
        );
        assert!(found.get(&object).is_ok() && copy == object);
    }
    true
}

fn template(text: &str) -> bool {
    let render = |text: &str| TemplateVars::default().render("fuzz", text).ok();
    let escaped = text.replace('{', "{{\"{\"}}");
    assert_eq!(render(&escaped).as_deref(), Some(text));
    // With empty variables, no action is shorter than its value.
    render(text)
        .inspect(|output| assert!(output.len() <= text.len()))
        .is_some()
}

/// The input is a description, and then jobs to read through it.
fn declaration(text: &str) -> bool {
    let documents = manifest::parse("fuzz", text).unwrap_or_default();
    let Some((description, jobs)) = documents.split_first() else {
        return false;
    };
    let Ok(description) = JobDescription::from_json(description) else {
        return false;
    };
    let kind = JobKind::declared(description);
    for job in jobs.iter().filter_map(|job| kind.decode(job).ok()) {
        start_and_stop(job);
    }
    true
}

fn start_and_stop(mut job: impl GenericJob) {
    drop((
        job.is_active(),
        job.pods_ready(),
        job.finished(),
        job.validate(None),
    ));
    job.suspend();
    assert!(job.is_suspended());
    let Ok(sets) = job.pod_sets() else { return };
    for set in &sets {
        drop(set.requests_per_pod());
    }
    let Ok(original) = sets
        .iter()
        .map(PodSetInfo::of)
        .collect::<Result<Vec<_>, _>>()
    else {
        return;
    };
    let mut granted = original.clone();
    for info in &mut granted {
        info.node_selector.insert("pool".to_owned(), "a".to_owned());
    }
    let before: Value = json!(job);
    if job.run(&granted).is_ok() {
        assert!(!job.is_suspended());
        drop(job.restore(&original));
    } else {
        assert_eq!(json!(job), before);
    }
}

#[test]
fn every_seed_keeps_the_rules() {
    for (name, check) in PARSERS {
        let folder = format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
        let seeds = std::fs::read_dir(folder).unwrap();
        let seeds = seeds.map(|seed| std::fs::read(seed.unwrap().path()).unwrap());
        let accepted = seeds.filter(|seed| check(&String::from_utf8_lossy(seed)));
        assert!(accepted.count() > 0, "no seed gets past the {name} parser");
    }
}
