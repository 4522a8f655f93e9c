//! The names and labels of a workload's claims, download Job and ConfigMap.

use serde_json::{Value, json};

use crate::api::{KaiwoWorkload, StorageSpec};
use crate::labels::{self, Labels};

/// The volumes of the two claims. Each is also the suffix of its claim's name.
pub(super) const DATA: &str = "data";
pub(super) const HUGGING_FACE: &str = "hf";

pub(crate) fn claims(workload: &str, storage: &StorageSpec) -> Vec<String> {
    let data = storage.sized_data().map(|_| DATA);
    let volumes = data
        .into_iter()
        .chain(storage.sized_hugging_face().map(|_| HUGGING_FACE));
    volumes.map(|volume| claim(workload, volume)).collect()
}

pub(super) fn claim(workload: &str, volume: &str) -> String {
    labels::clean(&format!("{workload}-{volume}"))
}

/// The name of both the Job and its ConfigMap.
pub(crate) fn download(workload: &str) -> String {
    format!("{workload}-download")
}

/// Only Kaiwo's own labels: one of the user's could put the download Job in a queue.
pub(super) fn metadata(workload: &dyn KaiwoWorkload, name: &str, type_label: &str) -> Value {
    let mut labels = Labels::new();
    labels::stamp(&mut labels, workload);
    labels.retain(|key, _| key.starts_with("kaiwo.silogen.ai/"));
    labels.insert(labels::TYPE.to_owned(), type_label.to_owned());
    json!({"name": name, "namespace": workload.object_meta().namespace, "labels": labels})
}
