//! `metric-gen fmt`. The layout itself is tested in `metrics-dsl`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use test_support::checkout;

use crate::support::{Ended, METRIC_GEN, files_below, folder_with};

const UNTIDY: &str = "let a = 1;\nlet b=2;// µ\n";
const TIDY: &str = "let a = 1;\nlet b = 2; // µ\n";

#[test]
fn the_catalogue_is_formatted() {
    let catalogue = checkout().join("pmu-events");
    folder_with(&[])
        .run_program(METRIC_GEN, &["fmt", "--check", catalogue.to_str().unwrap()])
        .succeeded();
}

#[test]
fn check_changes_nothing_and_a_broken_file_is_left_alone() {
    let folder = folder_with(&[("a.metrics", UNTIDY), ("b.metrics", "let  b;"), ("c.json", "[ ]")]);
    folder.run("fmt --check a.metrics").failed(1, "not formatted: a.metrics:2");
    assert_eq!(folder.read("a.metrics"), UNTIDY);
    folder.run("fmt .").failed(1, "error[syntax]");
    assert_eq!(
        ["a.metrics", "b.metrics", "c.json"].map(|it| folder.read(it)),
        [TIDY, "let  b;", "[ ]"]
    );
    assert_eq!(folder.run("fmt --check a.metrics").succeeded().stderr, "");
    folder.run("fmt c.json").failed(1, "no .metrics file");
}

#[test]
fn a_file_keeps_its_mode_and_its_links() {
    let folder = folder_with(&[("real.txt", UNTIDY)]);
    symlink("real.txt", folder.path("a.metrics")).unwrap();
    fs::set_permissions(folder.path("real.txt"), Permissions::from_mode(0o640)).unwrap();
    folder.run("fmt a.metrics").succeeded();
    assert_eq!(folder.read("real.txt"), TIDY);
    assert_eq!(fs::metadata(folder.path("real.txt")).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(folder.path("a.metrics").is_symlink());
    assert_eq!(files_below(&folder.path("")).len(), 2);
}

#[test]
fn line_ends_and_a_byte_order_mark_alone_need_no_formatting() {
    let windows = format!("\u{feff}{}", TIDY.replace('\n', "\r\n"));
    let folder = folder_with(&[("a.metrics", &windows)]);
    folder.run("fmt a.metrics").succeeded();
    assert_eq!(folder.read("a.metrics"), windows);
}
