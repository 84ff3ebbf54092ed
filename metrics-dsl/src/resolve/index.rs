//! A table of names, for events, PMUs and definitions.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Positions by name, in any letter case.
#[derive(Default)]
pub(super) struct Index {
    /// One after another, in lower case, since a model of perf's has thousands.
    names: String,
    table: HashTable<Entry>,
    hasher: RandomState,
}

struct Entry {
    hash: u64,
    name: Range<usize>,
    positions: Positions,
}

/// Nearly every name has one, which needs no allocation.
enum Positions {
    One([usize; 1]),
    Several(Vec<usize>),
}

impl Positions {
    fn all(&self) -> &[usize] {
        match self {
            Self::One(one) => one,
            Self::Several(all) => all,
        }
    }
}

impl Index {
    pub fn get(&self, name: &str) -> &[usize] {
        let name = lower(name);
        let is_it = |entry: &Entry| self.names[entry.name.clone()] == name;
        self.table.find(self.hasher.hash_one(&*name), is_it).map_or(&[], |it| it.positions.all())
    }

    pub fn add(&mut self, name: &str, position: usize) {
        let (Self { names, table, hasher }, name) = (self, lower(name));
        let hash = hasher.hash_one(&*name);
        match table.find_mut(hash, |it| names[it.name.clone()] == name).map(|it| &mut it.positions)
        {
            Some(Positions::Several(all)) => all.push(position),
            Some(one) => *one = Positions::Several([one.all(), &[position]].concat()),
            None => {
                names.push_str(&name);
                let (name, positions) =
                    (names.len() - name.len()..names.len(), Positions::One([position]));
                table.insert_unique(hash, Entry { hash, name, positions }, |it| it.hash);
            }
        }
    }

    pub fn reserve(&mut self, names: usize) {
        self.table.reserve(names, |entry| entry.hash);
    }

    /// The first position of each name, sorted so that messages do not vary from run to run.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        let mut positions: Vec<usize> = self.table.iter().map(|it| it.positions.all()[0]).collect();
        positions.sort_unstable();
        positions.into_iter()
    }
}

fn lower(name: &str) -> Cow<'_, str> {
    // A fold, unlike a search, is vectorised.
    let has_upper = name.bytes().fold(false, |any, byte| any | byte.is_ascii_uppercase());
    if has_upper { name.to_ascii_lowercase().into() } else { name.into() }
}
