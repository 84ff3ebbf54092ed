//! Reads one file of a replay, whatever its kind.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use rustix::fs::{FlockOperation, flock};

use super::opener::Opener;
use crate::lines::Lines;
use crate::{compressed, perf_stat, recording, segment};
use model::notice::Notice;
use model::sample::{Header, Sample};
use model::{Context, Error, Result};

/// Files that people may try, by their first bytes, and how to make them readable.
const OTHER_FORMATS: [(&[u8], &str, &str); 3] = [
    (b"\xfd7zXZ\0", "in xz", "pipe it from `xzcat` to `--replay -`"),
    (b"BZh", "in bzip2", "pipe it from `bzcat` to `--replay -`"),
    (b"PERFILE2", "a perf.data file", "replay what `perf stat report` prints of it"),
];

/// A file that is being read.
#[derive(Debug)]
pub(super) struct Stream {
    pub name: String,
    pub reader: FileReader,
    pub header: Header,
    /// With the file's own times.
    pub sample: Sample,
    /// Whether `sample` has been read, and not yet taken.
    is_ahead: bool,
    pub warnings: Vec<Notice>,
}

pub(super) enum FileReader {
    Recording(recording::RecordingReader),
    Segment {
        reader: Box<segment::SegmentReader>,
        is_being_written: bool,
    },
    PerfStat(Box<perf_stat::PerfStatReader>),
    /// A segment that has been read up to its damage.
    Done,
}

/// Tells a recording from the other files of a folder.
pub(super) fn is_recording(path: &Path) -> Result<bool> {
    let name = path.display().to_string();
    let file = File::open(path).context(|| format!("cannot open {name}"))?;
    let (head, input) = decompress(&name, file)?;
    let mut lines = Lines::new(name, input);
    Ok(head == segment::MAGIC
        || lines.advance().is_ok() && recording::RecordingReader::recognises(lines.current()))
}

/// A recorder holds the lock of the segment that it is writing.
pub(super) fn is_being_written(file: &File) -> bool {
    let is_locked = flock(file, FlockOperation::NonBlockingLockShared).is_err();
    let _ = flock(file, FlockOperation::Unlock);
    is_locked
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
    pub fn open(path: &Path, opener: &Opener) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).context(|| format!("cannot open {name}"))?;
        let is_locked = is_being_written(&file);
        let mut stream = Self::new(name, opener.watch(file), opener)?;
        if let FileReader::Segment { is_being_written, .. } = &mut stream.reader {
            *is_being_written = is_locked;
        }
        Ok(stream)
    }

    /// Tells the kind of `input` from its content, and reads its first sample.
    pub fn new(name: String, input: impl Read + 'static, opener: &Opener) -> Result<Self> {
        let (head, input) = decompress(&name, input)?;
        if let Some((_, what, help)) = OTHER_FORMATS.iter().find(|it| head.starts_with(it.0)) {
            return Err(Error::new(format!("{name} is {what}")).with_help(*help));
        }
        let (mut sample, mut warnings) = (Sample::default(), Vec::new());
        let (reader, header, is_ahead);
        if head == segment::MAGIC {
            let mut segment =
                segment::SegmentReader::new(input).map_err(|it| unreadable(&name, &it))?;
            is_ahead = segment.read(&mut sample, 0).map_err(|it| unreadable(&name, &it))?;
            header = segment.header().clone();
            reader = FileReader::Segment { reader: Box::new(segment), is_being_written: false };
        } else {
            let mut lines = Lines::new(name.clone(), input);
            if !lines.advance()? {
                return Err(Error::new(format!("{name} is empty")));
            }
            if recording::RecordingReader::recognises(lines.current()) {
                let mut recording;
                (recording, header) = recording::RecordingReader::new(lines)?;
                is_ahead = recording.read(&mut sample, &mut warnings)?;
                reader = FileReader::Recording(recording);
            } else {
                let mut perf;
                (perf, header) = perf_stat::PerfStatReader::new(lines, opener.known.clone())?;
                is_ahead = perf.read(&mut sample, &mut warnings)?;
                reader = FileReader::PerfStat(Box::new(perf));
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
            FileReader::Recording(reader) => reader.read(sample, warnings),
            FileReader::PerfStat(reader) => reader.read(sample, warnings),
            FileReader::Segment { reader, is_being_written } => {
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
                self.reader = FileReader::Done;
                Ok(false)
            }
            FileReader::Done => Ok(false),
        }
    }
}

impl fmt::Debug for FileReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FileReader")
    }
}
