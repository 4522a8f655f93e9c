use std::{fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::future::join_all;
use tempfile::TempDir;

use super::*;

/// A tar.bz2 whose one file, `bin/tool`, holds "hello".
const ARCHIVE: &str = "QlpoOTFBWSZTWVePBzoAAG37gMmAAAJAAO6AAEByZZ4ACAggAFRCARgmIxqep6gkkTRoAGTIH07x\
    yEFLEIRlXWI2EbUCGBiubxPYRw5Au98c2W54ngkLv3RqZwaJ8lREQD8XckU4UJBXjwc6";
const TOOL: Package = Package {
    name: "tool-1",
    extension: "tar.bz2",
    sha256: "d7c72df5edf06693e14db85e500d6d84582cdca122ec383c9fdb5f39554665b2",
};

fn publish(archive: &[u8]) -> (TempDir, Cache, Url) {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("tool-1.tar.bz2");
    fs::write(&file, archive).unwrap();
    let cache = Cache(dir.path().join("a cache"));
    (dir, cache, Url::from_file_path(file).unwrap())
}

fn archive() -> Vec<u8> {
    STANDARD.decode(ARCHIVE).unwrap()
}

fn names_in(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[tokio::test]
async fn concurrent_installs_download_once_and_all_see_the_whole_package() {
    let (_dir, cache, url) = publish(&archive());
    let downloads = Arc::new(AtomicU64::new(0));
    let counter = downloads.clone();
    let progress: Progress = Arc::new(move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
    });
    // Each opens the lock file anew, so they exclude one another just as processes do.
    let installs = (0..4).map(|_| async {
        let dir = TOOL.install(&cache, url.clone(), progress.clone()).await;
        fs::read_to_string(dir.unwrap().join("bin/tool")).unwrap()
    });
    assert_eq!(join_all(installs).await, ["hello"; 4]);
    assert_eq!(downloads.load(Ordering::Relaxed), 1);
    assert_eq!(names_in(&cache.0), ["tool-1", "tool-1.lock"]);
}

#[tokio::test]
async fn a_package_with_another_checksum_is_not_kept() {
    let (_dir, cache, url) = publish(&archive());
    let pinned = Package {
        sha256: ETCD.sha256,
        ..TOOL
    };
    let error = pinned
        .install(&cache, url, Arc::new(drop))
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Checksum { found, .. } if found == TOOL.sha256),
        "{error:?}"
    );
    assert_eq!(names_in(&cache.0), ["tool-1.lock"]);
}

#[tokio::test]
async fn a_download_cut_short_is_not_kept() {
    let (_dir, cache, url) = publish(&archive()[..40]);
    let error = TOOL.install(&cache, url, Arc::new(drop)).await.unwrap_err();
    assert!(matches!(error, Error::Download { .. }), "{error:?}");
    assert_eq!(names_in(&cache.0), ["tool-1.lock"]);
}
