//! What goes to stderr.

use std::io::{Write, stderr};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use workload_core::session::{Progress, printable};

/// Unlike `eprintln!`, this does not panic if nobody is reading.
pub(crate) fn note(text: &str) {
    for line in text.split('\n') {
        let _ = writeln!(stderr(), "{}", printable(line));
    }
}

pub(crate) fn bar() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} [{bar:24}] {msg}")?;
    let bar = ProgressBar::new(1)
        .with_style(style)
        .with_finish(ProgressFinish::Abandon);
    bar.enable_steady_tick(Duration::from_millis(100));
    Ok(bar)
}

/// A moving bar on a terminal, and a line for each change anywhere else.
pub(crate) fn progress(bar: &ProgressBar, now: &Progress) {
    if bar.is_hidden() {
        note(&now.to_string());
    }
    bar.set_length(now.count.total.into());
    bar.set_position(now.count.ready.into());
    bar.set_message(now.to_string());
}
