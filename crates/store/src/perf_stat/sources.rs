//! From the place that perf prints to the source of a count.

use std::collections::{HashMap, HashSet};

use super::assemble::Row;
use super::events::{family, names_instance};
use super::line::AggrId;
use model::cgroup::Cgroup;
use model::driver::Driver;
use model::host::Location;
use model::sample::{Source, Target};

/// Gives each row its source.
pub(super) struct Sources<'r> {
    /// Tells sums of CPUs apart, since several may be on one socket.
    numbers: HashMap<&'r AggrId, u32>,
    /// The events that are counted in each cgroup, and outside any.
    counted: HashSet<(Option<&'r str>, &'r str)>,
}

impl<'r> Sources<'r> {
    pub fn new(rows: &'r [Row<'_>]) -> Self {
        let lines = rows.iter().map(|row| row.line);
        let counted =
            lines.map(|line| (line.cgroup.as_deref().map(Cgroup::relative), &*line.event));
        Self { numbers: HashMap::new(), counted: counted.collect() }
    }

    pub fn of(&mut self, Row { line, event, .. }: &'r Row<'_>) -> Source {
        let pmu = event.pmu().unwrap_or("cpu");
        let next_number = self.numbers.len() as u32;
        let number = *self.numbers.entry(&line.place).or_insert(next_number);
        let source = |target| Source::new(pmu, target, Location::default());
        if Driver::of(pmu).perf_faults.misplaces {
            return source(if names_instance(*event) {
                Target::Uncore(0)
            } else {
                Target::Merged(0)
            });
        }
        let cgroup = line.cgroup.as_deref().map(|path| {
            let is_counted = |outer| self.counted.contains(&(outer, &*line.event));
            let nested = Cgroup::ancestors(path).map(Some).chain([None]).any(is_counted);
            Box::new(Cgroup { path: path.to_owned(), nested })
        });
        let source = match &line.place {
            AggrId::Cpu(cpu) if cgroup.is_some() => source(Target::Cgroup(*cpu)),
            AggrId::Cpu(cpu) if names_instance(*event) => source(Target::Uncore(*cpu)),
            AggrId::Cpu(cpu) => source(Target::Cpu(*cpu)),
            AggrId::Thread { comm, id } => {
                Source { comm: Some(comm.as_str().into()), ..source(Target::Task(*id)) }
            }
            place => Source {
                location: Location { socket: place.part("S"), node: place.part("N") },
                summed: place.scope().map(Box::new),
                ..source(Target::Merged(number))
            },
        };
        Source { cgroup, ..source }
    }
}

/// Stands for the lines that an abridged table may lack, in each sum that `row` is a term of.
pub(super) fn omitted_beside(row: &Row<'_>, source: &Source) -> Vec<Source> {
    let pmu = family(row.event).unwrap_or("cpu");
    let in_all = Source {
        is_omitted: true,
        ..Source::new(pmu, Target::Merged(u32::MAX), Location::default())
    };
    let location = match &row.line.place {
        AggrId::Everywhere if source.cgroup.is_none() && !names_instance(row.event) => {
            return Vec::new();
        }
        AggrId::Everywhere => return vec![in_all],
        // A part of a socket.
        AggrId::Cpus(name) if name.contains('-') => source.location,
        _ => Location::default(),
    };
    vec![Source { location, cgroup: source.cgroup.clone(), ..in_all.clone() }, in_all]
}

/// Whether the IOMMUs that the rows name leave out a number. The kernel counts them from 0.
pub(super) fn skips_iommus(rows: &[Row<'_>]) -> bool {
    let instances = rows.iter().filter(|row| names_instance(row.event));
    let pmus =
        instances.filter_map(|row| row.event.pmu()).filter(|it| Driver::of(it).iommu.is_some());
    let number = |pmu: &str| pmu.rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let numbers: HashSet<usize> = pmus.filter_map(number).collect();
    numbers.iter().any(|number| *number >= numbers.len())
}
