//! A sample's line, as a recorder spells it. Such lines are nearly all of a file, and with serde
//! they take more than half of a replay's time.

use std::io::{self, Write};

use crate::wire;
use model::refill::Refill;
use model::sample::{Reading, Sample};

const START: &str = r#"{"sample":{"start_ns":"#;
const END: &str = r#","end_ns":"#;
const READINGS: &str = r#","readings":["#;

pub(super) fn write(line: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
    let Sample { start_ns, end_ns, readings, .. } = sample;
    write!(line, "{START}{start_ns}{END}{end_ns}{READINGS}")?;
    for (position, reading) in readings.iter().enumerate() {
        line.extend((position > 0).then_some(b','));
        let Some(reading) = reading else {
            line.extend(b"null");
            continue;
        };
        write!(line, "[{},{}", reading.enabled_ns, reading.running_ns)?;
        reading.counts.iter().try_for_each(|count| write!(line, ",{count}"))?;
        line.push(b']');
    }
    line.push(b']');
    if !sample.logged.is_empty() {
        line.extend(br#","logged":"#);
        serde_json::to_writer(&mut *line, &wire::Logged::from(&sample.logged))?;
    }
    line.extend(b"}}");
    Ok(())
}

/// Replaces `readings`, and gives the sample's start and end, if [`write`] has written the line
/// and nothing was logged. Any other line is left to serde.
pub(super) fn read(line: &[u8], readings: &mut Vec<Option<Reading>>) -> Option<(u64, u64)> {
    let mut rest = Rest(line.strip_suffix(b"]}}")?);
    let times = (rest.number_after(START)?, rest.number_after(END)?);
    rest.skip(READINGS)?;
    let mut readings = Refill::new(readings);
    loop {
        if rest.skip("null").is_some() {
            readings.copy(None);
        } else {
            let (enabled_ns, running_ns) = (rest.number_after("[")?, rest.number_after(",")?);
            readings.put(enabled_ns, running_ns, std::iter::from_fn(|| rest.number_after(",")));
            rest.skip("]")?;
        }
        if rest.skip(",").is_none() {
            return rest.0.is_empty().then_some(times);
        }
    }
}

/// What is left of a line. A step that fails takes nothing.
struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    #[inline]
    fn skip(&mut self, text: &str) -> Option<()> {
        self.0.strip_prefix(text.as_bytes()).map(|rest| self.0 = rest)
    }

    #[inline(always)]
    fn number_after(&mut self, text: &str) -> Option<u64> {
        let rest = self.0.strip_prefix(text.as_bytes())?;
        let (number, digits) = atoi_simd::parse_prefix_pos::<_, false>(rest).ok()?;
        // JSON has no leading zeros, so one is damage.
        if digits > 1 && rest.starts_with(b"0") {
            return None;
        }
        self.0 = rest.get(digits..)?;
        Some(number)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn samples() -> impl Strategy<Value = Sample> {
        let number = || any::<u64>().prop_map(|it| it >> (it % 64));
        let reading = (number(), number(), prop::collection::vec(number(), 0..3)).prop_map(
            |(enabled_ns, running_ns, counts)| Reading { enabled_ns, running_ns, counts },
        );
        (number(), number(), prop::collection::vec(prop::option::of(reading), 1..4)).prop_map(
            |(start_ns, end_ns, readings)| Sample {
                start_ns,
                end_ns,
                readings,
                ..Sample::default()
            },
        )
    }

    fn as_json(line: &[u8]) -> Option<Value> {
        let mut readings = vec![Some(Reading::zeros(5)); 2];
        let (start_ns, end_ns) = read(line, &mut readings)?;
        let numbers = |it: Reading| [vec![it.enabled_ns, it.running_ns], it.counts].concat();
        let readings = Vec::from_iter(readings.into_iter().map(|it| it.map(numbers)));
        Some(json!({ "sample": { "start_ns": start_ns, "end_ns": end_ns, "readings": readings } }))
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 3000, ..Config::default() })]

        #[test]
        fn it_reads_what_was_written_and_nothing_that_serde_reads_otherwise(
            sample in samples(),
            at in any::<prop::sample::Index>(),
            dropped in 0..2usize,
            added in "[-0-9,.e \\[\\]]{0,2}",
        ) {
            let mut line = Vec::new();
            write(&mut line, &sample).unwrap();
            prop_assert_eq!(as_json(&line), Some(serde_json::from_slice(&line).unwrap()));

            let at = at.index(line.len());
            line.splice(at..at + dropped, added.bytes());
            if let Some(read) = as_json(&line) {
                prop_assert_eq!(Some(read), serde_json::from_slice(&line).ok());
            }
        }
    }
}
