//! Kueue tells the causes of `Pending` apart only by its message.

/// What a message says of the queue's quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shortage {
    ForNow,
    ForEver,
}

const RULED_OUT: [&str; 4] = [
    "maximum capacity",
    "unavailable in ClusterQueue",
    "untolerated taint",
    "match node affinity",
];

/// The worst that it says of any pod set.
pub(super) fn shortage(message: &str) -> Option<Shortage> {
    let pod_sets = message.split("couldn't assign flavors to pod set");
    pod_sets.filter_map(of_pod_set).max()
}

/// One flavor that is merely busy is enough, however many others are too small.
fn of_pod_set(message: &str) -> Option<Shortage> {
    let flavors = |complaint| {
        let after = message.split(complaint).skip(1);
        after.filter_map(|rest| rest.split_once(" in flavor ")?.1.split([',', ' ']).next())
    };
    let is_too_small = |flavor| flavors("insufficient quota for").any(|small| small == flavor);
    let lacks_resource = message.contains("unavailable in ClusterQueue");
    let is_busy = flavors("insufficient unused quota for").any(|flavor| !is_too_small(flavor));
    if (is_busy && !lacks_resource) || message.contains("Pending the preemption") {
        Some(Shortage::ForNow)
    } else {
        let is_ruled_out = RULED_OUT.iter().any(|hint| message.contains(hint));
        // Whether a topology has room depends on what runs.
        (is_ruled_out && !message.contains("topology \"")).then_some(Shortage::ForEver)
    }
}

#[cfg(test)]
mod tests {
    use super::Shortage::{ForEver, ForNow};
    use super::*;

    #[test]
    fn a_job_never_fits_only_if_no_flavor_could_take_one_of_its_pod_sets() {
        let busy = |it| format!("insufficient unused quota for cpu in flavor {it}, 1 more needed");
        let small = |it| format!("insufficient quota for gpu in flavor {it}, 8 > maximum capacity");
        let set =
            |parts: &[&str]| format!("couldn't assign flavors to pod set x: {}", parts.join(", "));
        let taint = "untolerated taint {spot} in flavor b";
        for (message, expected) in [
            (set(&[&busy("a")]), Some(ForNow)),
            (set(&[&small("a")]), Some(ForEver)),
            (set(&[&small("a"), &busy("a")]), Some(ForEver)),
            (set(&[&small("a"), &busy("ab")]), Some(ForNow)),
            (set(&[&busy("a"), taint]), Some(ForNow)),
            (set(&[taint]), Some(ForEver)),
            (
                set(&[&busy("a"), "resource gpu unavailable in ClusterQueue"]),
                Some(ForEver),
            ),
            (
                format!("{}; {}", set(&[&busy("a")]), set(&[&small("b")])),
                Some(ForEver),
            ),
            (
                set(&[taint, "topology \"rack\" doesn't allow to fit"]),
                None,
            ),
            (
                "workload namespace doesn't match ClusterQueue selector".to_owned(),
                None,
            ),
        ] {
            assert_eq!(shortage(&message), expected, "{message}");
        }
    }
}
