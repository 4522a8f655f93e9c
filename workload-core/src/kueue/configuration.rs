//! Kueue's own `Configuration` document, as far as it bears on the jobs that others queue.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::Selector;
use serde::Deserialize;
use serde_json::Value;

use crate::kinds::KnownKind;
use crate::names::NameRule;
use crate::object::{ApiResource, Gvk, null_as_default};
use crate::{duration, manifest};

const VERSIONS: [&str; 2] = [
    "config.kueue.x-k8s.io/v1beta1",
    "config.kueue.x-k8s.io/v1beta2",
];
/// Where Kueue's ConfigMap has the document.
const FILE: &str = "controller_manager_config.yaml";

/// Listing any of these switches Kueue's pod integration on.
const THROUGH_PODS: [&str; 3] = [
    "deployment",
    "statefulset",
    "leaderworkerset.x-k8s.io/leaderworkerset",
];

/// The jobs that Kueue can queue, and that nothing takes to be queued until it does.
const RARER_JOBS: [ApiResource; 5] = [
    ApiResource::from_static("kubeflow.org/v1", "JAXJob", "jaxjobs"),
    ApiResource::from_static("kubeflow.org/v1", "PaddleJob", "paddlejobs"),
    ApiResource::from_static("kubeflow.org/v1", "XGBoostJob", "xgboostjobs"),
    ApiResource::from_static("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs"),
    ApiResource::from_static(
        "sparkoperator.k8s.io/v1beta2",
        "SparkApplication",
        "sparkapplications",
    ),
];

/// Why a document is not a configuration of Kueue.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigurationError {
    /// It is another kind of object.
    #[error(
        "expected a Configuration of config.kueue.x-k8s.io, v1beta1 or v1beta2, or a ConfigMap \
         that has one as {FILE}"
    )]
    WrongKind,
    /// The text in the ConfigMap is not YAML.
    #[error(transparent)]
    Unreadable(#[from] manifest::Error),
    /// A setting has a value that Kueue would refuse too.
    #[error("{field} is invalid: {source}")]
    #[non_exhaustive]
    Invalid {
        /// The setting's path.
        field: String,
        /// What is wrong with it.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

fn invalid<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
    field: impl Into<String>,
) -> impl FnOnce(E) -> ConfigurationError {
    |source| ConfigurationError::Invalid {
        field: field.into(),
        source: source.into(),
    }
}

/// The settings, with Kueue's defaults filled in.
#[derive(Clone, Debug)]
pub(super) struct Configuration {
    pub(super) namespace: String,
    pub(super) manage_jobs_without_queue_name: bool,
    pub(super) namespaces: Option<Selector>,
    pub(super) waits_for_pods_ready: bool,
    pub(super) label_keys_to_copy: Vec<String>,
    pub(super) delete_deactivated_after: Option<Duration>,
    frameworks: Vec<String>,
    external_frameworks: Vec<Gvk>,
}

/// Other keys are not refused, since each release of Kueue adds some.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    namespace: Option<String>,
    manage_jobs_without_queue_name: Option<bool>,
    managed_jobs_namespace_selector: Option<LabelSelector>,
    #[serde(deserialize_with = "null_as_default")]
    integrations: Integrations,
    #[serde(deserialize_with = "null_as_default")]
    feature_gates: BTreeMap<String, bool>,
    object_retention_policies: Option<RetentionPolicies>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Integrations {
    frameworks: Option<Vec<String>>,
    external_frameworks: Option<Vec<String>>,
    label_keys_to_copy: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct RetentionPolicies {
    workloads: Option<Retention>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Retention {
    after_deactivated_by_kueue: Option<String>,
}

impl Configuration {
    pub(super) fn read(document: &Value) -> Result<Self, ConfigurationError> {
        let Some(text) = document["data"][FILE].as_str() else {
            return Self::decode(document);
        };
        match &manifest::parse(FILE, text)?[..] {
            [only] => Self::decode(only),
            _ => Err(ConfigurationError::WrongKind),
        }
    }

    fn decode(json: &Value) -> Result<Self, ConfigurationError> {
        if json["kind"] != "Configuration" || !VERSIONS.iter().any(|it| json["apiVersion"] == *it) {
            return Err(ConfigurationError::WrongKind);
        }
        let document: Document = serde_path_to_error::deserialize(json)
            .map_err(|error| invalid(error.path().to_string())(error.into_inner()))?;
        let namespace = document.namespace.as_deref().unwrap_or("kueue-system");
        (NameRule::DnsLabel.check(namespace)).map_err(invalid("namespace"))?;
        let namespaces = (document.managed_jobs_namespace_selector).map(Selector::try_from);
        let namespaces = namespaces.transpose();
        let retention = (document.object_retention_policies)
            .and_then(|policies| policies.workloads?.after_deactivated_by_kueue);
        let integrations = document.integrations;
        let external = integrations.external_frameworks.iter().flatten();
        Ok(Self {
            namespace: namespace.to_owned(),
            manage_jobs_without_queue_name: document.manage_jobs_without_queue_name == Some(true),
            namespaces: namespaces.map_err(invalid("managedJobsNamespaceSelector"))?,
            // Since v0.19, leaving `waitForPodsReady` out no longer turns it off.
            waits_for_pods_ready: document.feature_gates.get("DisableWaitForPodsReady")
                != Some(&true),
            delete_deactivated_after: retention.as_deref().map(delay).transpose()?,
            external_frameworks: external.map(|name| kind(name)).collect::<Result<_, _>>()?,
            label_keys_to_copy: integrations.label_keys_to_copy.unwrap_or_default(),
            frameworks: (integrations.frameworks.filter(|names| !names.is_empty()))
                .unwrap_or_else(|| vec!["batch/job".to_owned()]),
        })
    }

    /// The entry of `integrations.frameworks` through which Kueue itself queues this kind.
    pub(super) fn framework_for(&self, gvk: &Gvk) -> Option<&str> {
        let name = match gvk.group() {
            "" | "apps" => gvk.kind().to_lowercase(),
            group => format!("{group}/{}", gvk.kind().to_lowercase()),
        };
        let covers =
            |listed: &&str| *listed == name || (name == "pod" && THROUGH_PODS.contains(listed));
        self.frameworks.iter().map(String::as_str).find(covers)
    }

    /// Whether `integrations.externalFrameworks` has any version of this kind.
    pub(super) fn is_external(&self, gvk: &Gvk) -> bool {
        let mut listed = self.external_frameworks.iter();
        listed.any(|listed| (listed.group(), listed.kind()) == (gvk.group(), gvk.kind()))
    }

    /// The kinds that are queued according to this document, beyond the usual ones. It gives no
    /// plurals, so that of an unknown kind is a guess.
    pub(super) fn queued_owners(&self) -> impl Iterator<Item = ApiResource> {
        let own = RARER_JOBS.into_iter();
        let own = own.filter(|jobs| self.framework_for(jobs.gvk()).is_some());
        own.chain(self.external_frameworks.iter().map(|gvk| {
            KnownKind::find(gvk).map_or_else(
                || kube_core::ApiResource::from_gvk(&gvk.clone().into()).into(),
                |known| known.resource().clone(),
            )
        }))
    }
}

fn kind(name: &str) -> Result<Gvk, ConfigurationError> {
    match name.splitn(3, '.').collect::<Vec<_>>()[..] {
        [kind, version, ""] => Some((version.to_owned(), kind)),
        [kind, version, group] => Some((format!("{group}/{version}"), kind)),
        _ => None,
    }
    .filter(|(_, kind)| NameRule::DnsLabel.accepts(&kind.to_lowercase()))
    .map(|(api_version, kind)| Gvk::new(api_version, kind))
    .ok_or_else(|| format!("write {name:?} as Kind.version.group"))
    .map_err(invalid("integrations.externalFrameworks"))
}

fn delay(text: &str) -> Result<Duration, ConfigurationError> {
    const FIELD: &str = "objectRetentionPolicies.workloads.afterDeactivatedByKueue";
    let delay = duration::parse(text).map_err(invalid(FIELD))?;
    Duration::try_from(delay).map_err(|_| invalid(FIELD)("it is negative"))
}
