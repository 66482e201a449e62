//! Every page in `docs/guides` is followed as a reader would follow it, so a new guide needs no new test.
//!
//! Each guide starts in an empty folder, and its code blocks are taken in order:
//!
//! - A `yaml` block with `upstreams:` and `routes:` at the start of lines is a whole configuration. It becomes
//!   `metergate.yaml`, and must pass `metergate check` with no warning. Other `yaml` blocks are fragments, and are skipped.
//! - A `json`, `jsonl` or `csv` block is saved as a file, if the paragraph before it ends with "as `NAME`:".
//! - In a `sh` block, each line that begins with `metergate ` is run by `sh` and must succeed. A final `\` continues a
//!   line. `serve` and `demo` never end, so only their arguments are checked. Other lines, such as `curl`, are skipped.
//!   Show a command that cannot be run, such as one with a made-up id, in the text or in a `console` block.
//!
//! Where a configuration has `${NAME}` or `${NAME:?}`, the variable gets a value from `sample_value`. No gateway runs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_metergate");

#[test]
fn every_guides_configurations_load_and_its_commands_succeed() {
    let guides = pages_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/guides"));
    assert!(!guides.is_empty());
    at_once(guides.len(), |n| Reader::of(&guides[n]).follow());
}

/// The Markdown files in a folder and below it.
pub fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { pages_in(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

struct Reader<'a> {
    guide: &'a Path,
    folder: TempDir,
    variables: BTreeMap<String, String>,
    commands_run: usize,
}

impl<'a> Reader<'a> {
    fn of(guide: &'a Path) -> Self {
        Self { guide, folder: TempDir::new().unwrap(), variables: BTreeMap::new(), commands_run: 0 }
    }

    fn follow(mut self) {
        let page = fs::read_to_string(self.guide).unwrap();
        let parts: Vec<_> = page.split("```").collect();
        for [text, block] in parts.as_chunks().0 {
            let (language, code) = block.split_once('\n').unwrap();
            match language {
                "yaml" if is_whole_configuration(code) => self.configure(code),
                "json" | "jsonl" | "csv" => file_named_by(text).into_iter().for_each(|name| self.save(name, code)),
                "sh" => self.run_script(code),
                _ => {}
            }
        }
        assert!(self.commands_run > 0, "{} shows nothing that can be tested", self.guide.display());
    }

    fn save(&self, name: &str, content: &str) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn configure(&mut self, yaml: &str) {
        self.save("metergate.yaml", yaml);
        self.variables.extend(required_variables(yaml).map(|name| (name.to_owned(), sample_value(name))));
        let Ran { stdout, stderr, .. } = self.run("metergate check");
        assert!(
            !stdout.contains("warning:") && !stderr.contains("warning:"),
            "{}: {stdout}{stderr}",
            self.guide.display()
        );
    }

    fn run_script(&mut self, script: &str) {
        for line in script.replace("\\\n", " ").lines().map(str::trim) {
            let Some(arguments) = line.strip_prefix("metergate ") else { continue };
            if arguments.split(' ').any(|word| matches!(word, "serve" | "demo")) {
                let command = line.split(['#', '&', '>', '|']).next().unwrap();
                self.run(&format!("{command} --help"));
            } else {
                self.run(line);
            }
        }
    }

    fn run(&mut self, line: &str) -> Ran {
        let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(&self.folder).env_clear().env("PATH", path).envs(&self.variables);
        let ran = Ran::of(&mut shell);
        assert!(ran.succeeded, "{}: {line}\n{}{}", self.guide.display(), ran.stdout, ran.stderr);
        self.commands_run += 1;
        ran
    }
}

fn is_whole_configuration(yaml: &str) -> bool {
    ["upstreams:", "routes:"].iter().all(|key| yaml.lines().any(|line| line.starts_with(key)))
}

fn file_named_by(text: &str) -> Option<&str> {
    let (before, name) = text.trim_end().strip_suffix("`:")?.rsplit_once('`')?;
    (before.split_whitespace().last() == Some("as")).then_some(name)
}

/// The variables that have no fallback.
fn required_variables(yaml: &str) -> impl Iterator<Item = &str> {
    let references = yaml.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    references.filter(|reference| !reference.contains(":-")).filter_map(|reference| reference.split(':').next())
}

fn sample_value(variable: &str) -> String {
    match variable {
        "DATABASE_URL" => "sqlite://metergate.db".into(),
        "REDIS_URL" => format!("redis://127.0.0.1:{}", free_port()),
        _ if variable.ends_with("_URL") => format!("http://127.0.0.1:{}", free_port()),
        _ if variable.ends_with("WEBHOOK_SECRET") => format!("whsec_{}", "c2FtcGxl".repeat(4)),
        _ => "a-sample-value-of-some-length".into(),
    }
}
