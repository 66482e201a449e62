//! Text as people type or paste it into a search.

use unicode_normalization::char::decompose_compatible;

/// More than a pasted log line or header has ids. Each costs a few look-ups.
const MOST_TERMS: usize = 40;
/// What surrounds an id in a sentence, a header or JSON.
const WRAPPING: [char; 23] = [
    '"', '\'', '`', '“', '”', '„', '‘', '’', '«', '»', '<', '>', '(', ')', '[', ']', '{', '}', '.', ',', ';', '!', '?',
];

/// The text in lower case and without accents, so that `emile` and `ÉMILE` both find `Émile`.
pub fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let mut push = |letter: char| match letter {
        '\u{300}'..='\u{36f}' => {}
        // Unicode does not take these apart.
        'ß' => folded.push_str("ss"),
        'æ' => folded.push_str("ae"),
        'œ' => folded.push_str("oe"),
        'ø' => folded.push('o'),
        'ł' => folded.push('l'),
        'đ' | 'ð' => folded.push('d'),
        'ħ' => folded.push('h'),
        'ı' => folded.push('i'),
        'ς' => folded.push('σ'),
        '’' => folded.push('\''),
        _ => folded.push(letter),
    };
    for character in text.chars() {
        if character.is_ascii() {
            push(character.to_ascii_lowercase());
        } else {
            decompose_compatible(character, |part| part.to_lowercase().for_each(&mut push));
        }
    }
    folded
}

/// Without the spaces, quotes and punctuation around it.
pub fn unwrapped(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || WRAPPING.contains(&c) || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// What might be an id or a secret in the text: all of it, then its words, then their parts.
pub fn terms(text: &str) -> Vec<&str> {
    let words = text.split_whitespace();
    let values = words.clone().filter_map(|word| Some(word.split_once([':', '='])?.1));
    let parts = text.split(|c: char| !(c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | '@' | '+')));
    let mut terms = Vec::new();
    for term in
        [text.trim()].into_iter().chain(words).chain(values).chain(parts).flat_map(|term| [term, unwrapped(term)])
    {
        let is_usable = !term.is_empty() && !term.contains(char::is_control);
        if is_usable && terms.len() < MOST_TERMS && !terms.contains(&term) {
            terms.push(term);
        }
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_accents_are_folded_away() {
        let pairs = [
            ("Émile", "emile"),
            ("E\u{301}MILE", "emile"),
            ("Straße", "strasse"),
            ("ŁÓDŹ", "lodz"),
            ("İzmir", "izmir"),
        ];
        for (text, folded) in pairs.into_iter().chain([("ΟΔΌΣ", "οδοσ"), ("οδός", "οδοσ"), ("東京", "東京")])
        {
            assert_eq!(fold(text), folded);
        }
    }

    #[test]
    fn an_id_is_found_however_it_is_pasted() {
        for text in ["id_1", "X-Request-Id: id_1", "“id_1”", "It was id_1.", r#"{"id":"id_1"}"#, "/a?key=id_1&b"] {
            assert!(terms(text).contains(&"id_1"), "{text}");
        }
        assert!(terms("X-Api-Key:a/b+c==").contains(&"a/b+c=="));
    }
}
