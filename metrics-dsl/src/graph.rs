//! Formulas under construction, which share every step that they have in common.

#![allow(missing_docs)]

use foldhash::{HashMap, HashMapExt, HashSet};

use crate::{BinaryOp, Formula, Input, Node, limits};

/// A step's position in a [`Graph`]. Equal formulas have equal ids.
pub type Id = u32;

#[derive(Default)]
pub struct Graph {
    inputs: Vec<Input>,
    input_ids: HashMap<Input, Id>,
    steps: Vec<Step>,
    step_ids: HashMap<Node, Id>,
}

/// A node, and what is known of the formula that ends in it.
#[derive(Clone, Copy)]
pub struct Step {
    pub node: Node,
    /// Whether it can be NaN inside perf.
    pub can_be_missing: bool,
    /// Its operators and operands when written out.
    pub size: u32,
    pub depth: u32,
}

impl Graph {
    pub fn step(&self, id: Id) -> Step {
        self.steps[id as usize]
    }

    /// The constant at `id`, if it is one.
    pub fn constant(&self, id: Id) -> Option<f64> {
        match self.step(id).node {
            Node::Number(value) if value.is_finite() => Some(value),
            _ => None,
        }
    }

    /// The input at `id`, if it is one.
    pub fn input_at(&self, id: Id) -> Option<&Input> {
        match self.step(id).node {
            Node::Input(index) => self.inputs.get(index as usize),
            _ => None,
        }
    }

    pub fn number(&mut self, value: f64) -> Id {
        self.add(Node::Number(value))
    }

    pub fn binary(&mut self, op: BinaryOp, left: Id, right: Id) -> Id {
        self.add(Node::Binary(op, left, right))
    }

    /// A metric's value in its unit.
    pub fn scaled(&mut self, id: Id, scale: f64) -> Id {
        let factor = self.number(scale);
        if scale == 1.0 { id } else { self.binary(BinaryOp::Mul, id, factor) }
    }

    pub fn input(&mut self, input: Input) -> Id {
        if let Some(&id) = self.input_ids.get(&input) {
            return id;
        }
        self.inputs.push(input.clone());
        let id = self.add(Node::Input(self.inputs.len() as u32 - 1));
        self.input_ids.insert(input, id);
        id
    }

    pub fn add(&mut self, node: Node) -> Id {
        let next = self.steps.len() as Id;
        let id = *self.step_ids.entry(node).or_insert(next);
        if id == next {
            self.steps.push(self.analyse(node));
        }
        id
    }

    fn analyse(&self, node: Node) -> Step {
        let can_be_missing = match node {
            Node::Number(value) => !value.is_finite(),
            Node::Input(index) => !matches!(
                self.inputs[index as usize],
                Input::Literal(_) | Input::HasEvent(_) | Input::CpuidMatches(_)
            ),
            Node::Binary(BinaryOp::Div, _, right) => {
                self.constant(right).is_none_or(|it| it == 0.0)
            }
            _ => false,
        };
        let mut step = Step { node, can_be_missing, size: 1, depth: 0 };
        for operand in node.operands().map(|id| self.step(id)) {
            step.can_be_missing |= operand.can_be_missing;
            step.size = step.size.saturating_add(operand.size);
            step.depth = step.depth.max(operand.depth + 1);
        }
        step
    }

    /// `root` and the steps that it rests on, operands first. It does not look below a leaf.
    pub fn below(&self, root: Id, is_leaf: impl Fn(Id) -> bool) -> Vec<Id> {
        let (mut found, mut seen, mut next) = (vec![root], HashSet::default(), 0);
        while let Some(&id) = found.get(next) {
            if !is_leaf(id) {
                found.extend(self.step(id).node.operands().filter(|&it| seen.insert(it)));
            }
            next += 1;
        }
        found.sort_unstable();
        found
    }

    /// A result for each of the steps that [`Self::below`] gave, made from those of its operands.
    pub fn fold<T: Copy>(
        &self,
        steps: &[Id],
        mut step: impl FnMut(Id, Node, &dyn Fn(Id) -> T) -> T,
    ) -> HashMap<Id, T> {
        let mut results = HashMap::with_capacity(steps.len());
        for &id in steps {
            let result = step(id, self.step(id).node, &|operand| results[&operand]);
            results.insert(id, result);
        }
        results
    }

    /// The formula that ends in `root`, for people to read. `name` can give a step a name.
    pub fn text<'n>(&self, root: Id, name: impl Fn(Id) -> Option<&'n str>) -> String {
        let node = |id| if name(id).is_some() { Node::Input(0) } else { self.step(id).node };
        let input = |id| self.input_at(id).map(|input| format!("{input:#}")).unwrap_or_default();
        crate::print::text(root, &node, &|id| name(id).map_or_else(|| input(id), str::to_owned))
    }

    /// Adds a formula, and gives the id of its result.
    pub fn import(&mut self, formula: &Formula) -> Id {
        let undefined = self.number(f64::NAN);
        let mut ids: Vec<Id> = Vec::with_capacity(formula.nodes().len());
        for &node in formula.nodes() {
            ids.push(match node {
                Node::Input(index) => (formula.inputs().get(index as usize))
                    .map_or(undefined, |input| self.input(input.clone())),
                _ => self.add(node.moved(|at| ids.get(at as usize).copied().unwrap_or(undefined))),
            });
        }
        ids.last().copied().unwrap_or(undefined)
    }

    /// The formula that ends in `root`, unless it has more than [`limits::STEPS`] steps.
    pub fn formula(&self, root: Id) -> Option<Formula> {
        self.formula_with(root, |_| None)
    }

    /// As [`Self::formula`], with the steps for which `replace` gives an input read as that.
    /// Steps and inputs come in reading order, so equal formulas compare equal.
    pub fn formula_with(
        &self,
        root: Id,
        mut replace: impl FnMut(Id) -> Option<Input>,
    ) -> Option<Formula> {
        let Step { size, depth, .. } = self.step(root);
        let size = size.min(64) as usize;
        let (mut inputs, mut nodes) = (Vec::with_capacity(size / 2), Vec::with_capacity(size));
        let mut placed: HashMap<Id, u32> = HashMap::with_capacity(size);
        let mut pending = Vec::with_capacity(2 * depth.min(64) as usize + 1);
        pending.push((root, false));
        while let Some((id, has_operands_placed)) = pending.pop() {
            let node = self.step(id).node;
            if has_operands_placed {
                nodes.push(node.moved(|operand| placed[&operand]));
            } else if placed.contains_key(&id) {
                continue;
            } else if let Some(input) = replace(id).or_else(|| self.input_at(id).cloned()) {
                nodes.push(Node::Input(inputs.len() as u32));
                inputs.push(input);
            } else {
                pending.push((id, true));
                pending.extend(node.operands().rev().map(|operand| (operand, false)));
                continue;
            }
            if nodes.len() > limits::STEPS {
                return None;
            }
            placed.insert(id, nodes.len() as u32 - 1);
        }
        Some(Formula::new(inputs.into(), nodes.into()))
    }
}
