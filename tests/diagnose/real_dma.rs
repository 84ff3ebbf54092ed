//! On the rig's real DMA: a test sets up a cause, and runs the command that was printed.

use test_support::{Rig, checkout};

use crate::*;

const DRIVE: &str = "0000:00:02.0";
const OTHER_DRIVE: &str = "0000:00:03.0";
const NIC: &str = "0000:00:04.0";
const SPARE: &str = "0000:00:06.0";

/// An emulated drive does a few thousand reads per second at best, so the floor is low. Runs last
/// well beyond the 3 s for which a warning must hold, since the first seconds go to starting up.
const SHELL: &str = r#"
    cd "$TMPDIR"
    disk() { basename /sys/bus/pci/devices/$1/nvme/*/nvme*n1 | sed 's/c[0-9]*n/n/'; }
    reads() {
        echo nice fio --name=a --filename=/dev/$(disk $1) --direct=1 --rw=randread --bs=4k \
            --ioengine=libaio --iodepth=16 --output=fio.json --output-format=json --size=1g
    }
    diagnose() { metric-eval diagnose --format json --min-rate 200 "$@" | tee last.json; }
    under_load() { diagnose -- $(reads $1) --time_based --runtime=6; }
    injected() { metric-eval diagnose --format json --timeout 8000 | tee last.json; }
    obey() { sh -ec "$(sed -n 's/.*"command":"\([^"]*\)".*/\1/p' last.json | head -1)"; }
"#;

/// Reading them takes an emulated CPU seconds, so most steps go without the share of CPU time.
const NO_SYMBOLS: &str = "mount --bind /dev/null /proc/kallsyms";

fn boot<const N: usize>(options: &str, steps: [String; N]) -> [Outcome; N] {
    let steps = steps.map(|step| format!("{SHELL}{step}"));
    Rig::new(BINARY, &format!("--dma 1 {options}")).run_all(&steps).try_into().unwrap()
}

#[test]
#[ignore = "boots the rig"]
fn strict_mode_and_passthrough_and_the_work_that_was_done() {
    let [idle, strict, without_pmu, healthy, passed, work] = boot(
        "",
        [
            format!("{NO_SYMBOLS}; diagnose --timeout 1500"),
            format!("under_load {DRIVE}"),
            format!(
                "unshare -m sh -c 'mount -t tmpfs none /sys/bus/event_source/devices && exec \"$@\"' - \
                 metric-eval diagnose --format json --min-rate 200 -- $(reads {DRIVE}) --time_based --runtime=6"
            ),
            format!("umount /proc/kallsyms; obey && under_load {DRIVE} && {NO_SYMBOLS}"),
            format!("domain {OTHER_DRIVE} identity && under_load {OTHER_DRIVE}"),
            format!(
                "metric-eval -M devicework,lpm_dma_unmaps_per_sec,lpm_iommu_small_map_share --per-device \
                 --record work.jsonl -o /dev/null -- $(reads {DRIVE}) --number_ios=1500
                 echo '/// a\nmetric bytes: \"B\" = device::bytes;\n/// b\nmetric ios: \"ops\" = device::operations;
                    /// c\nmetric unmaps: \"\" = dma::dma_unmap_page + dma::dma_unmap_sg;
                    /// d\nmetric small: \"\" = iommu::small_map;' >totals.metrics
                 metric-eval --replay work.jsonl --metrics-file totals.metrics -M bytes,ios,unmaps,small \
                    --per-device --format json
                 grep -m2 -E '\"(io_bytes|total_ios)\"' fio.json >&2"
            ),
        ],
    );
    Report::of(&idle).assert_is("too-little-traffic", &[]);
    let (strict, without_pmu) = (Report::of(&strict), Report::of(&without_pmu));
    for report in [&strict, &without_pmu] {
        report.assert_is("problem", &[("strict-invalidation", DRIVE)]);
        assert!(text(&report.findings[0]["subject"]).starts_with("0000:00:02.0 nvme nvme"));
    }
    assert!(without_pmu.unseen().contains(&"page-walks"), "{without_pmu:#?}");
    Report::of(&healthy).assert_is("healthy", &[]);
    let passed = Report::of(&passed);
    passed.assert_is("not-translated", &[]);
    assert_eq!(passed.verdict["untranslated"], serde_json::json!([OTHER_DRIVE]));

    work.assert_said(&["\"io_bytes\" : 6144000", "\"total_ios\" : 1500"]);
    let totals = |scope| ["bytes", "ios", "unmaps"].map(|it| work.rows().value(scope, it));
    assert_eq!([totals(DRIVE), totals(OTHER_DRIVE)], [[6_144_000.0, 1500.0, 1500.0], [0.0; 3]]);
    assert_eq!(work.rows().value("all", "small"), 1500.0);
}

#[test]
#[ignore = "boots the rig"]
fn bounce_buffers_and_injected_walks_and_faults() {
    let walks = |id, rate: u32| {
        format!("traffic rate 0 {id} mem_trans_total={rate} page_tbl_read_tot={}", rate / 2)
    };
    let [bounced, mended, walked, small, reserved, faulted] = boot(
        "--append iommu=pt --append swiotlb=force",
        [
            format!("{NO_SYMBOLS}; under_load {DRIVE}"),
            format!("obey && sleep 1 && under_load {DRIVE}"),
            format!("{}; injected; {}", walks(0x10, 6_000_000), walks(0x10, 0)),
            format!(
                "domain {SPARE} vfio; group=$(readlink /sys/bus/pci/devices/{SPARE}/iommu_group)
                 sleep 60 </dev/vfio/${{group##*/}} & {}; injected; {}",
                walks(0x30, 6_000_000),
                walks(0x30, 0)
            ),
            "obey && cat /proc/sys/vm/nr_hugepages".into(),
            format!("diagnose -- io-page-fault {NIC} 3; obey >&2"),
        ],
    );
    Report::of(&bounced).assert_is("problem", &[("bounce-buffers", DRIVE)]);
    Report::of(&mended).assert_is("healthy", &[]);
    Report::of(&walked).assert_is("problem", &[("page-walks", DRIVE)]);
    let small = Report::of(&small);
    small.assert_is("problem", &[("small-pages", SPARE)]);
    assert!(text(&small.findings[0]["subject"]).contains("held by sleep["), "{small:#?}");
    assert!(matches!(reserved.stdout.parse(), Ok(1..=4)), "{reserved:?}");
    faulted.assert_said(&["address=0xdead000"]);
    let faulted = Report::of(&faulted);
    faulted.assert_is("problem", &[("io-page-faults", NIC)]);
    assert!(faulted.evidence("lpm_iommu_logged_faults_per_sec") > 0.0);
}

#[test]
#[ignore = "boots the rig"]
fn the_worked_pages_commands_mend_a_nic() {
    let page = std::fs::read_to_string(checkout().join("docs/slow-nic.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let sudo = r#"set -e; sudo() { [[ $2 != diagnose ]] || set -- "$@" --min-rate 200 --timeout 5000; "$@"; }"#;
    let start = format!(
        "{NO_SYMBOLS}; domain 0000:00:05.0 identity; nice -n 19 wire
         nice -n 19 iperf3 -c 127.9.0.2 -R -b 30M -t 200 >/dev/null 2>&1 &"
    );
    let steps = [start].into_iter().chain(blocks.map(|block| format!("{sudo}\n{block}")));
    let [_, before, compared, after] = boot("", Vec::from_iter(steps).try_into().unwrap());
    for (step, words) in [
        (
            before,
            &["0000:00:04.0 e1000e eth0", "echo DMA-FQ > /sys/kernel/iommu_groups/3/type"][..],
        ),
        (compared, &["cmds/work", "better"]),
        (after, &["Not the IOMMU"]),
    ] {
        assert!(step.status == 0 && words.iter().all(|it| step.stdout.contains(it)), "{step:#?}");
    }
}

/// Copies to bounce buffers are made while mapping, which gives a share large enough to tell.
/// perf's shares are of all time and ours of busy time, so two loops leave none idle.
#[test]
#[ignore = "boots the rig"]
fn the_share_of_cpu_time_is_within_2_points_of_perfs() {
    let perf = test_support::rig_script("build-perf").join("perf-build/perf");
    let perf = perf.display();
    let record = format!(
        "{perf} record -q -a -g --kernel-callchains -e cpu-clock -F 211 -B -N --no-bpf-event --synth no --"
    );
    let [_, ours, perfs] = boot(
        "--append iommu=pt --append swiotlb=force",
        [
            // The load waits while the programs start, or it would starve the reads of their files.
            format!(
                "exec >/dev/null 2>&1; {record} true
                 $(reads {DRIVE}) --thread --bs=128k --time_based --runtime=300 & echo $! >load.pids
                 until (($(awk '{{ print $1 }}' /sys/block/$(disk {DRIVE})/stat) > 200)); do sleep 0.2; done
                 for _ in 1 2; do chrt -i 0 sh -c 'while :; do :; done' & echo $! >>load.pids; done
                 kill -STOP $(<load.pids)"
            ),
            format!(
                "metric-eval -M lpm_dma_cpu_share --format json -- \
                 sh -c \"kill -CONT $(xargs <load.pids); {record} sleep 12\""
            ),
            format!(
                "kill -KILL $(<load.pids)
                 {perf} report --stdio -g none --no-inline --no-children --sort parent -p '^_*dma_(un)?map_'"
            ),
        ],
    );
    let lines = perfs.stdout.lines().filter(|line| line.contains("dma_"));
    let shares = lines.map(|line| line.split('%').next().unwrap().trim().parse::<f64>().unwrap());
    let (expected, measured) = (shares.sum::<f64>(), ours.rows().value("all", "lpm_dma_cpu_share"));
    assert!(expected > 2.0 && (measured - expected).abs() < 2.0, "{measured} and {perfs:#?}");
}
