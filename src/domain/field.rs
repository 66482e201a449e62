//! Names of fields: `limit`, `options.depth`, `queries[].limit`.

use std::fmt::{self, Display};
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    written: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Name(String),
    /// Each element of a list.
    Each,
}

impl Field {
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn as_str(&self) -> &str {
        &self.written
    }

    /// For `urls[]`, the list `urls`.
    pub fn list(&self) -> Option<Self> {
        self.written.strip_suffix("[]")?.parse().ok()
    }
}

/// As deep as JSON may nest. A search recurses once for each step, so more could overflow the stack.
const MAX_STEPS: usize = 128;

impl FromStr for Field {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        for part in written.split('.') {
            let name = part.trim_end_matches("[]");
            let top_level_list = steps.is_empty() && !part.is_empty();
            if name.contains(|c: char| c.is_control() || "[]".contains(c)) || (name.is_empty() && !top_level_list) {
                return Err(format!(
                    "`{written}` is not a field; write it like limit, options.depth or queries[].limit"
                ));
            }
            if !name.is_empty() {
                steps.push(Step::Name(name.to_owned()));
            }
            steps.extend(part.matches("[]").map(|_| Step::Each));
            if steps.len() > MAX_STEPS {
                return Err(format!("a field's name may have at most {MAX_STEPS} levels"));
            }
        }
        Ok(Self { written: written.to_owned(), steps })
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.written)
    }
}
