//! What is true of a device. Formulas read each fact as an event.

use super::Gauge;
use crate::host::{Device, Domain, Platform};

/// A [`Gauge`] that is 1 while it is known to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    Strict,
    Lazy,
    Identity,
    Vfio,
    SmallPages,
    Unmetered,
    Nic,
    Nvme,
    Untrusted,
    InGuest,
    CanBeLazy,
    CanBeIdentity,
}

impl Fact {
    const EVENTS: [(Self, &str); 12] = [
        (Self::Strict, "device/strict/"),
        (Self::Lazy, "device/lazy/"),
        (Self::Identity, "device/identity/"),
        (Self::Vfio, "device/vfio/"),
        (Self::SmallPages, "device/small_pages/"),
        (Self::Unmetered, "device/unmetered/"),
        (Self::Nic, "device/nic/"),
        (Self::Nvme, "device/nvme/"),
        (Self::Untrusted, "device/untrusted/"),
        (Self::InGuest, "device/in_guest/"),
        (Self::CanBeLazy, "device/can_be_lazy/"),
        (Self::CanBeIdentity, "device/can_be_identity/"),
    ];

    pub fn event(self) -> &'static str {
        Self::EVENTS[self as usize].1
    }

    pub fn of_event(event: &str) -> Option<Self> {
        Self::EVENTS.into_iter().find(|(_, name)| *name == event).map(|(fact, _)| fact)
    }

    /// A second's count of this event by the device's description, if it is a fact which that tells.
    pub fn described(event: &str, device: &Device, platform: Platform) -> Option<f64> {
        Self::of_event(event)?.holds(device, platform).map(|it| Gauge::from(it).per_second())
    }

    /// Whether it holds by the device's description. `None` if that does not tell.
    pub fn holds(self, device: &Device, platform: Platform) -> Option<bool> {
        let domain = device.domain().filter(|_| !device.is_passed_through());
        let is_translated = matches!(domain, Some(Domain::Strict | Domain::Lazy));
        let can_change = platform.has_dma_fq && !device.is_untrusted && !device.has_fixed_domain;
        Some(match self {
            Self::Strict | Self::Lazy if domain == Some(Domain::Strict) && !platform.has_dma_fq => {
                return None;
            }
            Self::Strict => domain == Some(Domain::Strict),
            Self::Lazy => domain == Some(Domain::Lazy),
            Self::Identity => domain == Some(Domain::Identity),
            Self::Vfio => device.is_passed_through(),
            Self::SmallPages | Self::Unmetered => return None,
            Self::Nic => device.interface.is_some(),
            Self::Nvme => device.driver.as_deref() == Some("nvme"),
            Self::Untrusted => device.is_untrusted,
            Self::InGuest => platform.is_guest,
            Self::CanBeLazy => can_change && is_translated,
            Self::CanBeIdentity => can_change && is_translated && !platform.has_snp,
        })
    }
}
