//! One of perf's JSON files.

#![no_main]

use metrics_dsl::PerfJson;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    metric_eval_fuzz::compile("fuzz.json", bytes, |compiler, source| {
        compiler.add_perf_json(&PerfJson::new(vec![source]));
    });
});
