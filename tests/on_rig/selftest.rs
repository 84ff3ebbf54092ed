//! `selftest` on real DMA, with sound counters and with each simulated fault.

use serde_json::Value;
use test_support::Outcome;

use crate::*;

/// The names of the checks that had this result.
fn checks(run: &Outcome, result: &str) -> Vec<String> {
    let results: Value = run.stdout.parse().unwrap_or_else(|_| panic!("{run:?}"));
    let checks = results["checks"].as_array().unwrap().iter().filter(|it| it["result"] == result);
    checks.map(|check| check["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs the rig"]
fn it_passes_on_real_dma_and_fails_on_the_right_line_for_each_fault() {
    let with = |fault: &str| {
        format!("counter-fault 0 {fault} && metric-eval selftest /dev/nvme0n1 --format json")
    };
    let [sound, ignored, no_mask, inverted, zero, backwards, passthrough, file, absent, user] =
        rig("--dma 1").run([
            &format!("hostname secret-host; {}", with("none")),
            &with("ignored-filter"),
            &with("ignored-mask"),
            &with("inverted-mask"),
            &with("zero"),
            &with("backwards"),
            "counter-fault 0 none && domain 0000:00:03.0 identity &&
             metric-eval selftest $(basename /sys/bus/pci/devices/0000:00:03.0/nvme/*/nvme*n1)",
            "metric-eval selftest /dev/null",
            "metric-eval selftest nvme9n1",
            "setpriv --reuid 1000 metric-eval selftest $(ls /dev/nvme*n1 | head -1)",
        ]);

    assert_eq!((sound.status, checks(&sound, "failed")), (0, vec![]), "{sound:?}");
    let (relations, others): (Vec<_>, Vec<_>) =
        checks(&sound, "held").into_iter().partition(|name| name.starts_with("relation:"));
    let all = "counts-load capacity stop-read-start device-filter device-mask event-filters \
               never-backwards";
    assert_eq!(others.join(" "), all, "{sound:?}");
    assert!(relations.len() >= 2, "{sound:?}");
    // The host's name, the disks' serial numbers, and both command lines.
    for private in ["secret-host", "disk0", "disk1", "nvme0n1", "console="] {
        assert!(!sound.stdout.contains(private), "{private}: {}", sound.stdout);
    }

    for (run, failed) in [
        (&ignored, "device-filter"),
        (&no_mask, "device-mask"),
        (&inverted, "device-filter device-mask"),
        (&zero, "counts-load"),
        (&backwards, "never-backwards"),
    ] {
        assert_eq!((run.status, &*checks(run, "failed").join(" ")), (1, failed), "{run:?}");
    }
    assert!(inverted.stdout.contains("it is inverted"), "{inverted:?}");
    assert!(checks(&zero, "held").is_empty() && checks(&backwards, "held").is_empty());

    assert_eq!(passthrough.status, 0, "{passthrough:?}");
    for text in ["identity domain", "mem_pass_untrans for", " 0 failed"] {
        assert!(passthrough.stdout.contains(text), "{text}: {}", passthrough.stdout);
    }
    file.assert_refused(2, &["/dev/null is not a disk"]);
    absent.assert_refused(1, &["cannot open /dev/nvme9n1"]);
    user.assert_refused(1, &["Permission denied", "run as root"]);
}
