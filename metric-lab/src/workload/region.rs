//! Anonymous memory to fault in. This is the crate's only `unsafe`.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::{io, ptr};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// A private, writable mapping, which is unmapped when dropped.
pub struct Region {
    start: *mut c_void,
    length: usize,
}

impl Region {
    /// `huge_page` is the base-2 logarithm of the size of the hugetlb pages to use.
    pub fn map(length: usize, populate: bool, huge_page: Option<u32>) -> io::Result<Self> {
        let mut flags = MapFlags::PRIVATE;
        flags.set(MapFlags::POPULATE, populate);
        if let Some(shift) = huge_page {
            flags |= MapFlags::hugetlb_with_size_log2(shift).ok_or(io::ErrorKind::InvalidInput)?;
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), length, access, flags) }?;
        Ok(Self { start, length })
    }

    /// Writes the byte at `offset`, if the region has one.
    #[inline]
    pub fn touch(&mut self, offset: usize) {
        if offset < self.length {
            // SAFETY: the byte lies in our writable mapping, to which no reference exists.
            unsafe { self.start.cast::<u8>().add(offset).write_volatile(1) }
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: this is the range that `map` got, and nothing points into it.
        let _ = unsafe { munmap(self.start, self.length) };
    }
}
