//! Where the manager and its manifests come from.

use std::{env, fmt, path::PathBuf};

use crate::{
    Error, Result,
    host::{GoProgram, Manifests, path_from_env},
};

const VARIABLE: &str = "KUEUE_VERSION";

/// A release of Kueue that the kit can build. It displays as its version, such as `v0.19.2`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Release {
    /// v0.17.0, the oldest that is supported.
    V0_17,
    /// v0.19.2.
    #[default]
    V0_19,
}

impl Release {
    /// The one that `KUEUE_VERSION` names, or else the default.
    pub(super) fn from_env() -> Result<Self> {
        let Some(wanted) = env::var_os(VARIABLE).filter(|value| !value.is_empty()) else {
            return Ok(Self::default());
        };
        let (old, new) = (Self::V0_17, Self::V0_19);
        let mut known = [old, new].into_iter();
        known
            .find(|known| wanted == *known.to_string())
            .ok_or_else(|| {
                let problem = format!("{} is neither {old} nor {new}", wanted.display());
                Error::invalid(VARIABLE, problem)
            })
    }

    fn program(self) -> GoProgram {
        GoProgram {
            name: "kueue",
            module: "sigs.k8s.io/kueue",
            package: "sigs.k8s.io/kueue/cmd/kueue",
            files: match self {
                Self::V0_17 => &[
                    ("go.mod", include_str!("modules/v0.17/go.mod")),
                    ("go.sum", include_str!("modules/v0.17/go.sum")),
                ],
                Self::V0_19 => &[
                    ("go.mod", include_str!("modules/v0.19/go.mod")),
                    ("go.sum", include_str!("modules/v0.19/go.sum")),
                ],
            },
            crds: "config/components/crd/bases",
            webhooks: Some("config/components/webhook/manifests.yaml"),
            without_go: "install Go, or set KUEUE_BIN to a Kueue manager and KUEUE_SOURCE to its source",
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::V0_17 => "v0.17.0",
            Self::V0_19 => "v0.19.2",
        })
    }
}

/// A manager and its manifests.
pub(super) struct Distribution {
    pub(super) release: Release,
    pub(super) manager: PathBuf,
    pub(super) manifests: Manifests,
}

impl Distribution {
    /// The environment has a say only where the test has `chosen` no release.
    pub(super) async fn load(chosen: Option<Release>) -> Result<Self> {
        let release = chosen.map_or_else(Release::from_env, Ok)?;
        let given = |variable| path_from_env(variable).filter(|_| chosen.is_none());
        let program = release.program();
        Ok(Self {
            release,
            manager: match given("KUEUE_BIN") {
                Some(path) => path,
                None => program.build().await?,
            },
            manifests: match given("KUEUE_SOURCE") {
                Some(source) => program.manifests_in(&source)?,
                None => program.manifests().await?,
            },
        })
    }
}
