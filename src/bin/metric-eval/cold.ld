/* The kernel maps code 64 KiB at a time, so a run that touches a little of everything holds all of
   it in memory. This gathers what a plain run never calls. A pattern that matches nothing, or too
   much, costs only memory. */
SECTIONS {
    .text.cold : {
        /* Other subcommands */
        *(.text.*metric_eval*compare* .text.*metric_eval*doctor* .text.*metric_eval*report*
          .text.*metric_eval*serve* .text.*metric_eval*survey* .text.*metric_eval*top*
          .text.*metric_eval4list*)
        *(.text.*ratatui* .text.*crossterm* .text.*kasuari* .text.*unicode_*)
        *(.text.*hyper* .text.*tokio* .text.*http* .text.*mio*)
        *(.text.*clap_complete* .text.*clap_mangen* .text.*roff* .text.*clap_builder*output*)
        /* Replay and --metrics-file */
        *(.text.*metric_eval*replay* .text.*metric_eval*definitions* .text.*serde* .text.*encoding_rs*)
        *(.text.*metrics_dsl*compile* .text.*metrics_dsl*syntax* .text.*metrics_dsl*perf_*
          .text.*metrics_dsl*diagnostic* .text.*metrics_dsl*graph* .text.*metrics_codegen*
          .text.*pest* .text.*annotate_snippets*)
        /* Backtraces */
        *(.text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.*backtrace* .text.*miniz*)
    }
} INSERT AFTER .text;
