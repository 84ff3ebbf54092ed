//! A `.metrics` file.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    metric_eval_fuzz::compile("fuzz.metrics", bytes, |compiler, source| {
        compiler.add_source(&source);
    });
});
