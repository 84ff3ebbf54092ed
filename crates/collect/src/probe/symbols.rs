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

/// How the names of the functions begin, after any `__`.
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

/// An address in `/proc/kallsyms` has as many hexadecimal digits.
const DIGITS: usize = 2 * size_of::<usize>();

/// The size of the table that rules addresses out: an entry for each KiB, and round again.
const BLOCKS: usize = 1 << 15;

#[derive(Debug)]
pub(super) struct Symbols {
    /// The addresses of the functions that matter, in order.
    ranges: Vec<(Range<u64>, Work)>,
    /// By [`block`], whether one of them may be there. That spares nearly every frame a search.
    may_hold: Box<[bool; BLOCKS]>,
}

fn block(address: u64) -> usize {
    (address >> 10) as usize % BLOCKS
}

impl Symbols {
    /// Reads `/proc/kallsyms` up to the modules, before which it is in order. `None` if it hides
    /// the addresses.
    pub fn read(mut kallsyms: impl BufRead) -> Option<Self> {
        let prefixes =
            FUNCTIONS.map(|(work, all)| all.split(' ').map(move |it| (it.as_bytes(), work)));
        let mut prefixes = Vec::from_iter(prefixes.into_iter().flatten());
        prefixes.sort_by_key(|(prefix, _)| *prefix);
        // There are some 200,000 lines, and two letters rule most of them out.
        let mut may_start = [[false; 256]; 256];
        prefixes.iter().for_each(|(it, _)| may_start[it[0] as usize][it[1] as usize] = true);

        let (mut ranges, mut begun, mut line) = (Vec::new(), None::<(u64, Work)>, Vec::new());
        while let Ok(1..) = kallsyms.read_until(b'\n', &mut line)
            && let Some((digits, [_, _, _, name @ ..])) = line.split_first_chunk::<DIGITS>()
            && !matches!(name, [.., b']', _])
        {
            let ([b'_', b'_', name @ ..] | name) = name;
            let work = match *name {
                [first, second, ..] if may_start[first as usize][second as usize] => {
                    let nearest = prefixes[..prefixes.partition_point(|it| it.0 <= name)].last();
                    nearest.filter(|it| name.starts_with(it.0)).map(|it| it.1)
                }
                _ => None,
            };
            if begun.is_some() || work.is_some() {
                let address = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
                // A function can have several names.
                let ended = begun.take_if(|(start, _)| *start < address);
                ranges.extend(ended.map(|(start, work)| (start..address, work)));
                begun = work.map(|work| (address, work)).or(begun);
            }
            line.clear();
        }
        let mut may_hold = Box::new([false; BLOCKS]);
        for (range, _) in &ranges {
            let addresses = range.clone().step_by(1 << 10).take(BLOCKS).chain([range.end - 1]);
            addresses.for_each(|address| may_hold[block(address)] = true);
        }
        (!ranges.is_empty()).then_some(Self { ranges, may_hold })
    }

    /// Counts one sample. One in user space has no kernel addresses.
    pub fn count(&self, chain: impl Iterator<Item = u64>, counts: &mut Counts) {
        let work_at = |address: u64| {
            let (range, work) =
                self.ranges.get(self.ranges.partition_point(|it| it.0.end <= address))?;
            range.contains(&address).then_some(1 << *work as u8)
        };
        let chain = chain.filter(|address| self.may_hold[block(*address)]);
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
        600 t perf_trace_dma_unmap\n600 t alias\n700 T _etext\n750 t dma_map_own\t[nvme]\n";

    fn symbols(lines: &str) -> Option<Symbols> {
        let padded = |line: &str| format!("{}{line}\n", "0".repeat(DIGITS - 3));
        Symbols::read(String::from_iter(lines.lines().map(padded)).as_bytes())
    }

    #[test]
    fn a_chain_counts_once_for_each_kind_of_work_in_it() {
        let symbols = symbols(KALLSYMS).unwrap();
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
    fn all_of_a_long_function_counts() {
        let symbols = symbols("3f0 T dma_map_sg_attrs\nc10 T other").unwrap();
        let mut counts = Counts::default();
        (0..0x1000).for_each(|address| symbols.count([address].into_iter(), &mut counts));
        assert_eq!(counts, [0x1000, 0x820, 0x820, 0, 0]);
    }

    #[test]
    fn hidden_addresses_are_no_symbols() {
        assert!(symbols("000 T do_idle\n000 T x").is_none());
    }
}
