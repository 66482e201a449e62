//! CSV as spreadsheets save it. Each row becomes the JSON that an account has in the other formats.

use csv::{ReaderBuilder, StringRecord};
use serde_json::{Map, Value, json};

use crate::manage::csv::unescaped;

const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];
/// Each with its field in a token. `name`, `limits` and `created_at` alone are the account's.
const TOKEN_COLUMNS: [(&str, &str); 10] = [
    ("secret", "secret"),
    ("sha256", "sha256"),
    ("routes", "routes"),
    ("ips", "ips"),
    ("expires", "expires"),
    ("expires_at", "expires"),
    ("revoked", "revoked"),
    ("token_name", "name"),
    ("token_limits", "limits"),
    ("token_created_at", "created_at"),
];

pub struct Sheet<'a> {
    text: &'a str,
    delimiter: u8,
    columns: Vec<String>,
}

pub struct Row {
    /// Where it begins in the text, perhaps before some line breaks.
    pub offset: usize,
    cells: StringRecord,
}

impl<'a> Sheet<'a> {
    /// The delimiter is the one that gives the header a `name` column. An error comes with the header's offset.
    pub fn open(text: &'a str) -> Result<Self, (usize, String)> {
        let with_name = |delimiter| {
            let header = rows(text, delimiter).next()?;
            let columns: Vec<_> = header.cells().map(column_name).collect();
            columns.iter().any(|column| column == "name").then_some((Self { text, delimiter, columns }, header.offset))
        };
        // The row is not quoted: without a header, it may hold a secret.
        let no_header = || (0, "expected JSON, or CSV with a header row that has a `name` column".to_owned());
        let (sheet, offset) = DELIMITERS.into_iter().find_map(with_name).ok_or_else(no_header)?;
        let mut seen = foldhash::HashSet::default();
        match sheet.columns.iter().find(|column| !column.is_empty() && !seen.insert(*column)) {
            Some(column) => Err((offset, format!("the header has `{column}` twice"))),
            None => Ok(sheet),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row> {
        rows(self.text, self.delimiter).skip(1)
    }

    /// An empty cell is a field that is left out.
    pub fn account(&self, row: &Row) -> Result<Value, String> {
        let (mut account, mut token) = (Map::new(), Map::new());
        for (index, cell) in row.cells().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let Some(column) = self.columns.get(index).filter(|column| !column.is_empty()) else {
                let delimiter = char::from(self.delimiter);
                return Err(format!(
                    "column {} has no header; a cell that holds {delimiter:?} needs quotes",
                    index + 1
                ));
            };
            let (holder, field) = token_field(column).map_or((&mut account, &**column), |field| (&mut token, field));
            holder.insert(field.to_owned(), value(field, cell).map_err(|problem| format!("`{column}`: {problem}"))?);
        }
        // A spreadsheet fills a column of check boxes, also in the rows of accounts that have no token.
        if token.values().any(|value| *value != false) {
            if account.contains_key("tokens") {
                return Err("`tokens`: cannot stand beside a token's own columns".to_owned());
            }
            account.insert("tokens".to_owned(), json!([token]));
        }
        Ok(account.into())
    }

    /// A column of the account's in which a further row says something else than the first.
    pub fn conflict(&self, first: &Row, further: &Row) -> Option<&str> {
        let firsts = first.cells().chain(std::iter::repeat(""));
        let differs = |(column, (cell, first)): &(&String, (&str, &str))| {
            !cell.is_empty() && cell != first && token_field(column).is_none()
        };
        self.columns.iter().zip(further.cells().zip(firsts)).find(differs).map(|(column, _)| column.as_str())
    }
}

impl Row {
    fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| {
            // Quotes after a space, as in `acme, "pro"`, are no quotes to the parser.
            let quoted = cell.strip_prefix(' ').and_then(|cell| cell.trim().strip_prefix('"')?.strip_suffix('"'));
            unescaped(quoted.unwrap_or(cell).trim())
        })
    }
}

/// Without the empty ones, or the line in which Excel names the delimiter.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // With these settings, text in memory cannot fail to be read.
    let records = reader.into_records().map_while(Result::ok);
    records
        .map(|cells| Row { offset: cells.position().map_or(0, |at| at.byte() as usize), cells })
        .filter(|row| row.cells().any(|cell| !cell.is_empty()))
        .skip_while(|row| row.cells().next().is_some_and(|cell| cell.starts_with("sep=")))
}

fn column_name(header: &str) -> String {
    header.to_lowercase().replace([' ', '-'], "_").replace("sha_256", "sha256")
}

fn token_field(column: &str) -> Option<&'static str> {
    TOKEN_COLUMNS.into_iter().find_map(|(name, field)| (name == column).then_some(field))
}

fn value(field: &str, cell: &str) -> Result<Value, &'static str> {
    match field {
        "extended" | "suspended" | "revoked" => match &*cell.to_lowercase() {
            "true" | "yes" | "1" => Ok(true.into()),
            "false" | "no" | "0" => Ok(false.into()),
            _ => Err("must be true or false, yes or no, or 1 or 0"),
        },
        "routes" | "ips" if !cell.starts_with('[') => {
            Ok(cell.split([',', ';', ' ', '\r', '\n']).filter(|item| !item.is_empty()).collect())
        }
        "routes" | "ips" | "limits" | "expiring" | "tokens" => serde_json::from_str(cell).map_err(|_| "must be JSON"),
        _ => Ok(cell.into()),
    }
}
