//! A recording as one HTML page, which needs neither a network nor scripts.

use std::ops::Range;

use metrics_dsl::{Definitions, MetricDef};

mod axis;
mod findings;
mod html;
mod metric;
mod page;
mod plot;
mod trace;

use crate::time::WallClock;
use analyze::diagnose::Diagnosis;
use analyze::evaluate::ScopeRows;
use analyze::survey::{Summary, Survey};
use findings::Findings;
use model::notice::Notice;
use model::sample::{Header, Samples};
use model::scope::{AggrMode, Scope};
use model::select::Selection;
use model::{Error, Result};
use store::replay::{Consumer, Replay};
use trace::Traces;

/// Plots get coarser until the page is smaller than this.
const SIZE_LIMIT: usize = 1_900_000;

/// The findings, a summary, and plots of each metric, by socket, by IOMMU and, where recorded, by device.
#[derive(Debug)]
pub struct Report {
    name: String,
    /// The program that was measured. Its arguments can hold secrets, and a report is sent on.
    pub program: Option<String>,
    header: Header,
    clock: Option<WallClock>,
    metrics: Vec<MetricDef>,
    findings: Findings,
    /// The widest aggregation mode, which has `all`.
    main: Panel,
    finer: Vec<Panel>,
    warnings: Vec<Notice>,
}

/// The run in one aggregation mode.
#[derive(Debug)]
struct Panel {
    aggr_mode: AggrMode,
    summary: Summary,
    traces: Traces,
}

impl Report {
    /// Reads a run to its end, in memory that does not grow with its length.
    pub fn read(
        mut replay: Replay,
        selection: &Selection,
        definitions: &Definitions,
        min_rate: f64,
    ) -> Result<Self> {
        let header = replay.header().clone();
        let mut diagnosis =
            Diagnosis::new(definitions, &header, min_rate).asked_about(replay.window_ns());
        let finer = [AggrMode::Iommu, AggrMode::EachDevice].into_iter();
        let finer =
            finer.filter(|d| !replay.outline().has_only_devices() && replay.check(d).is_ok());
        let (widest, finer) = (AggrMode::widest(replay.outline()), Vec::from_iter(finer));
        // A panel evaluates the whole and each interval, and the diagnosis about as much again.
        let evaluated = finer.iter().chain([&widest]).flat_map(|it| [(); 3].map(|()| it.clone()));
        replay.bound(&[selection], &Vec::from_iter(evaluated))?;
        let start = |aggr_mode| PanelReader::new(selection, &header, aggr_mode);
        let (mut main, mut finer) = (start(widest), Vec::from_iter(finer.into_iter().map(start)));
        // The main panel has the fewest scopes, so it goes last and the cores finish together.
        let diagnosing: Consumer<'_> = Box::new(|it| diagnosis.add(it));
        let panels = finer.iter_mut().rev().chain([&mut main]).map(PanelReader::consumer);
        replay.feed([diagnosing].into_iter().chain(panels).collect())?;
        let main = main.finish();
        if !main.summary.has_values {
            let causes = replay.take_notices().into_iter().chain(main.summary.notes);
            let causes: String = causes.map(|cause| format!("\n{cause}")).collect();
            return Err(Error::new(format!("no metric has a value in {}{causes}", replay.name())));
        }
        Ok(Self {
            name: replay.name().to_owned(),
            program: None,
            clock: WallClock::of(&header),
            header,
            metrics: selection.metrics().to_vec(),
            findings: Findings::of(diagnosis),
            main,
            finer: finer.into_iter().map(PanelReader::finish).collect(),
            warnings: replay.take_notices(),
        })
    }

    /// What is wrong with the file. The page says so too.
    pub fn warnings(&self) -> &[Notice] {
        &self.warnings
    }

    /// The page.
    pub fn into_html(mut self) -> String {
        loop {
            let page = page::page(&self).into_string();
            if page.len() < SIZE_LIMIT || !self.main.traces.can_coarsen() {
                return page;
            }
            self.finer.iter_mut().chain([&mut self.main]).for_each(|panel| panel.traces.coarsen());
        }
    }

    fn span(&self) -> Range<u64> {
        self.main.summary.start_ns..self.main.summary.end_ns
    }

    fn panels(&self) -> impl Iterator<Item = &Panel> {
        [&self.main].into_iter().chain(&self.finer)
    }
}

struct PanelReader {
    aggr_mode: AggrMode,
    survey: Survey,
    traces: Traces,
}

impl PanelReader {
    fn new(selection: &Selection, header: &Header, aggr_mode: AggrMode) -> Self {
        let survey = Survey::new(selection, header, aggr_mode.clone());
        Self { aggr_mode, survey, traces: Traces::default() }
    }

    fn consumer(&mut self) -> Consumer<'_> {
        Box::new(|sample| self.survey.add(sample, |rows| self.traces.add(rows)))
    }

    fn finish(self) -> Panel {
        let Self { aggr_mode, survey, mut traces } = self;
        let mut summary = survey.finish(|rows| traces.add(rows));
        if matches!(aggr_mode, AggrMode::Iommu | AggrMode::EachDevice) {
            let is_no_rest =
                |it: &ScopeRows| matches!(it.scope, Scope::Unattributed(_)) && it.is_idle();
            summary.scopes.retain(|scope| scope.scope != Scope::All && !is_no_rest(scope));
        }
        if aggr_mode == AggrMode::Socket && summary.scopes.len() == 2 {
            // The only socket is the whole.
            summary.scopes.retain(|scope| !matches!(scope.scope, Scope::Socket(_)));
        }
        Panel { aggr_mode, summary, traces }
    }
}
