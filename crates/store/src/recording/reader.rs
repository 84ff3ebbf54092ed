//! Reads a recording, a sample at a time.

use std::sync::Arc;

use serde::Deserialize;

use super::{FORMAT, VERSION, checked, sample_line};
use crate::lines::Lines;
use crate::wire;
use model::notice::Notice;
use model::refill::Refill;
use model::sample::{Header, Plan, Sample};
use model::{Error, Result};

const MISMATCH: &str = "this sample's readings do not match its plan";

#[derive(Deserialize)]
struct Version {
    format: String,
    version: u64,
}

#[derive(Deserialize)]
struct FirstLine {
    header: wire::Header,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Record {
    Plan(wire::Plan),
    Sample {
        start_ns: u64,
        end_ns: u64,
        /// The two times of each, and then its counts.
        readings: Vec<Option<Vec<u64>>>,
        #[serde(default)]
        logged: wire::Logged,
    },
    End {
        samples: u64,
    },
}

#[derive(Debug)]
pub struct RecordingReader {
    lines: Lines,
    plan: Option<Arc<Plan>>,
    /// For each group, which of its stored counts belong to the plan.
    kept: Vec<Vec<bool>>,
    samples: u64,
    ended: bool,
}

impl RecordingReader {
    /// Whether a file's first line is meant to be a recording's.
    pub fn recognises(line: &[u8]) -> bool {
        line.starts_with(b"{") && String::from_utf8_lossy(line).contains(FORMAT)
    }

    /// Reads the header, which is the current line.
    pub fn new(lines: Lines) -> Result<(Self, Header)> {
        let Version { format, version } = parse(&lines)?;
        if format != FORMAT || version == 0 {
            return Err(lines.error("the recording is damaged: it names no known format"));
        }
        if version > VERSION {
            let cause =
                format!("it is format version {version}, and this build reads up to {VERSION}");
            return Err(lines.error(cause).with_help("replay it with a newer metric-eval"));
        }
        let FirstLine { header } = parse(&lines)?;
        Ok((Self { lines, plan: None, kept: Vec::new(), samples: 0, ended: false }, header.into()))
    }

    /// Replaces `sample` with the next one, and tells whether there was one.
    pub fn read(&mut self, sample: &mut Sample, warnings: &mut Vec<Notice>) -> Result<bool> {
        while self.has_line()? {
            if self.ended {
                return Err(self
                    .lines
                    .error("the recording has ended, and more follows")
                    .with_help(
                        "keep each recording in a file of its own; `compare` takes several",
                    ));
            }
            if let Some(times) = sample_line::read(self.lines.current(), &mut sample.readings) {
                sample.logged.clear();
                return self.complete(sample, times).map(|()| true);
            }
            match parse(&self.lines) {
                Ok(Record::Plan(stored)) => {
                    let plan;
                    (plan, self.kept) = stored.migrate();
                    self.plan = Some(Arc::new(checked(plan).map_err(|it| self.lines.error(it))?));
                }
                Ok(Record::Sample { start_ns, end_ns, readings, logged }) => {
                    let mut filled = Refill::new(&mut sample.readings);
                    for reading in &readings {
                        match reading.as_deref() {
                            None => filled.copy(None),
                            Some([enabled_ns, running_ns, counts @ ..]) => {
                                filled.put(*enabled_ns, *running_ns, counts.iter().copied());
                            }
                            Some(_) => return Err(self.lines.error(MISMATCH)),
                        }
                    }
                    drop(filled);
                    sample.logged = logged.into();
                    return self.complete(sample, (start_ns, end_ns)).map(|()| true);
                }
                Ok(Record::End { samples }) if samples == self.samples => self.ended = true,
                Ok(Record::End { samples }) => {
                    let cause =
                        format!("{samples} samples were written, and {} are here", self.samples);
                    return Err(self.lines.error(cause));
                }
                Err(_) if self.lines.is_unfinished() => break,
                Err(error) => return Err(error),
            }
        }
        if !self.ended {
            self.ended = true;
            warnings.push(Notice::warning(format!(
                "{} was cut off; it is replayed up to its last whole interval, which ends at {:.3} s",
                self.lines.name(),
                sample.end_ns as f64 / 1e9
            )));
        }
        Ok(false)
    }

    /// A compressed recording that ends early was cut off, like any other.
    fn has_line(&mut self) -> Result<bool> {
        self.lines
            .advance()
            .or_else(|error| if self.lines.was_cut() { Ok(false) } else { Err(error) })
    }

    /// Gives a sample that holds the stored readings its times and its plan.
    fn complete(&mut self, sample: &mut Sample, (start_ns, end_ns): (u64, u64)) -> Result<()> {
        if start_ns != sample.end_ns || end_ns < start_ns {
            return Err(self.lines.error(
                "this sample does not start where the last one ended: lines are missing, doubled \
                 or out of order",
            ));
        }
        (sample.start_ns, sample.end_ns) = (start_ns, end_ns);
        sample.plan =
            self.plan.clone().ok_or_else(|| self.lines.error("a sample has no plan before it"))?;
        if sample.readings.len() != self.kept.len() {
            return Err(self.lines.error(MISMATCH));
        }
        for (reading, kept) in sample.readings.iter_mut().zip(&self.kept) {
            let Some(reading) = reading else { continue };
            if reading.counts.len() != kept.len() {
                return Err(self.lines.error(MISMATCH));
            }
            let mut kept = kept.iter();
            reading.counts.retain(|_| kept.next() == Some(&true));
        }
        self.samples += 1;
        Ok(())
    }
}

fn parse<T: for<'a> Deserialize<'a>>(lines: &Lines) -> Result<T> {
    serde_json::from_slice(lines.current()).map_err(|error| damaged(lines, &error))
}

fn damaged(lines: &Lines, error: &serde_json::Error) -> Error {
    // Each line is parsed alone, so serde's own line number is always 1.
    let text = error.to_string();
    let cause: String =
        text.split(" at line ").next().unwrap_or_default().chars().take(200).collect();
    lines.error(format!("the recording is damaged at column {}: {cause}", error.column()))
}
