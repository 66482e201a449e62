//! Reads JSON without rebuilding it: every value is a slice of the original text.
//!
//! `scan` and `strings` know the grammar. `outline` checks a text with them once, and notes where its long values end.
//! `document` finds fields, and steps over those values without reading them again.

mod document;
mod mend;
mod name;
mod outline;
mod scan;
mod strings;
mod value;

pub use self::document::{Document, Member};
pub use self::mend::mend;
pub use self::name::Names;
pub use self::outline::{Error, Outline};
pub use self::value::{BOM, begins_like_a_document, equals, is_empty, is_number, is_object, span, string, trim};
