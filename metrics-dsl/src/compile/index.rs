//! A table of names, for events, PMUs and definitions.

use std::collections::HashMap;

/// Positions by name, in any letter case.
#[derive(Default)]
pub(super) struct Index(HashMap<String, Vec<usize>>);

impl Index {
    pub fn get(&self, name: &str) -> &[usize] {
        self.0.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, name: &str, position: usize) {
        let positions = self.0.entry(name.to_ascii_lowercase());
        positions.or_insert_with(|| Vec::with_capacity(1)).push(position);
    }

    /// The first position of each name, sorted so that messages do not vary from run to run.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        let mut positions: Vec<usize> = self.0.values().map(|all| all[0]).collect();
        positions.sort_unstable();
        positions.into_iter()
    }
}
