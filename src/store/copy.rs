//! Copies a whole database into another of either kind, in level memory.
//!
//! The tables and columns are read from SQLite's own catalogue, so that a new one cannot be forgotten here.

use std::path::Path;

use serde::Deserialize;
use tokio::sync::mpsc;

use super::dialect::Dialect;
use super::driver::Connection;
use super::{Result, Session, Store, StoreError, migrations};

/// These are about running processes and browsers. A session that has ended since must not come back.
const NOT_COPIED: [&str; 3] = ["sessions", "replicas", "write_probe"];
/// Of JSON in one statement.
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct Table {
    name: String,
    /// Each one's name and SQLite type.
    columns: Vec<(String, String)>,
}

/// Rows of one table, as a JSON list.
struct Chunk<'a> {
    table: &'a Table,
    json: String,
    rows: u64,
}

impl Store {
    /// Copies all of `source` as it stands at one moment, in one transaction.
    /// `progress` gets the rows done and their total. Says false, and changes nothing, unless this one is empty.
    pub async fn fill_from(&self, source: &Self, mut progress: impl FnMut(u64, u64)) -> Result<bool> {
        let tables = tables().await?;
        let (mut from, mut to) = (source.session().await?, self.session().await?);
        from.begin_snapshot().await?;
        let mut total = 0;
        for table in &tables {
            total += from.value::<u64>("COUNT(*)", &table.name, &[]).await?;
        }

        to.begin().await?;
        // Whoever creates an account needs this row.
        to.run("UPDATE meta SET revision = revision", &[]).await?;
        if !to.is_empty().await? {
            return to.rollback().await.map(|()| false);
        }
        for table in tables.iter().rev() {
            to.run(&format!("DELETE FROM {}", table.name), &[]).await?;
        }
        let (sender, mut chunks) = mpsc::channel::<Chunk>(1);
        let write = async {
            let mut done = 0;
            while let Some(Chunk { table, json, rows }) = chunks.recv().await {
                to.run(&table.insert(to.dialect()), &[(&json).into()]).await?;
                done += rows;
                progress(done, total);
            }
            Ok(())
        };
        tokio::try_join!(read(from, &tables, sender), write)?;
        if !self.is_local() {
            to.run("SELECT setval('ledger_ids', MAX(id)) FROM ledger", &[]).await?;
        }
        to.commit().await.map(|()| true)
    }

    /// Makes a new SQLite file quick to fill, and whole with no file beside it. A crash meanwhile ruins it.
    pub async fn without_journal(&self) -> Result<()> {
        self.session().await?.run("PRAGMA journal_mode = OFF", &[]).await.map(drop)
    }
}

impl Session {
    /// A gateway that has only been started leaves rows too, but none that anyone would miss.
    pub async fn is_empty(&mut self) -> Result<bool> {
        let rows = "(SELECT 1 FROM accounts UNION ALL SELECT 1 FROM admin_keys LIMIT 1) AS any_row";
        Ok(self.value::<i64>("COUNT(*)", rows, &[]).await? == 0)
    }
}

/// Copies one of our SQLite databases, with what its log still holds, and changes nothing in it.
pub async fn duplicate(file: &Path, copy: &Path) -> Result<()> {
    let mut connection = Connection::open_read_only(file).await?;
    // An empty file is a valid database, and would be migrated into an empty one of ours.
    connection.execute("SELECT instance, revision FROM meta", &[]).await?;
    connection.execute("VACUUM INTO $1", &[(&*copy.to_string_lossy()).into()]).await?;
    connection.close().await
}

/// In the order of their creation, so that each comes after those that it refers to.
/// A database in use may have an operator's own tables too, so these come from a new one.
async fn tables() -> Result<Vec<Table>> {
    let catalogue = "SELECT json_group_array(json_array(t.name, json((
            SELECT json_group_array(json_array(c.name, c.type)) FROM pragma_table_info(t.name) AS c
        ))) ORDER BY t.rowid) FROM sqlite_schema AS t WHERE t.type = 'table'";
    let json: Option<String> = migrations::in_memory().await?.cell(catalogue, &[]).await?;
    let tables: Vec<Table> = serde_json::from_str(&json.unwrap_or_default())?;
    Ok(tables.into_iter().filter(|table| !NOT_COPIED.contains(&table.name.as_str())).collect())
}

async fn read<'a>(mut db: Session, tables: &'a [Table], chunks: mpsc::Sender<Chunk<'a>>) -> Result<()> {
    for table in tables {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        let send = async |lines: Vec<String>| {
            let chunk = Chunk { table, json: format!("[{}]", lines.join(",")), rows: lines.len() as u64 };
            chunks.send(chunk).await.map_err(|_| StoreError::down())
        };
        let take = async |line: String| {
            bytes += line.len();
            lines.push(line);
            if bytes >= CHUNK_BYTES {
                bytes = 0;
                send(std::mem::take(&mut lines)).await?;
            }
            Ok(())
        };
        db.stream(&table.select(db.dialect()), take).await?;
        send(lines).await?;
    }
    db.rollback().await
}

impl Table {
    fn select(&self, dialect: &Dialect) -> String {
        let values = self.list(|_, name, kind| if kind == "BLOB" { dialect.to_hex(name) } else { name.to_owned() });
        format!("SELECT CAST({}({values}) AS TEXT) FROM {}", dialect.json_array, self.name)
    }

    fn insert(&self, dialect: &Dialect) -> String {
        let names = self.list(|_, name, _| name.to_owned());
        let values = self.list(|index, _, kind| match (kind, format!("value->>{index}")) {
            ("BLOB", value) => dialect.to_blob(&value),
            ("TEXT", value) => value,
            (_, value) => format!("CAST({value} AS BIGINT)"),
        });
        format!("INSERT INTO {} ({names}) SELECT {values} FROM {} AS given", self.name, dialect.json_rows)
    }

    fn list(&self, item: impl Fn(usize, &str, &str) -> String) -> String {
        let items = self.columns.iter().enumerate().map(|(index, (name, kind))| item(index, name, kind));
        items.collect::<Vec<_>>().join(", ")
    }
}
