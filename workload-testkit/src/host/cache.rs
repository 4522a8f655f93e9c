use std::{
    env,
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{self, Path, PathBuf},
    time::Duration,
};

use tokio::time::sleep;

use super::Sandbox;
use crate::{Error, Result};

/// The per-user folder of downloaded and built programs.
pub(crate) struct Cache(pub(super) PathBuf);

/// What [`Cache::entry`] found.
pub(crate) enum Entry {
    Present(PathBuf),
    Vacant(Vacancy),
}

/// The sole right to fill one entry. Dropping it leaves no trace of the attempt.
pub(crate) struct Vacancy {
    pub(crate) sandbox: Sandbox,
    destination: PathBuf,
    _lock: File,
}

impl Cache {
    pub(crate) fn of_user() -> Result<Self> {
        let per_user = || {
            let base = path_from_env("XDG_CACHE_HOME")
                .or_else(|| Some(env::home_dir()?.join(".cache")))?;
            Some(base.join("workload-testkit"))
        };
        let root = path_from_env("WORKLOAD_TESTKIT_CACHE").or_else(per_user);
        root.map(Self).ok_or_else(|| Error::Missing {
            what: "a home folder".to_owned(),
            fix: "set WORKLOAD_TESTKIT_CACHE to a folder for the control plane's programs",
        })
    }

    /// Looks `name` up, waiting for any other thread or process that is filling it.
    pub(crate) async fn entry(&self, name: &str) -> Result<Entry> {
        let destination = self.0.join(name);
        if destination.is_dir() {
            return Ok(Entry::Present(destination));
        }
        fs::create_dir_all(&self.0).map_err(Error::io("create", &self.0))?;
        let lock = acquire(&self.0.join(format!("{name}.lock"))).await?;
        if destination.is_dir() {
            return Ok(Entry::Present(destination));
        }
        Ok(Entry::Vacant(Vacancy {
            sandbox: Sandbox::new(&self.0)?,
            destination,
            _lock: lock,
        }))
    }
}

impl Vacancy {
    /// Where to put the entry's files.
    pub(crate) fn staging(&self) -> PathBuf {
        self.sandbox.dir().join("staging")
    }

    /// Publishes the staged files in one step, so that readers need no lock.
    pub(crate) fn commit(self) -> Result<PathBuf> {
        fs::rename(self.staging(), &self.destination)
            .map_err(Error::io("create", &self.destination))?;
        Ok(self.destination)
    }
}

async fn acquire(path: &Path) -> Result<File> {
    let file = File::create(path).map_err(Error::io("create", path))?;
    let mut announced = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(Error::io("lock", path)(error)),
            Err(TryLockError::WouldBlock) if announced => sleep(Duration::from_millis(100)).await,
            Err(TryLockError::WouldBlock) => {
                announce(&format!("waiting for the holder of {}", path.display()));
                announced = true;
            }
        }
    }
}

/// An absolute path, since servers run in another folder. An empty variable counts as unset.
pub(crate) fn path_from_env(name: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(name)?).ok()
}

/// Explains a long wait. Unlike `eprintln!`, this is not held back by the test harness.
pub(crate) fn announce(message: &str) {
    let _ = writeln!(io::stderr(), "workload-testkit: {message}");
}
