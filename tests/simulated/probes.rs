//! What the probes read of a made-up host, as the evaluator sums it.

use analyze::evaluate::Evaluator;
use collect::probe::Probe;
use collect::probe::devices::Devices;
use metric_eval::builtin;
use metrics_dsl::Missing;
use model::event::Fact;
use model::host::{Device, Host, Iommu, Location};
use model::refill::Refill;
use model::sample::{Plan, Sample};
use model::scope::AggrMode;
use model::select::Selection;
use sys::sysfs::Sysfs;
use test_support::Scratch;

#[test]
fn an_iommu_without_statistics_is_missing_and_in_no_sum() {
    let tree = Scratch::new("");
    let sysfs = Sysfs::at(tree.path("sys"), tree.path("proc"));
    let iommu = |number: u32, socket: u32, driver: &str| {
        let address = format!("0000:2{number}:00.0");
        tree.link(&format!("sys/bus/pci/devices/{address}/driver"), driver);
        let device = Device { driver: Some(driver.into()), ..Device::at(address.parse().unwrap()) };
        let location = Location { socket: Some(socket), node: Some(socket) };
        Iommu { name: format!("amd_iommu_{number}"), location, devices: vec![device] }
    };
    let iommus = vec![iommu(0, 0, "ice"), iommu(1, 0, "vfio-pci"), iommu(2, 1, "amdgpu")];
    let host = Host { iommus, ..Host::default() };
    tree.link("sys/class/net/eth0", "sys/devices/0000:20:00.0/net/eth0");
    let send =
        |packets| tree.write("proc/net/dev", format!("eth0: 0 {packets} 0 0 0 0 0 0 0 0 0 0"));
    send(0);
    let mut devices =
        Devices::new(&sysfs, &host, &["device/operations/", Fact::Vfio.event()], None);
    let mut plan = Plan::default();
    devices.enter_in(&mut plan);
    // 2.5 ms, in which one device must still count as one.
    let mut sample = Sample { end_ns: 2_500_000, plan: plan.into(), ..Sample::default() };
    send(25);
    devices.read(sample.end_ns, &mut Refill::new(&mut sample.readings));

    let names = ["lpm_device_operations_per_sec".into(), "lpm_devices_vfio".into()];
    let selection = Selection::named(builtin(), &host.cpu, &names).unwrap();
    let values = |aggr_mode| {
        let mut evaluator = Evaluator::new(&selection, &host, aggr_mode);
        evaluator.add(&sample);
        let rows = evaluator.rows();
        let values = |at: usize| Vec::from_iter(rows.scopes.iter().map(|it| it.rows[at].value));
        [values(0), values(1)]
    };
    let (busy, none) = (Ok(10_000.0), Err(Missing::NoPmu));
    for aggr_mode in [AggrMode::Iommu, AggrMode::EachDevice] {
        assert_eq!(values(aggr_mode.clone())[1], [0.0, 1.0, 0.0, 1.0].map(Ok), "{aggr_mode:?}");
        assert_eq!(values(aggr_mode)[0], [busy, none, none, busy]);
    }
    assert_eq!(values(AggrMode::Socket), [[busy, none, busy], [1.0, 0.0, 1.0].map(Ok)]);

    // The interface moves to another namespace.
    tree.write("proc/net/dev", "");
    for _ in 0..2 {
        let mut readings = Vec::new();
        devices.read(1_000_000, &mut Refill::new(&mut readings));
        let mut groups = sample.plan.groups.iter().zip(readings);
        assert!(groups.all(|(it, reading)| (it.events.len() == 3) == reading.is_none()));
    }
}
