//! The pods to create.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::kueue::pod::keys::{GROUP_NAME, GROUP_TOTAL_COUNT};

pub(crate) const QUEUE: &str = "main";

/// Some groups of equal size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) groups: u16,
    pub(crate) size: u16,
}

impl Load {
    pub(crate) fn pods(self) -> u32 {
        u32::from(self.groups) * u32::from(self.size)
    }

    /// The pods, one group after another.
    pub(crate) fn manifests(self) -> impl Iterator<Item = Value> {
        let member = move |group: u16, rank: u16| {
            json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {
                    "name": format!("group-{group}-{rank}"),
                    "labels": {QUEUE_NAME: QUEUE, GROUP_NAME: format!("group-{group}")},
                    "annotations": {GROUP_TOTAL_COUNT: self.size.to_string()},
                },
                "spec": {
                    "restartPolicy": "Never",
                    "containers": [{
                        "name": "worker",
                        "image": "example.com/trainer:1",
                        "command": ["train", "--rank", rank.to_string()],
                        "resources": {"requests": {"cpu": "1", "memory": "1Gi"}},
                    }],
                },
            })
        };
        (0..self.groups).flat_map(move |group| (0..self.size).map(move |rank| member(group, rank)))
    }
}

impl FromStr for Load {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (groups, size) = text
            .split_once('x')
            .context("write GROUPSxPODS, as in 20x50")?;
        Ok(Self {
            groups: groups.parse::<NonZeroU16>()?.get(),
            size: size.parse::<NonZeroU16>()?.get(),
        })
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {}", self.groups, self.size)
    }
}
