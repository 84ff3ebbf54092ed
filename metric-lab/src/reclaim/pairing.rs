//! Joins each thread's begin, work and end into one stall.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::Serialize;

use super::event::{Backing, Event, Reclaimer};

/// What was done to one kind of page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Pages {
    pub scanned: u64,
    pub reclaimed: u64,
    pub sync_writes: u64,
    pub async_writes: u64,
}

impl AddAssign for Pages {
    fn add_assign(&mut self, other: Self) {
        self.scanned += other.scanned;
        self.reclaimed += other.reclaimed;
        self.sync_writes += other.sync_writes;
        self.async_writes += other.async_writes;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub file: Pages,
    pub anon: Pages,
}

impl Work {
    fn on(&mut self, backing: Backing) -> &mut Pages {
        match backing {
            Backing::File => &mut self.file,
            Backing::Anon => &mut self.anon,
        }
    }
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.file += other.file;
        self.anon += other.anon;
    }
}

/// Who an event happened to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Process {
    /// A process outside our PID namespace has none.
    pub pid: Option<u32>,
    #[serde(rename = "comm")]
    pub name: Option<std::rc::Rc<str>>,
}

/// One period of reclaim by one thread. For kswapd it lasts from waking to sleeping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stall {
    /// Unknown when neither the begin nor the end was seen.
    pub kind: Option<Reclaimer>,
    pub process: Process,
    pub tid: u32,
    /// The time of the begin, or else of the first event that was seen.
    pub start: u64,
    /// Known when the begin was seen.
    pub order: Option<u64>,
    /// Known when both the begin and the end were seen.
    pub nanoseconds: Option<u64>,
    pub work: Work,
    /// The orders for which kswapd started over without having slept.
    pub rewakes: Vec<u64>,
}

struct OpenStall {
    stall: Stall,
    /// Whether the next end is sure to belong to this begin.
    timed: bool,
}

/// An event, with when and to whom it happened.
pub struct Occurrence {
    pub time: u64,
    /// Unique on the host, which `tid` is not.
    pub thread: u64,
    pub tid: u32,
    pub process: Process,
    pub is_kswapd: bool,
    pub event: Event,
}

/// The stalls that have not ended. They nest, since any reclaim may enforce cgroups' soft limits.
#[derive(Default)]
pub struct Pairing {
    threads: BTreeMap<u64, Vec<OpenStall>>,
}

impl Pairing {
    /// Takes the next event in time, and gives any stalls that it ends to `ended`.
    pub fn add(&mut self, at: &Occurrence, ended: &mut impl FnMut(Stall)) {
        let stack = self.threads.entry(at.thread).or_default();
        let position = |stack: &[OpenStall], kind| {
            stack.iter().position(|open| open.stall.kind.is_none_or(|open| open == kind))
        };
        match at.event {
            Event::Begin { kind, order } => {
                let earlier = position(stack, kind).unwrap_or(stack.len());
                // Whatever is inside an earlier stall of this kind has lost its end.
                let keep =
                    if kind == Reclaimer::Kswapd { stack.len().min(earlier + 1) } else { earlier };
                stack.drain(keep..).for_each(|open| ended(open.stall));
                if let Some(awake) = stack.get_mut(earlier) {
                    awake.stall.kind = Some(kind);
                    awake.stall.rewakes.push(order);
                } else {
                    let stall =
                        Stall { kind: Some(kind), order: Some(order), ..at.without_begin().stall };
                    stack.push(OpenStall { stall, timed: true });
                }
            }
            Event::End(kind) => {
                let mut rest = stack.drain(position(stack, kind).unwrap_or(stack.len())..);
                let OpenStall { stall, timed } = rest.next().unwrap_or_else(|| at.without_begin());
                rest.for_each(|inner| ended(inner.stall));
                let nanoseconds = at.time.checked_sub(stall.start).filter(|_| timed);
                ended(Stall { kind: Some(kind), nanoseconds, ..stall });
            }
            Event::Scanned(backing, pages) => at.work(stack).on(backing).scanned += pages,
            Event::Reclaimed(backing, pages) => at.work(stack).on(backing).reclaimed += pages,
            Event::Wrote { backing, sync: true } => at.work(stack).on(backing).sync_writes += 1,
            Event::Wrote { backing, sync: false } => at.work(stack).on(backing).async_writes += 1,
            Event::WakeRequest { .. } | Event::Aged => {}
        }
        if stack.is_empty() {
            self.threads.remove(&at.thread);
        }
    }

    /// Records were lost, so the next end on any thread may belong to a later begin.
    pub fn mark_records_lost(&mut self) {
        self.threads.values_mut().flatten().for_each(|open| open.timed = false);
    }

    /// The stalls that the end of the run cuts short.
    pub fn finish(self) -> impl Iterator<Item = Stall> {
        self.threads.into_values().flatten().map(|open| open.stall)
    }
}

impl Occurrence {
    /// A stall whose begin was not seen.
    fn without_begin(&self) -> OpenStall {
        let stall = Stall {
            kind: self.is_kswapd.then_some(Reclaimer::Kswapd),
            process: self.process.clone(),
            tid: self.tid,
            start: self.time,
            order: None,
            nanoseconds: None,
            work: Work::default(),
            rewakes: Vec::new(),
        };
        OpenStall { stall, timed: false }
    }

    /// The work of the innermost stall.
    fn work<'a>(&self, stack: &'a mut Vec<OpenStall>) -> &'a mut Work {
        if stack.is_empty() {
            stack.push(self.without_begin());
        }
        let innermost = stack.len() - 1;
        &mut stack[innermost].stall.work
    }
}

#[cfg(test)]
pub mod tests {
    use super::Reclaimer::{Direct, Kswapd, Memcg};
    use super::*;

    /// The thread that is known to be kswapd.
    pub const KSWAPD: u32 = 50;

    pub fn occurrence(time: u64, tid: u32, event: Event) -> Occurrence {
        let is_kswapd = tid == KSWAPD;
        let name = Some(if is_kswapd { "kswapd0" } else { "dd" }.into());
        let process = Process { pid: Some(tid), name };
        Occurrence { time, thread: tid.into(), tid, process, is_kswapd, event }
    }

    pub fn begin(kind: Reclaimer, order: u64) -> Event {
        Event::Begin { kind, order }
    }

    pub fn freed(pages: u64) -> Event {
        Event::Reclaimed(Backing::File, pages)
    }

    /// The kind, latency, reclaimed pages and re-wakes of each stall.
    fn check(
        events: &[(u64, u32, Event)],
        expected: &[(Option<Reclaimer>, Option<u64>, u64, usize)],
    ) {
        let (mut pairing, mut stalls) = (Pairing::default(), Vec::new());
        for &(time, tid, event) in events {
            pairing.add(&occurrence(time, tid, event), &mut |stall| stalls.push(stall));
        }
        let outline =
            |it: Stall| (it.kind, it.nanoseconds, it.work.file.reclaimed, it.rewakes.len());
        let found: Vec<_> = stalls.into_iter().chain(pairing.finish()).map(outline).collect();
        assert_eq!(found, expected);
    }

    #[test]
    fn threads_that_overlap_are_kept_apart() {
        let events = [
            (10, 1, begin(Direct, 0)),
            (11, 2, begin(Memcg, 0)),
            (12, 1, freed(32)),
            (13, 2, freed(5)),
            (14, 2, Event::End(Memcg)),
            (19, 1, Event::End(Direct)),
        ];
        check(&events, &[(Some(Memcg), Some(3), 5, 0), (Some(Direct), Some(9), 32, 0)]);
    }

    #[test]
    fn a_stall_cut_by_the_run_keeps_its_pages_and_has_no_latency() {
        let events = [
            (1, 1, freed(7)),
            (2, 1, Event::End(Memcg)),
            (3, 1, begin(Direct, 0)),
            (4, 1, freed(9)),
        ];
        check(&events, &[(Some(Memcg), None, 7, 0), (Some(Direct), None, 9, 0)]);
    }

    #[test]
    fn with_neither_end_seen_only_kswapd_is_recognised() {
        let events = [(1, 1, freed(7)), (2, KSWAPD, freed(9))];
        check(&events, &[(None, None, 7, 0), (Some(Kswapd), None, 9, 0)]);
    }

    #[test]
    fn waking_kswapd_while_awake_is_a_rewake() {
        let (wake, sleep) = (begin(Kswapd, 0), Event::End(Kswapd));
        let events = [freed(1), wake, sleep, wake, freed(2), wake, wake, freed(3), sleep];
        for tid in [KSWAPD, 1] {
            let events: Vec<_> = (0..).zip(events).map(|(time, it)| (time, tid, it)).collect();
            check(&events, &[(Some(Kswapd), None, 1, 1), (Some(Kswapd), Some(5), 5, 2)]);
        }
    }

    #[test]
    fn soft_limit_reclaim_within_kswapd_belongs_to_the_cgroup() {
        let events = [
            begin(Kswapd, 0),
            begin(Memcg, 0),
            freed(4),
            Event::End(Memcg),
            freed(6),
            Event::End(Kswapd),
        ];
        let events: Vec<_> = (0..).zip(events).map(|(time, it)| (time, KSWAPD, it)).collect();
        check(&events, &[(Some(Memcg), Some(2), 4, 0), (Some(Kswapd), Some(5), 6, 0)]);
    }

    #[test]
    fn a_begin_whose_end_is_missing_is_not_timed_to_the_next_end() {
        let events =
            [(0, 1, begin(Direct, 0)), (90, 1, begin(Direct, 0)), (95, 1, Event::End(Direct))];
        check(&events, &[(Some(Direct), None, 0, 0), (Some(Direct), Some(5), 0, 0)]);
    }

    #[test]
    fn a_stall_that_spans_lost_records_is_not_timed() {
        let (mut pairing, mut latencies) = (Pairing::default(), Vec::new());
        let mut ended = |stall: Stall| latencies.push(stall.nanoseconds);
        pairing.add(&occurrence(0, 1, begin(Direct, 0)), &mut ended);
        pairing.mark_records_lost();
        pairing.add(&occurrence(900, 1, Event::End(Direct)), &mut ended);
        assert_eq!(latencies, [None]);
    }
}
