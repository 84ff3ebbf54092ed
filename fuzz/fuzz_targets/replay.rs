//! A recording or the output of `perf stat`, through every scope, format and view.

#![no_main]

use std::io::Cursor;

use analyze::evaluate::Evaluator;
use metric_eval::builtin;
use model::Result;
use model::sample::Samples;
use model::scope::AggrMode;
use view::output::{Format, PerfLayout, PerfSyntax, Run};
use view::report::Report;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = replay(bytes);
});

fn replay(bytes: &[u8]) -> Result<()> {
    let open = || {
        metric_eval::opener(metric_eval::builtin()).read("fuzz".into(), Cursor::new(bytes.to_vec()))
    };
    let mut replay = open()?;
    let selection = replay.select(builtin(), &[])?;

    // The length picks the flags, so that any real file is a seed.
    let aggr_modes = [
        AggrMode::Socket,
        AggrMode::Node,
        AggrMode::Iommu,
        AggrMode::Instance,
        AggrMode::EachDevice,
    ];
    let aggr_mode = aggr_modes[bytes.len() % aggr_modes.len()].clone();
    let aggr_mode =
        replay.check(&aggr_mode).map_or(AggrMode::natural(replay.plan()), |()| aggr_mode);
    let perf = |syntax| {
        let (metric_only, names) = (bytes.len() % 7 < 3, Vec::new());
        Format::Perf(PerfLayout { syntax, metric_only, by_scope: true, names, to_file: false })
    };
    let formats = [
        Format::Json,
        perf(PerfSyntax::Json),
        perf(PerfSyntax::Separated(",".into())),
        Format::Table,
        Format::Csv(view::output::CsvColumn::DEFAULT.into()),
    ];
    let header = replay.header().clone();
    let run = Run { header: &header, aggr_mode: &aggr_mode, by_interval: true, appends: false };
    let mut printers = formats.map(|format| (format.printer(run), Vec::new()));
    let mut evaluator = Evaluator::new(&selection, &header.host, aggr_mode.clone());
    while let Some(sample) = replay.next_sample()? {
        evaluator.add(sample);
        let rows = evaluator.rows();
        for (.., row) in rows.iter() {
            assert!(row.value.is_err() || row.value.is_ok_and(f64::is_finite));
            assert!((0.0..=1.0).contains(&row.coverage));
        }
        printers.iter_mut().for_each(|(printer, out)| printer.print(&rows, out).unwrap());
        if bytes.len().is_multiple_of(2) {
            evaluator.clear();
        }
    }
    for line in printers[..2].iter().flat_map(|(_, out)| str::from_utf8(out).unwrap().lines()) {
        serde_json::from_str::<serde_json::Value>(line).expect(line);
    }
    Report::read(
        open()?,
        &selection,
        metric_eval::builtin(),
        metrics_dsl::finding::DEFAULT_MIN_RATE,
    )
    .map(|report| drop(report.into_html()))
}
