//! The controllers that the kit can build.

use serde_json::Value;

use crate::{Result, host::GoProgram};

/// Another project's controller, with its default configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Controller {
    /// AppWrapper v1.2.1, with its webhooks. Its user is `appwrapper`.
    AppWrapper,
    /// JobSet v0.12.0, with its webhooks for JobSet objects but not those for exclusive placement
    /// of pods. Its user is `jobset`.
    JobSet,
    /// KubeRay v1.5.1, for RayCluster, RayJob and RayService. Its user is `kuberay`.
    KubeRay,
    /// KubeRay v1.6.2, which can suspend a RayService. It cannot share a control plane with v1.5.1.
    KubeRayV1_6,
    /// LeaderWorkerSet v0.10.0, with its webhooks. Its user is `lws`.
    LeaderWorkerSet,
    /// Kubeflow's training operator v1.9.3, for the kinds of `kubeflow.org/v1`, without its
    /// validating webhooks. Its user is `training-operator`.
    TrainingOperator,
}

macro_rules! files {
    ($folder:literal: $($file:literal),+) => {
        &[$(($file, include_str!(concat!("modules/", $folder, "/", $file)))),+]
    };
}

impl Controller {
    /// The project's own CRDs. Give them to [`crds`](crate::ControlPlaneBuilder::crds), so that the
    /// garbage collector knows the kinds from the start.
    ///
    /// # Errors
    ///
    /// If Go is missing, or cannot fetch the module.
    pub async fn crds(self) -> Result<Vec<Value>> {
        Ok(self.program().manifests().await?.crds)
    }

    pub(super) fn program(self) -> GoProgram {
        let without_go = "install Go";
        match self {
            Self::AppWrapper => GoProgram {
                name: "appwrapper",
                module: "github.com/project-codeflare/appwrapper",
                package: ".",
                files: files!("appwrapper": "go.mod", "go.sum", "main.go"),
                crds: "config/crd/bases",
                webhooks: Some("config/webhook/manifests.yaml"),
                without_go,
            },
            Self::JobSet => GoProgram {
                name: "jobset",
                module: "sigs.k8s.io/jobset",
                package: "sigs.k8s.io/jobset",
                files: files!("jobset": "go.mod", "go.sum"),
                crds: "config/components/crd/bases",
                webhooks: Some("config/components/webhook/manifests.yaml"),
                without_go,
            },
            Self::KubeRay => GoProgram {
                name: "kuberay",
                module: "github.com/ray-project/kuberay/ray-operator",
                package: ".",
                files: files!("kuberay": "go.mod", "go.sum", "main.go"),
                crds: "config/crd/bases",
                webhooks: None,
                without_go,
            },
            Self::KubeRayV1_6 => GoProgram {
                files: &[
                    ("go.mod", include_str!("modules/kuberay-v1.6/go.mod")),
                    ("go.sum", include_str!("modules/kuberay-v1.6/go.sum")),
                    ("main.go", include_str!("modules/kuberay/main.go")),
                ],
                ..Self::KubeRay.program()
            },
            Self::LeaderWorkerSet => GoProgram {
                name: "lws",
                module: "sigs.k8s.io/lws",
                package: "sigs.k8s.io/lws/cmd",
                files: files!("lws": "go.mod", "go.sum"),
                crds: "config/crd/bases",
                webhooks: Some("config/webhook/manifests.yaml"),
                without_go,
            },
            Self::TrainingOperator => GoProgram {
                name: "training-operator",
                module: "github.com/kubeflow/training-operator",
                package: ".",
                files: files!("training-operator": "go.mod", "go.sum", "main.go"),
                crds: "manifests/base/crds",
                webhooks: None,
                without_go,
            },
        }
    }
}
