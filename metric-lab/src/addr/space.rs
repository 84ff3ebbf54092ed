//! One program's address space: what was mapped where, and the samples in each page.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rangemap::{RangeMap, RangeSet};

use crate::probe::record::Mapping;

/// Samples are counted in pages of this size, whatever backs them.
pub const PAGE: u64 = 4096;

/// This many adjacent pages share an allocation.
const CHUNK: usize = 16;

/// A fault that grows the stack comes before the record of its growth, and at most this far below.
const STACK_REACH: u64 = 8 << 20;
const STACK: &str = "[stack]";
const UNKNOWN: &str = "[unknown]";

type Name = Rc<str>;

#[derive(Clone, Default)]
struct Layout {
    /// The kernel does not report unmapping, so a range stays until another replaces it.
    latest: RangeMap<u64, Name>,
    /// All that was ever mapped under each name. Mapping a range again adds nothing.
    extents: BTreeMap<Name, RangeSet<u64>>,
}

/// The samples in each page.
#[derive(Default)]
struct Counts(BTreeMap<u64, Box<[u64; CHUNK]>>);

impl Counts {
    fn add(&mut self, address: u64) {
        let page = address / PAGE;
        self.0.entry(page / CHUNK as u64).or_default()[page as usize % CHUNK] += 1;
    }

    /// The address and count of each page in `range` that has samples.
    fn within(&self, range: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        const SPAN: u64 = PAGE * CHUNK as u64;
        (self.0.range(range.start / SPAN..=range.end / SPAN))
            .flat_map(|(chunk, counts)| {
                (0..).zip(**counts).map(move |(index, count)| (chunk * SPAN + index * PAGE, count))
            })
            .filter(move |(address, count)| *count > 0 && range.contains(address))
    }
}

#[derive(Default)]
pub struct Space {
    pub pid: u32,
    pub command: Option<Name>,
    /// Shared with the parent until either maps something.
    layout: Rc<Layout>,
    counts: BTreeMap<Name, Counts>,
}

/// Adjoining mappings of one name.
pub struct Region<'a> {
    pub space: &'a Space,
    pub name: &'a str,
    pub range: Range<u64>,
    counts: &'a Counts,
}

impl Region<'_> {
    /// The address and count of each page that has samples.
    pub fn pages(&self) -> impl Iterator<Item = (u64, u64)> {
        self.counts.within(self.range.clone())
    }
}

impl Space {
    pub fn new(pid: u32, command: Option<Name>) -> Self {
        Self { pid, command, ..Self::default() }
    }

    /// A child's copy, which has no samples yet.
    pub fn fork(&self, pid: u32) -> Self {
        Self { layout: Rc::clone(&self.layout), ..Self::new(pid, self.command.clone()) }
    }

    pub fn map(&mut self, mapping: &Mapping) {
        let range = mapping.range.clone();
        if range.is_empty() {
            return;
        }
        let layout = Rc::make_mut(&mut self.layout);
        if mapping.accessible {
            let known = layout.extents.get_key_value(mapping.name.as_str());
            let name = known.map_or_else(|| mapping.name.as_str().into(), |it| Rc::clone(it.0));
            layout.extents.entry(Rc::clone(&name)).or_default().insert(range.clone());
            layout.latest.insert(range, name);
        } else {
            layout.latest.remove(range);
        }
    }

    /// Counts a sample at a user-space address.
    pub fn touch(&mut self, address: u64) {
        if !self.layout.latest.contains_key(&address) {
            self.cover(address);
        }
        if let Some(name) = self.layout.latest.get(&address) {
            self.counts.entry(Rc::clone(name)).or_default().add(address);
        }
    }

    /// Gives a mapping to an address that no record has covered.
    fn cover(&mut self, address: u64) {
        let start = address / PAGE * PAGE;
        let reach = start..start.saturating_add(STACK_REACH);
        let (end, name) = match self.layout.latest.overlapping(&reach).next() {
            Some((above, name)) if **name == *STACK => (above.start, STACK),
            _ => (start.saturating_add(PAGE), UNKNOWN),
        };
        self.map(&Mapping::new(start..end, true, name));
    }

    /// The regions that have samples.
    pub fn regions(&self) -> impl Iterator<Item = Region<'_>> {
        (self.counts.iter())
            .flat_map(move |(name, counts)| {
                let extents = self.layout.extents.get(name).into_iter().flat_map(RangeSet::iter);
                extents.map(move |range| Region { space: self, name, range: range.clone(), counts })
            })
            .filter(|region| region.pages().next().is_some())
    }

    pub fn is_untouched(&self) -> bool {
        self.counts.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(space: &mut Space, range: Range<u64>, name: &str) {
        space.map(&Mapping::new(range, true, name));
    }

    fn outline(space: &Space) -> Vec<String> {
        let line = |it: Region| {
            format!("{} {:x?} {:x?}", it.name, it.range, it.pages().collect::<Vec<_>>())
        };
        space.regions().map(line).collect()
    }

    #[test]
    fn a_sample_belongs_to_what_was_mapped_at_the_time() {
        let mut space = Space::default();
        map(&mut space, 0x1000..0x3000, "/a");
        space.touch(0x1008);
        map(&mut space, 0x1000..0x2000, "/b");
        [0x1fff, 0x1000, 0x2000].into_iter().for_each(|address| space.touch(address));
        assert_eq!(
            outline(&space),
            ["/a 1000..3000 [(1000, 1), (2000, 1)]", "/b 1000..2000 [(1000, 2)]"]
        );
    }

    #[test]
    fn a_mapping_that_grows_stays_one_and_a_guard_separates_two() {
        let mut space = Space::default();
        space.map(&Mapping::new(0x1000..0x9000, false, ""));
        for range in [0x1000..0x2000, 0x1000..0x4000, 0x5000..0x6000, 0x8000..0x9000] {
            map(&mut space, range, "");
        }
        [0x1000, 0x3000, 0x5000].into_iter().for_each(|address| space.touch(address));
        assert_eq!(
            outline(&space),
            ["[anon] 1000..4000 [(1000, 1), (3000, 1)]", "[anon] 5000..6000 [(5000, 1)]"]
        );
    }

    #[test]
    fn an_unmapped_address_is_stack_only_just_below_the_stack() {
        let mut space = Space::default();
        map(&mut space, 0x7000_0000..0x7000_1000, STACK);
        [0x6fff_e010, 0x5008].into_iter().for_each(|address| space.touch(address));
        assert_eq!(
            outline(&space),
            ["[stack] 6fffe000..70001000 [(6fffe000, 1)]", "[unknown] 5000..6000 [(5000, 1)]"]
        );
    }
}
