//! Values stand under the socket that their IOMMU really sits on.

use test_support::{Rows, json_lines};

use crate::*;

const BURST: &str = "traffic add 0 page_tbl_read_tot=600 page_tbl_read_nst=450 \
    page_tbl_read_gst=150 mem_iommu_tlb_pte_mis=150 mem_iommu_tlb_pde_mis=50";

fn walks(flags: &str) -> String {
    format!("metric-eval -M iommuptw -a --format json {flags} -- {BURST}")
}

#[track_caller]
fn assert_burst(rows: &Rows, busy: &str, idle: &[&str]) {
    for (metric, expected) in [(READS_PER_MISS, 3.0), (NESTED, 75.0), (GUEST, 25.0)] {
        for scope in [busy, "all"] {
            assert_eq!(rows.value(scope, metric), expected);
            assert_eq!(rows.row(scope, metric)["coverage"], 1.0);
        }
        for scope in idle {
            assert_eq!(rows.value(scope, metric), 0.0);
            assert_eq!(rows.row(scope, metric)["idle"], true);
        }
    }
}

#[test]
#[ignore = "needs the rig"]
fn two_sockets() {
    let [live, replayed, iommus, instances, cpus, keys, table, doctor, overview] = rig("").run([
        &walks("--record $TMPDIR/run"),
        "metric-eval --replay $TMPDIR/run --format json",
        &walks("--per-iommu"),
        &walks("-A"),
        "metric-eval --metrics-file tests/fixtures/counts.metrics -M translations -C 0-3 \
         --format json -- traffic add 5 mem_trans_total=1000",
        &format!("metric-eval -M iommuptw --per-socket --metric-only -j -a -- {BURST}"),
        "metric-eval -M iommudte --per-iommu -- true",
        "metric-eval doctor",
        "metric-eval --format json -- true",
    ]);
    assert_burst(&live.rows(), "S1", &["S0"]);
    assert_eq!(live.rows().scopes(), ["S0", "S1", "all"]);
    assert_eq!(replayed.stdout, live.stdout);
    assert_burst(&iommus.rows(), "amd_iommu_0", &["amd_iommu_1", "amd_iommu_7"]);
    assert_eq!(instances.rows().scopes(), iommus.rows().scopes());
    assert_eq!(cpus.rows().value("S0", "translations"), 1000.0);
    assert_eq!(cpus.rows().value("all", "translations"), 1000.0);

    assert_eq!(keys.stdout, "");
    let lines = json_lines(&keys.stderr);
    let expected = [("S0", "0.0"), ("S1", "75.0")];
    assert_eq!(lines.len(), expected.len());
    for (line, (socket, nested)) in lines.iter().zip(expected) {
        assert_eq!((&line["socket"], &line["counters"]), (&socket.into(), &4.into()));
        assert_eq!(line[format!("%  {NESTED}")], nested);
    }

    assert!(table.stdout.contains("# amd_iommu_5 on S0\n#   0000:21:01.0\n#   0000:21:02.0\n"));
    assert_eq!(doctor.status, 0);
    for line in ["Zen 2", "amd_iommu_0   S1, N1, 8 counters free", "IOMMUs can be measured"] {
        assert!(doctor.stdout.contains(line), "{}", doctor.stdout);
    }

    // Beside the IOMMUs' metrics, the command's stay its own: they have no socket.
    let overview = overview.rows();
    let in_scope = |scope: &str| overview.0.iter().filter(|row| row["scope"] == scope).count();
    assert!(in_scope("S0") > 0 && in_scope("all") > in_scope("S0"), "{overview:?}");
}

#[test]
#[ignore = "needs the rig"]
fn a_node_is_not_a_socket() {
    let [sockets, nodes, offline] = rig("--nps 4 --memory 128").run([
        &walks(""),
        &walks("--per-node"),
        &format!("echo 0 >/sys/devices/system/cpu/cpu7/online; {}", walks("")),
    ]);
    assert_burst(&sockets.rows(), "S1", &["S0"]);
    assert_burst(&nodes.rows(), "N7", &["N0", "N3", "N4", "N6"]);
    // With its node's only CPU offline, sysfs no longer tells the socket of IOMMU 0.
    assert_burst(&offline.rows(), "S?", &[]);
    assert_eq!(offline.rows().missing("S1", NESTED), "unknown-location");
}

#[test]
#[ignore = "needs the rig"]
fn one_socket() {
    let [run] = rig("--sockets 1 --nps 0").run([&walks("")]);
    assert_burst(&run.rows(), "S0", &[]);
    assert_eq!(run.rows().scopes(), ["S0", "all"]);
}

#[test]
#[ignore = "needs the rig"]
fn without_numa_the_socket_is_not_guessed() {
    let [run, one_socket_left] = rig("--nps 0").run([
        &walks(""),
        &format!(
            "for c in 2 3; do echo 0 >/sys/devices/system/cpu/cpu$c/online; done; {}",
            walks("")
        ),
    ]);
    for run in [run, one_socket_left] {
        assert_burst(&run.rows(), "S?", &[]);
        assert_eq!(run.rows().missing("S0", NESTED), "unknown-location");
        run.assert_said(&["S?", "NUMA"]);
    }
}

#[test]
#[ignore = "needs the rig"]
fn sixteen_iommus_under_a_low_descriptor_limit() {
    let [run] = rig("--iommus 8").run([&format!(
        "ulimit -Sn 32; metric-eval -M iommuptw,iommudte --per-iommu --format json -- {BURST}"
    )]);
    assert_burst(&run.rows(), "amd_iommu_0", &["amd_iommu_15"]);
    let expected: Vec<_> =
        (0..16).map(|n| format!("amd_iommu_{n}")).chain(["all".into()]).collect();
    assert_eq!(run.rows().scopes(), expected);
}
