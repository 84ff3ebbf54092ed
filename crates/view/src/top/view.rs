//! What the user has chosen to see, and what each key does to that.

use std::cmp::Ordering;

use super::board::{Board, Entry};
use super::keys::Key;
use model::scope::Scope;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Order {
    /// The busiest first. Devices are ranked as by `--per-device`.
    #[default]
    Busiest,
    /// The highest value of the chosen metric first.
    Value,
    Name,
}

/// What a key asks of the event loop.
pub(super) enum Action {
    Quit,
    Suspend,
    /// [`View::iommu`] has changed.
    Focus,
    Pause,
    Step,
}

#[derive(Debug, Default)]
pub(super) struct View {
    /// The position of the chosen metric.
    pub metric: usize,
    pub order: Order,
    pub reversed: bool,
    /// While the help is open, how far it is scrolled.
    pub help: Option<u16>,
    /// The first row and the first metric on the screen, and how many rows fit.
    pub first_row: usize,
    pub first_metric: usize,
    pub page: usize,
    /// A scope, so that the cursor stays with its row when the order changes.
    cursor: Option<Scope>,
    iommu: Option<String>,
}

/// A row of the table.
pub(super) struct TreeRow<'b> {
    pub entry: &'b Entry,
    pub depth: usize,
}

impl View {
    /// The IOMMU whose devices are shown.
    pub fn iommu(&self) -> Option<&str> {
        self.iommu.as_deref()
    }

    /// The rows, as a tree in which each level is sorted.
    pub fn lines<'b>(&self, board: &'b Board) -> Vec<TreeRow<'b>> {
        let root = self.iommu.clone().map_or(Scope::All, Scope::Pmu);
        let mut entries: Vec<_> =
            board.entries.iter().map(|e| (e, board.parent(&e.values.scope))).collect();
        entries.sort_by(|a, b| self.compare(a.0, b.0));
        let (mut lines, mut pending) =
            (Vec::new(), Vec::from_iter(board.entry(&root).map(|e| (e, 0))));
        while let Some((entry, depth)) = pending.pop() {
            lines.push(TreeRow { entry, depth });
            let scope = &entry.values.scope;
            // Among many IOMMUs, only the devices that have traffic are worth a row.
            let shows_all = depth == 0 || !matches!(scope, Scope::Pmu(_));
            let children = entries.iter().filter(|(_, parent)| parent.as_ref() == Some(scope));
            let children = children
                .filter(|(child, _)| shows_all || child.activity.is_some_and(|it| it > 0.0));
            pending.extend(children.rev().map(|(child, _)| (*child, depth + 1)));
        }
        lines
    }

    /// The position of the cursor among `lines`.
    pub fn cursor(&self, lines: &[TreeRow<'_>]) -> usize {
        let is_chosen = |line: &TreeRow<'_>| Some(&line.entry.values.scope) == self.cursor.as_ref();
        lines.iter().position(is_chosen).unwrap_or(0)
    }

    fn compare(&self, a: &Entry, b: &Entry) -> Ordering {
        let turned = |order: Ordering| if self.reversed { order.reverse() } else { order };
        let key = |entry: &Entry| match (self.order, &entry.values.scope) {
            (Order::Value, _) => entry.values.row(self.metric).and_then(|row| row.value.ok()),
            (Order::Busiest, scope) if scope.is_within_iommu() => Some(-(entry.rank as f64)),
            _ => entry.activity,
        };
        let name = |entry: &Entry| (entry.values.name.len(), entry.values.scope.clone());
        match (key(a), key(b)) {
            _ if self.order == Order::Name => turned(name(a).cmp(&name(b))),
            (Some(first), Some(second)) => turned(second.total_cmp(&first)),
            // What is missing is neither high nor low, and comes last either way.
            (first, second) => first.is_none().cmp(&second.is_none()),
        }
        .then_with(|| name(a).cmp(&name(b)))
    }

    pub fn press(&mut self, key: Key, board: &Board) -> Option<Action> {
        let last_metric = board.selection.metrics().len().saturating_sub(1);
        let page = self.page.max(1) as isize;
        match key {
            Key::Interrupt | Key::Char('q') => return Some(Action::Quit),
            Key::Suspend => return Some(Action::Suspend),
            Key::Char(' ') => return Some(Action::Pause),
            Key::Char('.') => return Some(Action::Step),
            Key::Back | Key::Enter | Key::Char('?' | 'h') if self.help.is_some() => {
                self.help = None
            }
            Key::Char('?' | 'h') => self.help = Some(0),
            Key::Enter => return self.enter(board),
            Key::Back => {
                self.cursor = Some(Scope::Pmu(self.iommu.take()?));
                return Some(Action::Focus);
            }
            Key::Left => self.metric = self.metric.saturating_sub(1),
            Key::Right => self.metric = last_metric.min(self.metric + 1),
            Key::Up | Key::Char('k') => self.go_down(-1, board),
            Key::Down | Key::Char('j') => self.go_down(1, board),
            Key::PageUp => self.go_down(-page, board),
            Key::PageDown => self.go_down(page, board),
            Key::Home => self.go_down(i16::MIN.into(), board),
            Key::End => self.go_down(i16::MAX.into(), board),
            Key::Char('r') => self.reversed = !self.reversed,
            Key::Char('s') => {
                self.order = match self.order {
                    Order::Busiest => Order::Value,
                    Order::Value => Order::Name,
                    Order::Name => Order::Busiest,
                }
            }
            Key::Char(_) => {}
        }
        None
    }

    fn go_down(&mut self, rows: isize, board: &Board) {
        if let Some(scroll) = &mut self.help {
            *scroll = scroll.saturating_add_signed(rows as i16);
            return;
        }
        let lines = self.lines(board);
        let line = lines.get(self.cursor(&lines).saturating_add_signed(rows)).or(lines.last());
        self.cursor = line.map(|line| line.entry.values.scope.clone());
    }

    fn enter(&mut self, board: &Board) -> Option<Action> {
        let lines = self.lines(board);
        match &lines.get(self.cursor(&lines))?.entry.values.scope {
            Scope::Pmu(name) if self.iommu.is_none() => self.iommu = Some(name.clone()),
            _ => return None,
        }
        Some(Action::Focus)
    }
}
