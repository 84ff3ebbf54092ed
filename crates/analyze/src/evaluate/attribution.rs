//! Sets an IOMMU's devices against the IOMMU: what is left of its traffic, and what a device can
//! have had while it was not counted.

use metrics_dsl::{Missing, Role};

use super::backlog::Backlog;
use super::event_sum::{EventSum, Interval, Total};
use super::is_exact;
use super::source_sums::QueryEvent;

/// Groups are read one after another, so even exact counts differ by a share, and by what happens
/// in about this time. In a short interval, no more than the larger share is put down to that.
const SKEW: f64 = 0.002;
const SKEW_NS: f64 = 3e6;
const MOST_SKEW: f64 = 0.05;

/// Traffic is taken to vary by this share from one time slice of this length to the next.
const VARIATION: f64 = 0.25;
const SLICE_NS: f64 = 50e6;

/// Devices that exceed their IOMMU by this factor show a filter that does not
/// work, so none of them is right.
const GROSS_EXCESS: f64 = 1.25;

/// One translation makes at most this many lookups or table reads, as a nested walk does.
const MOST_PER_TRANSLATION: f64 = 24.0;

/// The sources of one IOMMU whose traffic is divided.
#[derive(Debug)]
pub(super) struct DividedIommu {
    pub whole: usize,
    pub remainder: usize,
    pub devices: Vec<usize>,
    pub backlog: Backlog,
}

/// How the devices' translations compare with their IOMMU's.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Balance {
    Unknown,
    /// Exact counts agree within the skew. This many a nanosecond may still be another device's.
    Explained(f64),
    /// Estimates agree within their error.
    NearlyExplained,
    GrossExcess,
}

/// One event's rates on one IOMMU, in events a nanosecond.
#[derive(Clone, Copy, Debug, Default)]
struct Rates {
    /// What the devices counted, spread over the IOMMU's window.
    counted: f64,
    /// The part of that which was not scaled up.
    seen: f64,
    /// What they would add, had they gone on at their own rates while they were searched for.
    extrapolated: f64,
    /// The IOMMU's rate without its devices', in the last interval.
    left_at_end: f64,
    /// By how much they may be off, because groups are read one after another, and in all.
    skew: f64,
    error: f64,
    coverage: f64,
    /// Whether every device was counted all the time for which it was followed.
    are_exact: bool,
}

impl Rates {
    fn is_gross_excess(self, whole: Total) -> bool {
        // Scaling may have met a burst, so the unscaled counts must prove an excess too.
        let is_proved = self.seen - self.skew > (1.0 + MOST_SKEW) * whole.rate();
        is_exact(whole.coverage)
            && is_proved
            && self.counted - self.skew > GROSS_EXCESS * whole.rate()
    }

    /// What is left of the IOMMU's `rate` once the devices have had this share of the extrapolated
    /// traffic, which may be off by half. An excess within the error is 0, and so is a remainder
    /// of at most `negligible`.
    fn left_of(self, rate: f64, share: f64, negligible: f64) -> f64 {
        let filled = share * self.extrapolated;
        let left = rate - self.counted - filled;
        let is_all_found = self.left_at_end <= self.error;
        let margin = if is_all_found { filled / 2.0 } else { 0.0 };
        if (-self.error - margin..=negligible + margin).contains(&left) { 0.0 } else { left }
    }
}

pub(super) struct Totals<'a> {
    pub sums: &'a [EventSum],
    pub totals: &'a mut [Result<Total, Missing>],
    /// Whether the plan has changed in their time, as it does when a device is found.
    pub has_new_plan: bool,
}

impl DividedIommu {
    /// Takes note of the sample that the sums have just been given.
    pub fn observe(&mut self, events: &[QueryEvent], sums: &[EventSum]) {
        let last = |event: &QueryEvent, source: &usize| {
            event.sums.get(source).map_or_else(Interval::default, |it| sums[*it].last)
        };
        // Translations are counted best. Without any, the most frequent event stands in.
        let weight = |event: &&QueryEvent| {
            let count = last(event, &self.whole).count as u64;
            (count > 0 && event.role == Some(Role::Translated), count)
        };
        let events = events.iter().filter(|it| it.role != Some(Role::Unattributable));
        if let Some(event) = events.max_by_key(weight) {
            let devices = self.devices.iter().map(|device| (*device, last(event, device)));
            self.backlog.add(last(event, &self.whole), devices);
        }
    }

    /// Gives totals to the devices and to the remainder, for each query.
    pub fn attribute<'q>(
        &self,
        queries: impl Iterator<Item = &'q [QueryEvent]> + Clone,
        totals: &mut Totals<'_>,
    ) {
        let is_total =
            |events: &&[QueryEvent]| matches!(events, [it] if it.role == Some(Role::Translated));
        let by_translations =
            queries.clone().filter(is_total).find_map(|it| self.balance(it, totals));
        for events in queries {
            // One share for all of a query's events, so that their ratios stay as counted.
            let (balance, share) = by_translations.unwrap_or_else(|| {
                let rates = events.iter().filter_map(|it| self.rates(it, totals)?.ok());
                (Balance::Unknown, backfill_fraction(rates))
            });
            for event in events.iter().filter(|event| event.is_of_iommu) {
                self.settle(event, share, balance, totals);
            }
        }
    }

    /// What the translations say of all other events, if there are any. Their counts are the best.
    fn balance(&self, translations: &[QueryEvent], totals: &Totals<'_>) -> Option<(Balance, f64)> {
        let (whole, rates) = self.rates(translations.first()?, totals)?.ok()?;
        let (rate, share) = (whole.rate(), backfill_fraction([(whole, rates)]));
        let filled = share * rates.extrapolated;
        // Over the whole time, the difference tells something only where little was filled in.
        let left =
            if filled > rates.error { 0.0 } else { rate - rates.counted - filled - SKEW * rate };
        let balance = match rates.left_of(rate, share, rates.skew) {
            _ if rates.is_gross_excess(whole) => Balance::GrossExcess,
            _ if rate == 0.0 => return None,
            0.0 if rates.are_exact => Balance::Explained(left.max(rates.left_at_end)),
            0.0 => Balance::NearlyExplained,
            _ => Balance::Unknown,
        };
        Some((balance, share))
    }

    /// `None` where the IOMMU has no sum of the event.
    fn rates(
        &self,
        event: &QueryEvent,
        totals: &Totals<'_>,
    ) -> Option<Result<(Total, Rates), Missing>> {
        let own = *event.sums.get(&self.whole)?;
        let last = |(_, sum): (usize, usize)| totals.sums[sum].last;
        let left_at_end = totals.sums[own].last.rate_without(self.device_sums(event).map(last));
        Some(totals.totals[own].and_then(|whole| {
            let mut rates = Rates {
                left_at_end,
                coverage: whole.coverage,
                are_exact: true,
                ..Rates::default()
            };
            let skew = (SKEW + SKEW_NS / whole.enabled_ns).min(MOST_SKEW);
            let mut count = 0.0;
            for (device, sum) in
                self.device_sums(event).filter(|it| totals.sums[it.1].was_present())
            {
                let own = totals.sums[sum].total_while_present()?;
                let presence = totals.presence(sum, own, whole);
                let searched =
                    (1.0 - presence).min(self.backlog.claim_ns(device) / whole.enabled_ns);
                count += own.count;
                rates.counted += own.rate() * presence;
                rates.seen += own.rate() * presence * own.coverage;
                rates.extrapolated += own.rate() * searched;
                rates.skew += own.rate() * presence * skew;
                rates.error += presence * (own.rate() * skew + sampling_error(own));
                rates.are_exact &= is_exact(own.coverage);
                rates.coverage = rates.coverage.min(own.coverage * presence);
            }
            // Bursts give equal counts, however much the windows differ.
            if count == whole.count && is_exact(rates.coverage) {
                (rates.counted, rates.seen) = (whole.rate(), whole.rate());
            }
            if rates.counted > 0.0 {
                rates.error += sampling_error(whole);
            }
            Ok((whole, rates))
        }))
    }

    fn settle(&self, event: &QueryEvent, share: f64, balance: Balance, totals: &mut Totals<'_>) {
        let Some(rates) = self.rates(event, totals) else { return };
        let whole = event.sums.get(&self.whole).and_then(|it| totals.totals[*it].ok());
        let is_gross = rates.is_ok_and(|(whole, rates)| rates.is_gross_excess(whole));
        let attributable = match event.role {
            Some(Role::Unattributable) => Err(Missing::NoPmu),
            _ if is_gross || balance == Balance::GrossExcess => Err(Missing::Overcounted),
            _ => Ok(()),
        };
        let remainder = attributable.and(rates).and_then(|(whole, rates)| {
            // Only the translations can show that a difference of estimates is no traffic.
            let is_explained = matches!(balance, Balance::Explained(_))
                && event.role == Some(Role::PartOfTranslation);
            let negligible = if is_explained { rates.error } else { rates.skew };
            let rate = match (rates.left_of(whole.rate(), share, negligible), balance) {
                // Any more than its translations allow is a burst that only one time slice caught.
                (rate, Balance::Explained(translations)) if is_explained => {
                    rate.clamp(0.0, MOST_PER_TRANSLATION * translations)
                }
                // With no translation left, an excess is a burst in the busy devices' estimates.
                (..0.0, Balance::NearlyExplained)
                    if event.role == Some(Role::PartOfTranslation) =>
                {
                    0.0
                }
                (..0.0, ..) => return Err(Missing::Overcounted),
                (rate, ..) => rate,
            };
            let count = if rate == whole.rate() { whole.count } else { rate * whole.enabled_ns };
            // A 0 that stands for a small difference is no exact count.
            let ignored = (whole.rate() - rates.counted - rate).abs() / whole.rate();
            let coverage = if ignored > SKEW { (1.0 - ignored).max(0.5) } else { 1.0 };
            Ok(Total::over(whole.enabled_ns, count, rates.coverage.min(coverage)))
        });
        if let Some(sum) = event.sums.get(&self.remainder) {
            totals.totals[*sum] = remainder;
        }
        for (device, sum) in self.device_sums(event) {
            let credit_ns = self.backlog.claim_ns(device);
            totals.totals[sum] = attributable.and_then(|()| match totals.sums[sum] {
                own if own.was_present() => totals.fill_absence(sum, whole, share, credit_ns),
                // What was never counted apart is within the remainder, which may leave it nothing.
                _ => remainder.and_then(|rest| {
                    if rest.count == 0.0 { Ok(rest) } else { Err(Missing::NeverScheduled) }
                }),
            });
        }
    }

    /// The source and the sum of each device.
    fn device_sums<'a>(
        &'a self,
        event: &'a QueryEvent,
    ) -> impl Iterator<Item = (usize, usize)> + Clone + 'a {
        self.devices.iter().filter_map(|device| Some((*device, *event.sums.get(device)?)))
    }
}

impl Totals<'_> {
    /// The share of its IOMMU's window for which a device was followed. `own` is its total over
    /// that time.
    fn presence(&self, sum: usize, own: Total, whole: Total) -> f64 {
        let was_there = self.totals[sum]
            .is_ok_and(|it| it.coverage == 1.0 || is_exact(it.coverage) && !self.has_new_plan);
        let is_within_skew = whole.enabled_ns - own.enabled_ns <= SKEW * whole.enabled_ns + SKEW_NS;
        if was_there || is_within_skew { 1.0 } else { own.enabled_ns / whole.enabled_ns }
    }

    /// A device's total over its IOMMU's window, with this share of its extrapolated traffic.
    fn fill_absence(
        &self,
        sum: usize,
        whole: Option<Total>,
        share: f64,
        credit_ns: f64,
    ) -> Result<Total, Missing> {
        let own = self.sums[sum].total_while_present()?;
        Ok(match whole.map(|whole| (whole.enabled_ns, self.presence(sum, own, whole))) {
            Some((window_ns, presence)) if presence < 1.0 => {
                let count =
                    own.count + share * own.rate() * credit_ns.min(window_ns - own.enabled_ns);
                Total::over(window_ns, count, own.coverage * presence)
            }
            _ => own,
        })
    }
}

/// How much of the extrapolated traffic the IOMMU has room for. A device that has only just become
/// busy gets none, and none gets what is still unattributed at the end.
fn backfill_fraction(events: impl IntoIterator<Item = (Total, Rates)>) -> f64 {
    let (mut room, mut extrapolated) = (0.0, 0.0);
    for (whole, rates) in events {
        room += whole.rate() - rates.counted - rates.left_at_end;
        extrapolated += rates.extrapolated;
    }
    if extrapolated > 0.0 { (room / extrapolated).clamp(0.0, 1.0) } else { 0.0 }
}

/// By how much the rate of an estimate may be off: from the slices that it missed, and from the
/// fewness of its events.
fn sampling_error(total: Total) -> f64 {
    let missed = if is_exact(total.coverage) { 0.0 } else { 1.0 - total.coverage };
    let slices = (total.running_ns / SLICE_NS).max(1.0);
    let events = (total.count * total.coverage).max(1.0);
    total.rate() * (missed * VARIATION / slices.sqrt() + 2.0 * (missed / events).sqrt())
}
