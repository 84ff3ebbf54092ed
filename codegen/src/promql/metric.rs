//! The rules of one metric: its value at each level, and its alert.

use metrics_dsl::{Catalogue, MetricDef, Zen};

use super::rates::{Level, SAME_HOST};
use super::series::{EVENT, Gauge, METRIC, SOCKET, UNKNOWN_SOCKET, ZEN};
use super::template::{Obstacle, Sum, Template, number};
use super::yaml::{Rule, literal_in_template, quoted};
use super::{Options, Span};

/// The longest expression that is handed to Prometheus.
const MOST_BYTES: usize = 1 << 18;

/// A metric, with each of its definitions.
pub(super) struct Metric<'a> {
    first: &'a MetricDef,
    pub gauge: Gauge,
    variants: Vec<Variant<'a>>,
    window: Span,
}

/// One definition, and the hosts that use it.
struct Variant<'a> {
    definition: &'a MetricDef,
    /// The values of their `zen` label. `None` stands for all hosts.
    generations: Option<Vec<String>>,
    value: Template,
}

impl<'a> Metric<'a> {
    /// `first` and `others` have one name. As on a host, the first that fits a model rules there.
    pub fn new(
        catalogue: &Catalogue,
        first: &'a MetricDef,
        others: &[&'a MetricDef],
        window: Span,
    ) -> Result<Self, Obstacle> {
        let gauge = Gauge::of(first);
        let mut left: Vec<_> =
            [None].into_iter().chain(catalogue.generations().map(Some)).collect();
        let all = left.clone();
        let mut variants = Vec::new();
        for definition in [first].into_iter().chain(others.iter().copied()) {
            let own: Vec<_> = left.extract_if(.., |zen| definition.models.contains(*zen)).collect();
            if own.is_empty() {
                continue;
            }
            let label = |zen: &Option<Zen>| zen.map(|zen| zen.0.to_string()).unwrap_or_default();
            let factor = Gauge::of(definition).in_base_unit(definition.unit.scale);
            // Where a host lacks one of the events, it needs no label to rule it out.
            let lacks = |zen: Option<Zen>, event: &str| {
                catalogue.event(event, zen).is_none()
                    && own.iter().any(|zen| catalogue.event(event, *zen).is_some())
            };
            let mut foreign = all.iter().filter(|zen| !own.contains(zen));
            let needs_label = others.iter().any(|other| *other != first)
                || foreign.any(|zen| !definition.formula.events().any(|it| lacks(*zen, it)));
            variants.push(Variant {
                definition,
                generations: needs_label.then(|| own.iter().map(label).collect()),
                value: Template::new(&definition.formula, factor, window.seconds())?,
            });
        }
        if variants.is_empty() {
            return Err("no known CPU model has it".into());
        }
        Ok(Self { first, gauge, variants, window })
    }

    pub fn recording_rules(&self) -> Result<Vec<Rule>, Obstacle> {
        let mut events = self.variants.iter().flat_map(|it| it.definition.formula.events());
        let of_iommus = events.all(|event| event.starts_with("amd_iommu"));
        let mut rules = Vec::new();
        for level in [Level::Device, Level::Socket, Level::Host] {
            if level != Level::Device || of_iommus {
                let each = self.variants.iter().map(|it| self.fill(&it.value, it, level));
                rules.push(Rule::record(&self.name(level), any_of(each)?));
            }
        }

        // Models whose formulas differ in more than their events have no common value.
        let mut kinds: Vec<Vec<&Variant<'_>>> = Vec::new();
        for variant in &self.variants {
            let is_alike = |other: &Variant<'_>| {
                other.value.text == variant.value.text
                    && other.value.sums.len() == variant.value.sums.len()
            };
            match kinds.iter_mut().find(|kind| is_alike(kind[0])) {
                Some(kind) => kind.push(variant),
                None => kinds.push(vec![variant]),
            }
        }
        for kind in &kinds {
            let mut rule = Rule::record(&self.name(Level::Fleet), self.fleet(kind)?);
            if kinds.len() > 1 {
                let generations = kind.iter().flat_map(|it| it.generations.iter().flatten());
                rule = rule.label(ZEN, Vec::from_iter(generations.cloned()).join(","));
            }
            rules.push(rule);
        }
        Ok(rules)
    }

    /// Fires for each socket that passes the threshold, or for the host where sockets are unknown.
    pub fn alert(&self, options: &Options) -> Result<Option<Rule>, Obstacle> {
        let (mut on_sockets, mut on_hosts) = (Vec::new(), Vec::new());
        for variant in &self.variants {
            let Some(threshold) = &variant.definition.threshold else { continue };
            let test = Template::new(threshold, 1.0, self.window.seconds())?;
            let passes = |level| {
                let guard = |events| {
                    let least = number(options.min_rate);
                    format!("\nand ({}) >= {least}", indented(&self.sum(events, variant, level)))
                };
                let guards: String = test.divisors.iter().map(guard).collect();
                format!("{} != 0{guards}", self.fill(&test, variant, level))
            };
            on_sockets.push(passes(Level::Socket));
            on_hosts.push(passes(Level::Host));
        }
        if on_sockets.is_empty() {
            return Ok(None);
        }
        let unplaced =
            format!("{}{{{SOCKET}=\"{UNKNOWN_SOCKET}\"}}", Level::Socket.events(self.window));
        let at = |level, tests: Vec<String>, relation: &str| {
            let tests = indented(&any_of(tests.into_iter())?);
            let value = self.name(level);
            Ok::<_, Obstacle>(format!("{value} and ({tests}) {relation} {SAME_HOST} {unplaced}"))
        };
        let (sockets, hosts) =
            (at(Level::Socket, on_sockets, "unless")?, at(Level::Host, on_hosts, "and")?);

        let MetricDef { name, description, help, unit, .. } = self.first;
        let name = literal_in_template(name);
        let shown = if unit.label.starts_with('%') { "humanizePercentage" } else { "humanize" };
        let summary = format!(
            "{name} is {{{{ $value | {shown} }}}} on {{{{ $labels.instance }}}}\
             {{{{ with $labels.{SOCKET} }}}}, socket {{{{ . }}}}{{{{ end }}}}"
        );
        let description = literal_in_template(format!("{description}\n\n{help}").trim());
        let rule =
            Rule::alert("MetricEvalThreshold", format!("{sockets}\nor {hosts}"), options.hold)
                .label(METRIC, name)
                .annotation("summary", summary)
                .annotation("description", description);
        Ok(Some(rule))
    }

    fn name(&self, level: Level) -> String {
        let is_count = self.variants.iter().any(|variant| variant.value.depends_on_span);
        let operation = if is_count { "increase" } else { "rate" };
        format!("{level}:{}:{operation}{}", self.gauge.stem(), self.window)
    }

    /// Each sum is taken over the same hosts: those that list every event of their formula.
    fn fleet(&self, variants: &[&Variant<'_>]) -> Result<String, Obstacle> {
        let on_hosts = |variant: &Variant<'_>, blank: usize| {
            let sum = &variant.value.sums[blank];
            let others = variant.definition.formula.events().filter(|e| !sum.contains_key(*e));
            let listed = others.map(|e| {
                format!("\nand ignoring ({EVENT}) {}", self.rate(e, variant, Level::Host))
            });
            format!("{}{}", self.sum(sum, variant, Level::Host), String::from_iter(listed))
        };
        let template = &variants[0].value;
        let totals = (0..template.sums.len()).map(|blank| {
            let hosts = any_of(variants.iter().map(|variant| on_hosts(variant, blank)))?;
            Ok(known(&format!("sum by (job) ({})", indented(&hosts))))
        });
        let totals: Vec<String> = totals.collect::<Result<_, Obstacle>>()?;
        any_of([template.fill(|blank| totals[blank].clone())].into_iter())
    }

    fn fill(&self, template: &Template, variant: &Variant<'_>, level: Level) -> String {
        template.fill(|blank| known(&self.sum(&template.sums[blank], variant, level)))
    }

    /// The sum without the `event` label. It is NaN where a part is missing.
    fn sum(&self, sum: &Sum, variant: &Variant<'_>, level: Level) -> String {
        let term = |(event, weight): (&String, &f64)| match self.rate(event, variant, level) {
            rate if *weight == 1.0 => rate,
            rate => format!("{} * {rate}", number(*weight)),
        };
        match &Vec::from_iter(sum.iter().map(term))[..] {
            [only] => format!("sum without ({EVENT}) ({only})"),
            terms => terms.join(&format!("\n+ ignoring ({EVENT}) ")),
        }
    }

    fn rate(&self, event: &str, variant: &Variant<'_>, level: Level) -> String {
        let hosts =
            variant.generations.as_ref().map(|all| format!(", {ZEN}=~\"{}\"", all.join("|")));
        let (rates, event) = (level.events(self.window), quoted(event));
        format!("{rates}{{{EVENT}={event}{}}}", hosts.unwrap_or_default())
    }
}

/// Turns NaN into absence.
fn known(sum: &str) -> String {
    format!("({})", indented(&format!("{sum}\n> -Inf")))
}

fn any_of(alternatives: impl Iterator<Item = String>) -> Result<String, Obstacle> {
    Some(Vec::from_iter(alternatives).join("\nor "))
        .filter(|expr| expr.len() <= MOST_BYTES)
        .ok_or_else(|| "it would be too long in PromQL".into())
}

fn indented(expr: &str) -> String {
    format!("\n  {}\n", expr.replace('\n', "\n  "))
}
