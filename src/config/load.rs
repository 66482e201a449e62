//! From bytes to a `Config`, or to an error that gives the file and the line.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_saphyr::path_map::PathMap;
use serde_saphyr::{Error as YamlError, MessageFormatter, PropertySyntax, UserMessageFormatter};

use super::file::File;
use super::mistake::Mistake;
use super::{Config, lint};
use crate::domain::spelling;

/// Ten thousand routes take under 2 MiB.
const LARGEST_FILE: u64 = 16 << 20;

/// Reads `FILE:LINE: what is wrong`. It never quotes the file, which may hold passwords.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

/// A configuration's text, and where it came from.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    bytes: Vec<u8>,
    variables: HashMap<String, String>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        match read {
            Ok(length) if length as u64 <= LARGEST_FILE => Ok(Self::new(path, bytes)),
            Ok(_) => Err(ConfigError(format!("{} is larger than {} MiB", path.display(), LARGEST_FILE >> 20))),
            Err(error) => Err(ConfigError(format!("cannot read {}: {error}", path.display()))),
        }
    }

    /// Text that stands in for a file at `path`.
    pub fn new(path: &Path, bytes: impl Into<Vec<u8>>) -> Self {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self { path: path.to_owned(), bytes: bytes.into(), variables: variables.collect() }
    }

    /// Sets what `${name}` expands to, whatever the environment says.
    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn parse(&self) -> Result<Config, ConfigError> {
        self.compile().map(|(config, _)| config)
    }

    /// Also lists what is legal but surely a mistake.
    pub fn check(&self) -> Result<(Config, Vec<String>), ConfigError> {
        let (config, lines) = self.compile()?;
        let mut warnings = self.unset_variables();
        warnings.extend(lint::warnings(&config).iter().map(|warning| self.locate(warning, &lines)));
        Ok((config, warnings))
    }

    fn compile(&self) -> Result<(Config, PathMap), ConfigError> {
        let (file, lines) =
            self.deserialize(PropertySyntax::DockerCompose).map_err(|error| ConfigError(self.explain(&error)))?;
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let config = Config::compile(&file, folder).map_err(|mistake| ConfigError(self.locate(&mistake, &lines)))?;
        Ok((config, lines))
    }

    fn deserialize(&self, syntax: PropertySyntax) -> Result<(File, PathMap), YamlError> {
        let options = serde_saphyr::options! {
            property_syntax: syntax,
            with_snippet: false,
            // So that a job's state or an error's code can be `no` or `on`.
            strict_booleans: true,
            // So that `free:` is an empty section.
            null_as_string: true,
            budget: serde_saphyr::budget! { max_nodes: 2_000_000, max_events: 4_000_000, enforce_alias_anchor_ratio: false },
        };
        let options = options.with_properties(self.variables.clone());
        serde_saphyr::with_deserializer_from_reader_with_options(&self.bytes[..], options, |yaml| {
            yaml.deserialize_with_path_map::<File>()
        })
    }

    /// Found by a stricter syntax, in which they are errors. A name is not shown: it may be the end of a password.
    fn unset_variables(&self) -> Vec<String> {
        let (mut source, mut warnings) = (self.clone(), Vec::new());
        while let Err(error) = source.deserialize(PropertySyntax::BracedOrBare)
            && let YamlError::UnresolvedProperty { name, .. } = error.original_error()
            && source.variables.insert(name.clone(), String::new()).is_none()
        {
            let advice = "write ${NAME:-} if that is meant, or $$ for a dollar sign";
            warnings.push(self.at(line_of(&error), &format!("a variable here is not set, so it is empty; {advice}")));
        }
        warnings
    }

    fn explain(&self, error: &YamlError) -> String {
        let (line, text) = (line_of(error), String::from_utf8_lossy(&self.bytes));
        // Pasted from a web page, it looks like a space and is none to YAML.
        let unseen = text.lines().zip(1..).any(|(text, number)| Some(number) == line && text.contains('\u{a0}'));
        let hint = if unseen { " (this line has a no-break space)" } else { "" };
        self.at(line, &format!("{}{hint}", cause(error)))
    }

    fn locate(&self, Mistake { place, message }: &Mistake, lines: &PathMap) -> String {
        self.at(place.line(lines), &format!("{place}: {message}"))
    }

    fn at(&self, line: Option<u64>, message: &str) -> String {
        let line = line.filter(|line| *line > 0).map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {message}", self.path.display())
    }
}

fn line_of(error: &YamlError) -> Option<u64> {
    error.locations().map(|found| found.defined_location.line())
}

/// The parser's error in an operator's words, without any text that could be a password.
fn cause(error: &YamlError) -> String {
    let is_name = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c));
    match error.original_error() {
        YamlError::SerdeUnknownField { field, expected, .. } if is_name(field) => {
            spelling::unknown("key", field, expected.iter().copied())
        }
        YamlError::SerdeUnknownField { .. } => {
            "unknown key; put a space after a key's `:`, and quotes around a value that holds a comma".to_owned()
        }
        YamlError::SerdeUnknownVariant { variant, expected, .. } => {
            spelling::unknown("name", variant, expected.iter().copied())
        }
        YamlError::Unexpected { expected: "mapping start", .. } => {
            "expected a mapping here: `key: value` lines, or {} for none".to_owned()
        }
        YamlError::InvalidPropertyName { .. } => {
            "a variable is written ${NAME} or ${NAME:-fallback}, and a dollar sign $$".to_owned()
        }
        YamlError::UnknownAnchor { .. } => "no anchor has this name; quote a value that begins with *".to_owned(),
        // The bytes are in memory, so only decoding them can fail.
        YamlError::IOError { .. } => "the file is not UTF-8 or UTF-16; save it as UTF-8".to_owned(),
        other => match UserMessageFormatter.format_message(other) {
            message if message.contains("while parsing a flow") => {
                format!("{message}; inside {{ }} and [ ], quote a value that holds braces or brackets")
            }
            message => message.into_owned(),
        },
    }
}
