//! The rules that turn the exporter's counters into rates of events, and sum them.
//!
//! In these rates a missing part is NaN, so that any sum over it is NaN too.

use std::fmt;

use super::series::{
    DEVICE_EVENTS, EVENT, EventSeries, HOST_EVENTS, HOST_INFO, IOMMU, SOCKET, UNAVAILABLE,
    UNKNOWN_SOCKET,
};
use super::yaml::Rule;
use super::{Options, Span};

/// What the rules divide a fleet into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    Device,
    Socket,
    Host,
    Fleet,
}

/// The labels that Prometheus tells targets apart by.
pub(super) const SAME_HOST: &str = "on (job, instance)";

/// Remembers the targets that have ever answered as an exporter.
const KNOWN: &str = "host:metric_eval_known:group";

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Device => "device",
            Self::Socket => "socket",
            Self::Host => "host",
            Self::Fleet => "fleet",
        })
    }
}

impl Level {
    /// The name of the events' rates.
    pub fn events(self, window: Span) -> String {
        format!("{self}:{EVENTS_STEM}:rate{window}")
    }
}

/// The stem that the events' rates take.
pub(super) const EVENTS_STEM: &str = "metric_eval_events";

pub(super) fn rules(window: Span) -> Vec<Rule> {
    let parts = format!("part:{EVENTS_STEM}:rate{window}");
    let hosts = Level::Host.events(window);
    let coverage = HOST_EVENTS.coverage;
    vec![
        Rule::record(&parts, rate(HOST_EVENTS, window)),
        Rule::record(&Level::Device.events(window), rate(DEVICE_EVENTS, window)),
        // What has no known socket may be on any, so no named socket has a whole sum of it.
        Rule::record(
            &Level::Socket.events(window),
            format!(
                "sum without ({IOMMU}) (\n  {parts}{{{SOCKET}!=\"{UNKNOWN_SOCKET}\"}}\n  \
                 and ignoring ({SOCKET}, {IOMMU}) {parts}{{{SOCKET}=\"{UNKNOWN_SOCKET}\"}}\n) * NaN\n\
                 or sum without ({IOMMU}) ({parts})"
            ),
        ),
        Rule::record(&hosts, format!("sum without ({SOCKET}, {IOMMU}) ({parts})")),
        Rule::record(
            &format!("host:{coverage}:avg{window}"),
            format!(
                "min without ({SOCKET}, {IOMMU}, {EVENT}) (avg_over_time({coverage}[{window}]))"
            ),
        ),
        Rule::record(
            "fleet:metric_eval_hosts:count",
            format!("count by (job) (group by (job, instance) ({hosts}))"),
        ),
        Rule::record(
            KNOWN,
            format!(
                "group by (job, instance) (\n  {HOST_INFO}\n  \
                 or last_over_time({KNOWN}[1h]) and {SAME_HOST} up\n)"
            ),
        ),
    ]
}

/// The rate over the time that was counted, so that an interval without a count is not taken for
/// an idle one. A part that its exporter no longer lists is dropped at once: it may be back under
/// other labels, and would be summed twice.
fn rate(series: EventSeries, window: Span) -> String {
    let EventSeries { count, seconds, coverage } = series;
    let listed = format!("delta({coverage}[{window}])");
    format!(
        "(\n  rate({count}[{window}]) / (rate({seconds}[{window}]) > 0)\n  or {listed} * NaN\n)\n\
         unless (\n  ({listed} unless {coverage})\n  and {SAME_HOST} {}\n)",
        HOST_EVENTS.coverage
    )
}

pub(super) fn not_counting(options: &Options) -> Rule {
    let expr = format!(
        "(up and {SAME_HOST} {KNOWN})\n\
         unless {SAME_HOST} (min by (job, instance) ({}) > 0 unless {SAME_HOST} {UNAVAILABLE})",
        HOST_EVENTS.coverage
    );
    Rule::alert("MetricEvalNotCounting", expr, options.hold)
        .annotation("summary", "{{ $labels.instance }} has stopped counting".into())
        .annotation(
            "description",
            "The exporter does not answer, or has stalled, or one of its events gets no counter. \
             See its log, and run `metric-eval doctor` on the host."
                .into(),
        )
}
