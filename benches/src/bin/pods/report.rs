//! The figures and the verdicts, as Markdown.

use workload_benches::usage::Usage;

use crate::contender::Run;
use crate::load::Load;

const SMALL_GROUPS: Load = Load {
    groups: 20,
    size: 50,
};
const ONE_GROUP: Load = Load {
    groups: 1,
    size: 1000,
};
const TENFOLD: Load = Load {
    groups: 200,
    size: 50,
};

/// The runs of one load: Kueue with its own integration, and Kueue with ours.
pub(crate) struct Comparison {
    pub(crate) load: Load,
    pub(crate) kueue: Vec<Run>,
    pub(crate) ours: Vec<Run>,
}

pub(crate) fn markdown(comparisons: &[Comparison]) -> String {
    let mut lines = vec![
        "| Load | Integration | CPU s: Kueue + operator + servers | In all | Peak MB: Kueue + operator | In all | Writes per pod | Wall s |".to_owned(),
        "|---|---|--:|--:|--:|--:|--:|--:|".to_owned(),
    ];
    lines.extend(comparisons.iter().flat_map(Comparison::figures));
    lines.push("\n| Target | Load | Measured | At most | Verdict |".to_owned());
    lines.push("|---|---|--:|--:|---|".to_owned());
    lines.extend(comparisons.iter().flat_map(Comparison::targets));

    let cpu = |load| Some(comparisons.iter().find(|c| c.load == load)?.operator_cpu());
    for (load, limit) in [(ONE_GROUP, 1.3), (TENFOLD, 12.0)] {
        if let Some((cpu, base)) = cpu(load).zip(cpu(SMALL_GROUPS)) {
            let target = format!("CPU against that of {SMALL_GROUPS}");
            lines.push(verdict(&target, load, cpu / base, limit));
        }
    }
    lines.join("\n")
}

impl Comparison {
    fn operator_cpu(&self) -> f64 {
        median(&self.ours, |run| run.operator.usage.cpu_seconds)
    }

    fn per_pod(&self, total: f64) -> f64 {
        total / f64::from(self.load.pods())
    }

    fn figures(&self) -> impl Iterator<Item = String> {
        let row = |arrangement: &str, runs: &[Run]| {
            let both = |figure: fn(&Usage) -> f64, run: &Run| {
                figure(&run.kueue.usage) + figure(&run.operator.usage)
            };
            format!(
                "| {} | {arrangement} | {:.2} + {:.2} + {:.2} | {:.2} | {:.0} + {:.0} | {:.0} | {:.3} | {:.1} |",
                self.load,
                median(runs, |run| run.kueue.usage.cpu_seconds),
                median(runs, |run| run.operator.usage.cpu_seconds),
                median(runs, |run| run.server_seconds),
                median(runs, |run| both(|usage| usage.cpu_seconds, run)
                    + run.server_seconds),
                median(runs, |run| run.kueue.usage.peak_megabytes),
                median(runs, |run| run.operator.usage.peak_megabytes),
                median(runs, |run| both(|usage| usage.peak_megabytes, run)),
                self.per_pod(median(runs, |run| both(|usage| usage.writes, run))),
                median(runs, |run| run.timing.whole.as_secs_f64()),
            )
        };
        let rows = [row("(a) Kueue's", &self.kueue), row("(b) Ours", &self.ours)];
        rows.into_iter().skip(self.kueue.is_empty().into())
    }

    fn targets(&self) -> Vec<String> {
        let kueue_cpu = |runs| median(runs, |run| run.kueue.usage.cpu_seconds);
        let integration_cpu = (kueue_cpu(&self.kueue) - kueue_cpu(&self.ours)).max(0.0);
        let memory = median(&self.ours, |run| run.operator.usage.peak_megabytes)
            / median(&self.kueue, |run| run.kueue.usage.peak_megabytes);
        let writes = self.per_pod(median(&self.ours, |run| run.operator.usage.writes));
        let unsettled = self
            .ours
            .iter()
            .map(|run| run.operator.writes_once_settled)
            .sum();
        let row = |target: &str, measured, limit| verdict(target, self.load, measured, limit);
        let mut rows = Vec::new();
        if !self.kueue.is_empty() {
            let cpu = self.operator_cpu() / integration_cpu;
            let limit = if self.load == SMALL_GROUPS { 0.15 } else { 0.2 };
            rows.push(row(
                "The operator's CPU against Kueue's integration",
                cpu,
                limit,
            ));
            rows.push(row(
                "The operator's peak memory against Kueue's",
                memory,
                0.25,
            ));
        }
        // `PodsReady` may add two for each group.
        let allowed = 1.1 + 2.0 / f64::from(self.load.size);
        rows.push(row("The operator's writes per pod", writes, allowed));
        rows.push(row("Writes once settled", unsettled, 0.0));
        if self.ours.iter().all(|run| run.by_hand.is_some()) {
            let ours = median(&self.ours, |run| run.timing.after_admission.as_secs_f64());
            let bare = median(&self.ours, |run| {
                run.by_hand.unwrap_or_default().as_secs_f64()
            });
            let target = format!(
                "Admission to last ungating ({ours:.2} s) against a bare client ({bare:.2} s)"
            );
            rows.push(row(&target, ours / bare, 1.25));
        }
        rows
    }
}

fn verdict(target: &str, load: Load, measured: f64, limit: f64) -> String {
    let verdict = if measured <= limit {
        "met"
    } else {
        "**missed**"
    };
    format!("| {target} | {load} | {measured:.3} | {limit:.3} | {verdict} |")
}

fn median(runs: &[Run], figure: impl Fn(&Run) -> f64) -> f64 {
    let mut figures: Vec<_> = runs.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    let at = |index| figures.get(index).copied().unwrap_or(f64::NAN);
    at(runs.len() / 2).midpoint(at(runs.len().saturating_sub(1) / 2))
}
