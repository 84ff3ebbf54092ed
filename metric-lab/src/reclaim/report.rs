//! The reclaim report, as its JSON has it.

use std::cmp::Reverse;

use serde::Serialize;

use super::event::Reclaimer;
use super::latency::Summary;
use super::pairing::{Pages, Process, Stall, Work};
use super::tally::{ByOrder, Sums, Totals};

#[derive(Serialize)]
pub struct Reclaim {
    pub seconds: f64,
    /// Tracepoint records that the report lacks.
    pub lost: u64,
    #[serde(flatten)]
    pub host: Activity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<Vec<ProcessActivity>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stalls: Option<Vec<StallRow>>,
}

#[derive(Serialize)]
pub struct Activity {
    pub direct: KindSummary,
    pub kswapd: KindSummary,
    pub memcg: KindSummary,
    pub unattributed: PageCounts,
    pub wake_requests: Orders,
    pub rewakes: Orders,
}

#[derive(Serialize)]
pub struct KindSummary {
    #[serde(flatten)]
    pub stalls: Orders,
    /// How many of them have no latency.
    pub partial: u64,
    pub latency_ns: Option<Summary>,
    #[serde(flatten)]
    pub pages: PageCounts,
}

#[derive(Serialize)]
pub struct Orders {
    pub count: u64,
    pub by_order: ByOrder,
}

/// All are missing on a kernel that does not trace them.
#[derive(Serialize)]
pub struct PageCounts {
    pub scanned: Option<u64>,
    pub reclaimed: Option<u64>,
    pub file: Option<Pages>,
    pub anon: Option<Pages>,
}

#[derive(Serialize)]
pub struct ProcessActivity {
    #[serde(flatten)]
    pub process: Process,
    #[serde(flatten)]
    pub activity: Activity,
}

#[derive(Serialize)]
pub struct StallRow {
    /// Seconds on the monotonic clock.
    pub time: f64,
    pub kind: Option<Reclaimer>,
    #[serde(flatten)]
    pub process: Process,
    pub tid: Option<u32>,
    pub order: Option<u64>,
    pub latency_ns: Option<u64>,
    #[serde(flatten)]
    pub pages: PageCounts,
}

impl Reclaim {
    pub fn new(sums: Sums, seconds: f64, lost: u64, pages_traced: bool) -> Self {
        let processes = sums.processes.map(|processes| {
            let mut all: Vec<_> = (processes.into_iter())
                .map(|(process, totals)| ProcessActivity {
                    process,
                    activity: Activity::new(&totals, pages_traced),
                })
                .collect();
            all.sort_by_key(|it| Reverse(it.activity.nanoseconds()));
            all
        });
        let stall_row = |stall: Stall| StallRow {
            time: stall.start as f64 / 1e9,
            kind: stall.kind,
            process: stall.process,
            tid: (stall.tid != 0).then_some(stall.tid),
            order: stall.order,
            latency_ns: stall.nanoseconds,
            pages: PageCounts::new(stall.work, pages_traced),
        };
        let stalls = sums.stalls.map(|stalls| stalls.into_iter().map(stall_row).collect());
        Self { seconds, lost, host: Activity::new(&sums.host, pages_traced), processes, stalls }
    }
}

impl Activity {
    fn new(totals: &Totals, pages_traced: bool) -> Self {
        let [direct, kswapd, memcg] =
            Reclaimer::ALL.map(|kind| totals.of(kind)).map(|stalls| KindSummary {
                stalls: Orders { count: stalls.count, by_order: stalls.by_order.clone() },
                partial: stalls.count - stalls.latencies.count(),
                latency_ns: stalls.latencies.summary(),
                pages: PageCounts::new(stalls.work, pages_traced),
            });
        let [wake_requests, rewakes] = [&totals.wake_requests, &totals.rewakes]
            .map(|by_order| Orders { count: by_order.values().sum(), by_order: by_order.clone() });
        let unattributed = PageCounts::new(totals.unattributed, pages_traced);
        Self { direct, kswapd, memcg, unattributed, wake_requests, rewakes }
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&'static str, &KindSummary)> {
        Reclaimer::ALL.map(Reclaimer::name).into_iter().zip([
            &self.direct,
            &self.kswapd,
            &self.memcg,
        ])
    }

    fn nanoseconds(&self) -> u64 {
        self.kinds().filter_map(|(_, kind)| kind.latency_ns).map(|latency| latency.total).sum()
    }
}

impl PageCounts {
    fn new(Work { file, anon }: Work, traced: bool) -> Self {
        Self {
            scanned: traced.then_some(file.scanned + anon.scanned),
            reclaimed: traced.then_some(file.reclaimed + anon.reclaimed),
            file: traced.then_some(file),
            anon: traced.then_some(anon),
        }
    }
}
