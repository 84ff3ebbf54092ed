//! An entry's event, and its encoding.

use std::borrow::Cow;
use std::fmt::Write;

use super::entry::Entry;
use super::key::Key;
use crate::source::Span;
use crate::{Code, Diagnostic, EventDef, Models, perf_names};

/// Keys, and the format field that each one sets.
const TERMS: [(Key, &str); 13] = [
    (Key::UMask, "umask"),
    (Key::AnyThread, "any"),
    (Key::PortMask, "ch_mask"),
    (Key::CounterMask, "cmask"),
    (Key::EdgeDetect, "edge"),
    (Key::FCMask, "fc_mask"),
    (Key::Invert, "inv"),
    (Key::NodeType, "type"),
    (Key::RdWrMask, "rdwrmask"),
    (Key::EnAllCores, "enallcores"),
    (Key::EnAllSlices, "enallslices"),
    (Key::SliceId, "sliceid"),
    (Key::ThreadMask, "threadmask"),
];

pub(super) fn read(entry: &Entry, models: Models) -> Result<Option<(EventDef, Span)>, Diagnostic> {
    let Some(field) = entry.filled(Key::EventName) else { return Ok(None) };
    let name = field.text().to_ascii_lowercase();
    let unit = entry.text(Key::Unit);
    let pmu = pmu_of_unit(unit.as_deref());
    let is_named = [Key::LegacyConfigCode, Key::LegacyCacheCode]
        .into_iter()
        .any(|key| entry.field(key).is_some());
    // With no code at all, perf would count event 0.
    let encoding = if is_named || matches!(&*pmu, "software" | "tool") {
        None
    } else {
        encoding(entry, &pmu)?
    };
    let event = EventDef {
        path: [&*pmu, "::", &name].concat().into(),
        name: name.into(),
        description: entry.text(Key::BriefDescription).unwrap_or_default().into_owned().into(),
        models,
        encoding: encoding.map(Into::into),
        sysfs_encoding: None,
        cost: false,
        role: None,
    };
    Ok(Some((event, field.inner_span())))
}

/// The PMU that a `Unit` stands for.
pub(crate) fn pmu_of_unit(unit: Option<&str>) -> Cow<'_, str> {
    let Some(unit) = unit else { return "cpu".into() };
    let name = match unit {
        "L3PMC" => "amd_l3",
        "DFPMC" => "amd_df",
        "UMCPMC" => "amd_umc",
        "CBO" => "uncore_cbox",
        "SBO" => "uncore_sbox",
        "QPI LL" => "uncore_qpi",
        "UPI LL" => "uncore_upi",
        "iMPH-U" => "uncore_arb",
        "CPU-M-CF" => "cpum_cf",
        "CPU-M-SF" => "cpum_sf",
        "PAI-CRYPTO" => "pai_crypto",
        "PAI-EXT" => "pai_ext",
        "cpu" | "software" | "tool" => unit,
        _ if ["cpu_", "amd_", "arm_", "ali_", "hisi_", "imx"]
            .iter()
            .any(|it| unit.starts_with(it)) =>
        {
            unit
        }
        _ => return ["uncore_", &unit.to_ascii_lowercase()].concat().into(),
    };
    name.into()
}

fn encoding(entry: &Entry, pmu: &str) -> Result<Option<String>, Diagnostic> {
    let value = |key| number(entry, key);
    let selector = match (value(Key::ConfigCode)?, value(Key::EventidCode)?, value(Key::EventCode)?)
    {
        (Some(config), ..) => ("config", config),
        (_, Some(id), _) => ("eventid", id),
        (.., None) if value(Key::UMask)?.is_none() => return Ok(None),
        (.., code) => ("event", code.unwrap_or(0) | value(Key::ExtSel)?.unwrap_or(0) << 8),
    };
    let add = |text: &mut String, sign: &str, (term, value): (&str, u64)| {
        text.extend([sign, term, "=0x"]);
        let _ = write!(text, "{value:x}");
    };
    let mut text = String::with_capacity(64) + pmu;
    add(&mut text, "/", selector);
    for (key, term) in TERMS {
        if let Some(value @ 1..) = value(key)? {
            add(&mut text, ",", (term, value));
        }
    }
    if let Some(filter) = entry.text(Key::Filter) {
        text.extend([",", &filter]);
    }
    if let (Some(index @ 1..), Some(value)) = (value(Key::MSRIndex)?, value(Key::MSRValue)?) {
        let term = match index {
            0x3f6 => "ldlat",
            0x3f7 => "frontend",
            _ => "offcore_rsp",
        };
        add(&mut text, ",", (term, value));
    }
    Ok(Some(text + "/"))
}

/// The number under a key, or the first of a list.
fn number(entry: &Entry, key: Key) -> Result<Option<u64>, Diagnostic> {
    let Some(field) = entry.filled(key) else { return Ok(None) };
    let text = field.text();
    let first = || perf_names::term_value(text.split(',').next()?.trim());
    perf_names::term_value(&text).or_else(first).map(Some).ok_or_else(|| {
        Diagnostic::new(Code::BadValue, format!("`{}` must be a whole number", key.as_str()))
            .at(&field.span(), "")
            .help("write it in decimal, or in hexadecimal after `0x`")
    })
}
