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
        let warnings = lint::warnings(&config).iter().map(|warning| self.locate(warning, &lines)).collect();
        Ok((config, warnings))
    }

    fn compile(&self) -> Result<(Config, PathMap), ConfigError> {
        let options = serde_saphyr::options! {
            property_syntax: PropertySyntax::DockerCompose,
            with_snippet: false,
            // So that a job's state or an error's code can be `no` or `on`.
            strict_booleans: true,
            budget: serde_saphyr::budget! { max_nodes: 2_000_000, max_events: 4_000_000, enforce_alias_anchor_ratio: false },
        };
        let options = options.with_properties(self.variables.clone());
        let (file, lines) =
            serde_saphyr::with_deserializer_from_reader_with_options(&self.bytes[..], options, |yaml| {
                yaml.deserialize_with_path_map::<File>()
            })
            .map_err(|error| ConfigError(self.explain(&error)))?;
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let config = Config::compile(&file, folder).map_err(|mistake| ConfigError(self.locate(&mistake, &lines)))?;
        Ok((config, lines))
    }

    fn explain(&self, error: &YamlError) -> String {
        let cause = match error.original_error() {
            YamlError::SerdeUnknownField { field, expected, .. } => {
                spelling::unknown("key", field, expected.iter().copied())
            }
            YamlError::SerdeUnknownVariant { variant, expected, .. } => {
                spelling::unknown("name", variant, expected.iter().copied())
            }
            other => UserMessageFormatter.format_message(other).into_owned(),
        };
        self.at(error.locations().map(|found| found.defined_location.line()), &cause)
    }

    fn locate(&self, Mistake { place, message }: &Mistake, lines: &PathMap) -> String {
        self.at(place.line(lines), &format!("{place}: {message}"))
    }

    fn at(&self, line: Option<u64>, message: &str) -> String {
        let line = line.filter(|line| *line > 0).map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {message}", self.path.display())
    }
}
