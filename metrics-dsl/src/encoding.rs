//! What an event counts, however it is spelt.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use crate::perf_names::{EventName, Form, split_terms};
use crate::{EventDef, Zen};

/// Two spellings that program a counter alike give equal encodings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Encoding {
    pub pmu: Option<String>,
    /// The name, where the terms behind it are not known.
    pub name: Option<String>,
    /// Numbers are in hexadecimal. A term of 0 is left out.
    pub terms: BTreeMap<String, String>,
    modifiers: BTreeSet<char>,
}

impl Encoding {
    /// The event as it is written, with no name looked up.
    pub fn parse(event: &str) -> Self {
        let event = EventName::parse(event);
        let mut encoding = Self { modifiers: event.modifiers.chars().collect(), ..Self::default() };
        match event.form {
            Form::Terms { pmu, terms } if event.generic().is_none() => {
                encoding.pmu = Some(pmu.to_ascii_lowercase());
                encoding.name = event.alias().map(str::to_ascii_lowercase);
                for term in split_terms(terms).filter(|term| Some(*term) != event.alias()) {
                    let (name, value) = term.split_once('=').unwrap_or((term, "1"));
                    let value = number(value).map_or(value.to_owned(), |it| format!("{it:#x}"));
                    encoding.terms.insert(name.to_ascii_lowercase(), value);
                }
                encoding.terms.retain(|_, value| value != "0x0");
            }
            _ => encoding.name = Some(EventName { modifiers: "", ..event }.key()),
        }
        encoding
    }

    /// The terms, with those that select the event first.
    pub fn sorted_terms(&self) -> impl Iterator<Item = (&String, &String)> {
        let mut terms = Vec::from_iter(&self.terms);
        terms.sort_by_key(|(name, _)| !["event", "umask"].contains(&name.as_str()));
        terms.into_iter()
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.sorted_terms().map(|(name, value)| format!("{name}={value}"));
        let inside = Vec::from_iter(self.name.clone().into_iter().chain(terms)).join(",");
        let modifiers = String::from_iter(&self.modifiers);
        match &self.pmu {
            Some(pmu) if inside.is_empty() => write!(f, "{pmu}/event=0x0/{modifiers}"),
            Some(pmu) => write!(f, "{pmu}/{inside}/{modifiers}"),
            None if modifiers.is_empty() => f.write_str(&inside),
            None => write!(f, "{inside}:{modifiers}"),
        }
    }
}

/// A term's value, in decimal or after `0x`.
pub(crate) fn number(text: &str) -> Option<u64> {
    match text.split_at_checked(2) {
        Some(("0x" | "0X", hex)) => u64::from_str_radix(hex, 16).ok(),
        _ => text.parse().ok(),
    }
}

/// The events of one model, by the name that perf knows them by.
pub(crate) struct EventsByName<'a> {
    by_name: HashMap<String, Vec<&'a EventDef>>,
    by_encoding: HashMap<&'a str, &'a EventDef>,
}

impl<'a> EventsByName<'a> {
    /// Earlier events hide later ones.
    pub fn new(events: impl IntoIterator<Item = &'a EventDef>, zen: Option<Zen>) -> Self {
        Self::of(events.into_iter().filter(|event| event.models.contains(zen)))
    }

    /// The same, whatever models the events are for.
    pub fn of(events: impl Iterator<Item = &'a EventDef>) -> Self {
        let mut all = Self { by_name: HashMap::new(), by_encoding: HashMap::new() };
        for event in events {
            all.by_name.entry(event.name.to_ascii_lowercase()).or_default().push(event);
            if let Some(encoding) = &event.encoding {
                all.by_encoding.entry(encoding).or_insert(event);
            }
        }
        all
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &'a EventDef> + Clone + use<'a, '_> {
        self.by_name.get(&name.to_ascii_lowercase()).into_iter().flatten().copied()
    }

    /// As [`Encoding::parse`], which cannot tell the name in `name/term=1/` from a PMU.
    pub fn parse(&self, event: &str) -> Encoding {
        let mut written = Encoding::parse(event);
        if written.name.is_none()
            && written.pmu.as_ref().is_some_and(|name| self.named(name).next().is_some())
        {
            written.name = written.pmu.take();
        }
        written
    }

    /// The event with each name that has a declared encoding replaced by it. On a hybrid CPU a
    /// bare name has one for each core PMU, and `unit` says which is meant.
    pub fn encoding(&self, event: &str, unit: Option<&str>) -> Encoding {
        let mut written = self.parse(event);
        let Some(name) = &written.name else { return written };
        let pmu = written.pmu.as_deref();
        let listed = pmu.into_iter().flat_map(|pmu| self.named(&format!("{pmu}/{name}/")));
        let on_pmu = self.named(name).filter(|it| pmu.is_none_or(|pmu| it.pmu() == pmu));
        let declared = (listed.chain(on_pmu).filter(|it| it.encoding.is_some()))
            .min_by_key(|it| unit.is_some_and(|unit| it.pmu() != unit));
        let Some(declared) = declared.and_then(|it| it.encoding.as_deref()) else { return written };
        let mut encoding = Encoding::parse(declared);
        encoding.terms.append(&mut written.terms);
        Encoding { modifiers: written.modifiers, ..encoding }
    }

    /// The declaration that an event of a compiled formula comes from.
    pub fn declaration(&self, event: &str) -> Option<&'a EventDef> {
        let name = EventName::parse(event).form.to_string();
        if let Some(found) = self.named(&name).next() {
            return Some(found);
        }
        // The terms of one use follow the declared ones.
        let mut heads = name.rmatch_indices(',').map(|(at, _)| format!("{}/", &name[..at]));
        heads.find_map(|head| {
            let listed = || self.named(&head).next();
            let aliased = || self.named(EventName::parse(&head).alias()?).next();
            self.by_encoding.get(&*head).copied().or_else(listed).or_else(aliased)
        })
    }
}
