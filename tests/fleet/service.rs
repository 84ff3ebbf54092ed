//! The packages, and the service under a real systemd.

use std::path::Path;
use std::process::Command;

use test_support::{Outcome, Rig, checkout, json_lines};

use crate::METRIC_EVAL;

const SHELL: &str = r#"set -e
[[ ! -e /run/failed ]]
trap '[[ $? == 0 ]] || { touch /run/failed; journalctl -o cat | tail -30 >&2; }' EXIT
. tests/fleet/guest.sh
page() { await metric_eval_per_host get 19863 /metrics; }
main_pid() { systemctl show -P MainPID metric-eval; }
sandbox() {
    page >/dev/null && sleep 2 && page | grep ^metric_eval_per_host
    grep -hE '^(Uid|CapEff|Seccomp):|hidepid' /proc/$(main_pid)/{status,mountinfo}
}
# incident DEVID: a device of IOMMU 0 walks page tables, for longer than a kill -9 may lose.
incident() {
    page >/dev/null
    traffic rate 0 $1 mem_trans_total=6000000 page_tbl_read_tot=3000000 && sleep 10
    traffic rate 0 $1 mem_trans_total=0 page_tbl_read_tot=0
}
leftovers() {
    ls -d /usr/bin/metric-{eval,gen,lab} /usr/share/{.,doc,bash-completion/completions}/metric-eval \
        /usr/share/man/man1/metric-eval.1.gz /etc/default/metric-eval \
        {/usr/lib/systemd/system,/etc/systemd/system/*.wants}/metric-eval.service 2>/dev/null || true
    ss -Hltn
}"#;

#[test]
#[ignore = "needs the rig and rpm"]
fn the_packages_install_a_service_that_remembers_incidents_and_remove_cleanly() {
    let folder = tempfile::tempdir().unwrap();
    let mut build = Command::new(checkout().join("contrib/packaging/build"));
    build.arg("--binaries").arg(Path::new(METRIC_EVAL).parent().unwrap()).arg(folder.path());
    let built = Outcome::of(&mut build);
    assert_eq!(built.status, 0, "{built:?}");

    let packages = folder.path().display();
    let steps = [
        // An empty database, since the host's takes long to read from the guest.
        &format!(
            "mount -t tmpfs dpkg /var/lib/dpkg && mkdir /var/lib/dpkg/{{info,updates}}
             dpkg -i {packages}/*.deb
             sysctl kernel.perf_event_paranoid; systemctl is-active metric-eval || true"
        ),
        "sysctl kernel.perf_event_paranoid=2; systemctl enable --now metric-eval; sandbox; ss -Hltn",
        "incident 0x1908; systemctl restart metric-eval
         incident 0x1910; kill -9 $(main_pid)
         await auto-restart systemctl show -P SubState metric-eval >&2
         /usr/bin/metric-eval diagnose --replay /var/lib/metric-eval/ --format json",
        "install -D -t /etc/systemd/system/metric-eval.service.d /usr/share/metric-eval/kernel-access.conf
         systemctl daemon-reload; systemctl restart metric-eval; sandbox",
        "dpkg --purge metric-eval >&2; leftovers; ls /var/lib/metric-eval/* >&2",
        &format!(
            "rpm -i --nodeps {packages}/*.rpm; systemctl enable --now metric-eval; page | grep host_info
             zcat /usr/share/man/man1/metric-eval.1.gz | grep '^.TH'"
        ),
        "rpm -e metric-eval >&2; leftovers",
    ];
    let steps = steps.map(|step: &str| format!("{SHELL}\n{step}"));
    let outcomes = Rig::new(METRIC_EVAL, "--systemd 1 --iommus 1 --timeout 600")
        .run(steps.each_ref().map(String::as_str));
    println!("{outcomes:#?}");
    assert_eq!(outcomes.each_ref().map(|outcome| outcome.status), [0; 7]);
    let [installed, started, diagnosis, widened, purged, from_rpm, erased] =
        outcomes.map(|outcome| outcome.stdout);

    assert!(installed.contains("needs kernel.perf_event_paranoid at 2"), "{installed}");
    assert!(installed.ends_with("kernel.perf_event_paranoid = 3\ninactive"), "{installed}");

    for text in ["CapEff:\t0000004000000000", "Seccomp:\t2", " 127.0.0.1:19863"] {
        assert!(started.contains(text), "{text}: {started}");
    }
    // tracefs, the kernel's log, and other processes.
    let sees = |sandbox: &str| {
        let has = |text| sandbox.contains(text);
        [has("lpm_iommu_unmaps"), has("lpm_iommu_command_timeouts"), !has("hidepid=invisible")]
    };
    assert_eq!((sees(&started), sees(&widened)), ([false; 3], [true; 3]), "{started}\n{widened}");
    for sandbox in [&started, &widened] {
        assert!(sandbox.contains("Uid:\t") && !sandbox.contains("Uid:\t0"), "{sandbox}");
    }

    let lines = json_lines(&diagnosis);
    let walks = lines.iter().filter(|line| line["finding"] == "page-walks");
    let mut devices = Vec::from_iter(walks.map(|line| line["scope"].as_str().unwrap()));
    devices.sort_unstable();
    assert_eq!(devices, ["0000:19:01.0", "0000:19:02.0"], "{diagnosis}");

    assert!(from_rpm.contains("metric_eval_host_info{") && from_rpm.contains(".TH metric-eval"));
    assert_eq!([purged, erased], ["", ""]);
}
