//! Decodes escaped text, and maps offsets in the result back to the source.

/// An encoding that can interrupt a secret at any byte, so that its forms can't be enumerated.
#[derive(Clone, Copy)]
pub enum Encoding {
    /// The string escapes of JSON and of most programming languages.
    Backslash,
    /// URL percent-encoding.
    Percent,
    /// The line breaks that `base64`, PEM and MIME insert.
    LineWrap,
}

/// The shortest line that a common base64 encoder wraps.
const MIN_WRAP_WIDTH: usize = 60;

pub struct Decoded {
    pub bytes: Vec<u8>,
    /// The decoded offset and the source offset at the end of each escape sequence, ascending.
    offsets: Vec<(usize, usize)>,
}

impl Decoded {
    pub fn get_source_offset(&self, offset: usize) -> usize {
        let count = self.offsets.partition_point(|&(decoded, _)| decoded <= offset);
        self.offsets[..count].last().map_or(offset, |&(decoded, source)| source + (offset - decoded))
    }
}

impl Encoding {
    pub const ALL: [Self; 3] = [Self::Backslash, Self::Percent, Self::LineWrap];

    /// Returns None if `source` has no escape sequence. An invalid sequence is copied unchanged.
    pub fn decode(self, source: &[u8]) -> Option<Decoded> {
        let marker = match self {
            Self::Backslash => b'\\',
            Self::Percent => b'%',
            Self::LineWrap => b'\n',
        };
        let mut decoded = Decoded { bytes: Vec::new(), offsets: Vec::new() };
        let mut copied = 0;
        for index in memchr::memchr_iter(marker, source) {
            if index < copied {
                continue;
            }
            let Some((start, end, replacement)) = self.parse_escape(source, index) else { continue };
            decoded.bytes.extend_from_slice(&source[copied..start.max(copied)]);
            match replacement {
                Replacement::Byte(byte) => decoded.bytes.push(byte),
                Replacement::Char(c) => decoded.bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
                Replacement::Nothing => {}
            }
            decoded.offsets.push((decoded.bytes.len(), end));
            copied = end;
        }
        if decoded.offsets.is_empty() {
            return None;
        }
        decoded.bytes.extend_from_slice(&source[copied..]);
        Some(decoded)
    }

    /// Returns the start, the end and the value of the escape sequence whose marker is at `index`.
    fn parse_escape(self, source: &[u8], index: usize) -> Option<(usize, usize, Replacement)> {
        let rest = &source[index + 1..];
        match self {
            Self::Backslash => parse_backslash_escape(rest).map(|(length, value)| (index, index + 1 + length, value)),
            Self::Percent => Some((index, index + 3, Replacement::Byte(parse_hex(rest.get(..2)?)? as u8))),
            Self::LineWrap => {
                let start = index - usize::from(source[..index].ends_with(b"\r"));
                let line_end = &source[start.checked_sub(MIN_WRAP_WIDTH)?..start];
                let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
                let indentation = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
                let is_wrapped = line_end.iter().rev().all(is_base64) && is_base64(rest.get(indentation)?);
                is_wrapped.then_some((start, index + 1 + indentation, Replacement::Nothing))
            }
        }
    }
}

enum Replacement {
    Byte(u8),
    Char(char),
    Nothing,
}

/// Parses the bytes after a backslash. Returns how many belong to the escape sequence, and its value.
fn parse_backslash_escape(rest: &[u8]) -> Option<(usize, Replacement)> {
    let byte = match *rest.first()? {
        b'u' => {
            let high = parse_hex(rest.get(1..5)?)?;
            let low = rest.get(5..11).and_then(|next| parse_hex(next.strip_prefix(b"\\u")?));
            let c = char::decode_utf16([high].into_iter().chain(low)).next()?.ok()?;
            return Some((c.len_utf16() * 6 - 1, Replacement::Char(c)));
        }
        b'x' => return Some((3, Replacement::Byte(parse_hex(rest.get(1..3)?)? as u8))),
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        byte if byte.is_ascii_punctuation() || byte == b' ' => byte,
        _ => return None,
    };
    Some((1, Replacement::Byte(byte)))
}

/// Parses at most four hexadecimal digits.
fn parse_hex(digits: &[u8]) -> Option<u16> {
    digits.iter().try_fold(0, |value: u16, &digit| Some(value << 4 | char::from(digit).to_digit(16)? as u16))
}
