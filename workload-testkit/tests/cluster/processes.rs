//! Tests that need a process of their own: each runs itself again, as the child.

use std::{
    env, fs,
    future::ready,
    io::{self, BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;
use workload_testkit::{Component, ControlPlane, ControlPlaneBuilder, eventually, kueue::Kueue};

const CHILD: &str = "WORKLOAD_TESTKIT_TEST_CHILD";
const STARTED: &str = "the control plane is up";

fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

fn child(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", &format!("processes::{test}"), "--nocapture"])
        .env(CHILD, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    command
}

/// A shared control plane is never dropped, so only the watchdog can end it.
async fn hold_until_input_closes(options: ControlPlaneBuilder) {
    options.shared().await.unwrap();
    println!("{STARTED}");
    io::stdin().read_line(&mut String::new()).unwrap();
}

/// The parent of a process that is alive. A zombie has ended, whether or not anyone reaps it.
fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    fields.next()?.parse().ok()
}

fn children_of(parent: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").unwrap();
    let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| parent_of(pid) == Some(parent)).collect()
}

fn count_in(dir: &Path) -> usize {
    fs::read_dir(dir).unwrap().count()
}

async fn leaves_nothing_behind(test: &str, servers: usize, end: impl FnOnce(&mut Child)) {
    let (temp, home) = (
        TempDir::with_prefix("with space ").unwrap(),
        TempDir::new().unwrap(),
    );
    let kubeconfig = home.path().join("config");
    fs::write(&kubeconfig, "{ not a kubeconfig").unwrap();
    let mut child = child(test)
        .env("TMPDIR", temp.path())
        .env("KUBECONFIG", &kubeconfig)
        .env("ETCD_DATA_DIR", home.path())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let started = lines.any(|line| line.unwrap().contains(STARTED));
    assert!(started, "{:?}", child.wait_with_output());
    let spawned = children_of(child.id());
    assert_eq!(spawned.len(), servers + 2, "the servers and two shells");
    assert_eq!(count_in(temp.path()), 1);

    end(&mut child);
    assert!(!child.wait().unwrap().success());
    let remains = || {
        let alive = spawned.iter().filter_map(|&pid| parent_of(pid)).count();
        ready(Ok::<_, ()>((alive, count_in(temp.path()))))
    };
    eventually("no process and no folder", remains, |&left| left == (0, 0))
        .await
        .unwrap();
    assert_eq!(
        fs::read_to_string(kubeconfig).unwrap(),
        "{ not a kubeconfig"
    );
    assert_eq!(count_in(home.path()), 1);
}

#[tokio::test]
async fn sigkill_leaves_nothing_behind() {
    if is_child() {
        return hold_until_input_closes(ControlPlane::builder()).await;
    }
    leaves_nothing_behind("sigkill_leaves_nothing_behind", 4, |child| {
        child.kill().unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_panic_leaves_nothing_behind() {
    if is_child() {
        hold_until_input_closes(ControlPlane::builder().api_server_only()).await;
        panic!("as planned");
    }
    leaves_nothing_behind("a_panic_leaves_nothing_behind", 2, |child| {
        drop(child.stdin.take());
    })
    .await;
}

#[tokio::test]
async fn assets_that_lack_a_program_fail_the_start_instead_of_being_replaced() {
    if is_child() {
        let error = ControlPlane::start().await.unwrap_err().to_string();
        assert!(
            error.contains("/etcd is missing") && error.contains("KUBEBUILDER_ASSETS"),
            "{error}"
        );
        return;
    }
    let empty = TempDir::new().unwrap();
    let mut command = child("assets_that_lack_a_program_fail_the_start_instead_of_being_replaced");
    passes(command.env("KUBEBUILDER_ASSETS", empty.path()));
}

#[tokio::test]
async fn given_assets_need_no_cache_and_kueue_without_go_names_the_cure() {
    if is_child() {
        let plane = ControlPlane::builder()
            .api_server_only()
            .start()
            .await
            .unwrap();
        let error = Kueue::builder()
            .start(&plane)
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("`go` is missing") && error.contains("KUEUE_BIN"),
            "{error}"
        );
        return;
    }
    let (plane, _) = crate::shared().await;
    let (assets, cache) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let link = |target: &Path, name: &str| {
        std::os::unix::fs::symlink(target, assets.path().join(name)).unwrap();
    };
    for (component, name) in [
        (Component::Etcd, "etcd"),
        (Component::ApiServer, "kube-apiserver"),
    ] {
        let pid = plane.pid(component).unwrap();
        link(&fs::read_link(format!("/proc/{pid}/exe")).unwrap(), name);
    }
    link(Path::new("/bin/sh"), "sh");
    link(Path::new("/bin/rm"), "rm");
    passes(
        child("given_assets_need_no_cache_and_kueue_without_go_names_the_cure")
            .env("KUBEBUILDER_ASSETS", assets.path())
            .env("WORKLOAD_TESTKIT_CACHE", cache.path())
            .env("PATH", assets.path())
            .env_remove("KUEUE_BIN"),
    );
    assert_eq!(count_in(cache.path()), 1, "only the lock of Kueue's build");
}

fn passes(child: &mut Command) {
    let output = child.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{output:?}");
}
