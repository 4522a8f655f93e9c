//! Where the manager and its manifests come from.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    Error, Result,
    host::{Cache, Entry, Process, Sandbox, announce, path_from_env, write_file},
};

const MODULE: &str = "sigs.k8s.io/kueue";
const GO_MOD: &str = include_str!("tool/go.mod");
const GO_SUM: &str = include_str!("tool/go.sum");

/// Kueue's own CRDs and webhook configurations.
#[derive(Deserialize, Serialize)]
pub(super) struct Manifests {
    pub(super) crds: Vec<Value>,
    pub(super) webhooks: Vec<Value>,
}

/// The path of the manager, which is built on first use.
pub(super) async fn manager() -> Result<PathBuf> {
    if let Some(path) = path_from_env("KUEUE_BIN") {
        return Ok(path);
    }
    let dir = match Cache::of_user()?.entry(&entry_name("manager")).await? {
        Entry::Present(dir) => dir,
        Entry::Vacant(vacancy) => {
            announce("building Kueue with Go, once; this takes minutes");
            let (output, package) = (
                vacancy.staging().join("kueue"),
                format!("{MODULE}/cmd/kueue"),
            );
            let args = [
                "build".as_ref(),
                "-o".as_ref(),
                output.as_os_str(),
                package.as_ref(),
            ];
            go(&vacancy.sandbox, &args).await?;
            vacancy.commit()?
        }
    };
    Ok(dir.join("kueue"))
}

impl Manifests {
    pub(super) async fn load() -> Result<Self> {
        if let Some(source) = path_from_env("KUEUE_SOURCE") {
            return Self::read(&source);
        }
        // Kept as JSON, which an unoptimised build reads many times faster than YAML.
        let dir = match Cache::of_user()?.entry(&entry_name("manifests")).await? {
            Entry::Present(dir) => dir,
            Entry::Vacant(vacancy) => {
                let manifests = Self::read(&module_dir(&vacancy.sandbox).await?)?;
                let json = serde_json::to_vec(&manifests).map_err(|e| Error::invalid(MODULE, e))?;
                write_file(&vacancy.staging().join("manifests.json"), json)?;
                vacancy.commit()?
            }
        };
        let path = dir.join("manifests.json");
        let json = fs::read(&path).map_err(Error::io("read", &path))?;
        serde_json::from_slice(&json).map_err(|e| Error::invalid(path.display(), e))
    }

    fn read(source: &Path) -> Result<Self> {
        let bases = source.join("config/components/crd/bases");
        let mut crds = Vec::new();
        for file in fs::read_dir(&bases).map_err(Error::io("read", &bases))? {
            crds.extend(documents(&file.map_err(Error::io("read", &bases))?.path())?);
        }
        let webhooks = documents(&source.join("config/components/webhook/manifests.yaml"))?;
        Ok(Self { crds, webhooks })
    }
}

fn documents(path: &Path) -> Result<Vec<Value>> {
    workload_core::manifest::read(path).map_err(|e| Error::invalid("Kueue's source", e))
}

/// Changes with the pinned versions, so that an upgrade never meets an older build.
fn entry_name(part: &str) -> String {
    let digest = hex::encode(Sha256::digest(GO_MOD));
    format!("kueue-{part}-{digest:.12}")
}

async fn module_dir(sandbox: &Sandbox) -> Result<PathBuf> {
    announce("fetching Kueue's manifests with Go");
    go(sandbox, &["mod", "download", MODULE].map(OsStr::new)).await?;
    let log = go(
        sandbox,
        &["list", "-m", "-f", "{{.Dir}}", MODULE].map(OsStr::new),
    )
    .await?;
    Ok(log.lines().last().unwrap_or_default().into())
}

/// Runs Go in the pinned tool module, and returns what it printed.
async fn go(sandbox: &Sandbox, args: &[&OsStr]) -> Result<String> {
    let module = sandbox.dir().join("tool");
    write_file(&module.join("go.mod"), GO_MOD)?;
    write_file(&module.join("go.sum"), GO_SUM)?;
    let mut command = Command::new("go");
    command
        .args(args)
        .current_dir(module)
        .env("GOWORK", "off")
        .env("GOTMPDIR", sandbox.dir());
    let process = Process::spawn(sandbox, "go", command).map_err(|error| match error {
        Error::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => Error::Missing {
            what: "the program `go`".to_owned(),
            cure: "install Go, or set KUEUE_BIN to a Kueue manager and KUEUE_SOURCE to its source",
        },
        other => other,
    })?;
    match process.exited().await {
        status if status.success() => Ok(process.log()),
        status => Err(process.failure(format!("ended with {status}"))),
    }
}
