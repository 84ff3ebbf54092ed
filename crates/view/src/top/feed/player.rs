//! Samples from a recording, at the pace at which they were made.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use metrics_dsl::Definitions;

use super::{Feed, Pace};
use crate::top::board::Board;
use analyze::survey::ShortIntervals;
use model::Result;
use model::sample::{Sample, Samples};
use model::scope::AggrMode;
use model::select::Selection;
use store::replay::Replay;

/// How long a fast replay plays between two looks at the screen and the keys.
const LONGEST_BURST: Duration = Duration::from_millis(50);

pub(crate) struct Player {
    replay: Replay,
    speed: f64,
    short_intervals: ShortIntervals,
    /// The next sample and, if that is short, the one that shows it not to be the last.
    ahead: VecDeque<(Sample, bool)>,
    /// When the next sample is to be shown. `None` for later than a clock can tell.
    due: Option<Instant>,
    shown_ns: u64,
    pace: Pace,
}

impl Player {
    pub fn open(
        mut replay: Replay,
        catalogue: &Definitions,
        names: &[String],
        speed: f64,
    ) -> Result<(Self, Board)> {
        let selection = select(&replay, catalogue, names)?;
        // The board evaluates up to these, and keeps a history.
        let aggr_modes = [AggrMode::Iommu, AggrMode::EachDevice];
        replay
            .bound(&[&selection], &[&aggr_modes[..], &aggr_modes, &[AggrMode::Socket]].concat())?;
        let mut board = Board::new(
            catalogue,
            replay.header().clone(),
            selection,
            AggrMode::widest(replay.outline()),
        );
        board.lacks_devices =
            replay.outline().devices().is_empty() && !replay.outline().follows_devices();
        let mut player = Self {
            short_intervals: ShortIntervals::new(replay.header()),
            replay,
            speed,
            ahead: VecDeque::new(),
            due: Some(Instant::now()),
            shown_ns: 0,
            pace: Pace::Running,
        };
        player.read_ahead(&mut board)?;
        Ok((player, board))
    }

    /// A short last interval is dropped, since its values would be those that stay on the screen.
    fn read_ahead(&mut self, board: &mut Board) -> Result<()> {
        while matches!((self.ahead.len(), self.ahead.front()), (0, _) | (1, Some((_, true)))) {
            let Some(sample) = self.replay.next_sample()? else {
                self.ahead.clear();
                break;
            };
            self.ahead.push_back((sample.clone(), self.short_intervals.is_short(sample)));
        }
        board.warnings.extend(self.replay.take_notices());
        Ok(())
    }

    /// When the next sample is due, if the last was shown at `shown`.
    fn after(&self, shown: Instant) -> Option<Instant> {
        let (next, _) = self.ahead.front()?;
        let seconds = next.end_ns.saturating_sub(next.start_ns) as f64 / 1e9 / self.speed;
        shown.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
    }
}

/// With no names, all that the recording was made for, and first what a live view would show.
fn select(replay: &Replay, catalogue: &Definitions, names: &[String]) -> Result<Selection> {
    let selection = replay.select(catalogue, names)?;
    if !names.is_empty() {
        return Ok(selection);
    }
    let mut overview = Selection::overview(catalogue, &replay.header().host.cpu);
    overview.retain_iommu_metrics();
    let mut names: Vec<String> = selection.metrics().iter().map(|m| m.name.to_string()).collect();
    names.sort_by_key(|name| !overview.metrics().iter().any(|metric| metric.name == **name));
    replay.select(catalogue, &names)
}

impl Feed for Player {
    fn next_due(&self) -> Option<Instant> {
        self.due.filter(|_| self.pace != Pace::Paused && !self.ahead.is_empty())
    }

    fn advance(&mut self, board: &mut Board) -> Result<bool> {
        let (now, mut played) = (Instant::now(), false);
        while let Some(due) = self.next_due().filter(|due| *due <= now)
            && !(played && now.elapsed() > LONGEST_BURST)
            && self.pace.admits()
            && let Some((sample, _)) = self.ahead.pop_front()
        {
            board.add(&sample);
            (self.shown_ns, played) = (sample.end_ns, true);
            self.read_ahead(board)?;
            self.due = self.after(due);
        }
        Ok(played)
    }

    fn focus(&mut self, _: Option<&str>, _: &mut Board) -> Result<()> {
        Ok(())
    }

    fn pause(&mut self) {
        self.pace = self.pace.toggled();
        self.due = self.after(Instant::now());
    }

    fn step(&mut self) {
        (self.pace, self.due) = (Pace::OneMore, Some(Instant::now()));
    }

    fn status(&self) -> String {
        let state = match self.pace {
            _ if self.ahead.is_empty() => "ended",
            Pace::Running => "playing",
            _ => "paused",
        };
        match self.shown_ns {
            0 => format!("replay {state}"),
            ns => format!("replay {state} at {:.2} s", ns as f64 / 1e9),
        }
    }
}
