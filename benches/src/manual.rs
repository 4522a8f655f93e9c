//! Compiles the examples of the manual. They are here because this crate is never packaged.

macro_rules! pages {
    ($($module:ident $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $module {})*
    };
}

pages! {
    readme "README.md",
    admission_checks "docs/admission-checks.md",
    appwrapper "docs/appwrapper.md",
    custom_jobs "docs/custom-jobs.md",
    declared_kinds "docs/declared-kinds.md",
    deploying "docs/deploying.md",
    elastic "docs/elastic.md",
    kaiwo "docs/kaiwo.md",
    kinds "docs/kinds.md",
    kube_rs "docs/kube-rs.md",
    manifests "docs/manifests.md",
    mcad "docs/mcad.md",
    multikueue "docs/multikueue.md",
    operating "docs/operating.md",
    peers "docs/peers.md",
    pod_groups "docs/pod-groups.md",
    reconcilers "docs/reconcilers.md",
    resources "docs/resources.md",
    running "docs/running.md",
    serving "docs/serving.md",
    sessions "docs/sessions.md",
    simulation "docs/simulation.md",
    submissions "docs/submissions.md",
    testing "docs/testing.md",
    why "docs/why.md",
}
