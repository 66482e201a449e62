//! What lets each query be written once for both databases.
//!
//! Queries are written for PostgreSQL. Many rows travel as one JSON text in either direction,
//! which makes a batch of any size one prepared statement and one round trip.

use std::fmt::Write;

use serde::Serialize;

use crate::config::Database;
use crate::domain::id::{AccountId, TokenId};

/// SQLite's words for the same things. It locks the whole file, so it needs no row locks.
const IN_SQLITE: [(&str, &str); 7] = [
    ("jsonb_array_elements(CAST($1 AS jsonb))", "jsonb_each($1)"),
    ("= ANY(ARRAY(", "IN (SELECT * FROM ("),
    ("json_build_array", "json_array"),
    (" FOR UPDATE SKIP LOCKED", ""),
    (" FOR UPDATE", ""),
    ("BEGIN", "BEGIN IMMEDIATE"),
    ("extract(epoch FROM clock_timestamp())", "unixepoch('subsec')"),
];

/// The elements of the JSON list in `$1`, as a table with the column `value`.
const GIVEN: &str = "jsonb_array_elements(CAST($1 AS jsonb)) AS given";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Int(i64),
    Text(&'a str),
    Blob(&'a [u8]),
}

#[derive(Clone, Copy)]
pub enum Column {
    Int(&'static str),
    Text(&'static str),
}

/// How rows are written to a table.
pub struct Insert {
    pub table: &'static str,
    pub columns: &'static [Column],
    pub conflict: Conflict,
}

pub enum Conflict {
    Fail,
    Ignore,
    /// The row with the same first column is replaced.
    Replace,
    /// What follows `ON CONFLICT`.
    Clause(&'static str),
}

impl Dialect {
    pub fn of(location: &Database) -> Self {
        match location {
            Database::Sqlite(_) => Self::Sqlite,
            Database::Postgres(_) => Self::Postgres,
        }
    }

    pub fn translate(self, sql: &str) -> String {
        let replace =
            |sql: String, (from, to): &(&str, &str)| if sql.contains(from) { sql.replace(from, to) } else { sql };
        match self {
            Self::Postgres => sql.to_owned(),
            Self::Sqlite => IN_SQLITE.iter().fold(sql.to_owned(), replace),
        }
    }
}

/// A query for the given columns of each of `GIVEN`'s rows.
pub fn given(columns: &[Column]) -> String {
    let value = |(index, column): (usize, &Column)| match column {
        Column::Int(name) => format!("CAST(value->>{index} AS BIGINT) AS {name}"),
        Column::Text(name) => format!("value->>{index} AS {name}"),
    };
    format!("SELECT {} FROM {GIVEN}", columns.iter().enumerate().map(value).collect::<Vec<_>>().join(", "))
}

/// The condition that `column` is one of `values`, and its argument.
pub fn among(column: Column, values: impl Iterator<Item = impl Serialize>) -> serde_json::Result<(String, String)> {
    let (Column::Int(name) | Column::Text(name)) = column;
    Ok((format!("{name} IN ({})", given(&[column])), rows(values.map(|value| (value,)))?))
}

/// The argument behind `given`. Each row is a tuple.
pub fn rows(rows: impl Iterator<Item = impl Serialize>) -> serde_json::Result<String> {
    serde_json::to_string(&rows.collect::<Vec<_>>())
}

impl Insert {
    pub fn sql(&self) -> String {
        let names: Vec<_> = self.columns.iter().map(|(Column::Int(name) | Column::Text(name))| *name).collect();
        // Without a WHERE, SQLite would take ON for the start of a join.
        let mut sql = format!("INSERT INTO {} ({}) {} WHERE true", self.table, names.join(", "), given(self.columns));
        let _ = match (&self.conflict, names.split_first()) {
            (Conflict::Ignore, _) => write!(sql, " ON CONFLICT DO NOTHING"),
            (Conflict::Clause(clause), _) => write!(sql, " ON CONFLICT {clause}"),
            (Conflict::Replace, Some((key, others))) => {
                let updates: Vec<_> = others.iter().map(|name| format!("{name} = excluded.{name}")).collect();
                write!(sql, " ON CONFLICT ({key}) DO UPDATE SET {}", updates.join(", "))
            }
            _ => Ok(()),
        };
        sql
    }
}

impl From<i64> for Arg<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<AccountId> for Arg<'_> {
    fn from(id: AccountId) -> Self {
        Self::Int(id.0)
    }
}

impl From<TokenId> for Arg<'_> {
    fn from(id: TokenId) -> Self {
        Self::Int(id.0)
    }
}

impl<'a> From<&'a str> for Arg<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Arg<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}
