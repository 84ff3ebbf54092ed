//! Writes a recording.

use std::io::{self, Write};
use std::sync::Arc;

use serde::Serialize;

use super::{FORMAT, VERSION, sample_line};
use crate::wire;
use model::sample::{Header, Plan, Sample};

/// Writes samples as they come, each with one write, so that a run that is killed leaves whole ones.
#[derive(Debug)]
pub struct Recorder<W: Write> {
    out: W,
    line: Vec<u8>,
    plan: Option<Arc<Plan>>,
    samples: u64,
}

impl<W: Write> Recorder<W> {
    /// Writes the header.
    pub fn new(out: W, header: &Header) -> io::Result<Self> {
        #[derive(Serialize)]
        struct FirstLine<'a> {
            format: &'a str,
            version: u64,
            header: wire::Header,
        }

        let mut recorder = Self { out, line: Vec::new(), plan: None, samples: 0 };
        serde_json::to_writer(
            &mut recorder.line,
            &FirstLine { format: FORMAT, version: VERSION, header: header.into() },
        )?;
        recorder.end_line()?;
        Ok(recorder)
    }

    /// Writes a sample, after its plan if that is a new one.
    pub fn record(&mut self, sample: &Sample) -> io::Result<()> {
        let line = &mut self.line;
        if !self.plan.as_ref().is_some_and(|plan| Arc::ptr_eq(plan, &sample.plan)) {
            line.extend(br#"{"plan":"#);
            serde_json::to_writer(&mut *line, &wire::Plan::from(&*sample.plan))?;
            line.extend(b"}\n");
            self.plan = Some(sample.plan.clone());
        }
        sample_line::write(line, sample)?;
        self.samples += 1;
        self.end_line()
    }

    /// Marks the recording as complete.
    pub fn finish(mut self) -> io::Result<W> {
        write!(self.line, r#"{{"end":{{"samples":{}}}}}"#, self.samples)?;
        self.end_line()?;
        Ok(self.out)
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.line.push(b'\n');
        let written = self.out.write_all(&self.line).and_then(|()| self.out.flush());
        self.line.clear();
        written
    }
}
