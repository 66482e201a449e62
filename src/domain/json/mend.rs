//! Makes JSON of what common writers emit in its place.

use super::strings;

/// Byte for byte: `NaN` and `Infinity` become empty strings, and what is not UTF-8 becomes a control character.
pub fn mend(sloppy: &[u8]) -> String {
    let mut mended = Vec::with_capacity(sloppy.len());
    for chunk in sloppy.utf8_chunks() {
        mended.extend_from_slice(chunk.valid().as_bytes());
        mended.extend(chunk.invalid().iter().map(|_| b'\x7f'));
    }
    let mut at = 0;
    while let Some(byte) = mended.get(at) {
        at = match byte {
            // After a string that is invalid there is nothing to gain.
            b'"' => strings::end(&mended, at + 1).unwrap_or(mended.len()),
            b'N' | b'I' | b'-' => at + blank_word(&mut mended[at..]).unwrap_or(1),
            _ => at + 1,
        };
    }
    String::from_utf8(mended).unwrap_or_default()
}

/// Returns the length of the word with which `text` began, if it was one that JSON lacks.
fn blank_word(text: &mut [u8]) -> Option<usize> {
    let length = ["NaN", "Infinity", "-Infinity"].iter().find(|word| text.starts_with(word.as_bytes()))?.len();
    text[..length].copy_from_slice(&br#"""       "#[..length]);
    Some(length)
}
