//! What a process has used, as the kernel and the API server's audit log count it.
#![expect(clippy::missing_errors_doc, reason = "any error ends the benchmark")]

use std::fs;

use anyhow::{Context, Result};
use workload_testkit::{Component, ControlPlane};

/// `/proc` counts in these on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

fn read(pid: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{pid}/{file}");
    fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
}

/// The user and system time of a process.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    // They are the 12th and 13th fields after the program's name.
    let stat = read(pid, "stat")?;
    let (_, fields) = stat.rsplit_once(')').context("no name in /proc/PID/stat")?;
    let ticks = fields
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// The time of the API server and of etcd together.
pub fn server_cpu_seconds(plane: &ControlPlane) -> Result<f64> {
    let time = |component| cpu_seconds(plane.pid(component).context("a server has ended")?);
    Ok(time(Component::ApiServer)? + time(Component::Etcd)?)
}

/// A size of `/proc/PID/status`, such as `VmRSS`, in megabytes.
pub fn megabytes(pid: u32, field: &str) -> Result<f64> {
    let status = read(pid, "status")?;
    let mut lines = status.lines().filter_map(|line| line.split_once(':'));
    let size = lines.find(|(name, _)| *name == field);
    let (_, size) = size.with_context(|| format!("process {pid} shows no {field}"))?;
    Ok(size.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

/// A running program.
pub struct Process {
    /// Its process id.
    pub pid: u32,
    /// The user that it is to the API server.
    pub user: String,
}

/// What a [`Process`] has used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// User and system time.
    pub cpu_seconds: f64,
    /// The most resident memory.
    pub peak_megabytes: f64,
    /// Its writes, Events and refused ones included.
    pub writes: f64,
}

impl Process {
    /// What it has used so far.
    pub fn usage(&self, plane: &ControlPlane) -> Result<Usage> {
        Ok(Usage {
            cpu_seconds: cpu_seconds(self.pid)?,
            peak_megabytes: megabytes(self.pid, "VmHWM")?,
            writes: u32::try_from(plane.writes_by(&self.user)?.len())?.into(),
        })
    }
}

impl Usage {
    /// The time and the writes since `earlier`. The peak is that of the process's whole life.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds - earlier.cpu_seconds,
            writes: self.writes - earlier.writes,
            ..self
        }
    }
}
