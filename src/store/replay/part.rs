//! The files that a replay is made of, and the reader of each kind.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};

use super::outline::Outline;
use super::progress::Progress;
use crate::model::notice::Notice;
use crate::model::sample::{Header, Sample};
use crate::store::lines::Lines;
use crate::store::segment::{self, Start};
use crate::store::{compressed, perf_stat, recording};
use crate::{Context, Error, Result};

/// A file of a replay.
#[derive(Debug)]
pub(super) struct Part {
    pub path: PathBuf,
    /// `None` where the file does not tell, as perf's output does not.
    pub start: Option<Start>,
    pub is_segment: bool,
    /// The samples to take, by their middle, in nanoseconds since `start`.
    pub times: RangeInclusive<i128>,
    /// A pipe cannot be opened again, so it stays open.
    pipe: Option<Box<Stream>>,
}

/// A file that is being read.
#[derive(Debug)]
pub(super) struct Stream {
    pub name: String,
    pub reader: Reader,
    pub header: Header,
    /// With the file's own times.
    pub sample: Sample,
    /// Whether `sample` has been read, and not yet taken.
    is_ahead: bool,
    pub warnings: Vec<Notice>,
}

pub(super) enum Reader {
    Recording(recording::Reader),
    Segment {
        reader: Box<segment::Reader>,
        is_being_written: bool,
    },
    PerfStat(Box<perf_stat::Reader>),
    /// A segment that has been read up to its damage.
    Done,
}

impl Part {
    /// The parts at `path`: itself, or the recordings in the folder that it is.
    pub fn find(path: &Path, progress: &Progress) -> Result<Vec<Self>> {
        let cannot_open = || format!("cannot open {}", path.display());
        let metadata = fs::metadata(path).context(cannot_open)?;
        if !metadata.is_dir() {
            let name = path.file_name().and_then(|name| name.to_str());
            return Ok(vec![match name.and_then(Start::of_name) {
                Some(start) if metadata.is_file() => Self::segment(path.to_owned(), start),
                _ if metadata.is_file() => Self::of(&Stream::open(path, progress)?, path),
                _ => Self::of_pipe(Stream::open(path, progress)?),
            }]);
        }
        let segments = segment::list(path).context(cannot_open)?.into_iter();
        let mut parts: Vec<_> =
            segments.map(|(at, name)| Self::segment(path.join(name), at)).collect();
        if parts.is_empty() {
            for entry in fs::read_dir(path).context(cannot_open)? {
                let file = entry.context(cannot_open)?;
                let is_hidden = file.file_name().as_encoded_bytes().starts_with(b".");
                if !is_hidden && file.path().is_file() && is_recording(&file.path())? {
                    parts.push(Self::of(&Stream::open(&file.path(), progress)?, &file.path()));
                }
            }
        }
        if parts.is_empty() {
            return Err(Error::new(format!(
                "{} is a directory that holds no recording",
                path.display()
            )));
        }
        Ok(parts)
    }

    pub fn of_pipe(stream: Stream) -> Self {
        let part = Self::of(&stream, stream.name.as_ref());
        Self { pipe: Some(Box::new(stream)), ..part }
    }

    fn of(stream: &Stream, path: &Path) -> Self {
        let (start, is_segment) = match &stream.reader {
            Reader::Segment { reader, .. } => (Some(reader.start()), true),
            _ => (Start::of_run(&stream.header), false),
        };
        Self { start, is_segment, ..Self::segment(path.to_owned(), Start::default()) }
    }

    fn segment(path: PathBuf, start: Start) -> Self {
        Self {
            path,
            start: Some(start),
            is_segment: true,
            times: i128::MIN..=i128::MAX,
            pipe: None,
        }
    }

    /// Starts to read it. A segment that cannot be read is left out, with a warning.
    pub fn open(
        &mut self,
        progress: &Progress,
        warnings: &mut Vec<Notice>,
    ) -> Result<Option<Stream>> {
        if let Some(stream) = self.pipe.take() {
            return Ok(Some(*stream));
        }
        match self.reopen(progress) {
            Err(error) if self.is_segment => {
                // A writer has just made it, or was killed just then.
                if !fs::metadata(&self.path).is_ok_and(|file| file.len() == 0) {
                    warnings.push(Notice::warning(format!("{}; it is left out", error.message())));
                }
                Ok(None)
            }
            stream => stream.map(Some),
        }
    }

    fn reopen(&self, progress: &Progress) -> Result<Stream> {
        let stream = Stream::open(&self.path, progress)?;
        if Self::of(&stream, &self.path).start != self.start {
            return Err(Error::new(format!("{} does not start when it should", stream.name)));
        }
        Ok(stream)
    }

    /// Adds what holds within its `times`. What is wrong with it is left for the replay to find.
    pub fn outline(&self, outline: &mut Outline, progress: &Progress) -> Result<()> {
        let mut reopened = self.pipe.is_none().then(|| self.reopen(progress).ok()).flatten();
        if let Some(Stream { reader: Reader::Segment { reader, .. }, sample, .. }) = &mut reopened {
            let (mut added, times) =
                (Ok(()), clamp(*self.times.start())..=clamp(*self.times.end()));
            let plan = reader.outline(times, |header| {
                added = added
                    .clone()
                    .and_then(|()| outline.add_header(header, &sample.plan, &self.path));
            });
            return added.and_then(|()| outline.add_plan(&plan));
        }
        let Some(stream) = self.pipe.as_deref().or(reopened.as_ref()) else { return Ok(()) };
        outline.add_header(&stream.header, &stream.sample.plan, &self.path)?;
        outline.add_plan(&stream.sample.plan)
    }

    /// When its last sample ends, after its start. That of a pipe cannot be told.
    pub fn length_ns(&self, progress: &Progress) -> Option<u64> {
        if self.pipe.is_some() {
            return None;
        }
        let Ok(mut stream) = self.reopen(progress) else { return Some(0) };
        while stream.advance(0).unwrap_or(false) {}
        Some(stream.sample.end_ns)
    }
}

pub(super) fn clamp(ns: i128) -> u64 {
    ns.clamp(0, u64::MAX.into()) as u64
}

/// Tells a recording from the other files of a folder.
fn is_recording(path: &Path) -> Result<bool> {
    let name = path.display().to_string();
    let file = File::open(path).context(|| format!("cannot open {name}"))?;
    let (head, input) = decompress(&name, file)?;
    let mut lines = Lines::new(name, input);
    Ok(head == segment::MAGIC
        || lines.advance().is_ok() && recording::Reader::recognises(lines.current()))
}

fn decompress(name: &str, input: impl Read + 'static) -> Result<(Vec<u8>, Box<dyn Read>)> {
    compressed::open(Box::new(input), segment::MAGIC.len())
        .map_err(|error| unreadable(name, &error))
}

fn unreadable(name: &str, error: &io::Error) -> Error {
    Error::new(match error.kind() {
        ErrorKind::UnexpectedEof => format!("{name} was cut off before its first whole interval"),
        ErrorKind::Unsupported => format!("cannot read {name}: {error}"),
        _ if error.raw_os_error().is_some() => format!("cannot read {name}: {error}"),
        _ => format!("{name} is damaged: {error}"),
    })
}

impl Stream {
    fn open(path: &Path, progress: &Progress) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).context(|| format!("cannot open {name}"))?;
        let is_locked = flock(&file, FlockOperation::NonBlockingLockShared).is_err();
        let _ = flock(&file, FlockOperation::Unlock);
        let mut stream = Self::new(name, progress.watch(file))?;
        if let Reader::Segment { is_being_written, .. } = &mut stream.reader {
            *is_being_written = is_locked;
        }
        Ok(stream)
    }

    /// Tells the kind of `input` from its content, and reads its first sample.
    pub fn new(name: String, input: impl Read + 'static) -> Result<Self> {
        let (head, input) = decompress(&name, input)?;
        let (mut sample, mut warnings) = (Sample::default(), Vec::new());
        let (reader, header, is_ahead);
        if head == segment::MAGIC {
            let mut segment = segment::Reader::new(input).map_err(|it| unreadable(&name, &it))?;
            is_ahead = segment.read(&mut sample, 0).map_err(|it| unreadable(&name, &it))?;
            header = segment.header().clone();
            reader = Reader::Segment { reader: Box::new(segment), is_being_written: false };
        } else {
            let mut lines = Lines::new(name.clone(), input);
            if !lines.advance()? {
                return Err(Error::new(format!("{name} is empty")));
            }
            if recording::Reader::recognises(lines.current()) {
                let mut recording;
                (recording, header) = recording::Reader::new(lines)?;
                is_ahead = recording.read(&mut sample, &mut warnings)?;
                reader = Reader::Recording(recording);
            } else {
                let mut perf;
                (perf, header) = perf_stat::Reader::new(lines)?;
                is_ahead = perf.read(&mut sample, &mut warnings)?;
                reader = Reader::PerfStat(Box::new(perf));
            }
        }
        if !is_ahead {
            return Err(unreadable(&name, &ErrorKind::UnexpectedEof.into()));
        }
        Ok(Self { name, reader, header, sample, is_ahead, warnings })
    }

    /// Moves to the next sample, and tells whether there is one. It may skip those before `from_ns`.
    pub fn advance(&mut self, from_ns: u64) -> Result<bool> {
        if std::mem::take(&mut self.is_ahead) {
            return Ok(true);
        }
        let Self { name, sample, warnings, .. } = self;
        match &mut self.reader {
            Reader::Recording(reader) => reader.read(sample, warnings),
            Reader::PerfStat(reader) => reader.read(sample, warnings),
            Reader::Segment { reader, is_being_written } => {
                let error = match reader.read(sample, from_ns) {
                    Ok(has_one) => return Ok(has_one),
                    Err(error) => error,
                };
                let seconds = reader.end_ns() as f64 / 1e9;
                let cause = match error.kind() {
                    ErrorKind::UnexpectedEof if *is_being_written => None,
                    ErrorKind::UnexpectedEof => Some(format!("{name} was cut off")),
                    _ => Some(unreadable(name, &error).to_string()),
                };
                warnings.extend(
                    cause.map(|it| {
                        Notice::warning(format!("{it}; its first {seconds:.0} s are read"))
                    }),
                );
                self.reader = Reader::Done;
                Ok(false)
            }
            Reader::Done => Ok(false),
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reader")
    }
}
