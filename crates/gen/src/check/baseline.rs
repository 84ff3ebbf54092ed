//! The diagnostics of an earlier `check`, which a later one does not report.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use metrics_dsl::{Code, Diagnostic};
use serde::Deserialize;

use model::{Context, Result};
use perf_tree::files::cannot_read;

/// What tells one diagnostic from another, even after its lines have moved.
#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
struct Known {
    code: String,
    message: String,
    #[serde(flatten)]
    place: StoredLocation,
}

#[derive(Clone, Default, Deserialize, PartialEq, Eq, Hash)]
struct StoredLocation {
    file: Option<String>,
    column: Option<usize>,
    end_column: Option<usize>,
}

/// A line of a baseline. It stands for one diagnostic at each of its places.
#[derive(Deserialize)]
struct Entry {
    #[serde(flatten)]
    first: Known,
    #[serde(default)]
    also_at: Vec<StoredLocation>,
}

impl Known {
    /// Another checkout has the same files under another path.
    fn anywhere(mut self) -> Self {
        self.place.file = self.place.file.map(|path| {
            let path = format!("/{path}");
            let after = path.rsplit_once("/arch/").or_else(|| path.rsplit_once('/'));
            after.map_or(&*path, |(_, rest)| rest).to_owned()
        });
        self
    }

    fn of(diagnostic: &Diagnostic) -> Self {
        let place = diagnostic.location();
        let place = StoredLocation {
            column: place.as_ref().map(|it| it.column),
            end_column: place.as_ref().map(|it| it.end_column),
            file: place.map(|it| it.file),
        };
        let (code, message) = (diagnostic.code().as_str(), diagnostic.message());
        Self { code: code.to_owned(), message: message.to_owned(), place }.anywhere()
    }

    /// In a baseline of 0.1, the message of a lost NaN does not name its metric.
    fn without_metric(&self) -> Self {
        let is_nan = self.code == Code::NumberFromNoData.as_str();
        let message = self.message.split(" in `").next().filter(|_| is_nan);
        Self { message: message.unwrap_or(&self.message).to_owned(), ..self.clone() }
    }

    fn in_any_column(&self) -> Self {
        Self {
            place: StoredLocation { file: self.place.file.clone(), ..StoredLocation::default() },
            ..self.clone()
        }
    }
}

pub struct Baseline(Vec<Known>);

impl Baseline {
    /// Reads the output of `check --format json`.
    pub fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).context(|| cannot_read(path))?;
        let text = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
        let entries = serde_json::Deserializer::from_reader(text).into_iter();
        let entries: serde_json::Result<Vec<Entry>> = entries.collect();
        let each_place = |Entry { first, also_at }| {
            let places = [first.place.clone()].into_iter().chain(also_at);
            places.map(move |place| Known { place, ..first.clone() }.anywhere())
        };
        let known = entries.map(|entries| entries.into_iter().flat_map(each_place).collect());
        known.map(Self).context(|| cannot_read(path)).map_err(|error| {
            error.with_help("a baseline is what `metric-gen check --format json` prints")
        })
    }

    /// Removes one diagnostic for each known one, so that a further one of the same kind stays.
    pub fn remove_from(&self, diagnostics: &mut Vec<Diagnostic>) {
        let mut unmatched: HashMap<Known, usize> = HashMap::new();
        // Past a limit not everything is reported, so a new fault could hide behind it.
        let known = self.0.iter().filter(|known| known.code != Code::Limit.as_str());
        known.for_each(|known| *unmatched.entry(known.clone()).or_default() += 1);
        let take = |unmatched: &mut HashMap<Known, usize>, key: Known| {
            [key.without_metric(), key].iter().rev().any(|key| {
                unmatched.get_mut(key).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
            })
        };
        // Exact matches are removed first, so that the diagnostic which remains is the new one.
        diagnostics.retain(|it| !take(&mut unmatched, Known::of(it)));
        let mut moved = HashMap::new();
        for (known, count) in unmatched {
            *moved.entry(known.in_any_column()).or_default() += count;
        }
        diagnostics.retain(|it| !take(&mut moved, Known::of(it).in_any_column()));
    }
}
