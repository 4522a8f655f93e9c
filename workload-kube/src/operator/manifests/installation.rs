use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ResourceRequirements;
use serde_json::{Value, json};
use workload_core::names::NameRule;

use crate::operator::OperatorError;

/// Where and how an operator runs, for [`Operator::manifests`](crate::operator::Operator::manifests).
#[derive(Clone, Debug)]
#[must_use]
pub struct Installation {
    pub(super) namespace: String,
    pub(super) name: String,
    /// `None` until one is named.
    pub(super) webhooks: Option<Target>,
    pub(super) ca_bundle: Option<ByteString>,
    pub(super) image: Option<String>,
    pub(super) args: Vec<Argument>,
    pub(super) resources: Option<ResourceRequirements>,
    pub(super) kueue_account: String,
    pub(super) is_multikueue_worker: bool,
    pub(super) only: Option<Part>,
}

#[derive(Clone, Debug)]
pub(super) enum Target {
    Service { name: String, port: u16 },
    Url(String),
}

#[derive(Clone, Debug)]
pub(super) enum Argument {
    Text(String),
    File { flag: String, contents: String },
}

/// One step of an installation. They are listed in the order in which it is safe to apply them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// The service account, the roles and their bindings.
    Rbac,
    /// cert-manager's Issuers and Certificates for the webhooks.
    Certificate,
    /// The Deployment, with its Service, its disruption budget and the ConfigMap of its files.
    Workload,
    /// The webhook configurations.
    Webhooks,
}

impl Installation {
    /// An operator in `namespace`. The generated objects are called `name`, and webhooks are
    /// reached through port 443 of the Service of that name.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            webhooks: None,
            ca_bundle: None,
            image: None,
            args: Vec::new(),
            resources: None,
            kueue_account: "kueue-controller-manager".to_owned(),
            is_multikueue_worker: false,
            only: None,
        }
    }

    /// Reaches the webhooks through this Service of the operator's namespace.
    pub fn webhook_service(mut self, name: impl Into<String>, port: u16) -> Self {
        let name = name.into();
        self.webhooks = Some(Target::Service { name, port });
        self
    }

    /// Reaches the webhooks under a URL such as `https://127.0.0.1:9443`.
    pub fn webhook_url(mut self, base: impl Into<String>) -> Self {
        self.webhooks = Some(Target::Url(base.into()));
        self
    }

    /// The authority, as PEM, that signed the serving certificate. Leave it out if something else,
    /// such as cert-manager, injects it.
    ///
    /// With an [`image`](Self::image), the key pair is then yours to put in the Secret `NAME-tls`.
    pub fn ca_bundle(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.ca_bundle = Some(ByteString(pem.into()));
        self
    }

    /// Also generates what runs two replicas of this image, whose entry point is the operator. That
    /// needs leader election and a health address.
    pub fn image(mut self, image: impl Into<String>) -> Self {
        self.image = Some(image.into());
        self
    }

    /// Adds arguments for the image's entry point.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let texts = args.into_iter().map(|text| Argument::Text(text.into()));
        self.args.extend(texts);
        self
    }

    /// Adds the argument `FLAG=PATH`, and gives the container a file with these contents at that path.
    pub fn file_arg(mut self, flag: impl Into<String>, contents: impl Into<String>) -> Self {
        let (flag, contents) = (flag.into(), contents.into());
        self.args.push(Argument::File { flag, contents });
        self
    }

    /// The container's resources. By default it requests 100m CPU and 256Mi, and may use 2Gi.
    pub fn resources(mut self, resources: ResourceRequirements) -> Self {
        self.resources = Some(resources);
        self
    }

    /// The name of Kueue's service account, if not `kueue-controller-manager`. It is given the right
    /// to read the kinds that its configuration lists as `externalFrameworks`, and on a
    /// [MultiKueue manager](workload_core::kueue::Options::multikueue_manager) to report on the jobs
    /// that it dispatches.
    pub fn kueue_account(mut self, name: impl Into<String>) -> Self {
        self.kueue_account = name.into();
        self
    }

    /// For a worker cluster of MultiKueue: also generates the service account `NAME-multikueue`, with
    /// which a manager's Kueue runs those of the operator's kinds here that it can dispatch.
    pub fn multikueue_worker(mut self) -> Self {
        self.is_multikueue_worker = true;
        self
    }

    /// Generates one part instead of all.
    pub fn only(mut self, part: Part) -> Self {
        self.only = Some(part);
        self
    }

    pub(super) fn check(&self) -> Result<(), OperatorError> {
        for (setting, rule, text) in [
            ("namespace", NameRule::DnsLabel, &*self.namespace),
            ("name", NameRule::DnsLabel, &self.name),
            ("Service", NameRule::DnsLabel, self.service().0),
            (
                "account of Kueue",
                NameRule::DnsSubdomain,
                &self.kueue_account,
            ),
        ] {
            let invalid = OperatorError::invalid(format!("the {setting} of the installation"));
            rule.check(text).map_err(invalid)?;
        }
        Ok(())
    }

    /// The Service's name, and its port for the webhooks.
    pub(super) fn service(&self) -> (&str, u16) {
        match &self.webhooks {
            Some(Target::Service { name, port }) => (name, *port),
            _ => (&self.name, 443),
        }
    }

    /// The Secret that holds the serving certificate.
    pub(super) fn secret(&self) -> String {
        format!("{}-tls", self.name)
    }

    pub(super) fn uses_cert_manager(&self) -> bool {
        self.image.is_some() && self.ca_bundle.is_none()
    }

    /// The labels of the operator's pods.
    pub(super) fn labels(&self) -> Value {
        json!({NAME_LABEL: self.name})
    }

    /// An object of the operator's namespace.
    pub(super) fn object(&self, api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
        let metadata = json!({"namespace": self.namespace, "name": name, "labels": self.labels()});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    }
}

pub(super) const NAME_LABEL: &str = "app.kubernetes.io/name";
