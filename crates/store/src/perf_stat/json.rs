//! A line of `perf stat -j`.

use serde_json::{Map, Value};

use super::line::{ALWAYS_RUNNING, AggrId, CUT_OFF, Count, CountLine, OutputLine, Time, fixed};

const COUNT_KEY: &str = "\"counter-value\"";

pub(super) fn holds_count(line: &str) -> bool {
    line.contains(COUNT_KEY)
}

pub(super) fn parse(line: &str) -> Result<OutputLine, String> {
    let Some(key) = line.find(COUNT_KEY) else {
        return Ok(if line.contains("\"metric") {
            OutputLine::Remark
        } else {
            OutputLine::Foreign
        });
    };
    // The workload may have left its own text, without a newline, before it.
    let object = mend_decimal_commas(&line[line[..key].rfind('{').unwrap_or(0)..]);
    let object: Map<String, Value> = serde_json::from_str(&object)
        .map_err(|_| format!("{CUT_OFF}: perf's -j prints one whole object on each line"))?;
    let text = |key: &str| match object.get(key)? {
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    let needed = |key: &str| text(key).ok_or_else(|| format!("this count has no \"{key}\""));
    let number = |key: &str, decimals| {
        let text = needed(key)?;
        fixed(&text, decimals).ok_or_else(|| format!("\"{key}\" is `{text}`, which is no number"))
    };
    if object.contains_key("iommu") || object.contains_key("device") {
        return Err("this is metric-eval's own output; replay what `--record` writes".to_owned());
    }
    let places = ["socket", "node", "core", "die", "cache", "cluster", "thread"];
    let place = text("cpu").map(|cpu| format!("CPU{cpu}")).or(places.into_iter().find_map(text));
    let (value, unit) = (needed("counter-value")?, text("unit").unwrap_or_default());
    Ok(OutputLine::Count(CountLine {
        time: match object.contains_key("interval") {
            true => Time::Until(number("interval", 9)?),
            false => Time::Whole,
        },
        place: match place {
            Some(place) => AggrId::parse(&place).ok_or(format!("`{place}` is no CPU or thread"))?,
            None => AggrId::Everywhere,
        },
        counters: number("counters", 0).or_else(|_| number("aggregate-number", 0)).ok(),
        event: needed("event")?,
        cgroup: text("cgroup").filter(|path| !path.is_empty()),
        count: Count::parse(&value, &unit).ok_or_else(|| format!("`{value}` is not a count"))?,
        runtime_ns: Some(number("event-runtime", 0)?),
        running: number("pcnt-running", 2)?.min(ALWAYS_RUNNING),
        repeated: object.contains_key("variance"),
    }))
}

/// In some locales perf writes `100,00`, which is not JSON. Between members it puts a space.
fn mend_decimal_commas(object: &str) -> String {
    let mut bytes = object.as_bytes().to_vec();
    let mut quoted = false;
    for at in 1..bytes.len().saturating_sub(1) {
        match bytes[at] {
            b'"' => quoted = !quoted,
            b',' if !quoted && bytes[at - 1].is_ascii_digit() && bytes[at + 1].is_ascii_digit() => {
                bytes[at] = b'.';
            }
            _ => {}
        }
    }
    String::from_utf8_lossy(&bytes).into()
}
