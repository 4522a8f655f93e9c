//! Ranks pods, beside a comparator sort and the floor of sorting as many numbers.

use std::hint::black_box;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use workload_benches::timing::{measure, quick_criterion};
use workload_core::session::{PodSummary, Ranking};

/// Pods of four workloads with long shared prefixes, made 200 to a second, in random order.
fn pods(count: u32, random: &mut fastrand::Rng) -> Result<Vec<PodSummary>> {
    let mut pods = Vec::new();
    for index in 0..count {
        let suffix: String = (0..5).map(|_| random.lowercase()).collect();
        let name = match random.u8(..4) {
            0 => format!("okdev-llm-pretrain-1a2b3c4d-worker-{index}"),
            1 => format!("okdev-llm-pretrain-1a2b3c4d-loader-{index}-{suffix}"),
            2 => format!("okdev-llm-serve-7d9f8c6b54-{suffix}"),
            _ => format!("okdev-llm-serve-5f6c7d8e9b-{suffix}"),
        };
        let created = Timestamp::from_second(1_767_225_600 + i64::from(index / 200))?;
        let mut percent = |chance| random.u8(..100) < chance;
        let running = percent(90);
        let ready = running && percent(90);
        pods.push(PodSummary::from_pod(&json!({
            "metadata": {
                "name": name,
                "namespace": "research",
                "uid": format!("{index:036}"),
                "creationTimestamp": created.to_string(),
                "deletionTimestamp": percent(2).then(|| created.to_string()),
                "labels": {"okdev.io/managed": "true", "okdev.io/session": "llm", "okdev.io/attachable": "true"},
                "annotations": {
                    "okdev.io/workload-api-version": "batch/v1",
                    "okdev.io/workload-name": "okdev-llm",
                    "okdev.io/workload-resource-kind": "Job",
                    "okdev.io/last-attach": if percent(5) { "2026-01-01T09:00:00Z" } else { "" },
                },
            },
            "status": {
                "phase": if running { "Running" } else { "Pending" },
                "containerStatuses": [{"name": "dev", "ready": ready}, {"name": "okdev-sidecar", "ready": running}],
            },
        }))?);
    }
    random.shuffle(&mut pods);
    Ok(pods)
}

fn main() -> Result<()> {
    let mut criterion = quick_criterion();
    let mut random = fastrand::Rng::with_seed(1);
    let ranking = Ranking::default();
    let mut report = Vec::new();
    for count in [100, 10_000, 100_000] {
        let pods = pods(count, &mut random)?;
        let numbers: Vec<_> = (0..count).map(|_| random.u64(..)).collect();
        let by_comparator = || {
            let mut order: Vec<_> = black_box(&pods).iter().collect();
            order.sort_unstable_by(|a, b| ranking.compare(a, b));
            order
        };
        let mut pairs = ranking.rank(&pods).into_iter().zip(by_comparator());
        ensure!(
            pairs.all(|(a, b)| ranking.compare(a, b).is_eq()),
            "the orders differ"
        );

        let floor = measure(&mut criterion, &format!("floor/{count}"), || {
            let mut numbers = black_box(&numbers).clone();
            numbers.sort_unstable();
            numbers
        });
        let comparator = measure(
            &mut criterion,
            &format!("comparator/{count}"),
            by_comparator,
        );
        let rank = measure(&mut criterion, &format!("rank/{count}"), || {
            ranking.rank(black_box(&pods))
        });
        let best = measure(&mut criterion, &format!("best/{count}"), || {
            ranking.best(black_box(&pods))
        });
        if let (Some(floor), Some(comparator), Some(rank), Some(best)) =
            (floor, comparator, rank, best)
        {
            let times = [floor, comparator, rank, best].map(|time| format!("{:.1} µs", time * 1e6));
            let (slower, faster) = (rank / floor, comparator / best);
            report.push(format!(
                "| {count} | {} | {slower:.1}x | {faster:.0}x |",
                times.join(" | ")
            ));
        }
    }
    println!(
        "| Pods | Floor | Comparator sort | `rank` | `best` | `rank` / floor | Comparator / `best` |"
    );
    println!("{}", report.join("\n"));
    println!("Targets at 10000: rank / floor at most 8x; comparator / best at least 20x.");
    Ok(())
}
