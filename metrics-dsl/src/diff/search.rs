//! Looks for inputs on which two formulas differ.
//!
//! Two different fractions of polynomials differ almost everywhere, so random counts tell them
//! apart. A comparison, `min` or `max` can hide a difference in a narrow band, so the search also
//! closes in on each place where one of those switches.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};

use super::Counterexample;
use super::estimate::{self, Estimate};
use crate::perf_names::FLAG_LITERALS;
use crate::{BinaryOp, Formula, Input, Node};

/// The input that stands for a metric's value in its threshold.
pub(super) const VALUE: &str = "value";

const RANDOM_POINTS: usize = 400;
const BISECTIONS_PER_SWITCH: usize = 12;
/// The most steps that are evaluated for one pair of formulas.
const STEP_BUDGET: usize = 400_000_000;

/// A value for each input, or `None` for a missing one.
type Point = Vec<Option<f64>>;

pub(super) enum Outcome {
    Same,
    Differ(Counterexample),
    /// The formulas are too large to search to the end.
    Undecided,
}

pub(super) fn compare(old: &Formula, new: &Formula) -> Outcome {
    if old == new {
        return Outcome::Same;
    }
    let (mut inputs, mut places) = (Vec::new(), HashMap::new());
    let positions = [old, new].map(|formula| {
        let place = |input| {
            *places.entry(input).or_insert_with(|| {
                inputs.push(input);
                inputs.len() - 1
            })
        };
        formula.inputs().iter().map(place).collect()
    });
    let mut search = Search { formulas: [old, new], inputs, positions, steps_left: STEP_BUDGET };
    match search.run() {
        Continue(()) => Outcome::Same,
        Break(Some(point)) => Outcome::Differ(search.counterexample(point)),
        Break(None) => Outcome::Undecided,
    }
}

struct Search<'a> {
    formulas: [&'a Formula; 2],
    inputs: Vec<&'a Input>,
    /// For each formula, where its inputs are in a point.
    positions: [Vec<usize>; 2],
    steps_left: usize,
}

/// A step of one formula that has two regimes, and random points in each.
struct Switch {
    formula: usize,
    step: usize,
    points: [Vec<usize>; 2],
}

/// The search breaks with the point that it found, or with none once its budget is spent.
type Progress<T> = ControlFlow<Option<Point>, T>;

impl Search<'_> {
    fn run(&mut self) -> Progress<()> {
        let mut random = Random(fastrand::Rng::with_seed(0));
        let plain = self.inputs.iter().enumerate().map(|(at, it)| Some(Domain::of(it).plain(at)));
        let mut points = vec![plain.collect()];
        points.extend((0..RANDOM_POINTS).map(|_| random.point(&self.inputs)));

        let mut switches = Vec::new();
        for (formula, nodes) in self.formulas.map(Formula::nodes).into_iter().enumerate() {
            let steps = (0..nodes.len()).filter(|&step| is_switch(nodes[step]));
            switches.extend(steps.map(|step| Switch { formula, step, points: Default::default() }));
        }
        for (at, point) in points.iter().enumerate() {
            let steps = self.visit(point)?;
            for switch in &mut switches {
                if let Some(regime) = self.regime(switch, &steps) {
                    switch.points[usize::from(regime)].push(at);
                }
            }
        }
        for switch in &switches {
            let [off, on] = &switch.points;
            let most = if off.is_empty() || on.is_empty() { 0 } else { BISECTIONS_PER_SWITCH };
            for (&off, &on) in off.iter().cycle().zip(on.iter().cycle()).take(most) {
                self.bisect(switch, points[off].clone(), points[on].clone())?;
            }
        }
        for point in points.iter().take(8) {
            for lost in 0..point.len() {
                let mut point = point.clone();
                point[lost] = None;
                self.visit(&point)?;
            }
        }
        Continue(())
    }

    fn evaluate(&self, point: &Point) -> [Vec<Estimate>; 2] {
        [0, 1].map(|side| {
            estimate::steps(self.formulas[side], |at| point[*self.positions[side].get(at)?])
        })
    }

    fn visit(&mut self, point: &Point) -> Progress<[Vec<Estimate>; 2]> {
        let steps = self.evaluate(point);
        if differ(&steps) {
            return Break(Some(point.clone()));
        }
        self.steps_left = self.steps_left.saturating_sub(steps[0].len() + steps[1].len());
        if self.steps_left == 0 { Break(None) } else { Continue(steps) }
    }

    fn regime(&self, switch: &Switch, steps: &[Vec<Estimate>; 2]) -> Option<bool> {
        let value = |at: usize| steps[switch.formula].get(at)?.value();
        match self.formulas[switch.formula].nodes()[switch.step] {
            Node::Binary(BinaryOp::Min | BinaryOp::Max, a, b) => {
                Some(value(a as usize)? < value(b as usize)?)
            }
            _ => Some(value(switch.step)? != 0.0),
        }
    }

    fn bisect(&mut self, switch: &Switch, mut off: Point, mut on: Point) -> Progress<()> {
        for _ in 0..44 {
            let ends = self.inputs.iter().zip(off.iter().zip(&on));
            let middle: Point =
                ends.map(|(input, (&a, &b))| Some(Domain::of(input).between(a?, b?))).collect();
            let steps = self.visit(&middle)?;
            match self.regime(switch, &steps) {
                Some(true) => on = middle,
                Some(false) => off = middle,
                None => break,
            }
        }
        Continue(())
    }

    /// The point with as few digits in each value as keep the difference.
    fn counterexample(&self, mut point: Point) -> Counterexample {
        for at in 0..point.len().min(200) {
            let Some(exact) = point[at].filter(|it| it.fract() != 0.0 || it.abs() >= 1e4) else {
                continue;
            };
            let _ = (0..=17).any(|decimals| {
                point[at] = format!("{exact:.decimals$e}").parse().ok();
                differ(&self.evaluate(&point))
            });
        }
        let [old, new] = self.evaluate(&point).map(|steps| result(&steps).value());
        let names = self.inputs.iter().map(|input| format!("{input:#}"));
        Counterexample { inputs: names.zip(point).collect(), old, new }
    }
}

fn result(steps: &[Estimate]) -> Estimate {
    steps.last().copied().unwrap_or_default()
}

fn differ([old, new]: &[Vec<Estimate>; 2]) -> bool {
    result(old).differs_from(result(new))
}

fn is_switch(node: Node) -> bool {
    use BinaryOp::*;
    matches!(node, Node::Binary(Less | Greater | And | Or | Xor | Min | Max, ..))
}

/// The values that an input can have.
#[derive(Clone, Copy)]
enum Domain {
    Count,
    Seconds,
    /// A number of CPUs, PMUs or the like: whole, and at least 1.
    Size,
    Flag,
    Real,
}

impl Domain {
    fn of(input: &Input) -> Self {
        match input {
            Input::Event(name) if name == VALUE => Self::Real,
            Input::Event(_) => Self::Count,
            Input::IntervalSec => Self::Seconds,
            Input::HasEvent(_) | Input::CpuidMatches(_) => Self::Flag,
            Input::Literal(name) if FLAG_LITERALS.contains(&&**name) => Self::Flag,
            Input::Literal(_) | Input::SourceCount(_) | Input::AggrNr(_) => Self::Size,
        }
    }

    /// A value that is easy to check by hand.
    fn plain(self, position: usize) -> f64 {
        match self {
            Self::Count | Self::Real => 100.0 * (position * position + position + 1) as f64,
            Self::Seconds => 2.0,
            Self::Size => 4.0,
            Self::Flag => 1.0,
        }
    }

    fn between(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Flag => a,
            Self::Size => ((a + b) as u64 / 2) as f64,
            _ if a > 0.0 && b > 0.0 => (a * b).sqrt(),
            _ => (a + b) / 2.0,
        }
    }
}

/// It has a fixed seed, so that one change always gets the same counterexample.
struct Random(fastrand::Rng);

impl Random {
    fn below(&mut self, end: i32) -> i32 {
        self.0.i32(0..end)
    }

    /// Up to three digits, times a power of ten.
    fn scaled(&mut self, power: i32) -> f64 {
        f64::from(1 + self.below(999)) * 10f64.powi(power)
    }

    /// Points differ in how large the counts are, how far apart, and how many are 0.
    fn point(&mut self, inputs: &[&Input]) -> Point {
        let (least, spread) = (self.below(12), [1, 2, 5, 12][self.below(4) as usize]);
        let (zeros, is_tiny) = ([0, 0, 1, 4][self.below(4) as usize], self.below(8) == 0);
        let value = |input: &&Input| {
            let power = self.below(spread);
            Some(match Domain::of(input) {
                Domain::Count | Domain::Real if self.below(8) < zeros => 0.0,
                Domain::Count | Domain::Real if is_tiny => self.below(4).into(),
                Domain::Count => self.scaled(if spread == 12 { power } else { least + power }),
                Domain::Real if self.below(8) == 0 => -self.scaled(power - 3),
                Domain::Real => self.scaled(least + power - 8),
                Domain::Seconds => self.scaled(power.min(4) - 3),
                Domain::Size if is_tiny => (1 + self.below(2)).into(),
                Domain::Size => self.scaled(power / 2),
                Domain::Flag => self.below(2).into(),
            })
        };
        inputs.iter().map(value).collect()
    }
}
