//! Programs and manifests that Go fetches and builds from a pinned module, once for each user.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Cache, Entry, Process, Sandbox, announce, write_file};
use crate::{Error, Result};

/// Another project's controller, and the module of ours that pins it with all its dependencies.
pub(crate) struct GoProgram {
    /// Names the program, its log and its user.
    pub(crate) name: &'static str,
    /// The project's module, which holds its manifests.
    pub(crate) module: &'static str,
    /// The package to build.
    pub(crate) package: &'static str,
    /// The names and contents of `go.mod`, `go.sum` and any source files.
    pub(crate) files: &'static [(&'static str, &'static str)],
    /// The project's folder of CRDs.
    pub(crate) crds: &'static str,
    /// The project's file of webhook configurations.
    pub(crate) webhooks: Option<&'static str>,
    /// What to do if Go is not installed.
    pub(crate) without_go: &'static str,
}

/// A project's own CRDs and webhook configurations.
#[derive(Deserialize, Serialize)]
pub(crate) struct Manifests {
    pub(crate) crds: Vec<Value>,
    pub(crate) webhooks: Vec<Value>,
}

impl GoProgram {
    /// The path of the program, which is built on first use.
    pub(crate) async fn build(&self) -> Result<PathBuf> {
        let dir = match self.cache_entry("program").await? {
            Entry::Present(dir) => dir,
            Entry::Vacant(vacancy) => {
                let name = self.name;
                announce(&format!("building {name} with Go, once; it takes minutes"));
                let output = vacancy.staging().join(name);
                let args = [
                    "build".as_ref(),
                    "-o".as_ref(),
                    output.as_os_str(),
                    self.package.as_ref(),
                ];
                self.go(&vacancy.sandbox, &args).await?;
                vacancy.commit()?
            }
        };
        Ok(dir.join(self.name))
    }

    pub(crate) async fn manifests(&self) -> Result<Manifests> {
        // Kept as JSON, which an unoptimised build reads many times faster than YAML.
        let dir = match self.cache_entry("manifests").await? {
            Entry::Present(dir) => dir,
            Entry::Vacant(vacancy) => {
                let manifests = self.manifests_in(&self.source(&vacancy.sandbox).await?)?;
                let json = serde_json::to_vec(&manifests);
                let json = json.map_err(|e| Error::invalid(self.module, e))?;
                write_file(&vacancy.staging().join("manifests.json"), json)?;
                vacancy.commit()?
            }
        };
        let path = dir.join("manifests.json");
        let json = fs::read(&path).map_err(Error::io("read", &path))?;
        serde_json::from_slice(&json).map_err(|e| Error::invalid(path.display(), e))
    }

    /// The manifests in a copy of the project's source.
    pub(crate) fn manifests_in(&self, source: &Path) -> Result<Manifests> {
        let read = |path: &Path| {
            workload_core::manifest::read(path).map_err(|e| Error::invalid(self.module, e))
        };
        let folder = source.join(self.crds);
        let mut crds = Vec::new();
        for file in fs::read_dir(&folder).map_err(Error::io("read", &folder))? {
            let file = file.map_err(Error::io("read", &folder))?;
            if file.file_name() != "kustomization.yaml" {
                crds.extend(read(&file.path())?);
            }
        }
        let webhooks = match self.webhooks {
            Some(file) => read(&source.join(file))?,
            None => Vec::new(),
        };
        Ok(Manifests { crds, webhooks })
    }

    /// Its name changes with the pinned files, so that an upgrade never meets an older build.
    async fn cache_entry(&self, part: &str) -> Result<Entry> {
        let mut digest = Sha256::new();
        for (_, contents) in self.files {
            digest.update(contents);
        }
        let digest = hex::encode(digest.finalize());
        let name = format!("{}-{part}-{digest:.12}", self.name);
        Cache::of_user()?.entry(&name).await
    }

    async fn source(&self, sandbox: &Sandbox) -> Result<PathBuf> {
        announce(&format!("fetching the manifests of {} with Go", self.name));
        let download = ["mod", "download", self.module];
        self.go(sandbox, &download.map(OsStr::new)).await?;
        let locate = ["list", "-m", "-f", "{{.Dir}}", self.module];
        let log = self.go(sandbox, &locate.map(OsStr::new)).await?;
        let dir = log.lines().last().map(PathBuf::from);
        dir.ok_or_else(|| Error::invalid(self.module, "Go names no folder for it"))
    }

    /// Runs Go in the pinning module, and returns what it printed.
    async fn go(&self, sandbox: &Sandbox, args: &[&OsStr]) -> Result<String> {
        let module = sandbox.dir().join("module");
        for (name, contents) in self.files {
            write_file(&module.join(name), contents)?;
        }
        let mut command = Command::new("go");
        command
            .args(args)
            .current_dir(module)
            .env("GOWORK", "off")
            .env("GOTMPDIR", sandbox.dir());
        let process = Process::spawn(sandbox, "go", command).map_err(|error| match error {
            Error::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => {
                Error::Missing {
                    what: "the program `go`".to_owned(),
                    fix: self.without_go,
                }
            }
            other => other,
        })?;
        match process.exited().await {
            status if status.success() => Ok(process.log()),
            status => Err(process.failure(format!("ended with {status}"))),
        }
    }
}
