use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::Mutex,
    time::Duration,
};

use tokio::time::sleep;

use super::{Sandbox, lock};
use crate::{Error, Result, eventually_within};

/// A start takes seconds on an idle machine, and minutes on one that is starved.
const START_LIMIT: Duration = Duration::from_mins(5);
const QUOTED_LINES: usize = 30;

/// A program in a [`Sandbox`] that logs to a file there, and can be killed and started again.
pub(crate) struct Process {
    name: &'static str,
    log: PathBuf,
    command: Mutex<Command>,
    child: Mutex<Option<Child>>,
}

impl Process {
    pub(crate) fn spawn(
        sandbox: &Sandbox,
        name: &'static str,
        mut command: Command,
    ) -> Result<Self> {
        let log = sandbox.dir().join(format!("{name}.log"));
        let open = || {
            let file = File::options().create(true).append(true).open(&log);
            file.map_err(Error::io("open", &log))
        };
        command.stdout(open()?).stderr(open()?);
        let process = Self {
            name,
            log,
            command: Mutex::new(command),
            child: Mutex::new(None),
        };
        process.ensure_started(sandbox)?;
        Ok(process)
    }

    /// Spawns a server that sees nothing of our environment, such as `KUBECONFIG` or `ETCD_*`.
    pub(crate) fn server(
        sandbox: &Sandbox,
        name: &'static str,
        program: &Path,
        args: &[String],
    ) -> Result<Self> {
        Self::spawn(sandbox, name, Self::server_command(sandbox, program, args))
    }

    pub(crate) fn server_command(sandbox: &Sandbox, program: &Path, args: &[String]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(sandbox.dir())
            .env_clear()
            .env("HOME", sandbox.dir())
            .env("TMPDIR", sandbox.dir());
        command
    }

    pub(crate) fn ensure_started(&self, sandbox: &Sandbox) -> Result<()> {
        let mut command = lock(&self.command);
        if self.pid().is_none() {
            let failed = Error::io("start", Path::new(command.get_program()));
            *lock(&self.child) = Some(sandbox.spawn(&mut command).map_err(failed)?);
        }
        Ok(())
    }

    pub(crate) fn kill(&self) {
        if let Some(child) = lock(&self.child).as_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        let running = self.exit_status().is_none();
        lock(&self.child)
            .as_ref()
            .filter(|_| running)
            .map(Child::id)
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(crate) async fn exited(&self) -> ExitStatus {
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// Polls until `probe` succeeds, and fails at once if the process exits.
    pub(crate) async fn ready<F: Future<Output = Result<()>>>(
        &self,
        probe: impl FnMut() -> F,
    ) -> Result<()> {
        let ready = eventually_within(START_LIMIT, "it to be ready", probe, |()| true);
        self.watch_over(ready).await
    }

    /// Runs a step of this process's start, and blames the process if it fails.
    pub(crate) async fn watch_over(&self, step: impl Future<Output = Result<()>>) -> Result<()> {
        tokio::select! {
            outcome = step => outcome.map_err(|e| self.failure(format!("did not start: {e:?}"))),
            status = self.exited() => Err(self.failure(format!("ended with {status}"))),
        }
    }

    pub(crate) fn failure(&self, problem: String) -> Error {
        Error::Process {
            program: self.name.to_owned(),
            problem,
            log: last_lines(&self.log()),
        }
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.child).as_mut()?.try_wait().ok()?
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn last_lines(log: &str) -> String {
    let skipped = log.lines().count().saturating_sub(QUOTED_LINES);
    log.lines().skip(skipped).collect::<Vec<_>>().join("\n")
}
