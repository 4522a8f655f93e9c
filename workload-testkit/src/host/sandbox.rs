use std::{
    io,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use crate::{Error, Result};

/// Leads the process group of everything started here, and kills it when its input closes.
const WATCHDOG: &str = "read -r _; kill -s KILL 0";
/// Reads the watchdog's output from outside that group, so it wakes once the kill is sent. It tries
/// again because a dying process may still add a file.
const JANITOR: &str = r#"read -r _; for _ in 1 2 3 4 5; do rm -rf -- "$1" && exit; sleep 1; done"#;

/// A private folder and a process group that both end with this value, or with this process.
///
/// The kernel closes the watchdog's pipe however we die, SIGKILL included. A child joins the group
/// before it lets go of its copy of that pipe, so none can slip through.
pub(crate) struct Sandbox {
    dir: PathBuf,
    watchdog: Child,
    janitor: Child,
}

impl Sandbox {
    pub(crate) fn new(parent: &Path) -> Result<Self> {
        let shell_failed = || Error::io("start", Path::new("sh"));
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let dir = builder
            .prefix("workload-testkit-")
            .tempdir_in(parent)
            .map_err(Error::io("create a folder in", parent))?;
        let (from_watchdog, to_janitor) = io::pipe().map_err(shell_failed())?;
        let janitor = shell(JANITOR)
            .arg(dir.path())
            .stdin(from_watchdog)
            .spawn()
            .map_err(shell_failed())?;
        let watchdog = shell(WATCHDOG)
            .stdin(Stdio::piped())
            .stdout(to_janitor)
            .spawn()
            .map_err(shell_failed())?;
        Ok(Self {
            dir: dir.keep(),
            watchdog,
            janitor,
        })
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        join_group(command, self.watchdog.id());
        command.stdin(Stdio::null()).spawn()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the child's input first.
        let _ = self.watchdog.wait();
        let _ = self.janitor.wait();
    }
}

/// A shell in a group of its own, out of reach of the Ctrl-C that ends the tests.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", script, "workload-testkit"])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    join_group(&mut command, 0);
    command
}

#[cfg(unix)]
fn join_group(command: &mut Command, leader: u32) {
    std::os::unix::process::CommandExt::process_group(command, leader.cast_signed());
}

#[cfg(not(unix))]
fn join_group(_: &mut Command, _: u32) {}
