//! The parts of a `multipart/form-data` body.

use memchr::memmem;

/// The name and the content of each part. Its first line of dashes is taken for the boundary.
pub fn parts(body: &[u8]) -> impl Iterator<Item = (&str, &[u8])> {
    let boundary = body.split(|byte| *byte == b'\n').find(|line| line.starts_with(b"--")).map(<[u8]>::trim_ascii_end);
    boundary.into_iter().flat_map(move |boundary| {
        let mut start = 0;
        memmem::find_iter(body, boundary)
            .filter_map(move |end| part(&body[std::mem::replace(&mut start, end + boundary.len())..end]))
    })
}

fn part(text: &[u8]) -> Option<(&str, &[u8])> {
    // The first line is the rest of the boundary's.
    let mut lines = text.split_inclusive(|byte| *byte == b'\n');
    let (mut head_length, mut name) = (lines.next()?.len(), None);
    for line in lines {
        head_length += line.len();
        if line.trim_ascii().is_empty() {
            return Some((name?, text[head_length..].trim_ascii_end()));
        }
        name = name.or_else(|| name_in(line));
    }
    None
}

fn name_in(header: &[u8]) -> Option<&str> {
    let (header, value) = header.utf8_chunks().next()?.valid().split_once(':')?;
    let mut parameters = value.split(';').filter_map(|parameter| parameter.trim().split_once('='));
    let (_, name) = parameters.find(|(key, _)| key.eq_ignore_ascii_case("name"))?;
    header.eq_ignore_ascii_case("content-disposition").then(|| name.trim_matches('"'))
}
