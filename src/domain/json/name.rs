//! Compares the names in a field with those in JSON.

use std::str::Chars;

use super::strings;
use super::value::string;
use crate::domain::spelling::same_name;

#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    /// For what a backend wrote. Of repeated names the last counts, as most parsers have it.
    Exact,
    /// For what a client wrote, since the backend may be lenient.
    AnyCase,
}

impl Names {
    pub fn are_same(self, a: &str, b: &str) -> bool {
        if self == Self::Exact { a == b } else { same_name(a, b) }
    }

    /// Whether the string with which `text` begins is `name`. Nearly always its first byte shows that it is not.
    #[inline(always)]
    pub(super) fn begins(self, text: &str, name: &str) -> bool {
        let is_plain = |byte: &u8| byte.is_ascii() && *byte != b'\\';
        match (text.as_bytes().get(1), name.as_bytes().first()) {
            (Some(own), Some(wanted)) if is_plain(own) && is_plain(wanted) && !own.eq_ignore_ascii_case(wanted) => {
                false
            }
            _ => self.begins_by_letters(text, name),
        }
    }

    /// An object can have any number of names with escapes or accents, so few of them are decoded whole.
    fn begins_by_letters(self, text: &str, name: &str) -> bool {
        let mut letters = text[1..].chars();
        for wanted in name.chars() {
            let own = match letters.next() {
                Some('"') | None => return false,
                Some('\\') => unescape(&mut letters),
                own => own,
            };
            match own {
                Some(own) if own == wanted => {}
                Some(own) if self == Self::Exact || differ_in_any_case(own, wanted) => return false,
                Some(own) if own.is_ascii() && wanted.is_ascii() => {}
                None if wanted.is_ascii() => return false,
                _ => {
                    let whole = strings::end(text.as_bytes(), 1).ok().and_then(|end| string(&text[..end]));
                    return whole.is_some_and(|own| self.are_same(&own, name));
                }
            }
        }
        letters.next() == Some('"')
    }
}

/// What follows a backslash. `None` for half a surrogate pair.
fn unescape(letters: &mut Chars) -> Option<char> {
    Some(match letters.next()? {
        'u' => char::from_u32(letters.take(4).try_fold(0, |code, digit| Some(code << 4 | digit.to_digit(16)?))?)?,
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        itself => itself,
    })
}

/// Whether names that go on with these letters cannot be the same.
fn differ_in_any_case(a: char, b: char) -> bool {
    match a.max(b) {
        // The only letters outside ASCII whose other case begins inside it.
        'ß' | 'İ' | 'ı' | 'ſ' | 'ǰ' | 'ẖ'..='ẚ' | '\u{212a}' | 'ﬀ'..='ﬆ' => false,
        _ => a.min(b).is_ascii() && !a.eq_ignore_ascii_case(&b),
    }
}
