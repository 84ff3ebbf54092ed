//! Advice fits the device, the cause and the host.

use serde_json::json;

use crate::findings::STRICT;
use crate::recording::*;
use crate::*;

const WALKS: &str = "page_tbl_read_tot=3e6";

/// The worst finding of a device with these counts, on a host with these traits.
fn finding(device: &str, counts: &str, traits: &[&str]) -> Value {
    let mut recording = Recording::full().then(5, &[(device, &healthy_but(counts))]);
    let (host, has) = (&mut recording.header["host"], |name| traits.contains(&name));
    host["platform"] = json!({
        "is_guest": has("guest"), "has_iommu": true, "has_snp": has("snp"), "has_dma_fq": true,
    });
    for device in host["iommus"][0]["devices"].as_array_mut().unwrap() {
        device["is_untrusted"] = json!(has("untrusted"));
        device["has_fixed_domain"] = json!(has("fixed"));
    }
    Report::replayed(&recording.text()).findings.remove(0)
}

#[test]
fn each_case_gets_its_own_words_and_no_others() {
    for (device, counts, traits, said, unsaid) in [
        (NIC, STRICT, &[][..], &["DMA-FQ", "somebody", "iommu.strict=0"][..], &["guest"][..]),
        (NIC, STRICT, &["guest"], &["forces strict", "DMA-FQ"], &["somebody", "iommu.strict=0"]),
        (NIC, STRICT, &["fixed"], &["maintenance window", "iommu.strict=0"], &["DMA-FQ"]),
        (NIC, STRICT, &["untrusted"], &["on purpose"], &["DMA-FQ", "iommu.strict=0"]),
        (DRIVE, "cmd_processed_inv=9e5", &[], &["timers"], &["DMA-FQ", "iommu.strict=0"]),
        (NIC, WALKS, &[], &["MTU", "ethtool -g eth0", "identity"], &["queue depth"]),
        (DRIVE, WALKS, &[], &["queue depth", "identity"], &["MTU", "ring"]),
        (DRIVE, WALKS, &["snp"], &["queue depth"], &["identity", "iommu=pt"]),
        (NIC, WALKS, &["untrusted"], &["MTU"], &["identity"]),
    ] {
        let advice = finding(device, counts, traits)["advice"].to_string();
        assert!(said.iter().all(|words| advice.contains(words)), "{traits:?}: {advice}");
        assert!(!unsaid.iter().any(|words| advice.contains(words)), "{traits:?}: {advice}");
    }
}

#[test]
fn a_remedy_is_shown_where_it_fits_and_the_last_where_none_does() {
    let own = r#"/// Busy
        finding busy: note {
            #[example(device::operations = 9 => 1)]
            #[example(device::operations = 4 => 0)]
            when device: device::operations > 5;
            remedy "Lazy." if device::lazy;
            price "None.";
            command "echo {bdf}";
            remedy "Dropping." if device::drops > 0;
            remedy "Otherwise.";
        }"#;
    let counts = [(NIC, &*healthy_but("drops=7")), (DRIVE, "strict=1000 operations=9")];
    let folder = scratch_with(Recording::full().then(5, &counts).text());
    folder.write("own.metrics", own);
    let flags = "--format json --metrics-file own.metrics --fail-on warning";
    let report = Report::of(&folder.run(&format!("diagnose --replay in {flags}")));
    report.assert_is("healthy", &[("busy", NIC), ("busy", DRIVE)]);
    let lazy = json!({"remedy": "Lazy.", "price": "None.", "commands": ["echo 21:00.0"]});
    assert_eq!(report.findings[0]["advice"], json!([lazy, {"remedy": "Dropping."}]));
    assert_eq!(report.findings[1]["advice"], json!([{"remedy": "Otherwise."}]));
}

#[test]
fn a_fact_has_one_size_whether_it_was_counted_or_is_taken_from_the_header() {
    let own = r#"/// Busy
        finding busy: note {
            #[example(amd_iommu::mem_trans_total = 9 => 1)]
            #[example(amd_iommu::mem_trans_total = 4 => 0)]
            when device: amd_iommu::mem_trans_total > 5;
            remedy "One is strict." if lpm_devices_strict > 0.9 & lpm_devices_strict < 1.1;
            remedy "Otherwise.";
        }"#;
    for recording in [Recording::full(), Recording::of(|pmu, _| pmu != "device_0")] {
        let folder =
            scratch_with(recording.then(5, &[(NIC, "strict=1000 mem_trans_total=9")]).text());
        folder.write("own.metrics", own);
        let output = folder.run("diagnose --replay in --format json --metrics-file own.metrics");
        assert_eq!(
            Report::of(&output).findings[0]["advice"],
            json!([{"remedy": "One is strict."}])
        );
    }
}
