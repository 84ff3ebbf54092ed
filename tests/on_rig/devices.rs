//! The DeviceID filter. IOMMU 5 serves 0000:21:01.0 (0x2108) and 0000:21:02.0 (0x2110).

use test_support::assert_near;

use crate::*;

const A: &str = "0000:21:01.0";
const B: &str = "0000:21:02.0";

#[test]
#[ignore = "needs the rig"]
fn each_device_has_its_own_values() {
    // A is the busier, B the one that misses; a third device adds traffic that is neither's.
    let traffic = |verb: &str| {
        format!(
            "traffic {verb} 5 0x2108 mem_dte_hit=990000 mem_dte_mis=10000
             traffic {verb} 5 0x2110 mem_dte_hit=50000 mem_dte_mis=50000
             traffic {verb} 5 0x2118 mem_dte_hit=900000"
        )
    };
    let bursts = |flags: &str| {
        format!("metric-eval -M iommudte --format json {flags} -- bash -c '{}'", traffic("add"))
    };
    let replay = |file: &str, flags: &str| {
        format!("metric-eval --replay $TMPDIR/{file} --format json {flags}")
    };
    let [named, each, sliced, replayed, one, sockets, table, _, by_socket, outside, unknown] = rig("").run([
        &bursts(&format!("--device {A},21:02.0")),
        &bursts("--per-device"),
        &format!("{}\nmetric-eval -M iommudte,iommuptw --per-device --format json --timeout 3000 --record $TMPDIR/each", traffic("rate")),
        &replay("each", ""),
        &replay("each", &format!("--device {B}")),
        &replay("each", "--per-socket"),
        "metric-eval -M iommudte --per-device --timeout 500",
        &format!("metric-eval -M iommudte --device {A} --record $TMPDIR/named -- true"),
        &replay("named", "--per-socket"),
        "metric-eval -M iommudte --device 0000:00:01.0 -- true",
        "metric-eval -M iommudte --device lo -- true",
    ]);

    let (named, each) = (named.rows(), each.rows());
    for rows in [&named, &each] {
        assert_eq!((rows.value(A, MISS_RATE), rows.value(B, MISS_RATE)), (1.0, 50.0));
        assert!(rows.0.iter().all(|row| row["coverage"] == 1.0));
    }
    assert_eq!(named.scopes(), [A, B, "all"]);
    assert_near(named.value("all", MISS_RATE), 100.0 * 60.0 / 1100.0, 1e-9);
    assert_eq!(each.scopes()[..2], [B, A]);
    assert_eq!(each.value("all", MISS_RATE), 3.0);

    let rows = sliced.rows();
    assert_eq!(rows.scopes()[..2], [B, A]);
    assert_near(rows.value(B, MISS_RATE), 50.0, 1.0);
    assert_near(rows.value(A, LOOKUPS), 1e6, 3.0);
    assert_near(rows.value("amd_iommu_5:unattributed", LOOKUPS), 9e5, 3.0);
    assert_eq!(replayed.stdout, sliced.stdout);
    assert_eq!(one.rows().value("all", MISS_RATE), rows.value(B, MISS_RATE));
    assert_near(sockets.rows().value("S0", MISS_RATE), 3.0, 1.0);

    by_socket.assert_refused(1, &["only for some devices"]);
    outside.assert_refused(1, &["0000:00:01.0", "behind no IOMMU"]);
    unknown.assert_refused(1, &["`lo`", "behind no IOMMU"]);
    assert_eq!(table.status, 0);
    assert!(table.stdout.contains("behind IOMMUs that counted 0"), "{}", table.stdout);
}
