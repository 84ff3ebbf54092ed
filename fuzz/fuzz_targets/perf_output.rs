//! perf's output, made of its own words so that the fuzzer gets past the parsers.

#![no_main]

use std::io::Cursor;

use analyze::evaluate::Evaluator;
use metric_eval::builtin;
use model::Result;
use model::sample::Samples;
use model::scope::AggrMode;

/// A byte from 128 on stands for one of these.
const WORDS: [&str; 32] = [
    "\n Performance counter stats for 'system wide':\n",
    "\n Performance counter stats for 'x' (2 runs):\n",
    "\n#           time             counts unit events\n",
    "\n# started on a day\n",
    " seconds time elapsed\n",
    "\n1.000000000",
    "\n2.000000000",
    "\n18446744073.000000000",
    "\nsummary",
    "18446744073709551615",
    "1,234",
    "1\u{202f}234,50",
    "<not counted>",
    "<not supported>",
    "CPU1",
    "S1-D0-C2",
    "S0-D0-L3-ID8",
    "a b-12",
    "msec",
    "page-faults",
    "page-faults:u",
    "cpu-clock",
    "duration_time",
    "smt_on",
    "amd_iommu/mem_trans_total/",
    "mem_trans_total [amd_iommu_1]",
    "cpu_core/event=0x45,umask=1/",
    "  (33.33%)",
    "  ( +-  1.00% )",
    ",1000000000,100.00,,\n",
    ",0,100,00,,\n",
    "\n{\"counter-value\" : \"5\", \"event\" : \"faults\", \"event-runtime\" : 9, \"pcnt-running\" : 50",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let word = |byte: &u8| match byte.checked_sub(128) {
        Some(number) => WORDS[usize::from(number) % WORDS.len()].to_owned(),
        None => char::from(*byte).to_string(),
    };
    let _ = replay(bytes.iter().map(word).collect());
});

fn replay(text: String) -> Result<()> {
    let mut replay =
        metric_eval::opener(metric_eval::builtin()).read("fuzz".into(), Cursor::new(text))?;
    let selection = replay.select(builtin(), &[])?;
    let aggr_mode = AggrMode::natural(replay.plan());
    let mut evaluator = Evaluator::new(&selection, &replay.header().host, aggr_mode);
    let mut end_ns = 0;
    while let Some(sample) = replay.next_sample()? {
        assert!(end_ns <= sample.start_ns && sample.start_ns <= sample.end_ns);
        assert_eq!(sample.readings.len(), sample.plan.groups.len());
        end_ns = sample.end_ns;
        evaluator.add(sample);
        for (.., row) in evaluator.rows().iter() {
            assert!(row.value.is_err() || row.value.is_ok_and(f64::is_finite));
            assert!((0.0..=1.0).contains(&row.coverage));
        }
    }
    Ok(())
}
