//! The records in a sampling buffer.

#![no_main]

use metric_lab::parsers::{Payload, records};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for payload in [Payload::Tracepoint, Payload::Address, Payload::Operation] {
        // Each record has a header of 8 bytes.
        assert!(records(bytes, payload).flatten().count() <= bytes.len() / 8);
    }
});
