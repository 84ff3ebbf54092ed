//! Counts the bytes that a replay has read, for a command to show.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

/// Takes the bytes that have been read, and all that there are, or 0 if that is not known.
pub(crate) type ShowProgress = fn(u64, u64);

#[derive(Clone, Debug)]
pub(super) struct Progress {
    bytes: Rc<Cell<(u64, u64)>>,
    show: ShowProgress,
}

impl Progress {
    pub fn new(show: ShowProgress) -> Self {
        Self { bytes: Rc::default(), show }
    }

    /// Starts a pass over this many bytes.
    pub fn start(&self, total: u64) {
        self.bytes.set((0, total));
    }

    pub fn watch<R: Read>(&self, input: R) -> impl Read + use<R> {
        Watched(input, self.clone())
    }
}

struct Watched<R>(R, Progress);

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(input, Progress { bytes, show }) = self;
        let (length, (done, total)) = (input.read(buffer)?, bytes.get());
        bytes.set((done + length as u64, total));
        show(done + length as u64, total);
        Ok(length)
    }
}
