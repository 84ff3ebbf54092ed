//! The vmscan tracepoints, and what their records mean.

use model::{Error, Result};
use serde::Serialize;

use super::format::{Field, Format};

/// Who reclaims, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reclaimer {
    /// A task that found too little free memory.
    Direct,
    /// A node's background thread.
    Kswapd,
    /// A task whose cgroup is at a limit, or that asked for reclaim.
    Memcg,
}

impl Reclaimer {
    pub const ALL: [Self; 3] = [Self::Direct, Self::Kswapd, Self::Memcg];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Kswapd => "kswapd",
            Self::Memcg => "memcg",
        }
    }
}

/// The two kinds of page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    File,
    Anon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Begin {
        kind: Reclaimer,
        order: u64,
    },
    End(Reclaimer),
    WakeRequest {
        order: u64,
    },
    Scanned(Backing, u64),
    Reclaimed(Backing, u64),
    Wrote {
        backing: Backing,
        sync: bool,
    },
    /// Pages were taken from an active list, which only ages them.
    Aged,
}

/// Which of the kernel's two page-replacement schemes is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lru {
    Classic,
    MultiGen,
}

/// How to read one tracepoint.
#[derive(Clone, Copy)]
enum Decoder {
    Begin { kind: Reclaimer, order: Field },
    End(Reclaimer),
    WakeRequest { order: Field },
    Scanned { list: Field, pages: Field },
    Reclaimed { flags: Field, pages: Field },
    Wrote { flags: Field },
}

struct Tracepoint {
    id: u16,
    reader: Decoder,
}

/// The tracepoints that this kernel has.
pub struct Tracepoints {
    /// `common_type` and `common_pid`, which every record starts with.
    common: (Field, Field),
    /// Ends come first and begins last. Enabled in this order, no begin misses its end.
    all: Vec<Tracepoint>,
}

/// The names before `_begin` and `_end` that only some kernels have.
const OPTIONAL_PAIRS: [(&str, Reclaimer); 3] = [
    ("node_reclaim", Reclaimer::Direct),
    ("memcg_reclaim", Reclaimer::Memcg),
    ("memcg_softlimit_reclaim", Reclaimer::Memcg),
];

/// One tracepoint's format, under its name for messages.
struct NamedFormat(String, Format);

impl NamedFormat {
    fn field(&self, name: &str) -> Result<Field> {
        let missing = || Error::new(format!("the tracepoint {} has no field {name}", self.0));
        self.1.field(name).ok_or_else(missing)
    }

    fn read_as(&self, reader: Decoder) -> Tracepoint {
        Tracepoint { id: self.1.id, reader }
    }

    fn begin(&self, kind: Reclaimer) -> Result<Tracepoint> {
        Ok(self.read_as(Decoder::Begin { kind, order: self.field("order")? }))
    }
}

impl Tracepoints {
    /// `format` gives the layout of a tracepoint of the `vmscan` system, if it exists.
    pub fn find(lru: Lru, format: impl Fn(&str) -> Result<Option<Format>>) -> Result<Self> {
        let optional = |name: &str| {
            let name = format!("mm_vmscan_{name}");
            Ok::<_, Error>(format(&name)?.map(|format| NamedFormat(name, format)))
        };
        let required = |name: &str| {
            let absent = || Error::new(format!("this kernel has no tracepoint mm_vmscan_{name}"));
            optional(name)?.ok_or_else(absent)
        };

        let (mut all, mut begins) = (Vec::new(), Vec::new());
        let mut pairs = vec![
            (required("direct_reclaim_begin")?, required("direct_reclaim_end")?, Reclaimer::Direct),
            (required("kswapd_wake")?, required("kswapd_sleep")?, Reclaimer::Kswapd),
        ];
        for (name, kind) in OPTIONAL_PAIRS {
            let found = optional(&format!("{name}_begin"))?.zip(optional(&format!("{name}_end"))?);
            pairs.extend(found.map(|(begin, end)| (begin, end, kind)));
        }
        for (begin, end, kind) in pairs {
            all.push(end.read_as(Decoder::End(kind)));
            begins.push(begin.begin(kind)?);
        }

        // These are the fields that the kernel adds to its own pgscan and pgsteal counters.
        let isolate = required("lru_isolate")?;
        let pages = isolate.field(if lru == Lru::MultiGen { "nr_taken" } else { "nr_scanned" })?;
        all.push(isolate.read_as(Decoder::Scanned { list: isolate.field("lru")?, pages }));
        let shrink = required("lru_shrink_inactive")?;
        let (flags, pages) = (shrink.field("reclaim_flags")?, shrink.field("nr_reclaimed")?);
        all.push(shrink.read_as(Decoder::Reclaimed { flags, pages }));

        let write = optional("writepage")?.map_or_else(|| required("write_folio"), Ok)?;
        all.push(write.read_as(Decoder::Wrote { flags: write.field("reclaim_flags")? }));
        let request = required("wakeup_kswapd")?;
        all.push(request.read_as(Decoder::WakeRequest { order: request.field("order")? }));

        all.append(&mut begins);
        Ok(Self { common: (request.field("common_type")?, request.field("common_pid")?), all })
    }

    /// The tracepoints' numbers, in the order in which to enable them.
    pub fn ids(&self) -> impl Iterator<Item = u16> {
        self.all.iter().map(|tracepoint| tracepoint.id)
    }

    /// The event in a record, and its thread as numbered outside all PID namespaces.
    pub fn decode(&self, record: &[u8]) -> Option<(u64, Event)> {
        // RECLAIM_WB_FILE and RECLAIM_WB_SYNC.
        const FILE: u64 = 0x2;
        const SYNC: u64 = 0x4;
        let backing = |flags| if flags & FILE != 0 { Backing::File } else { Backing::Anon };

        let (id, thread) = (self.common.0.read(record)?, self.common.1.read(record)?);
        let event = match self.all.iter().find(|known| u64::from(known.id) == id)?.reader {
            Decoder::Begin { kind, order } => Event::Begin { kind, order: order.read(record)? },
            Decoder::End(kind) => Event::End(kind),
            Decoder::WakeRequest { order } => Event::WakeRequest { order: order.read(record)? },
            // The kernel's `enum lru_list`.
            Decoder::Scanned { list, pages } => match list.read(record)? {
                0 => Event::Scanned(Backing::Anon, pages.read(record)?),
                2 => Event::Scanned(Backing::File, pages.read(record)?),
                _ => Event::Aged,
            },
            Decoder::Reclaimed { flags, pages } => {
                Event::Reclaimed(backing(flags.read(record)?), pages.read(record)?)
            }
            Decoder::Wrote { flags } => {
                let flags = flags.read(record)?;
                Event::Wrote { backing: backing(flags), sync: flags & SYNC != 0 }
            }
        };
        Some((thread, event))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A kernel without cgroups or NUMA. An entry's index is its ID, and each field has 8 bytes.
    const KERNEL: [(&str, &str); 8] = [
        ("direct_reclaim_begin", "gfp_flags order"),
        ("direct_reclaim_end", "nr_reclaimed"),
        ("kswapd_wake", "nid order"),
        ("kswapd_sleep", "nid"),
        ("lru_isolate", "nr_scanned nr_taken lru"),
        ("lru_shrink_inactive", "nr_scanned nr_reclaimed reclaim_flags"),
        ("write_folio", "pfn reclaim_flags"),
        ("wakeup_kswapd", "order"),
    ];

    fn find(kernel: [(&str, &str); 8], lru: Lru) -> Result<Tracepoints> {
        Tracepoints::find(lru, |wanted| {
            let id = kernel.iter().position(|(name, _)| wanted == format!("mm_vmscan_{name}"));
            Ok(id.map(|id| {
                let names =
                    ["common_type", "common_pid"].into_iter().chain(kernel[id].1.split(' '));
                let line =
                    |(at, name)| format!("field:long {name}; offset:{at}; size:8; signed:0;\n");
                let fields: String = (0..).step_by(8).zip(names).map(line).collect();
                format!("ID: {id}\n{fields}").parse().unwrap()
            }))
        })
    }

    fn decode(tracepoints: &Tracepoints, id: u64, fields: &[u64]) -> Option<Event> {
        let words = [&[id, 77], fields].concat();
        let record: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        tracepoints.decode(&record).inspect(|found| assert_eq!(found.0, 77)).map(|found| found.1)
    }

    #[test]
    fn records_become_events() {
        let known = find(KERNEL, Lru::Classic).unwrap();
        let cases: [(u64, &[u64], _); 8] = [
            (0, &[0xcc0, 3], Some(Event::Begin { kind: Reclaimer::Direct, order: 3 })),
            (3, &[0], Some(Event::End(Reclaimer::Kswapd))),
            (4, &[40, 32, 2], Some(Event::Scanned(Backing::File, 40))),
            (4, &[40, 32, 3], Some(Event::Aged)),
            (5, &[40, 30, 0x9], Some(Event::Reclaimed(Backing::Anon, 30))),
            (7, &[9], Some(Event::WakeRequest { order: 9 })),
            (5, &[40], None),
            (99, &[0], None),
        ];
        for (id, fields, event) in cases {
            assert_eq!(decode(&known, id, fields), event);
        }
    }

    #[test]
    fn the_multi_generational_lru_counts_only_isolated_pages_as_scanned() {
        let known = find(KERNEL, Lru::MultiGen).unwrap();
        assert_eq!(decode(&known, 4, &[4096, 64, 0]), Some(Event::Scanned(Backing::Anon, 64)));
    }

    #[test]
    fn writes_are_found_under_either_name() {
        for name in ["write_folio", "writepage"] {
            let mut kernel = KERNEL;
            kernel[6].0 = name;
            let write = decode(&find(kernel, Lru::Classic).unwrap(), 6, &[1, 0x6]);
            assert_eq!(write, Some(Event::Wrote { backing: Backing::File, sync: true }));
        }
    }

    #[test]
    fn a_renamed_field_is_an_error_not_a_zero() {
        let mut kernel = KERNEL;
        kernel[5].1 = "nr_scanned nr_freed reclaim_flags";
        assert_eq!(
            find(kernel, Lru::Classic).err().unwrap().message(),
            "the tracepoint mm_vmscan_lru_shrink_inactive has no field nr_reclaimed"
        );
    }
}
