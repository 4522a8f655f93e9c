//! What a process has used, as the kernel and the API server's audit log count it.

use std::fs;

use anyhow::{Context, Result};
use workload_testkit::ControlPlane;

/// `/proc` counts in these on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

/// A running program, and the user that it is to the API server.
pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) user: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_megabytes: f64,
    pub(crate) writes: f64,
}

impl Process {
    pub(crate) fn usage(&self, plane: &ControlPlane) -> Result<Usage> {
        let read = |file| {
            let path = format!("/proc/{}/{file}", self.pid);
            fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
        };
        let (stat, status) = (read("stat")?, read("status")?);
        // User and system time are the 12th and 13th fields after the program's name.
        let (_, fields) = stat.rsplit_once(')').context("no name in /proc/PID/stat")?;
        let ticks = fields
            .split_whitespace()
            .skip(11)
            .take(2)
            .map(str::parse::<f64>);
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let peak = peak.with_context(|| format!("the process of {} has ended", self.user))?;
        let kibibytes: f64 = peak.trim_end_matches("kB").trim().parse()?;
        Ok(Usage {
            cpu_seconds: ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND,
            peak_megabytes: kibibytes * 1024.0 / 1e6,
            writes: u32::try_from(plane.writes_by(&self.user)?.len())?.into(),
        })
    }
}

impl Usage {
    /// The time and the writes since `earlier`. The peak is that of the process's whole life.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds - earlier.cpu_seconds,
            writes: self.writes - earlier.writes,
            ..self
        }
    }
}
