//! Sessions on a simulated kernel.

use std::time::Duration;

use metrics_dsl::Missing;

use super::kernel::CORE_COUNTERS;
use super::machine::{IOMMUS, Machine};
use analyze::evaluate::Evaluator;
use collect::count::{Session, Traffic};
use model::sample::{Group, Header, Target};
use model::scope::AggrMode;
use store::recording::Recorder;
use view::output::{Format, PerfLayout, PerfSyntax, Run};

fn groups_on(session: &Session, cpu: u32) -> Vec<Group> {
    let groups = session.plan().groups.iter().filter(|g| g.source.target == Target::Cpu(cpu));
    groups.cloned().collect()
}

fn widest(groups: &[Group]) -> usize {
    groups.iter().map(|group| group.events.len()).max().unwrap()
}

#[test]
fn a_core_event_is_encoded_in_split_fields() {
    let attr = Machine::new(2).resolver().resolve("cpu/event=0x1c2,umask=0x3/k").unwrap().attr();
    assert_eq!((attr.type_, attr.config), (4, 0x1_0000_03c2));
    assert_eq!((attr.exclude_user(), attr.exclude_kernel()), (1, 0));
}

#[test]
fn planning_768_cpus_costs_the_same_for_each() {
    let opened = |cpus| {
        let machine = Machine::new(cpus);
        let selection = machine.select(&["dtlb", "itlb"]);
        let session = machine.open(&selection);
        let groups = groups_on(&session, cpus - 1);
        assert_eq!((widest(&groups), &session.plan().uncounted[..]), (CORE_COUNTERS, &[][..]));
        for metric in selection.metrics() {
            let holds = |group: &Group| {
                metric.formula.events().all(|e| group.events.iter().any(|own| own == e))
            };
            assert!(groups.iter().any(holds), "{} is split", metric.name);
        }
        (
            machine.hardware.opened_events.get(),
            groups.iter().map(|group| group.events.len()).sum::<usize>(),
        )
    };
    let ((few, _), (many, each)) = (opened(2), opened(768));
    assert_eq!(many - few, 766 * each);
}

#[test]
fn a_starved_cpu_gets_smaller_groups_until_there_is_room_again() {
    let machine = Machine::new(2);
    let mut session = machine.open(&machine.select(&["dtlb"]));
    let at_first = groups_on(&session, 1);
    session.start();
    machine.hardware.pinned.set(2);
    session.sample().unwrap();
    assert_eq!(widest(&groups_on(&session, 0)), CORE_COUNTERS);
    assert_eq!(widest(&groups_on(&session, 1)), CORE_COUNTERS - 2);
    assert!(session.sample().unwrap().readings.iter().all(|r| r.as_ref().unwrap().running_ns > 0));

    machine.hardware.pinned.set(0);
    machine.hardware.sleep(Duration::from_secs(1));
    session.sample().unwrap();
    assert_eq!(groups_on(&session, 1), at_first);
}

#[test]
fn stray_counts_of_a_displaced_group_never_outweigh_its_true_ones() {
    let nested = |pinned_ms: u64| {
        let machine = Machine::new(2);
        let reads = [("read_tot", 4), ("read_nst", 3)];
        machine.send((0, 0x100), Duration::from_micros(10), [0.0, 9.0], &reads);
        let selection = machine.select(&["iommuptw", "iommudte"]);
        let mut scheduler = machine.start(&selection, Traffic::default(), Some(1000));
        machine.hardware.iommu_pinned_ns.set((1000 + pinned_ms) * 1_000_000);
        let samples = machine.run(&mut scheduler, 3.5);
        let value = |samples| {
            let values = machine.evaluate(&selection, AggrMode::Socket, samples);
            values.row("S0", "nested_read_ratio").value.map(f64::round)
        };
        [&samples[..1], &samples[1..2], &samples[2..], &samples].map(value)
    };
    assert_eq!(nested(20), [Ok(75.0), Err(Missing::NeverScheduled), Ok(75.0), Ok(75.0)]);
    assert_eq!(nested(800), [Ok(75.0); 4]);
}

#[test]
fn an_event_that_the_kernel_refuses_takes_only_its_own_metrics() {
    let machine = Machine::new(4);
    let selection = machine.select(&["dtlb"]);
    let lacked = selection.metrics()[0].formula.events().next().unwrap();
    machine.hardware.lacked.set(Some(machine.resolver().resolve(lacked).unwrap().attr().config));
    let mut session = machine.open(&selection);
    assert_eq!(session.plan().uncounted.len(), 1);

    let mut evaluator = Evaluator::new(&selection, &machine.host, AggrMode::Socket);
    session.start();
    evaluator.add(session.finish().unwrap());
    for (_, metric, row) in evaluator.rows().iter() {
        let needs_it = metric.formula.events().any(|event| event == lacked);
        assert_eq!(row.value.err(), needs_it.then_some(Missing::Unsupported), "{}", metric.name);
    }
}

#[test]
fn one_iommu_stands_still_at_a_time_and_none_is_read_while_it_runs() {
    let machine = Machine::new(2);
    let mut session = machine.open(&machine.select(&["iommuptw", "iommudte"]));
    session.start();
    machine.hardware.fewest_running_iommus.set(IOMMUS);
    (0..3).for_each(|_| assert_eq!(session.sample().unwrap().readings.len(), IOMMUS));
    assert_eq!(machine.hardware.fewest_running_iommus.get(), IOMMUS - 1);
    assert_eq!(machine.hardware.reads_of_running_iommus.get(), 0);
}

#[test]
fn the_steady_loop_does_not_allocate() {
    let machine = Machine::new(2);
    let selection = machine.select(&["iommuptw", "iommudte"]);
    let header = Header { host: machine.host.clone(), ..Header::default() };
    let perf = |syntax, metric_only| {
        Format::Perf(PerfLayout {
            syntax,
            metric_only,
            by_scope: true,
            names: Vec::new(),
            to_file: false,
        })
    };
    let commas = || PerfSyntax::Separated(",".into());
    let perfs = [
        perf(PerfSyntax::Json, false),
        perf(PerfSyntax::Json, true),
        perf(commas(), false),
        perf(commas(), true),
    ];
    for format in
        [Format::Table, Format::Json, Format::Csv(view::output::CsvColumn::DEFAULT.into())]
            .into_iter()
            .chain(perfs)
    {
        let aggr_mode = AggrMode::Socket;
        let mut printer = format.printer(Run {
            header: &header,
            aggr_mode: &aggr_mode,
            by_interval: true,
            appends: false,
        });
        let mut evaluator = Evaluator::new(&selection, &machine.host, aggr_mode);
        let mut recorder = Recorder::new(std::io::sink(), &header).unwrap();
        let (mut session, mut out) = (machine.open(&selection), Vec::with_capacity(1 << 16));
        session.start();
        let mut interval = || {
            let sample = session.sample().unwrap();
            assert_eq!(sample.readings.len(), IOMMUS);
            recorder.record(sample).unwrap();
            evaluator.add(sample);
            out.clear();
            printer.print(&evaluator.rows(), &mut out).unwrap();
            evaluator.clear();
        };
        assert!(allocation_counter::measure(&mut interval).count_total > 0);
        let steady = allocation_counter::measure(|| (0..20).for_each(|_| interval()));
        assert_eq!(steady.count_total, 0, "{format:?}");
    }
}
