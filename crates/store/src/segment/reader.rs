//! Reads a segment, a sample at a time.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::block::{self, invalid, take};
use super::{MAGIC, MOST_DEFINED, Start, VERSION};
use crate::recording::checked;
use crate::wire;
use model::sample::{Group, Header, Plan, Sample, UncountedEvent};

/// Its errors are `UnexpectedEof` where the segment was cut off, and `Unsupported` where it is of
/// a later version.
pub struct SegmentReader {
    input: BufReader<Box<dyn Read>>,
    start: Start,
    header: Header,
    /// What plans are made of, each with the size of its JSON.
    groups: Vec<(Group, usize)>,
    uncounted: Vec<(UncountedEvent, usize)>,
    defined_bytes: usize,
    plan_numbers: Vec<u8>,
    block: Vec<u8>,
    /// Where the next sample is in `block`, and when it starts.
    at: usize,
    next_ns: u64,
    /// When the last sample of `block` ends.
    block_end_ns: u64,
    /// What the kernel logged in its samples, by their start.
    logged: BTreeMap<u64, wire::Logged>,
    has_ended: bool,
}

impl SegmentReader {
    /// `input` is decompressed, and starts with [`MAGIC`].
    pub fn new(input: Box<dyn Read>) -> io::Result<Self> {
        // A small buffer, since damage costs all that one read would have given.
        let (mut input, mut block) = (BufReader::with_capacity(256, input), Vec::new());
        input.by_ref().take(64).read_until(b'\n', &mut block)?;
        let version = block.strip_prefix(MAGIC).and_then(|rest| str::from_utf8(rest).ok());
        match version.and_then(|version| version.trim_end().parse::<u64>().ok()) {
            Some(1..=VERSION) => {}
            Some(version @ 1..) => {
                let cause = format!(
                    "it is segment version {version}, and this build reads up to {VERSION}"
                );
                return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
            }
            _ => return Err(invalid("it does not start as a segment does")),
        }
        let start = expect(&mut input, block::START, &mut block)?;
        let header = expect::<wire::Header>(&mut input, block::HEADER, &mut block)?.into();
        let (groups, uncounted, plan_numbers, block) = Default::default();
        Ok(Self {
            input,
            start,
            header,
            groups,
            uncounted,
            defined_bytes: 0,
            plan_numbers,
            block,
            at: 0,
            next_ns: 0,
            block_end_ns: 0,
            logged: BTreeMap::new(),
            has_ended: false,
        })
    }

    pub fn start(&self) -> Start {
        self.start
    }

    /// The header of the last sample that was read.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// When the samples that were read or skipped end, after the segment's start.
    pub fn end_ns(&self) -> u64 {
        self.block_end_ns
    }

    /// Replaces `sample` with the next one, and tells whether there was one. Whole blocks that end
    /// before `from_ns` are skipped.
    pub fn read(&mut self, sample: &mut Sample, from_ns: u64) -> io::Result<bool> {
        while self.at == self.block.len() || self.block_end_ns < from_ns {
            if self.next_samples()?.is_none() {
                return Ok(false);
            }
        }
        let block = std::mem::take(&mut self.block);
        let mut bytes = &block[self.at..];
        self.at = 0;
        let mismatch = || invalid("a sample does not match its plan");
        let plan_length = take(&mut bytes).ok_or_else(mismatch)?;
        let plan = bytes.split_off(..plan_length as usize).ok_or_else(mismatch)?;
        if !plan.is_empty() && plan != self.plan_numbers {
            let new = self.plan(plan).ok_or_else(|| invalid("a plan is not defined"))?;
            sample.plan = Arc::new(checked(new).map_err(invalid)?);
            plan.clone_into(&mut self.plan_numbers);
        }
        let end_ns = fill(sample, self.next_ns, &mut bytes).ok_or_else(mismatch)?;
        if self.plan_numbers.is_empty() || end_ns > self.block_end_ns {
            return Err(mismatch());
        }
        sample.logged = self.logged.remove(&self.next_ns).unwrap_or_default().into();
        (self.next_ns, self.at) = (end_ns, block.len() - bytes.len());
        self.block = block;
        Ok(true)
    }

    /// Skips to the end of `times`, or to damage, without decoding samples. Shows each header that
    /// holds within them, and gives the groups and uncounted events that are defined by then.
    pub fn outline(&mut self, times: RangeInclusive<u64>, mut see: impl FnMut(&Header)) -> Plan {
        let mut is_unseen = true;
        loop {
            if self.block_end_ns >= *times.start() && is_unseen {
                see(&self.header);
                is_unseen = false;
            }
            match self.next_samples() {
                Ok(Some(has_new_header)) if self.next_ns <= *times.end() => {
                    is_unseen |= has_new_header;
                }
                _ => break,
            }
        }
        let groups = self.groups.iter().map(|(group, _)| group.clone()).collect();
        Plan { groups, uncounted: self.uncounted.iter().map(|(it, _)| it.clone()).collect() }
    }

    /// Moves to the next block of samples, if there is one, and tells whether a header came first.
    fn next_samples(&mut self) -> io::Result<Option<bool>> {
        let mut has_new_header = false;
        while !self.has_ended {
            let kind = block::read(&mut self.input, &mut self.block);
            self.at = self.block.len();
            match kind? {
                block::HEADER => {
                    (self.header, has_new_header) =
                        (parse::<wire::Header>(&self.block)?.into(), true)
                }
                block::GROUP => define::<wire::Group, _>(
                    &mut self.groups,
                    &self.block,
                    &mut self.defined_bytes,
                )?,
                block::UNCOUNTED => {
                    define::<wire::Gap, _>(
                        &mut self.uncounted,
                        &self.block,
                        &mut self.defined_bytes,
                    )?;
                }
                block::LOGGED => self.logged = parse(&self.block)?,
                block::SAMPLES => return self.enter_samples().map(|()| Some(has_new_header)),
                block::END if self.input.fill_buf()?.is_empty() => self.has_ended = true,
                block::END => return Err(invalid("more follows its end")),
                _ => {}
            }
        }
        Ok(None)
    }

    fn enter_samples(&mut self) -> io::Result<()> {
        let mut bytes = &self.block[..];
        let span = take(&mut bytes).zip(take(&mut bytes));
        let span = span.and_then(|(start, length)| Some((start, start.checked_add(length)?)));
        (self.next_ns, self.block_end_ns) =
            span.filter(|(start, _)| *start >= self.block_end_ns)
                .ok_or_else(|| invalid("its samples are out of order"))?;
        self.at = self.block.len() - bytes.len();
        Ok(())
    }

    fn plan(&self, mut numbers: &[u8]) -> Option<Plan> {
        fn pick<T: Clone>(
            items: &[(T, usize)],
            numbers: &mut &[u8],
            room: &mut usize,
        ) -> Option<T> {
            let (item, size) = items.get(take(numbers)? as usize)?;
            *room = room.checked_sub(*size)?;
            Some(item.clone())
        }
        let (mut plan, mut room) = (Plan::default(), MOST_DEFINED);
        for _ in 0..take(&mut numbers)? {
            plan.groups.push(pick(&self.groups, &mut numbers, &mut room)?);
        }
        while !numbers.is_empty() {
            plan.uncounted.push(pick(&self.uncounted, &mut numbers, &mut room)?);
        }
        Some(plan)
    }
}

/// Reads a sample's length and readings, and gives its end.
fn fill(sample: &mut Sample, start_ns: u64, bytes: &mut &[u8]) -> Option<u64> {
    let length_ns = take(bytes)?;
    (sample.start_ns, sample.end_ns) = (start_ns, start_ns.checked_add(length_ns)?);
    sample.readings.resize(sample.plan.groups.len(), None);
    for (reading, group) in sample.readings.iter_mut().zip(&sample.plan.groups) {
        let running_ns = match take(bytes)? {
            block::LOST => {
                *reading = None;
                continue;
            }
            block::RAN_THROUGHOUT => None,
            block::RAN_IN_PART => Some(take(bytes)?),
            _ => return None,
        };
        let reading = reading.get_or_insert_default();
        reading.enabled_ns = block::add_difference(length_ns, take(bytes)?);
        reading.running_ns = running_ns.unwrap_or(reading.enabled_ns);
        reading.counts.clear();
        for _ in &group.events {
            reading.counts.push(take(bytes)?);
        }
    }
    Some(sample.end_ns)
}

fn expect<T: DeserializeOwned>(
    input: &mut impl Read,
    kind: u8,
    block: &mut Vec<u8>,
) -> io::Result<T> {
    if block::read(input, block)? == kind { parse(block) } else { Err(invalid("it has no header")) }
}

fn define<W: DeserializeOwned, T: From<W>>(
    items: &mut Vec<(T, usize)>,
    json: &[u8],
    total: &mut usize,
) -> io::Result<()> {
    *total += json.len();
    if *total > MOST_DEFINED {
        return Err(invalid(&format!("its plans take more than {} MiB", MOST_DEFINED >> 20)));
    }
    items.push((parse::<W>(json)?.into(), json.len()));
    Ok(())
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    serde_json::from_slice(json).map_err(|error| invalid(&format!("{:.200}", error.to_string())))
}
