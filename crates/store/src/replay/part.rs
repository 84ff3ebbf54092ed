//! The files that a replay is made of.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::opener::Opener;
use super::outline::Outline;
use super::stream::{FileReader, Stream, is_being_written, is_recording};
use crate::origin::Origin;
use crate::segment::{self, Start};
use model::notice::Notice;
use model::sample::{Header, Plan};
use model::{Context, Error, Result};

/// A file of a replay.
#[derive(Debug)]
pub(super) struct Part {
    pub path: PathBuf,
    /// `None` where the file does not tell, as perf's output does not.
    pub start: Option<Start>,
    pub is_segment: bool,
    /// The samples to take, by their middle, in nanoseconds since `start`.
    pub times: RangeInclusive<i128>,
    /// What it counted within those times, once it is outlined.
    pub origins: Vec<Origin>,
    /// A pipe cannot be opened again, so it stays open.
    pipe: Option<Box<Stream>>,
}

impl Part {
    /// The parts at `path`: itself, or the recordings in the folder that it is.
    pub fn find(path: &Path, opener: &Opener) -> Result<Vec<Self>> {
        let cannot_open = || format!("cannot open {}", path.display());
        let metadata = fs::metadata(path).context(cannot_open)?;
        if !metadata.is_dir() {
            let name = path.file_name().and_then(|name| name.to_str());
            return Ok(vec![match name.and_then(Start::of_name) {
                Some(start) if metadata.is_file() => Self::segment(path.to_owned(), start),
                _ if metadata.is_file() => Self::of(&Stream::open(path, opener)?, path),
                _ => Self::of_pipe(Stream::open(path, opener)?),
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
                    parts.push(Self::of(&Stream::open(&file.path(), opener)?, &file.path()));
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
            FileReader::Segment { reader, .. } => (Some(reader.start()), true),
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
            origins: Vec::new(),
            pipe: None,
        }
    }

    /// Starts to read it. A segment that cannot be read is left out, with a warning.
    pub fn open(&mut self, opener: &Opener, warnings: &mut Vec<Notice>) -> Result<Option<Stream>> {
        if let Some(stream) = self.pipe.take() {
            return Ok(Some(*stream));
        }
        match self.reopen(opener) {
            Err(error) if self.is_segment => {
                // A recorder's newest segment is empty until its first write.
                let is_new = |file| self.size() == 0 && is_being_written(&file);
                if !fs::File::open(&self.path).is_ok_and(is_new) {
                    warnings.push(Notice::warning(format!("{}; it is left out", error.message())));
                }
                Ok(None)
            }
            stream => stream.map(Some),
        }
    }

    fn reopen(&self, opener: &Opener) -> Result<Stream> {
        let stream = Stream::open(&self.path, opener)?;
        if Self::of(&stream, &self.path).start != self.start {
            return Err(Error::new(format!(
                "{} does not start at the time that its name says, or was replaced",
                stream.name
            )));
        }
        Ok(stream)
    }

    /// Adds its headers and plans within `times`. Damage is left for the replay to report.
    pub fn outline(&mut self, outline: &mut Outline, opener: &Opener) -> Result<()> {
        let mut reopened = self.pipe.is_none().then(|| self.reopen(opener).ok()).flatten();
        self.origins.clear();
        let mut see = |header: &Header, plan: &Plan| {
            self.origins.push(Origin::new(header, plan));
            outline.add_header(header);
        };
        if let Some(Stream { reader: FileReader::Segment { reader, .. }, sample, .. }) =
            &mut reopened
        {
            let times = clamp(*self.times.start())..=clamp(*self.times.end());
            let plan = reader.outline(times, |header| see(header, &sample.plan));
            return outline.add_plan(&plan);
        }
        let Some(stream) = self.pipe.as_deref().or(reopened.as_ref()) else { return Ok(()) };
        see(&stream.header, &stream.sample.plan);
        outline.add_plan(&stream.sample.plan)
    }

    /// In bytes, or 0 if that is not known.
    pub fn size(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.len())
    }

    /// When its last sample ends, after its start. That of a pipe cannot be told.
    pub fn length_ns(&self, opener: &Opener) -> Option<u64> {
        if self.pipe.is_some() {
            return None;
        }
        let Ok(mut stream) = self.reopen(opener) else { return Some(0) };
        while stream.advance(0).unwrap_or(false) {}
        Some(stream.sample.end_ns)
    }
}

pub(super) fn clamp(ns: i128) -> u64 {
    ns.clamp(0, u64::MAX.into()) as u64
}
