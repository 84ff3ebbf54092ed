//! A line of perf's plain text:
//! `[time] [place [counters]] count [unit] event [cgroup] [# metric] [( +- noise% )] [(percent%)]`

use metrics_dsl::perf_names::{EventName, Form};

use super::line::{ALWAYS_RUNNING, CUT_OFF, Count, CountLine, Line, Place, Time, fixed, is_digits};
use super::number::{Marks, split_number};
use super::spelling::Spelling;

const HEADING: &str = "Performance counter stats for ";
const UNITS: [&str; 10] = ["msec", "ns", "Joules", "mJ", "MiB", "MB", "Bytes", "M", "'C", "Watts"];

/// With `-r`, some versions print the last run's counts beside the mean of the times.
const MOST_NOISE_OF_A_MEAN: f64 = 0.01;

#[derive(Clone, Debug, Default)]
pub(super) struct Parser {
    section: Section,
    marks: Marks,
    /// The start of a line that a mail program has wrapped.
    wrapped: Option<String>,
}

/// How much a line must look like a count to be taken for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Section {
    /// Prose or the workload's output, where `3 files` is no count.
    #[default]
    Outside,
    /// After a count whose heading is missing.
    Excerpt,
    /// Between a heading and the elapsed time, where every line is perf's.
    Table { repeated: bool },
}

/// The parts of a line that may hold a count.
struct Columns<'l> {
    place: Place,
    counters: Option<u64>,
    value: &'l str,
    /// The unit, the event and the cgroup.
    words: Vec<&'l str>,
}

/// Whether only perf's plain text has such a line.
pub(super) fn is_heading(line: &str) -> bool {
    line.contains(HEADING) || is_column_titles(line)
}

fn is_column_titles(line: &str) -> bool {
    let words = line.strip_prefix('#').unwrap_or_default().split_whitespace();
    words.clone().next() == Some("time") && words.rev().take(3).eq(["events", "unit", "counts"])
}

impl Parser {
    pub fn parse(&mut self, line: &str) -> Result<Line, String> {
        if let Some((_, subject)) = line.split_once(HEADING) {
            let repeated = subject.trim_end().ends_with(" runs):");
            *self = Self { section: Section::Table { repeated }, ..Self::default() };
            let of_cpus = subject.starts_with("'system wide'") || subject.starts_with("'CPU(s) ");
            return Ok(Line::Heading { of_cpus });
        }
        if is_column_titles(line) {
            *self = Self::default();
            return Ok(Line::Columns);
        }
        if let Some((seconds, _)) = line.split_once(" seconds time elapsed") {
            return self.elapsed(seconds);
        }
        let joined = self.wrapped.take().map(|start| format!("{start}  {line}"));
        let line = joined.as_deref().unwrap_or(line);
        let (time, rest) = split_time(line);
        let is_in_table = matches!(self.section, Section::Table { .. });
        let is_perfs = is_in_table || time != Time::Whole;
        let (rest, percent) = split_percent(rest);
        let (rest, has_noise) = rest.rsplit_once("( +-").map_or((rest, false), |it| (it.0, true));
        let comment = rest
            .match_indices('#')
            .find(|(at, _)| rest[..*at].chars().next_back().is_none_or(char::is_whitespace));
        let (rest, comment) = rest.split_at(comment.map_or(rest.len(), |(at, _)| at));
        if comment.trim_end() == "#" && is_in_table {
            self.wrapped = Some("#".to_owned());
        }

        let columns = Columns::split(rest);
        if columns.as_ref().is_some_and(|it| it.words.is_empty()) && is_perfs {
            if joined.is_some() || !comment.is_empty() || percent.is_some() {
                return Err(CUT_OFF.to_owned());
            }
            self.wrapped = Some(line.to_owned());
            return Ok(Line::Remark);
        }
        let is_count = |it: &Columns<'_>| is_perfs || it.is_count(self.section, rest);
        let Some(columns) = columns.filter(is_count) else {
            // Without a place or a time, what is left of a count could be prose.
            let mut words = rest.split_whitespace();
            let is_damaged = words.any(|word| word.contains(|c: char| c.is_ascii_digit()))
                && words.any(is_event);
            return match percent {
                _ if is_damaged && is_perfs => Err(CUT_OFF.to_owned()),
                Some(percent) if is_perfs || self.section == Section::Excerpt => {
                    self.running(percent).map(Line::Running)
                }
                _ if is_perfs || !comment.is_empty() || is_cpu_time(rest) => Ok(Line::Remark),
                _ => Ok(Line::Foreign),
            };
        };
        if !is_perfs {
            self.section = Section::Excerpt;
        }
        let running = percent.map_or(Ok(ALWAYS_RUNNING), |percent| self.running(percent))?;
        let (unit, event, cgroup) = columns.name();
        let value = match columns.value.starts_with('<') {
            true => columns.value.to_owned(),
            false => self.marks.count(columns.value, columns.is_scaled(unit))?,
        };
        Ok(Line::Count(CountLine {
            count: Count::parse(&value, unit).ok_or_else(|| format!("`{value}` is too large"))?,
            time,
            place: columns.place,
            counters: columns.counters,
            event,
            cgroup,
            runtime_ns: None,
            running,
            repeated: has_noise || self.section == Section::Table { repeated: true },
        }))
    }

    fn running(&mut self, percent: &str) -> Result<u64, String> {
        let running = fixed(&self.marks.fraction(percent)?, 2).filter(|it| *it <= ALWAYS_RUNNING);
        running.ok_or_else(|| format!("`{percent}%` is no share of the time"))
    }

    /// `1.5`, or with `-r`, `1.5 +- 0.1`.
    fn elapsed(&mut self, seconds: &str) -> Result<Line, String> {
        if self.wrapped.as_ref().is_some_and(|start| start != "#") {
            return Err("the count before this line has no event".to_owned());
        }
        let (mean, noise) = seconds.split_once("+-").unwrap_or((seconds, "0"));
        let mut nanoseconds = |text: &str| self.marks.fraction(text.trim()).map(|it| fixed(&it, 9));
        let (Some(mean_ns), Some(noise_ns)) = (nanoseconds(mean)?, nanoseconds(noise)?) else {
            return match self.section {
                Section::Outside => Ok(Line::Foreign),
                _ => Err(format!("`{}` is no time", seconds.trim())),
            };
        };
        *self = Self::default();
        let is_steady = noise_ns as f64 <= MOST_NOISE_OF_A_MEAN * mean_ns as f64;
        Ok(Line::Elapsed(is_steady.then_some(mean_ns)))
    }
}

/// The time has nine decimals and a point in every locale. So has the line of the CPU time.
fn split_time(line: &str) -> (Time, &str) {
    let time = line.split_once(char::is_whitespace).filter(|(time, _)| {
        time.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 9) && !is_cpu_time(line)
    });
    let time = time.and_then(|(time, rest)| Some((Time::Until(fixed(time, 9)?), rest)));
    time.unwrap_or((Time::Whole, line))
}

fn is_cpu_time(line: &str) -> bool {
    [" seconds user", " seconds sys"].iter().any(|end| line.trim_end().ends_with(end))
}

fn split_percent(line: &str) -> (&str, Option<&str>) {
    let split = line.trim_end().strip_suffix("%)").and_then(|line| line.rsplit_once('('));
    match split.filter(|(_, percent)| split_number(percent.trim()).is_some()) {
        Some((rest, percent)) => (rest, Some(percent.trim())),
        None => (line, None),
    }
}

fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()))
}

fn split_value(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let word = ["<not counted>", "<not supported>"].into_iter().find(|it| text.starts_with(it));
    word.map(|word| text.split_at(word.len())).or_else(|| split_number(text))
}

/// Whether a word is an event beyond doubt.
fn is_event(word: &str) -> bool {
    match EventName::parse(word).form {
        Form::Terms { pmu, .. } => !pmu.is_empty() && word.matches('/').count() == 2,
        _ => Spelling::of(word).is_known(),
    }
}

impl<'l> Columns<'l> {
    fn split(text: &'l str) -> Option<Self> {
        let (first, after_first) = split_word(text);
        let (place, counters, rest) = match Place::parse(first) {
            Some(place @ Place::Cpu(_)) => (place, None, after_first),
            Some(place @ Place::Cpus(_)) => match split_word(after_first) {
                // An event with `percore` has no column of counters.
                (counters, rest)
                    if is_digits(counters) && !split_word(rest).0.contains("percore") =>
                {
                    (place, fixed(counters, 0), rest)
                }
                _ => (place, None, after_first),
            },
            _ => {
                Self::thread(text).map_or((Place::Everywhere, None, text), |it| (it.0, None, it.1))
            }
        };
        let (value, rest) = split_value(rest)?;
        Some(Self { place, counters, value, words: rest.split_whitespace().take(64).collect() })
    }

    /// A thread's name may hold spaces and digits, so it ends with the first `-id` before a count.
    fn thread(text: &str) -> Option<(Place, &str)> {
        let text = text.trim_start();
        text.match_indices(char::is_whitespace).take(16).find_map(|(end, _)| {
            let (name, rest) = text.split_at(end);
            Some((Place::parse(name)?, rest)).filter(|_| split_value(rest).is_some())
        })
    }

    fn is_scaled(&self, unit: &str) -> bool {
        let has_two_decimals = self.value.rsplit_once(['.', ',']).is_some_and(|it| it.1.len() == 2);
        unit == "msec" || !unit.is_empty() && has_two_decimals
    }

    /// The unit, the event and the cgroup. Either of two words may be the event.
    fn name(&self) -> (&'l str, String, Option<String>) {
        let (unit, words) = match &self.words[..] {
            // As before Linux 4.20.
            [event, "(msec)"] => ("msec", std::slice::from_ref(event)),
            [unit, rest @ ..] if UNITS.contains(unit) && !rest.is_empty() => (*unit, rest),
            [unit, event, ..] if event.ends_with('/') && is_event(event) && !is_event(unit) => {
                (*unit, &self.words[1..])
            }
            words => ("", words),
        };
        let has_instance = words.get(1).is_some_and(|it| it.starts_with('[') && it.ends_with(']'));
        let (event, cgroup) = words.split_at(words.len().min(1 + usize::from(has_instance)));
        (unit, event.join(" "), Some(cgroup.join(" ")).filter(|path| !path.is_empty()))
    }

    /// Whether it is a count, and not prose that starts with a number.
    fn is_count(&self, section: Section, line: &str) -> bool {
        let (_, event, cgroup) = self.name();
        let name = event.split(' ').next().unwrap_or_default();
        let is_in_column = |word: &str| line.contains(&format!("  {word}"));
        let is_plausible = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && (is_in_column(name) && (section == Section::Excerpt || name.contains(['_', '.']))
                || matches!(self.place, Place::Cpu(_) | Place::Cpus(_)));
        (is_event(name) || is_plausible)
            && cgroup.is_none_or(|path| {
                is_in_column(&path) || !path.contains(' ') && path.contains(['/', '.'])
            })
    }
}
