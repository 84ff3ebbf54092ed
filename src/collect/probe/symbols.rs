//! Tells from a kernel call chain what the CPU was doing.

use std::io::BufRead;
use std::ops::Range;

pub(super) const EVENTS: [&str; 5] =
    ["profile/busy/", "profile/dma/", "profile/map/", "profile/unmap/", "profile/iova/"];

/// A count of samples for each of [`EVENTS`].
pub(super) type Counts = [u64; 5];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Work {
    Map,
    Unmap,
    Iova,
    IdleLoop,
    Interrupt,
    /// Counting a tracepoint, which would not happen without us.
    Tracing,
}

/// How the names of the functions begin, after any underscores.
const FUNCTIONS: [(Work, &str); 6] = [
    (Work::Map, "dma_map_ iommu_dma_map iommu_map dma_iova_try_alloc dma_iova_link dma_iova_sync"),
    (
        Work::Unmap,
        "dma_unmap_ iommu_dma_unmap iommu_unmap dma_iova_unlink dma_iova_destroy fq_flush_timeout",
    ),
    (Work::Iova, "alloc_iova alloc_and_insert_iova free_iova iova_magazine_ iova_depot_ find_iova"),
    (Work::IdleLoop, "do_idle"),
    (Work::Interrupt, "handle_softirqs do_softirq common_interrupt handle_irq_event"),
    (Work::Tracing, "perf_trace_"),
];

/// The addresses of the functions that matter, in order.
#[derive(Debug)]
pub(super) struct Symbols(Vec<(Range<u64>, Work)>);

impl Symbols {
    /// Reads `/proc/kallsyms`. `None` if it hides the addresses.
    pub fn read(kallsyms: impl BufRead) -> Option<Self> {
        let prefixes = FUNCTIONS.map(|(work, all)| all.split(' ').map(move |it| (it, work)));
        let mut prefixes = Vec::from_iter(prefixes.into_iter().flatten());
        prefixes.sort_by_key(|(prefix, _)| *prefix);
        let function = |line: String| {
            let mut fields = line.split_whitespace();
            let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|at| *at > 0)?;
            let name = fields.nth(1)?.trim_start_matches('_');
            let after = prefixes.partition_point(|(prefix, _)| *prefix <= name);
            let nearest = prefixes[..after].last().filter(|(prefix, _)| name.starts_with(prefix));
            Some((address, nearest.map(|(_, work)| *work)))
        };
        let mut all: Vec<_> = kallsyms.lines().map_while(Result::ok).filter_map(function).collect();
        all.sort_by_key(|(address, work)| (*address, work.is_some()));
        let range = |pair: &[(u64, Option<Work>)]| Some((pair[0].0..pair[1].0, pair[0].1?));
        (!all.is_empty()).then(|| Self(all.windows(2).filter_map(range).collect()))
    }

    /// Counts one sample. One in user space has no kernel addresses.
    pub fn count(&self, chain: impl Iterator<Item = u64>, counts: &mut Counts) {
        let work_at = |address: u64| {
            let (range, work) = self.0.get(self.0.partition_point(|it| it.0.end <= address))?;
            range.contains(&address).then_some(1 << *work as u8)
        };
        let seen: u8 = chain.filter_map(work_at).fold(0, |seen, work| seen | work);
        let is_in = |work: Work| seen & 1 << work as u8 != 0;
        let [map, unmap, iova] = [Work::Map, Work::Unmap, Work::Iova].map(is_in);
        let dma = map || unmap || iova;
        let is_idle = is_in(Work::IdleLoop) && !is_in(Work::Interrupt) && !dma;
        if !is_idle && !is_in(Work::Tracing) {
            for (count, applies) in counts.iter_mut().zip([true, dma, map, unmap, iova]) {
                *count += u64::from(applies);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KALLSYMS: &str = "100 T do_idle\n200 t handle_softirqs\n300 T dma_unmap_page_attrs\n\
        400 T __pfx_dma_map_sg_attrs\n410 t __dma_map_sg_attrs\n500 T alloc_iova_fast\n\
        600 t perf_trace_dma_unmap\n800 T _etext\n700 t nvme_irq\t[nvme]\n";

    #[test]
    fn a_chain_counts_once_for_each_kind_of_work_in_it() {
        let symbols = Symbols::read(KALLSYMS.as_bytes()).unwrap();
        for (chain, expected) in [
            (&[][..], [1, 0, 0, 0, 0]),
            (&[0x110], [0; 5]),
            (&[0x710, 0x210, 0x110], [1, 0, 0, 0, 0]),
            (&[0x320, 0x310, 0x710, 0x110], [1, 1, 0, 1, 0]),
            (&[0x5ff, 0x410], [1, 1, 1, 0, 1]),
            (&[0x405], [1, 0, 0, 0, 0]),
            (&[0x610, 0x310], [0; 5]),
        ] {
            let mut counts = Counts::default();
            symbols.count(chain.iter().copied(), &mut counts);
            assert_eq!(counts, expected, "{chain:x?}");
        }
    }

    #[test]
    fn hidden_addresses_are_no_symbols() {
        assert!(
            Symbols::read(&b"0000000000000000 T do_idle\n0000000000000000 T x\n"[..]).is_none()
        );
    }
}
