//! Costs per unit of work: the `iommuwork` group, and `compare --work-rate auto`.

use test_support::{Rows, checkout};

use crate::recording::*;
use crate::*;

const PER_OPERATION: &str = "lpm_iommu_reads_per_operation";

#[test]
fn each_scope_divides_by_its_own_work() {
    let counts = [
        (NIC, "page_tbl_read_tot=9000 operations=3000 bytes=2097152"),
        (DRIVE, "page_tbl_read_tot=1000 operations=1000 bytes=8388608"),
    ];
    let folder = scratch_with(Recording::full().then(3, &counts).text());
    let rows = |scope| {
        let metrics = format!("{PER_OPERATION},lpm_iommu_reads_per_mib");
        folder.run(&format!("--replay in --format json -M {metrics} {scope}")).rows()
    };
    let values = |rows: &Rows, scope| {
        [PER_OPERATION, "lpm_iommu_reads_per_mib"].map(|it| rows.value(scope, it))
    };
    assert_eq!(values(&rows("--per-device"), NIC), [3.0, 4500.0]);
    assert_eq!(values(&rows("--per-device"), "all"), [2.5, 1000.0]);
    assert_eq!(values(&rows("--per-iommu"), "amd_iommu_0"), [2.5, 1000.0]);
    assert_eq!(values(&rows("--per-socket"), "S0"), [2.5, 1000.0]);
    assert_eq!(values(&rows("--device nvme0n1"), "all"), [1.0, 125.0]);
}

#[test]
fn the_walks_of_a_device_under_vfio_are_not_charged_to_its_neighbour() {
    let counts =
        [(NIC, "page_tbl_read_tot=30 operations=10"), (VF, "vfio=1000 page_tbl_read_tot=9e6")];
    let folder = scratch_with(Recording::full().then(3, &counts).text());
    let rows =
        folder.run(&format!("--replay in --format json -M {PER_OPERATION} --per-device")).rows();
    assert_eq!(
        (rows.value(NIC, PER_OPERATION), rows.missing("all", PER_OPERATION)),
        (3.0, "undefined")
    );
}

#[test]
fn devices_without_statistics_are_noted_only_where_they_have_rows() {
    let folder = scratch_with(std::fs::read(checkout().join("examples/slow-nic.jsonl")).unwrap());
    let is_noted = |scope| {
        let run = folder.run(&format!("--replay in -M devicework {scope}"));
        run.stderr.contains("no interface or disk")
    };
    assert_eq!(["--per-device", "--per-socket"].map(is_noted), [true, false]);
}

#[test]
fn compare_takes_each_scopes_work_from_the_recordings() {
    let run =
        |nic: &str, drive: &str| Recording::full().then(5, &[(NIC, nic), (DRIVE, drive)]).text();
    let folder = scratch_with(run(
        "mem_target_abort=600 operations=100",
        "mem_target_abort=50 operations=50",
    ));
    folder.write(
        "b",
        run("mem_target_abort=800 operations=400", "mem_target_abort=50 operations=25"),
    );
    folder.write("bare", Recording::of(|pmu, _| pmu == "amd_iommu_0").then(5, &[]).text());
    let (metric, flags) =
        ("lpm_iommu_aborts_per_sec", "--per-device --work-rate auto --format json");
    let rows = folder.run(&format!("compare in b -M {metric} {flags}")).rows();
    for (scope, a, b, verdict) in [(NIC, 6.0, 2.0, "better"), (DRIVE, 1.0, 2.0, "worse")] {
        let row = rows.row(scope, metric);
        assert_eq!([&row["a"]["value"], &row["b"]["value"]], [a, b], "{row}");
        assert_eq!([&row["verdict"], &row["unit"]], [verdict, "reqs/work"]);
    }
    assert_eq!(rows.row(VF, metric)["a"]["missing"], "undefined");
    folder
        .run(&format!("compare in bare -M {metric} {flags}"))
        .assert_refused(1, &["bare", "-M devicework"]);
}
