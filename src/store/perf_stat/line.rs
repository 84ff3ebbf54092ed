//! One line of `perf stat -j` or `perf stat -x`.

use serde_json::{Map, Value};

/// What a line says that one event counted in one place.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct CountLine {
    /// The end of its interval, with `-I`.
    pub time_ns: Option<u64>,
    /// Such as `S0`, `N1`, `CPU3` or `S0-D0-C1`. Empty for a total.
    pub place: String,
    /// How many counters are behind it, where perf says.
    pub counters: Option<u64>,
    pub event: String,
    pub count: Count,
    pub runtime_ns: u64,
    /// The share of the time for which it ran, in hundredths of a percent.
    pub running: u64,
    /// Whether it is a mean of runs, with `-r`.
    pub repeated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Count {
    Counted(u64),
    NotCounted,
    NotSupported,
    /// perf has multiplied it by a scale that it does not print.
    InUnit(String),
}

impl CountLine {
    /// Whether its counter was never enabled, and may be that of a task which slept.
    pub fn was_dormant(&self) -> bool {
        let is_of_cpus = self.counters.is_some() || self.place.starts_with("CPU");
        !is_of_cpus
            && (&self.count, self.runtime_ns, self.running)
                == (&Count::NotCounted, 0, ALWAYS_RUNNING)
    }
}

pub(super) const ALWAYS_RUNNING: u64 = 10_000;

/// `Ok(None)` is a line that holds no count: a comment, a metric, or the workload's own.
pub(super) type Parsed = Result<Option<CountLine>, String>;

pub(super) fn parse(line: &str) -> Parsed {
    let count = |text: &str| {
        if text.contains("\"counter-value\"") { json(text) } else { separated(text) }
    };
    let line = line.trim_start_matches(' ');
    let Some(comment) = line.strip_prefix('#') else { return count(line) };
    // A progress bar without a newline would hide a count, and leave a sum short.
    let hides_count =
        !comment.starts_with(' ') && count(comment.trim_start_matches(['#', ' '])) != Ok(None);
    if hides_count { Err("`#` stands before this count".to_owned()) } else { Ok(None) }
}

/// Whether it is a comment, or a metric with the other fields empty.
pub(super) fn is_perfs_without_count(line: &str) -> bool {
    let marks = ["metric-", ",,,,", ";;;;", "\t\t\t\t", "||||", "::::"];
    line.trim_start().starts_with('#') || marks.iter().any(|mark| line.contains(mark))
}

/// Whether it has as many separators as a count's line.
pub(super) fn has_fields(line: &str) -> bool {
    SEPARATORS.iter().any(|separator| line.matches(separator).nth(3).is_some())
}

/// Whether `event` stands in it as in a count's line: as a field, after that of a unit.
pub(super) fn has_event_field(line: &str, event: &str) -> bool {
    let fields = |(s, unit)| format!("{s}{unit}{s}{event}{s}");
    let mut forms = SEPARATORS.iter().flat_map(|s| ["", "msec", "ns"].map(|unit| (s, unit)));
    line.contains(event) && forms.any(|form| line.replace('"', "").contains(&fields(form)))
}

/// Whether a count's line could begin so.
pub(super) fn starts_as_count(line: &str) -> bool {
    let first = line.trim_start().split([';', '\t', '|', ',', ':']).next().unwrap_or_default();
    fixed(first, 0).is_some()
        || first.starts_with(['{', '<'])
        || ["S", "N", "C", "CP", "CPU"].contains(&first)
        || is_place(first)
}

fn json(line: &str) -> Parsed {
    // The workload may have left its own text, without a newline, before it.
    let start = line.find("\"counter-value\"").and_then(|key| line[..key].rfind('{'));
    let object = mend_decimal_commas(&line[start.unwrap_or(0)..]);
    let object: Map<String, Value> = serde_json::from_str(&object).map_err(|_| CUT_OFF)?;
    let text = |key: &str| match object.get(key)? {
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    let needed = |key: &str| text(key).ok_or_else(|| format!("this count has no \"{key}\""));
    let number = |key: &str, decimals| {
        let text = needed(key)?;
        fixed(&text, decimals).ok_or_else(|| format!("\"{key}\" is `{text}`, which is no number"))
    };
    if object.contains_key("cgroup") {
        return Err(CGROUPS.to_owned());
    }
    if object.contains_key("iommu") || object.contains_key("device") {
        return Err("this is metric-eval's own output; replay what `--record` writes".to_owned());
    }
    let places = ["socket", "node", "core", "die", "cache", "cluster", "thread"];
    let cpu = text("cpu").map(|cpu| format!("CPU{cpu}"));
    let (value, unit) = (needed("counter-value")?, text("unit").unwrap_or_default());
    Ok(Some(CountLine {
        time_ns: object.contains_key("interval").then(|| number("interval", 9)).transpose()?,
        place: cpu.or_else(|| places.into_iter().find_map(text)).unwrap_or_default(),
        counters: number("counters", 0).or_else(|_| number("aggregate-number", 0)).ok(),
        event: needed("event")?,
        count: count(&value, &unit).ok_or_else(|| format!("`{value}` is not a count"))?,
        runtime_ns: number("event-runtime", 0)?,
        running: number("pcnt-running", 2)?.min(ALWAYS_RUNNING),
        repeated: object.contains_key("variance"),
    }))
}

const SEPARATORS: [&str; 6] = [";", "\t", "|", ",", "::", ":"];
const MOST_FIELDS: usize = 64;
pub(super) const CUT_OFF: &str = "this count is cut off or damaged";
const CGROUPS: &str = "counts by cgroup may overlap, and are not read; run perf without -G";

/// In some locales perf writes `100,00`, which is not JSON. Between members it puts a space.
fn mend_decimal_commas(object: &str) -> String {
    let mut bytes = object.as_bytes().to_vec();
    let mut quoted = false;
    for at in 1..bytes.len().saturating_sub(1) {
        match bytes[at] {
            b'"' => quoted = !quoted,
            b',' if !quoted && bytes[at - 1].is_ascii_digit() && bytes[at + 1].is_ascii_digit() => {
                bytes[at] = b'.';
            }
            _ => {}
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

/// `[time] [place [counters]] count unit event [variance] runtime percent [metric unit]`
fn separated(line: &str) -> Parsed {
    let mut doubt = None;
    for separator in SEPARATORS {
        let fields = split(line, separator);
        // The event is the first name that follows a count and a unit, and is followed by times.
        for at in 2..fields.len().min(8) {
            match around_event(&fields, at, separator) {
                Ok(None) => {}
                Err(cause) => doubt = doubt.or(Some(cause)),
                counted => return counted,
            }
        }
    }
    doubt.map_or(Ok(None), Err)
}

/// Splits at `separator` outside quotes, which perf never writes but a spreadsheet adds.
fn split<'l>(line: &'l str, separator: &str) -> Vec<&'l str> {
    let (mut fields, mut start, mut scanned, mut quoted) = (Vec::new(), 0, 0, false);
    for (at, _) in line.match_indices(separator).take(MOST_FIELDS) {
        quoted ^= line[scanned..at].matches('"').count() % 2 == 1;
        scanned = at;
        if !quoted {
            fields.push(&line[start..at]);
            start = at + separator.len();
        }
    }
    fields.push(&line[start..]);
    fields.into_iter().map(|field| field.trim().trim_matches('"')).collect()
}

fn around_event(fields: &[&str], at: usize, separator: &str) -> Parsed {
    let (before, rest) = fields.split_at(at);
    let is_name = rest[0].starts_with(|c: char| c.is_ascii_alphabetic());
    if !is_name || fixed(before[at - 1], 0).is_some() {
        return Ok(None);
    }
    // The terms in `cpu/event=1,umask=2/` are not quoted.
    let length = match rest[0].matches('/').count() {
        1 => rest.iter().skip(1).position(|field| field.contains('/')).map_or(1, |last| last + 2),
        _ => 1,
    };
    let (event, after) = (rest[..length].join(separator), &rest[length..]);
    let Some((repeated, runtime_ns, running)) = times(after, separator) else {
        let in_cgroup = after.len() > 1 && times(&after[1..], separator).is_some();
        let has_count = count(before[at - 2], before[at - 1]).is_some();
        return match (has_count, in_cgroup) {
            (true, true) => Err(CGROUPS.to_owned()),
            (true, false) if event.ends_with('/') => Err(CUT_OFF.to_owned()),
            _ => Ok(None),
        };
    };
    let (unit, mut before) =
        (before[at - 1], before[..at - 1].iter().map(|f| f.to_string()).collect::<Vec<_>>());
    if running.1 {
        // The decimal comma is the separator too, so each fraction has come apart.
        if before.len() > 2 && before[1].len() == 9 && fixed(&before[0], 0).is_some() {
            before.splice(0..2, [format!("{}.{}", before[0], before[1])]);
        }
        if let [.., whole, fraction] = &before[..]
            && !matches!(unit, "" | "ns")
            && fixed(fraction, 0).is_some()
        {
            before.splice(before.len() - 2.., [format!("{whole}.{fraction}")]);
        }
    }
    let Some((value, before)) = before.split_last() else { return Ok(None) };
    let whole = !matches!(unit, "" | "ns") || !value.contains(['.', ',']);
    let count =
        count(value, unit).filter(|_| whole).ok_or_else(|| format!("`{value}` is not a count"))?;

    let (time_ns, before) = match before {
        [summary, ..] if summary == "summary" => return Ok(None),
        [time, rest @ ..] if time.contains(['.', ',']) && fixed(time, 9).is_some() => {
            (fixed(time, 9), rest)
        }
        _ => (None, before),
    };
    let (place, counters) = match before {
        [] => (String::new(), None),
        [place] if is_place(place) => (place.clone(), None),
        [place, counters] if is_place(place) && fixed(counters, 0).is_some() => {
            (place.clone(), fixed(counters, 0))
        }
        _ => {
            return Err(format!(
                "`{}` stands before this count, and is no time or place",
                before.join(" ")
            ));
        }
    };
    Ok(Some(CountLine {
        time_ns,
        place,
        counters,
        event,
        count,
        runtime_ns,
        running: running.0,
        repeated,
    }))
}

/// Whether there is a variance, the run time, and the percentage with whether it came apart.
fn times(fields: &[&str], separator: &str) -> Option<(bool, u64, (u64, bool))> {
    let variance = fields.iter().take(2).position(|field| field.ends_with('%'));
    let variance = variance.filter(|last| fields[..*last].iter().all(|f| fixed(f, 0).is_some()));
    let [runtime, percent, rest @ ..] = &fields[variance.map_or(0, |last| last + 1)..] else {
        return None;
    };
    let hundredths = rest.first().filter(|f| f.len() == 2 && f.bytes().all(|b| b.is_ascii_digit()));
    let running = match hundredths.filter(|_| separator == "," && !percent.contains(['.', ','])) {
        Some(hundredths) => (fixed(&format!("{percent}.{hundredths}"), 2)?, true),
        None => (fixed(percent, 2)?, false),
    };
    let whole_runtime = fixed(runtime, 0).filter(|_| !runtime.contains(['.', ',']))?;
    (running.0 <= ALWAYS_RUNNING).then_some((variance.is_some(), whole_runtime, running))
}

/// `S0`, `CPU3`, `S0-D0-C1`, or a thread's `name-123`.
fn is_place(text: &str) -> bool {
    let stem = text.trim_end_matches(|c: char| c.is_ascii_digit());
    stem.len() < text.len() && (["S", "N", "CPU"].contains(&stem) || stem.contains('-'))
}

fn count(value: &str, unit: &str) -> Option<Count> {
    Some(match (value.to_ascii_lowercase().as_str(), unit) {
        ("<not counted>", _) => Count::NotCounted,
        ("<not supported>", _) => Count::NotSupported,
        (_, "" | "ns") => Count::Counted(fixed(value, 0)?),
        (_, "msec") => Count::Counted(fixed(value, 6)?),
        _ => fixed(value, 0).map(|_| Count::InUnit(unit.to_owned()))?,
    })
}

/// A number with a decimal point or comma, times 10 to the power of `decimals`, rounded.
fn fixed(text: &str, decimals: usize) -> Option<u64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    if whole.is_empty() || !digits(whole) || !digits(fraction) {
        return None;
    }
    let (kept, dropped) = fraction.split_at(fraction.len().min(decimals));
    let number: u64 = format!("{whole}{kept:0<decimals$}").parse().ok()?;
    number.checked_add(u64::from(dropped >= "5"))
}
