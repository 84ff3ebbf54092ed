//! A process's mappings, as `/proc/PID/maps` lists them.

use crate::probe::record::Mapping;

/// Reads the file. The error is the number of a line that is malformed.
pub fn parse(text: &[u8]) -> Result<Vec<Mapping>, usize> {
    let text = String::from_utf8_lossy(text);
    (1..)
        .zip(text.split_terminator('\n'))
        .map(|(number, line)| mapping(line).ok_or(number))
        .collect()
}

/// Reads `START-END PERMISSIONS OFFSET DEVICE INODE NAME`, where the name may hold spaces.
fn mapping(line: &str) -> Option<Mapping> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
    let accessible = fields.next()?.contains(['r', 'w', 'x']);
    let _inode = fields.nth(2)?;
    // The kernel escapes a newline here, but not in its records.
    let name = fields.next().unwrap_or_default().trim_start_matches(' ').replace("\\012", "\n");
    (!range.is_empty()).then(|| Mapping::new(range, accessible, &name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_kept_whole() {
        let text = b"1000-3000 r-xp 00000000 fe:00 12      /opt/my  app\\012\xff (deleted)\n\
                     3000-4000 ---p 00000000 00:00 0 \n\
                     ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0   [vsyscall]";
        let expected = [
            Mapping::new(0x1000..0x3000, true, "/opt/my  app\n\u{fffd} (deleted)"),
            Mapping::new(0x3000..0x4000, false, "[anon]"),
            Mapping::new(0xffff_ffff_ff60_0000..0xffff_ffff_ff60_1000, true, "[vsyscall]"),
        ];
        assert_eq!(parse(text).unwrap(), expected);
    }

    #[test]
    fn a_bad_line_is_numbered() {
        for line in ["2000-1000 rw-p 0 0:0 0", "1000-2000 rw-p", "x-y rw-p 0 0:0 0", ""] {
            assert_eq!(parse(format!("1-2 rw-p 0 0:0 0\n{line}\n").as_bytes()), Err(2), "{line}");
        }
    }
}
