//! Headings that are narrower than the metrics' names.

use metrics_dsl::MetricDef;
use ratatui::text::Line;

use super::fit::{cut, wrap};
use crate::model::text::Printable;

pub(super) const NARROWEST: usize = 10;
pub(super) const WIDEST: usize = 16;

/// The heading of a metric's column, whose last cell is blank.
pub(super) struct Heading {
    /// One line or two.
    pub name: Vec<String>,
    pub unit: String,
    pub width: usize,
}

impl Heading {
    pub fn of_all(metrics: &[MetricDef]) -> Vec<Self> {
        let prefix = common_prefix(metrics);
        metrics.iter().map(|metric| Self::new(&metric.name[prefix..], &metric.unit.label)).collect()
    }

    fn new(name: &str, unit: &str) -> Self {
        // The unit says that already.
        let name = name.strip_suffix("_per_sec").filter(|_| unit.ends_with("/s")).unwrap_or(name);
        let [name, unit] = [name, unit].map(|text| Printable(text).to_string());
        let words = name.split('_').chain([&*unit]);
        let longest = words.map(|word| Line::from(word).width()).max().unwrap_or(0);
        let fits = |width: &usize| *width > longest && wrap(&name, '_', width - 1).len() <= 2;
        let width = (NARROWEST..WIDEST).find(fits).unwrap_or(WIDEST);
        let mut name = wrap(&name, '_', width - 1);
        if name.len() > 2 {
            let rest = name.split_off(1).join("_");
            name.push(cut(&rest, width - 1));
        }
        Self { name, unit: cut(&unit, width - 1), width }
    }
}

/// The length of the words that all names begin with, which tell none from another.
fn common_prefix(metrics: &[MetricDef]) -> usize {
    let [first, _, ..] = metrics else { return 0 };
    let is_common = |end: &usize| {
        metrics.iter().all(|m| m.name.len() > *end && m.name.starts_with(&first.name[..*end]))
    };
    first.name.match_indices('_').map(|(at, _)| at + 1).take_while(is_common).last().unwrap_or(0)
}
