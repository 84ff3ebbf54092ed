//! `/proc/PID/maps`, and a tracepoint's `format`.

#![no_main]

use metric_lab::parsers::{Format, maps};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(maps(bytes).iter().flatten().all(|mapping| !mapping.range.is_empty()));
    let format = String::from_utf8_lossy(bytes).parse::<Format>();
    if let Some(field) = format.ok().and_then(|format| format.field("order")) {
        field.read(bytes);
    }
});
