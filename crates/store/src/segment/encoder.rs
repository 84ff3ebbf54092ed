//! Turns samples into the bytes of one segment.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::Arc;

use serde::Serialize;

use super::block::{self, put};
use super::{MAGIC, MOST_DEFINED, Start, VERSION};
use crate::wire;
use model::sample::{Header, Plan, Reading, Sample};

/// So many samples of a block keep the kernel's messages, which then fit one block of their own.
const MOST_LOGGED: usize = 600;

/// One zstd stream, which can be read up to any [`Self::flush`].
pub struct Encoder {
    zstd: zstd::Encoder<'static, Vec<u8>>,
    /// The numbers of the groups and of the uncounted events, by their JSON. A plan is a list of
    /// these, so that one which changes at every sample costs little.
    groups: HashMap<Vec<u8>, u64>,
    uncounted: HashMap<Vec<u8>, u64>,
    defined_bytes: usize,
    plan: Option<Arc<Plan>>,
    plan_numbers: Vec<u8>,
    /// The samples that are in no block yet, and their span.
    pending: Vec<u8>,
    start_ns: u64,
    end_ns: u64,
    /// What the kernel logged in them, by the sample's start.
    logged: BTreeMap<u64, wire::Logged>,
}

impl Encoder {
    /// The first sample starts `start_ns` after `start`, and each other where the last one ended.
    pub fn new(start: Start, start_ns: u64, header: &Header) -> io::Result<Self> {
        let mut zstd = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
        zstd.write_all(MAGIC)?;
        writeln!(zstd, "{VERSION}")?;
        block::write(&mut zstd, block::START, &serde_json::to_vec(&start)?)?;
        let (groups, uncounted, plan_numbers, pending) = Default::default();
        let mut encoder = Self {
            zstd,
            groups,
            uncounted,
            defined_bytes: 0,
            plan: None,
            plan_numbers,
            pending,
            start_ns,
            end_ns: start_ns,
            logged: BTreeMap::new(),
        };
        encoder.describe(header).map(|()| encoder)
    }

    /// Sets the header of the samples that follow.
    pub fn describe(&mut self, header: &Header) -> io::Result<()> {
        self.end_block()?;
        block::write(
            &mut self.zstd,
            block::HEADER,
            &serde_json::to_vec(&wire::Header::from(header))?,
        )
    }

    pub fn add(&mut self, sample: &Sample) -> io::Result<()> {
        let is_new_plan = !self.plan.as_ref().is_some_and(|plan| Arc::ptr_eq(plan, &sample.plan));
        if is_new_plan {
            self.follow(&sample.plan)?;
        }
        let (out, length_ns) = (&mut self.pending, sample.end_ns.saturating_sub(sample.start_ns));
        // Each block names its plan, so that a reader can skip blocks.
        let plan = if is_new_plan || out.is_empty() { &self.plan_numbers[..] } else { &[] };
        put(out, plan.len() as u64);
        out.extend(plan);
        put(out, length_ns);
        for (at, group) in sample.plan.groups.iter().enumerate() {
            let reading = sample.reading(at);
            let Some(Reading { enabled_ns, running_ns, counts }) =
                reading.filter(|reading| reading.counts.len() == group.events.len())
            else {
                put(out, block::LOST);
                continue;
            };
            if running_ns == enabled_ns {
                put(out, block::RAN_THROUGHOUT);
            } else {
                put(out, block::RAN_IN_PART);
                put(out, *running_ns);
            }
            put(out, block::difference(*enabled_ns, length_ns));
            counts.iter().for_each(|count| put(out, *count));
        }
        if !sample.logged.is_empty() && self.logged.len() < MOST_LOGGED {
            self.logged.insert(self.end_ns, (&sample.logged).into());
        }
        self.end_ns = self.end_ns.saturating_add(length_ns);
        Ok(())
    }

    /// The length and the size of the samples since the last flush.
    pub fn pending(&self) -> (u64, usize) {
        (self.end_ns - self.start_ns, self.pending.len())
    }

    /// Whether it has defined so much that another plan might pass what readers take.
    pub fn is_full(&self) -> bool {
        self.defined_bytes > MOST_DEFINED / 2
    }

    /// The bytes that make all samples so far readable.
    pub fn flush(&mut self) -> io::Result<Vec<u8>> {
        self.end_block()?;
        self.zstd.flush()?;
        Ok(std::mem::take(self.zstd.get_mut()))
    }

    /// The last bytes.
    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        self.end_block()?;
        block::write(&mut self.zstd, block::END, &[])?;
        self.zstd.finish()
    }

    fn end_block(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        if !self.logged.is_empty() {
            let logged = serde_json::to_vec(&std::mem::take(&mut self.logged))?;
            block::write(&mut self.zstd, block::LOGGED, &logged)?;
        }
        let mut content = Vec::with_capacity(self.pending.len() + 20);
        put(&mut content, self.start_ns);
        put(&mut content, self.end_ns - self.start_ns);
        content.append(&mut self.pending);
        self.start_ns = self.end_ns;
        block::write(&mut self.zstd, block::SAMPLES, &content)
    }

    fn follow(&mut self, plan: &Arc<Plan>) -> io::Result<()> {
        let Plan { groups, uncounted } = &**plan;
        self.plan_numbers.clear();
        put(&mut self.plan_numbers, groups.len() as u64);
        groups.iter().try_for_each(|group| self.define(block::GROUP, &wire::Group::from(group)))?;
        uncounted.iter().try_for_each(|it| self.define(block::UNCOUNTED, &wire::Gap::from(it)))?;
        self.plan = Some(plan.clone());
        Ok(())
    }

    /// Adds an item to the plan, after a block that defines it if it is new.
    fn define(&mut self, kind: u8, item: &impl Serialize) -> io::Result<()> {
        let known = if kind == block::GROUP { &mut self.groups } else { &mut self.uncounted };
        let (json, next) = (serde_json::to_vec(item)?, known.len() as u64);
        if !known.contains_key(&json) {
            self.defined_bytes += json.len();
            if self.defined_bytes > MOST_DEFINED {
                return Err(block::invalid("the plan is too large for a segment"));
            }
            block::write(&mut self.zstd, kind, &json)?;
        }
        put(&mut self.plan_numbers, *known.entry(json).or_insert(next));
        Ok(())
    }
}
