//! A tracepoint's `format` file, which says where its fields lie.

use std::str::FromStr;

/// The layout of one tracepoint's records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format {
    /// The number that opens the tracepoint, and marks its records.
    pub id: u16,
    fields: Vec<(String, Field)>,
}

/// An integer in a tracepoint's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    offset: usize,
    size: usize,
    signed: bool,
}

impl Format {
    /// The integer field of that name.
    pub fn field(&self, name: &str) -> Option<Field> {
        self.fields.iter().find(|(known, _)| known == name).map(|&(_, field)| field)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut id, mut fields) = (None, Vec::new());
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            let malformed = || format!("line {number} is malformed");
            if let Some(digits) = line.strip_prefix("ID:") {
                id = Some(digits.trim().parse().map_err(|_| malformed())?);
            } else if let Some(line) = line.strip_prefix("field:") {
                let (name, field) = field(line).ok_or_else(malformed)?;
                // An array keeps its brackets in its name, so it is never taken for an integer.
                if matches!(field.size, 1 | 2 | 4 | 8) {
                    fields.push((name.to_owned(), field));
                }
            }
        }
        Ok(Self { id: id.ok_or("it has no ID")?, fields })
    }
}

/// Reads `int order; offset:8; size:4; signed:1;`.
fn field(line: &str) -> Option<(&str, Field)> {
    let mut parts = line.split(';').map(str::trim);
    let name = parts.next()?.split_whitespace().next_back()?;
    let mut number = |key| parts.next()?.strip_prefix(key)?.parse::<usize>().ok();
    let (offset, size, signed) = (number("offset:")?, number("size:")?, number("signed:")? != 0);
    Some((name, Field { offset, size, signed }))
}

impl Field {
    /// The value, unless the record is too short or the value is negative.
    pub fn read(self, record: &[u8]) -> Option<u64> {
        let bytes = record.get(self.offset..)?.get(..self.size)?;
        let value = match *bytes {
            [a] => a.into(),
            [a, b] => u16::from_ne_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
            _ => u64::from_ne_bytes(bytes.try_into().ok()?),
        };
        let negative = self.signed && value >> (8 * self.size - 1) != 0;
        (!negative).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "name: example\nID: 629\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:char tag[2];\toffset:2;\tsize:2;\tsigned:0;
\tfield:int order;\toffset:4;\tsize:4;\tsigned:1;
\tfield:unsigned long nr_reclaimed;\toffset:8;\tsize:8;\tsigned:0;

print fmt: \"order=%d\", REC->order\n";

    #[test]
    fn fields_are_read_where_the_file_says() {
        let format: Format = TEXT.parse().unwrap();
        let record = [0x75, 2, b'h', b'i', 9, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0];
        let read = |name| format.field(name).and_then(|field| field.read(&record));
        assert_eq!(format.id, 629);
        assert_eq!(
            ["common_type", "order", "nr_reclaimed", "tag", "absent"].map(read),
            [Some(629), Some(9), Some(0x1_0000_0001), None, None]
        );
    }

    #[test]
    fn a_short_record_or_a_negative_value_is_no_count() {
        let order = TEXT.parse::<Format>().unwrap().field("order").unwrap();
        assert_eq!([order.read(&[0; 7]), order.read(&[0xff; 8])], [None, None]);
    }

    #[test]
    fn damage_is_named() {
        let error = |text: &str| text.parse::<Format>().unwrap_err();
        assert_eq!(error(""), "it has no ID");
        assert_eq!(error(&TEXT.replace("629", "70000")), "line 2 is malformed");
        assert_eq!(error(&TEXT.replace("offset:4", "offset:x")), "line 7 is malformed");
    }
}
