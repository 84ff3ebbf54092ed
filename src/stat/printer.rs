//! Evaluates a run's samples, and prints the rows.

use std::io::{ErrorKind, Write};

use analyze::dma::no_translated_dma;
use analyze::evaluate::{Evaluator, Rows};
use analyze::notes::Notes;
use cli::progress;
use model::host::Host;
use model::sample::{Header, Sample};
use model::scope::{AggrMode, Scope};
use model::select::Selection;
use model::{Context, Error, Result};
use view::output::{Format, Printer, Run};

use super::Args;
use super::out::Out;
use crate::run::Sink;

/// A replay writes in pieces of this size; a live run writes each interval as it ends.
const PIECE: usize = 1 << 16;

pub struct RowPrinter {
    evaluator: Evaluator,
    format: Format,
    printer: Box<dyn Printer>,
    notes: Notes,
    /// With `--summary`, what adds up and prints the whole run.
    summary: Option<(Evaluator, Box<dyn Printer>)>,
    /// As perf does for all the threads of a host, most of which sleep.
    hides_idle: bool,
    /// Whether `all` is of some devices only.
    is_of_named_devices: bool,
    buffer: Vec<u8>,
    out: Out,
    /// Whether the reader of a pipe has gone.
    closed: bool,
    /// Whether a write has failed.
    failed: bool,
    by_interval: bool,
}

fn print(
    printer: &mut dyn Printer,
    rows: Rows<'_>,
    hides_idle: bool,
    out: &mut Vec<u8>,
) -> Result<()> {
    let busy = hides_idle.then(|| {
        Vec::from_iter(
            rows.scopes.iter().filter(|it| it.scope == Scope::All || !it.is_idle()).cloned(),
        )
    });
    let mut shown = rows;
    shown.scopes = busy.as_deref().unwrap_or(rows.scopes);
    printer.print(&shown, out).context(|| "cannot format the values")
}

impl RowPrinter {
    pub fn new(
        args: &Args,
        out: Out,
        header: &Header,
        selection: &Selection,
        aggr_mode: AggrMode,
        by_interval: bool,
    ) -> Self {
        let (format, appends) = (args.format(), out.appends);
        let summary = (args.timing.summary && by_interval).then(|| {
            let run = Run { header, aggr_mode: &aggr_mode, by_interval: false, appends: true };
            (Evaluator::new(selection, &header.host, aggr_mode.clone()), format.printer(run))
        });
        Self {
            is_of_named_devices: matches!(aggr_mode, AggrMode::Devices(_)),
            summary,
            hides_idle: aggr_mode == AggrMode::Thread
                && header.literals.get("target_cpu") == Some(&1.0),
            printer: format.printer(Run { header, aggr_mode: &aggr_mode, by_interval, appends }),
            evaluator: Evaluator::new(selection, &header.host, aggr_mode),
            format,
            notes: Notes::default(),
            buffer: Vec::new(),
            out,
            closed: false,
            failed: false,
            by_interval,
        }
    }

    pub fn accumulate(&mut self, sample: &Sample) {
        self.evaluator.add(sample);
        self.summary.iter_mut().for_each(|(evaluator, _)| evaluator.add(sample));
    }

    pub fn is_empty(&self) -> bool {
        self.evaluator.is_empty()
    }

    /// Prints what was added since the last time.
    pub fn print(&mut self) -> Result<()> {
        if !self.evaluator.is_empty() {
            let rows = self.evaluator.rows();
            self.notes.see(&rows);
            print(&mut *self.printer, rows, self.hides_idle, &mut self.buffer)?;
            self.evaluator.clear();
        }
        if self.buffer.len() >= PIECE { self.flush() } else { Ok(()) }
    }

    /// Prints what is left of a run, and its summary.
    pub fn end_run(&mut self) -> Result<()> {
        self.print()?;
        if let Some((evaluator, printer)) = self.summary.as_mut().filter(|(it, _)| !it.is_empty()) {
            let mut rows = evaluator.rows();
            rows.is_summary = true;
            print(&mut **printer, rows, self.hides_idle, &mut self.buffer)?;
            evaluator.clear();
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.out.is_terminal {
            progress::clear();
        }
        let written = self.out.writer.write_all(&self.buffer);
        self.buffer.clear();
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.closed = true,
            _ => written.context(|| format!("cannot write {}", self.out.name))?,
        }
        // At once, since a run by intervals may have no end.
        let thresholds = self.notes.take_thresholds();
        thresholds.filter(|_| !self.format.is_parsed_on_stderr()).for_each(cli::notify);
        Ok(())
    }

    /// Prints what is left, and the notes. Fails if no row had a value.
    pub fn finish(mut self, host: impl FnOnce() -> Result<Host>) -> Result<()> {
        if self.failed {
            return Ok(());
        }
        self.end_run()?;
        self.flush()?;
        if self.closed {
            return Ok(());
        }
        self.notes.notices(self.format.shows_coverage()).iter().for_each(cli::notify);
        let is_wanted = !self.is_of_named_devices && !self.format.is_parsed_on_stderr();
        if is_wanted && self.notes.saw_no_translated_dma() {
            cli::notify(&no_translated_dma(&host()?));
        }
        if self.notes.has_values() { Ok(()) } else { Err(Error::new("no metric has a value")) }
    }
}

impl Sink for RowPrinter {
    fn add(&mut self, sample: &Sample) -> Result<()> {
        self.accumulate(sample);
        if !self.by_interval {
            return Ok(());
        }
        self.print().and_then(|()| self.flush()).inspect_err(|_| self.failed = true)
    }

    fn is_closed(&self) -> bool {
        self.closed
    }
}
