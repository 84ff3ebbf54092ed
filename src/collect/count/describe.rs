//! A plan in words.

use std::collections::BTreeSet;

use super::Session;
use super::bank::Bank;
use crate::model::sample::Plan;

impl Session {
    /// The groups of each bank, a line each. Neighbours that count alike share their lines.
    pub fn describe(&self) -> String {
        let banks: Vec<_> = self.banks.iter().map(|b| (&b.source, self.describe_bank(b))).collect();
        let mut lines = Vec::new();
        for run in banks.chunk_by(|a, b| a.1 == b.1) {
            let (first, text) = &run[0];
            lines.push(match run {
                [_, .., (last, _)] => format!("{first} to {last}, each: {text}"),
                _ => format!("{first}: {text}"),
            });
        }
        lines.join("\n")
    }

    fn describe_bank(&self, bank: &Bank) -> String {
        let (demand, mut plan) = (&self.demands[bank.demand], Plan::default());
        bank.enter_in(&mut plan, demand);
        let wanted = bank.wanted(demand);
        let mut text = match plan.groups.len() {
            0 => "nothing".to_owned(),
            _ if demand.pmu.is_software() || wanted <= bank.capacity => "exact".to_owned(),
            groups => {
                format!("{groups} groups take turns: {wanted} events, {} counters", bank.capacity)
            }
        };
        for group in plan.groups {
            let device = group.source.device.map(|device| format!(" for {device}"));
            text += &format!("\n  {{{}}}{}", group.events.join(", "), device.unwrap_or_default());
        }
        text
    }

    /// How many counters a PMU instance was found to have free, up to as many as are wanted.
    pub(crate) fn free_counters(&self, instance: &str) -> Option<usize> {
        let mut counting = self.banks.iter().filter(|bank| bank.group_count() > 0);
        counting.find(|bank| bank.source.pmu == instance).map(|bank| bank.capacity)
    }

    /// The metrics that have more events than their PMU has counters free.
    pub(crate) fn split_metrics(&self) -> BTreeSet<&str> {
        self.banks.iter().flat_map(|bank| bank.split_metrics(&self.demands[bank.demand])).collect()
    }
}
