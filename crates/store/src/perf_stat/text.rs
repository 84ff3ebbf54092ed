//! A line of perf's plain text:
//! `[time] [place [counters]] count [unit] event [cgroup] [# metric] [( +- noise% )] [(percent%)]`

use metrics_dsl::perf_names::Form;

use super::events::KnownEvents;
use super::line::{
    ALWAYS_RUNNING, AggrId, CUT_OFF, Count, CountLine, OutputLine, Subject, Time, fixed, is_digits,
};
use super::number::{Marks, split_number};

const HEADING: &str = "Performance counter stats for ";
const UNITS: [&str; 10] = ["msec", "ns", "Joules", "mJ", "MiB", "MB", "Bytes", "M", "'C", "Watts"];
/// How people start a note of their own beside a count.
const NOTE_MARKS: [&str; 5] = [" <-", " <=", " <<", " \u{2190}", " // "];

/// With `-r`, some versions print the last run's counts beside the mean of the times.
const MOST_NOISE_OF_A_MEAN: f64 = 0.01;

#[derive(Clone, Debug, Default)]
pub(super) struct Parser {
    section: Section,
    marks: Marks,
    /// What stood before the heading, such as a log's timestamp. The lines below it may have it too.
    prefix: String,
    /// The start of a line that a mail program has wrapped.
    wrapped: Option<String>,
}

/// How much a line must look like a count to be taken for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Section {
    /// Prose or the workload's output, where `3 files` is no count.
    #[default]
    Outside,
    /// Within a heading whose command takes several lines.
    Heading,
    /// After a count whose heading is missing.
    Excerpt,
    /// Between a heading and the elapsed time, which a paste may lack.
    Table { repeated: bool },
}

/// The parts of a line that may hold a count.
struct Columns<'l> {
    place: AggrId,
    counters: Option<u64>,
    value: &'l str,
    /// The unit, the event and the cgroup.
    words: Vec<&'l str>,
}

/// Whether only perf's plain text has such a line.
pub(super) fn is_heading(line: &str) -> bool {
    line.contains(HEADING) || before_column_titles(line).is_some()
}

/// What stands before the titles of the columns, if the line has them.
fn before_column_titles(line: &str) -> Option<&str> {
    let (prefix, titles) = line.rsplit_once('#')?;
    let words = titles.split_whitespace();
    let starts = words.clone().next() == Some("time");
    (starts && words.rev().take(3).eq(["events", "unit", "counts"])).then_some(prefix)
}

/// The table that starts after `line`, if that ends a heading.
fn table_after(line: &str) -> Option<Section> {
    let repeated = line.contains(" runs):");
    (repeated || line.contains("':")).then_some(Section::Table { repeated })
}

fn subject(quoted: &str) -> Subject {
    match quoted.strip_prefix("'CPU(s) ").and_then(|rest| rest.split('\'').next()) {
        Some(cpus) if cpus.contains([',', '-']) => Subject::CpuList,
        None if !quoted.starts_with("'system wide'") => Subject::Tasks,
        _ => Subject::Cpus,
    }
}

/// `line` without the words of `prefix`, whose timestamps may have moved on.
fn strip_prefix<'l>(line: &'l str, prefix: &str) -> Option<&'l str> {
    let is_numeric = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    let rest = prefix.split_whitespace().try_fold(line, |line, expected| {
        let (word, rest) = split_word(line);
        let is_later = is_numeric(word) && is_numeric(expected) && word.len() == expected.len();
        (word == expected || is_later).then_some(rest)
    });
    rest.map(str::trim_start)
}

impl Parser {
    pub fn parse(&mut self, line: &str, known: &KnownEvents) -> Result<OutputLine, String> {
        if let Some((prefix, rest)) = line.split_once(HEADING) {
            let section = table_after(rest).unwrap_or(Section::Heading);
            *self = Self { section, prefix: prefix.to_owned(), ..Self::default() };
            return Ok(OutputLine::Heading(subject(rest)));
        }
        if let Some(prefix) = before_column_titles(line) {
            *self = Self { prefix: prefix.to_owned(), ..Self::default() };
            return Ok(OutputLine::Columns);
        }
        let line = strip_prefix(line, &self.prefix).unwrap_or(line);
        if let Some(table) = table_after(line).filter(|_| self.section == Section::Heading) {
            self.section = table;
            return Ok(OutputLine::Remark);
        }
        if let Some((seconds, _)) = line.split_once(" seconds time elapsed") {
            return self.elapsed(seconds);
        }
        if is_ellipsis(line) {
            return Ok(OutputLine::Ellipsis);
        }
        let note = NOTE_MARKS.iter().filter_map(|mark| line.find(mark)).min();
        self.row(&line[..note.unwrap_or(line.len())], known)
    }

    /// A line that may hold a count, or the end of one.
    fn row(&mut self, line: &str, known: &KnownEvents) -> Result<OutputLine, String> {
        let joined = self.wrapped.take().map(|start| format!("{start}  {line}"));
        let line = joined.as_deref().unwrap_or(line);
        let (time, rest) = split_time(line);
        let (rest, percent) = split_percent(rest);
        let (rest, has_noise) = rest.rsplit_once("( +-").map_or((rest, false), |it| (it.0, true));
        let (rest, comment) = split_comment(rest);
        let is_timed = time != Time::Whole;
        let is_in_table = matches!(self.section, Section::Table { .. });
        let expects_count = is_in_table || is_timed;
        if comment.trim_end() == "#" && is_in_table {
            self.wrapped = Some("#".to_owned());
        }

        let columns = Columns::split(rest);
        if columns.as_ref().is_some_and(|it| it.words.is_empty()) && expects_count {
            if joined.is_some() || !comment.is_empty() || percent.is_some() {
                return Err(CUT_OFF.to_owned());
            }
            self.wrapped = Some(line.to_owned());
            return Ok(OutputLine::Remark);
        }
        let Some(columns) = columns.filter(|it| is_timed || it.is_count(self.section, rest, known))
        else {
            return match percent {
                _ if expects_count && ends_as_count(rest, known) => Err(CUT_OFF.to_owned()),
                Some(percent) if expects_count || self.section == Section::Excerpt => {
                    self.running(percent).map(OutputLine::Running)
                }
                _ if is_timed || !comment.is_empty() || rest.is_empty() || is_cpu_time(rest) => {
                    Ok(OutputLine::Remark)
                }
                _ => Ok(OutputLine::Foreign),
            };
        };
        if !expects_count {
            self.section = Section::Excerpt;
        }
        let running = percent.map_or(Ok(ALWAYS_RUNNING), |percent| self.running(percent))?;
        let (unit, event, cgroup) = columns.name(known);
        let value = match columns.value.starts_with('<') {
            true => columns.value.to_owned(),
            false => self.marks.count(columns.value, columns.is_scaled(unit))?,
        };
        Ok(OutputLine::Count(CountLine {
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
    fn elapsed(&mut self, seconds: &str) -> Result<OutputLine, String> {
        if self.wrapped.as_ref().is_some_and(|start| start != "#") {
            return Err("the count before this line has no event".to_owned());
        }
        let (mean, noise) = seconds.split_once("+-").unwrap_or((seconds, "0"));
        let mut nanoseconds = |text: &str| self.marks.fraction(text.trim()).map(|it| fixed(&it, 9));
        let (Some(mean_ns), Some(noise_ns)) = (nanoseconds(mean)?, nanoseconds(noise)?) else {
            return match self.section {
                Section::Outside => Ok(OutputLine::Foreign),
                _ => Err(format!("`{}` is no time", seconds.trim())),
            };
        };
        *self = Self::default();
        let is_steady = noise_ns as f64 <= MOST_NOISE_OF_A_MEAN * mean_ns as f64;
        Ok(OutputLine::Elapsed(is_steady.then_some(mean_ns)))
    }
}

/// A timestamp has a point and nine decimals in every locale. So has `seconds user`, which is none.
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

fn is_ellipsis(line: &str) -> bool {
    let word = line.trim_matches(|c: char| c.is_whitespace() || "[]<>()-".contains(c));
    word == "\u{2026}" || word == "snip" || word.len() > 1 && word.bytes().all(|it| it == b'.')
}

/// Whether a line ends as a count's does: with digits, an event and perhaps a cgroup.
fn ends_as_count(line: &str, known: &KnownEvents) -> bool {
    let words = Vec::from_iter(line.split_whitespace().filter(|word| !UNITS.contains(word)));
    let has_digit = |word: &str| word.contains(|c: char| c.is_ascii_digit());
    words.windows(2).rev().take(2).any(|pair| has_digit(pair[0]) && is_event(pair[1], known))
}

fn split_comment(line: &str) -> (&str, &str) {
    let starts_word = |at: &usize| line[..*at].chars().next_back().is_none_or(char::is_whitespace);
    line.split_at(line.match_indices('#').map(|(at, _)| at).find(starts_word).unwrap_or(line.len()))
}

/// `(40.00%)`, or in old versions `[40.00%]`.
fn split_percent(line: &str) -> (&str, Option<&str>) {
    let inner = line.trim_end().strip_suffix([')', ']']).and_then(|line| line.strip_suffix('%'));
    let split = inner.and_then(|line| line.rsplit_once(['(', '[']));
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

/// Whether a word can only be an event.
fn is_event(word: &str, known: &KnownEvents) -> bool {
    match Form::parse(word).0 {
        Form::Terms { pmu, .. } => !pmu.is_empty() && word.matches('/').count() == 2,
        _ => known.has(word),
    }
}

impl<'l> Columns<'l> {
    fn split(text: &'l str) -> Option<Self> {
        let (first, after_first) = split_word(text);
        let (place, counters, rest) = match AggrId::parse(first) {
            Some(place @ AggrId::Cpu(_)) => (place, None, after_first),
            Some(place @ AggrId::Cpus(_)) => match split_word(after_first) {
                // An event with `percore` has no column of counters.
                (counters, rest)
                    if is_digits(counters) && !split_word(rest).0.contains("percore") =>
                {
                    (place, fixed(counters, 0), rest)
                }
                _ => (place, None, after_first),
            },
            _ => {
                Self::thread(text).map_or((AggrId::Everywhere, None, text), |it| (it.0, None, it.1))
            }
        };
        let (value, rest) = split_value(rest)?;
        Some(Self { place, counters, value, words: rest.split_whitespace().take(64).collect() })
    }

    /// A thread's name may hold spaces and digits, so it ends with the first `-id` before a count.
    fn thread(text: &str) -> Option<(AggrId, &str)> {
        let text = text.trim_start();
        text.match_indices(char::is_whitespace).take(16).find_map(|(end, _)| {
            let (name, rest) = text.split_at(end);
            Some((AggrId::parse(name)?, rest)).filter(|_| split_value(rest).is_some())
        })
    }

    fn is_scaled(&self, unit: &str) -> bool {
        let has_two_decimals = self.value.rsplit_once(['.', ',']).is_some_and(|it| it.1.len() == 2);
        unit == "msec" || !unit.is_empty() && has_two_decimals
    }

    /// The unit, the event and the cgroup. Either of two words may be the event.
    fn name(&self, known: &KnownEvents) -> (&'l str, String, Option<String>) {
        let (unit, words) = match &self.words[..] {
            // As before Linux 4.20.
            [event, "(msec)"] => ("msec", std::slice::from_ref(event)),
            [unit, rest @ ..] if UNITS.contains(unit) && !rest.is_empty() => (*unit, rest),
            [unit, event, ..]
                if event.ends_with('/') && is_event(event, known) && !is_event(unit, known) =>
            {
                (*unit, &self.words[1..])
            }
            words => ("", words),
        };
        let has_instance = words.get(1).is_some_and(|it| it.starts_with('[') && it.ends_with(']'));
        let (event, cgroup) = words.split_at(words.len().min(1 + usize::from(has_instance)));
        (unit, event.join(" "), Some(cgroup.join(" ")).filter(|path| !path.is_empty()))
    }

    /// Whether it is a count, and not prose that starts with a number.
    fn is_count(&self, section: Section, line: &str, known: &KnownEvents) -> bool {
        let (_, event, cgroup) = self.name(known);
        let name = event.split(' ').next().unwrap_or_default();
        let is_in_table = matches!(section, Section::Table { .. });
        let is_in_column = |word: &str| line.contains(&format!("  {word}"));
        let is_word = name.starts_with(char::is_alphanumeric) && name.contains(char::is_alphabetic);
        let is_plausible = match section {
            _ if !is_word => false,
            _ if matches!(self.place, AggrId::Cpu(_) | AggrId::Cpus(_)) => true,
            Section::Table { .. } => {
                is_in_column(name) || cgroup.is_none() || name.contains(['_', '.', ':', '-'])
            }
            Section::Excerpt => is_in_column(name),
            Section::Outside | Section::Heading => is_in_column(name) && name.contains(['_', '.']),
        };
        let is_cgroup = |path: String| {
            is_in_column(&path) || !path.contains(' ') && (is_in_table || path.contains(['/', '.']))
        };
        (is_plausible || is_event(name, known)) && cgroup.is_none_or(is_cgroup)
    }
}
