//! Runs the script in this process, on the few Redis commands that it uses.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use mlua::{BString, Function, Lua, LuaOptions, LuaString, StdLib, Table, Value, Variadic};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::call::{Call, ROSTER, SCRIPT};
use crate::domain::counter::Counter;
use crate::domain::time::Millis;

type Name = [u8; Counter::SIZE];

pub struct Embedded {
    lua: Lua,
    script: Function,
    cells: Cells,
}

/// The hash that the script works on. Clones share it.
#[derive(Clone, Default)]
pub struct Cells(Arc<Mutex<Hash>>);

#[derive(Default)]
struct Hash {
    roster: Vec<u8>,
    cells: IndexMap<Name, Cell, RandomState>,
    /// Set, if changes are being saved, to the names of those that are not yet.
    unsaved: Option<Vec<Name>>,
    now: Millis,
}

#[derive(Default)]
struct Cell {
    /// Inline if it is a rate counter's.
    value: SmallVec<[u8; 48]>,
    unsaved: bool,
}

impl Embedded {
    pub fn new(cells: Cells) -> mlua::Result<Self> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH, LuaOptions::default())?;
        let hash = cells.clone();
        let call = lua.create_function(move |lua, (command, args): (BString, Variadic<BString>)| {
            hash.0.lock().command(lua, &command, args.get(1..).unwrap_or_default())
        })?;
        let globals = lua.globals();
        globals.set("redis", lua.create_table_from([("call", call)])?)?;
        globals.set(
            "struct",
            lua.create_table_from([("pack", lua.create_function(pack)?), ("unpack", lua.create_function(unpack)?)])?,
        )?;
        globals.set("KEYS", [""])?;
        let script = lua.load(SCRIPT).set_name("script.lua").into_function()?;
        Ok(Self { lua, script, cells })
    }

    pub fn run(&mut self, call: &Call, now: Millis) -> mlua::Result<Vec<u8>> {
        self.cells.0.lock().now = now;
        let args = [&call.input[..], ROSTER].into_iter().chain(call.cells.iter().map(Name::as_slice));
        let args: Vec<_> = args.map(|arg| self.lua.create_string(arg)).collect::<Result<_, _>>()?;
        self.lua.globals().raw_set("ARGV", args)?;
        Ok(self.script.call::<LuaString>(())?.as_bytes().to_vec())
    }
}

impl Cells {
    /// Starts from saved cells, and keeps track of changes for `take_unsaved`.
    pub fn restore(saved: Vec<(Vec<u8>, Vec<u8>)>) -> Self {
        let cells = saved
            .into_iter()
            .filter_map(|(name, value)| Some((name.try_into().ok()?, Cell { value: value.into(), unsaved: false })));
        Self(Arc::new(Mutex::new(Hash { cells: cells.collect(), unsaved: Some(Vec::new()), ..Hash::default() })))
    }

    /// What has changed since the last time. A cell that is gone has an empty value.
    pub fn take_unsaved(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut hash = self.0.lock();
        let mut names = hash.unsaved.as_mut().map(std::mem::take).unwrap_or_default();
        names.sort_unstable();
        names.dedup();
        let mut value = |name: &Name| {
            let cell = hash.cells.get_mut(name)?;
            cell.unsaved = false;
            Some(cell.value.to_vec())
        };
        names.iter().map(|name| (name.to_vec(), value(name).unwrap_or_default())).collect()
    }

    /// Has `take_unsaved` return these again, after they could not be saved.
    pub fn put_back(&self, changes: &[(Vec<u8>, Vec<u8>)]) {
        if let Some(unsaved) = &mut self.0.lock().unsaved {
            unsaved.extend(changes.iter().filter_map(|(name, _)| Name::try_from(&name[..]).ok()));
        }
    }
}

impl Hash {
    /// `args` are those after the key.
    fn command(&mut self, lua: &Lua, command: &[u8], args: &[BString]) -> mlua::Result<Option<Table>> {
        match command {
            b"TIME" => return lua.create_sequence_from([self.now / 1000, self.now % 1000 * 1000]).map(Some),
            b"HMGET" => {
                let found = |field: &BString| match self.get(field) {
                    Some(value) => lua.create_string(value).map(Value::String),
                    None => Ok(Value::Boolean(false)),
                };
                return lua.create_sequence_from(args.iter().map(found).collect::<Result<Vec<_>, _>>()?).map(Some);
            }
            b"HSCAN" => return self.scan(lua, args).map(Some),
            b"HSET" => args.as_chunks().0.iter().for_each(|[field, value]| self.set(field, value)),
            b"HDEL" => args.iter().for_each(|field| self.remove(field)),
            b"PEXPIRE" => {}
            _ => return Err(mlua::Error::runtime("the script uses a command that this host lacks")),
        }
        Ok(None)
    }

    fn get(&self, field: &[u8]) -> Option<&[u8]> {
        match Name::try_from(field) {
            Ok(name) => self.cells.get(&name).map(|cell| &cell.value[..]),
            Err(_) => Some(&self.roster),
        }
    }

    fn set(&mut self, field: &[u8], value: &[u8]) {
        let Ok(name) = Name::try_from(field) else {
            return value.clone_into(&mut self.roster);
        };
        let cell = self.cells.entry(name).or_default();
        cell.value = value.into();
        if let Some(unsaved) = self.unsaved.as_mut().filter(|_| !cell.unsaved) {
            cell.unsaved = true;
            unsaved.push(name);
        }
    }

    fn remove(&mut self, field: &[u8]) {
        if let Ok(name) = Name::try_from(field) {
            self.cells.swap_remove(&name);
            self.unsaved.iter_mut().for_each(|unsaved| unsaved.push(name));
        }
    }

    fn scan(&self, lua: &Lua, args: &[BString]) -> mlua::Result<Table> {
        let number =
            |index: usize| args.get(index).and_then(|text| str::from_utf8(text).ok()?.parse().ok()).unwrap_or(0);
        let (cursor, count): (usize, usize) = (number(0), number(2));
        let page = self.cells.get_range(cursor..self.cells.len().min(cursor + count)).unwrap_or_default();
        let fields =
            page.iter().flat_map(|(name, cell)| [&name[..], &cell.value]).map(|bytes| lua.create_string(bytes));
        let fields = lua.create_sequence_from(fields.collect::<Result<Vec<_>, _>>()?)?;
        let next = if cursor + count < self.cells.len() { cursor + count } else { 0 };
        lua.create_sequence_from([Value::Number(next as f64), Value::Table(fields)])
    }
}

/// Redis's `struct.pack`, for formats of little-endian doubles.
fn pack(lua: &Lua, (_format, numbers): (BString, Variadic<f64>)) -> mlua::Result<LuaString> {
    let packed: SmallVec<[_; 8]> = numbers.iter().map(|number| number.to_le_bytes()).collect();
    lua.create_string(packed.as_flattened())
}

/// Redis's `struct.unpack`, likewise, less the position that it returns last.
fn unpack(_: &Lua, (format, packed, start): (BString, BString, Option<usize>)) -> mlua::Result<Variadic<f64>> {
    let count = format.len().saturating_sub(1);
    let wanted = packed.get(start.unwrap_or(1).saturating_sub(1)..).unwrap_or_default();
    Ok(wanted.as_chunks().0.iter().take(count).map(|bytes| f64::from_le_bytes(*bytes)).collect())
}
