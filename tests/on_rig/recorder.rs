//! The flight recorder on a running kernel: signals, a real step of the clock, and a full disk.

use test_support::json_lines;

use crate::*;

const COUNTS: &str = "--metrics-file tests/fixtures/counts.metrics -M counts";

#[test]
#[ignore = "needs the rig"]
fn the_exporter_records_through_a_clock_step_a_full_disk_and_a_restart() {
    let replay = format!("metric-eval --replay /run/disk/dir {COUNTS} --format json");
    // A burst would be lost in the pause for a read, so it waits for the exporter's CPU.
    let [served, all, stepped] = rig("").run([
        &format!(
            "mkdir /run/disk; mount -t tmpfs -o size=1m none /run/disk
             await() {{ for _ in $(seq 300); do \"$@\" && return; sleep 0.1; done; echo $* >&2; exit 9; }}
             said() {{ grep -q \"$1\" /run/log; }}
             start() {{
                 taskset -c 0 chrt -f 1 metric-eval serve {COUNTS} -I 20 --listen 0 --record /run/disk/dir/ 2>/run/log &
                 await said listening
             }}
             has() {{ {replay} 2>/dev/null | grep -q '\"all\",\"metric\":\"translations\",\"value\":'$1; }}
             burst() {{ taskset -c 0 echo add 0 5 0 $1 >/proc/sim_iommu; await has $2; }}
             date -s '2030-06-01 12:00:00 UTC' >/dev/null
             start; burst 1 1
             kill -HUP $!; date -s '2030-06-01 11:00:00 UTC' >/dev/null; sleep 0.5; burst 20 21
             kill -9 $!; wait; start; burst 300 321
             cat /dev/zero >/run/disk/filler 2>/dev/null
             await said 'No space left'; rm /run/disk/filler; await said 'recording goes on'
             kill $!; wait $!"
        ),
        &format!("{replay} -I 20"),
        &format!("{replay} -I 20 --to 2030-06-01T11:30Z"),
    ]);
    assert_eq!(served.status, 0, "{served:?}");
    let bursts = |stdout: &str| {
        let rows = json_lines(stdout).into_iter().filter(|row| {
            row["scope"] == "all" && row["metric"] == "translations" && row["value"] != 0.0
        });
        let hour = |row: &serde_json::Value| row["timestamp"].as_str().unwrap()[11..13].to_owned();
        Vec::from_iter(
            rows.map(|row| format!("{} at {}", row["value"].as_f64().unwrap(), hour(&row))),
        )
    };
    assert_eq!(bursts(&all.stdout), ["1 at 12", "20 at 11", "300 at 11"]);
    assert_eq!(bursts(&stepped.stdout), ["20 at 11", "300 at 11"]);
    all.assert_said(&["was cut off"]);
}

#[test]
#[ignore = "needs the rig"]
fn a_folder_holds_what_names_the_device_afterwards() {
    let [recorded, diagnosed, devices] = rig("").run([
        "traffic rate 5 0x2108 mem_trans_total=2000000 mem_iommu_tlb_pte_hit=1000000 \\
             mem_iommu_tlb_pte_mis=1000000 page_tbl_read_tot=4000000
         metric-eval --record /run/dir/ --timeout 6000 --format json",
        "metric-eval diagnose --replay /run/dir --format json",
        "metric-eval --replay /run/dir --from 3 --per-device -M iommu --format json",
    ]);
    assert_eq!(recorded.status, 0, "{recorded:?}");
    let findings = json_lines(&diagnosed.stdout);
    let is_it =
        |it: &serde_json::Value| it["finding"] == "page-walks" && it["scope"] == "0000:21:01.0";
    assert!(findings.iter().any(is_it), "{diagnosed:?}");
    test_support::assert_near(
        devices.rows().value("0000:21:01.0", "lpm_iommu_translations_per_sec"),
        2e6,
        10.0,
    );
}
