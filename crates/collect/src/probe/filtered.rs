//! Tracepoints with filters, counted on every CPU and added up.

use std::io;

use crate::count::kernel::{Attachment, Counters, Kernel, Linux};
use crate::event::Event;
use crate::event::open_error::explain;
use crate::host::online_cpus;
use model::event::{Access, OpenError};
use model::host::CpuList;
use model::sample::Reading;
use sys::process::allow_descriptors;
use sys::sysfs::Sysfs;

#[derive(Debug)]
pub(super) struct Filtered {
    cpus: CpuList,
    /// A group on each CPU, with its totals at the last read.
    groups: Vec<(Box<dyn Counters>, Reading)>,
}

impl Filtered {
    /// A counter for each tracepoint, kept to the records whose field holds the text.
    pub fn open<'e>(
        sysfs: &Sysfs,
        counters: impl Iterator<Item = (&'e Event, &'e str, String)>,
    ) -> Result<Self, OpenError> {
        let counter = |(event, field, text): (&Event, &str, String)| {
            let own = event.filter().map(|filter| format!(" && ({filter})")).unwrap_or_default();
            (event.attr(), format!("{field} == \"{text}\"{own}"))
        };
        let (attrs, filters): (Vec<_>, Vec<_>) = counters.map(counter).unzip();
        let cpus = online_cpus(sysfs).unwrap_or_default();
        // The session's own counters need up to as many again.
        let _ = allow_descriptors((cpus.len() * (attrs.len() + 64) + 512) as u64);
        let open = |cpu| {
            let mut group =
                Linux.open(&attrs, Attachment::Cpu(cpu), false).map_err(|it| it.error)?;
            filters.iter().enumerate().try_for_each(|(at, filter)| group.set_filter(at, filter))?;
            Ok((group, Reading::zeros(attrs.len())))
        };
        let groups: io::Result<_> = cpus.iter().map(open).collect();
        Ok(Self { groups: groups.map_err(|it| explain(&it, Access::SystemWide, sysfs))?, cpus })
    }

    pub fn start(&mut self) {
        // A group that fails to start reads no enabled time, which makes its values missing.
        self.groups.iter_mut().for_each(|(group, _)| drop(group.start()));
    }

    /// The sum over the CPUs since the last read. After `None`, it must be opened anew.
    pub fn advance(&mut self, sysfs: &Sysfs) -> Option<Reading> {
        let mut sum = Reading::zeros(self.groups.first()?.1.counts.len());
        for (group, last) in &mut self.groups {
            let mut now = Reading::default();
            group.read(&mut now).ok()?;
            sum.enabled_ns = sum.enabled_ns.max(now.enabled_ns.checked_sub(last.enabled_ns)?);
            for ((sum, now), last) in sum.counts.iter_mut().zip(&now.counts).zip(&last.counts) {
                *sum += now.checked_sub(*last)?;
            }
            *last = now;
        }
        // A CPU that came or went has worked uncounted.
        Some(sum).filter(|_| online_cpus(sysfs).ok().is_none_or(|cpus| cpus == self.cpus))
    }
}
