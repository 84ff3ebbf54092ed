//! Prometheus, given the exporter's series and the rules, agrees with the evaluator.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use analyze::evaluate::Evaluator;
use metric_eval::builtin;
use metrics_codegen::promql::series::Gauge;
use metrics_dsl::{Definitions, MetricDef, Models};
use model::sample::{Group, Source};
use model::scope::{AggrMode, Scope};

use crate::machine::{HIT, MISS, Machine, Traffic, catalogue_of, metric, sample, steady};
use crate::promtool::{RuleTest, rules_of};

/// Holds the evaluator's values as series, beside those that the rules record.
struct Comparison {
    test: RuleTest,
    rules: String,
    /// The names that the rules record for metrics.
    names: BTreeSet<String>,
    values: usize,
}

impl Comparison {
    fn new(catalogue: &Definitions) -> Self {
        let rules = rules_of(catalogue);
        let names = rules.lines().filter_map(|line| line.trim().strip_prefix("- record: "));
        let names =
            names.filter(|name| !name.contains(":metric_eval_")).map(str::to_owned).collect();
        Self { test: RuleTest::default(), rules, names, values: 0 }
    }

    /// The machines are of one model, so the evaluator can take their fleet for one large host.
    fn fleet(&mut self, job: &str, machines: &[Machine], traffic: impl Traffic) {
        for (instance, machine) in machines.iter().enumerate() {
            self.test.scrape(job, &instance.to_string(), &machine.pages(7, |_| &traffic));
            let labels = format!("job=\"{job}\",instance=\"{instance}\"");
            let devices = AggrMode::Devices(machine.devices.clone());
            for aggr_mode in [AggrMode::Socket, AggrMode::Iommu, devices] {
                let place = |scope: &Scope| match scope {
                    Scope::Socket(it) => Some(("socket", format!("{labels},socket=\"{it}\""))),
                    Scope::UnknownSocket => {
                        Some(("socket", format!("{labels},socket=\"unknown\"")))
                    }
                    Scope::Pmu(it) => Some(("iommu", format!("{labels},iommu=\"{it}\""))),
                    Scope::Device(it) => Some(("device", format!("{labels},device=\"{it}\""))),
                    _ => (aggr_mode == AggrMode::Socket).then(|| ("host", labels.clone())),
                };
                self.evaluate(machine, &machine.groups(), &aggr_mode, &traffic, place);
            }
        }
        let groups = Vec::from_iter(machines.iter().flat_map(Machine::groups));
        let place =
            |scope: &Scope| (*scope == Scope::All).then(|| ("fleet", format!("job=\"{job}\"")));
        self.evaluate(&machines[0], &groups, &AggrMode::Socket, &traffic, place);
    }

    fn evaluate(
        &mut self,
        machine: &Machine,
        groups: &[Group],
        aggr_mode: &AggrMode,
        traffic: impl Traffic,
        place: impl Fn(&Scope) -> Option<(&'static str, String)>,
    ) {
        let mut evaluator = Evaluator::new(&machine.selection, &machine.host, aggr_mode.clone());
        evaluator.add(&sample(groups, 0, 5, traffic));
        for (scope, metric, row) in evaluator.rows().iter() {
            let (Ok(value), Some((level, labels))) = (row.value, place(&scope.scope)) else {
                continue;
            };
            let gauge = Gauge::of(metric);
            let start = format!("{level}:{}:", gauge.stem());
            let name = self.names.iter().find(|name| name.starts_with(&start)).expect(&start);
            let value = format!("_ _ _ _ _ _ {}", gauge.in_base_unit(value));
            self.test.input(&format!("expected:{name}{{{labels}}}"), &value);
            self.values += 1;
        }
    }

    fn run(mut self, least_values: usize) {
        assert!(self.values >= least_values, "only {} values", self.values);
        for name in &self.names {
            let place = ["device", "iommu"].into_iter().find(|level| name.starts_with(level));
            let place = place.unwrap_or("socket");
            let (on, expected) =
                (format!("on (job, instance, {place})"), format!("expected:{name}"));
            let close = format!("abs({name} - {on} {expected}) <= {on} 1e-9 * abs({expected})");
            self.test.expect(6, &format!("({name} or {on} {expected}) unless {on} {close}"), &[]);
        }
        self.test.run(&self.rules, 6);
    }
}

/// Another rate for each event on each source.
fn scattered(source: &Source, event: &str) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (source, event).hash(&mut hasher);
    Some(1 + hasher.finish() % 100_000)
}

const SOCKETS: [Option<u32>; 3] = [Some(1), Some(1), Some(0)];

#[test]
#[ignore = "needs Prometheus"]
fn on_every_built_in_metric_and_model() {
    let catalogue = builtin();
    let pair = |zen| {
        let first = Machine::new(catalogue, zen, 0, &SOCKETS).with_device();
        [first, Machine::new(catalogue, zen, 10, &[Some(0)])]
    };
    // In two runs, since promtool lets a query load only 10,000 samples.
    let mut comparison = Comparison::new(catalogue);
    for zen in catalogue.generations() {
        comparison.fleet(
            &format!("zen{}", zen.zen().unwrap()),
            &pair(zen.zen().unwrap()),
            scattered,
        );
    }
    comparison.run(3000);
    let mut comparison = Comparison::new(catalogue);
    comparison.fleet("idle", &pair(4), steady(&[]));
    comparison.fleet("starved", &pair(4), |source: &Source, event: &str| {
        let is_starved = source.pmu == "amd_iommu_1" && event.contains("_mis");
        scattered(source, event).filter(|_| !is_starved)
    });
    let unplaced = [&[None, None][..], &[Some(0), None]];
    let unplaced = [0, 1].map(|at| Machine::new(catalogue, 4, 10 * at as u32, unplaced[at]));
    comparison.fleet("unplaced", &unplaced, scattered);
    comparison.run(1000);
}

#[test]
#[ignore = "needs Prometheus"]
fn on_every_operator_with_busy_idle_and_missing_inputs() {
    let [a, b, idle, missing] = ["a", "b", "idle", "missing"].map(|it| format!("amd_iommu@{it}@"));
    let operands = [&a, &format!("({b} - 2 * {a}) / duration_time"), &idle, &missing, "0", "-2.5"];
    let mut formulas = vec![
        format!("-{a}"),
        format!("{missing} - {missing}"),
        format!("duration_time * ({a} > 5000000)"),
        format!("min(d_ratio({a}, d_ratio({b}, {idle})), max({a} / {b}, 1e-9))"),
        format!("{a} if {b} > {a} else {b} / 0"),
    ];
    let forms = [
        "X + Y",
        "X - Y",
        "X * Y",
        "X / Y",
        "X < Y",
        "X > Y",
        "X & Y",
        "X | Y",
        "X ^ Y",
        "min(X, Y)",
        "max(X, Y)",
        "d_ratio(X, Y)",
        "X if Y else 7",
        "7 if X else Y",
    ];
    for (x, y) in operands.iter().flat_map(|x| operands.map(|y| (x, y))) {
        let fill =
            |form: &str| form.replace('X', &format!("({x})")).replace('Y', &format!("({y})"));
        // A branch that no host can take is not counted, and a formula needs something to count.
        let usable = |form: &&str| {
            !form.contains(" if ") || [x, &y][usize::from(form.starts_with('X'))].contains('@')
        };
        formulas.extend(forms.into_iter().filter(usable).map(fill).filter(|it| it.contains('@')));
    }
    let metrics = formulas.iter().enumerate().map(|(at, it)| metric(&format!("m{at}"), "", it));
    let catalogue = catalogue_of(metrics.collect());
    let mut comparison = Comparison::new(&catalogue);
    let machines = [0, 10].map(|first| Machine::new(&catalogue, 2, first, &SOCKETS));
    comparison.fleet("all", &machines, |source: &Source, event: &str| match event {
        "amd_iommu/idle/" => Some(0),
        "amd_iommu/missing/" if source.pmu == "amd_iommu_0" => None,
        _ => scattered(source, event),
    });
    comparison.run(2000);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_fleet_of_several_models_sums_each_by_its_own_formula() {
    let on = |first, last, metric| MetricDef { models: Models::zen(first..=last), ..metric };
    let (hit, miss) = ("amd_iommu@mem_dte_hit@", "amd_iommu@mem_dte_mis@");
    let catalogue = catalogue_of(vec![
        on(2, 2, metric("alike", "", &format!("d_ratio({miss}, {hit})"))),
        on(3, 4, metric("alike", "", &format!("d_ratio(2 * {miss}, {hit} + {miss})"))),
        on(2, 2, metric("unlike", "", &format!("{miss} / {hit}"))),
        on(3, 4, metric("unlike", "", &format!("min({miss} / {hit}, 0.5)"))),
        metric("misses", "", miss),
    ]);
    let mut test = RuleTest::default();
    for (instance, zen, names, hits, misses) in [
        ("old", 2, "alike", 1000, 100),
        ("new", 4, "alike", 300, 200),
        // It has no such metric, and counts only one of the events.
        ("newest", 5, "misses", 0, 7000),
        ("partial", 4, "misses", 0, 9000),
    ] {
        let machine = Machine::new(&catalogue, zen, 0, &[Some(0)]).selecting(names);
        test.scrape("f", instance, &machine.pages(7, |_| steady(&[(HIT, hits), (MISS, misses)])));
    }
    test.expect(6, "fleet:alike:rate5m", &[("job='f'", (100.0 + 400.0) / (1000.0 + 500.0))]);
    test.expect(6, "fleet:unlike:rate5m", &[("job='f',zen='2'", 0.1), ("job='f',zen='3,4'", 0.5)]);
    test.expect(6, "fleet:misses:increase5m", &[("job='f'", 300.0 * 16_300.0)]);
    test.run(&rules_of(&catalogue), 6);
}
