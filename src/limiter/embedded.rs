//! Runs the script in this process, on the few Redis commands that it uses.

use mlua::{BString, Function, Lua, LuaOptions, LuaString, MultiValue, StdLib, Table, Value, Variadic};
use smallvec::SmallVec;

use super::call::{Call, ROSTER, SCRIPT};
use super::local_hash::LocalHash;
use crate::domain::time::Millis;

thread_local! {
    /// One for each thread, since an interpreter that can change threads takes a lock for every value.
    static INTERPRETER: mlua::Result<(Lua, Function)> = interpreter();
}

/// What stands in for Redis during one call.
struct Server {
    hash: LocalHash,
    now: Millis,
}

pub fn run(call: &Call, hash: &LocalHash, now: Millis) -> mlua::Result<Vec<u8>> {
    INTERPRETER.with(|interpreter| {
        let (lua, script) = interpreter.as_ref().map_err(Clone::clone)?;
        lua.set_app_data(Server { hash: hash.clone(), now });
        let args = [&call.input[..], ROSTER].into_iter().chain(call.fields.iter().map(|name| &name[..]));
        lua.globals().raw_set("ARGV", strings(lua, args.map(Some))?)?;
        Ok(script.call::<BString>(())?.into())
    })
}

fn interpreter() -> mlua::Result<(Lua, Function)> {
    let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH, LuaOptions::default())?;
    let (globals, pack, unpack) = (lua.globals(), lua.create_function(pack)?, lua.create_function(unpack)?);
    globals.set("redis", lua.create_table_from([("call", lua.create_function(command)?)])?)?;
    globals.set("struct", lua.create_table_from([("pack", pack), ("unpack", unpack)])?)?;
    globals.set("KEYS", [""])?;
    let script = lua.load(SCRIPT).set_name("script.lua").into_function()?;
    Ok((lua, script))
}

/// Redis's `redis.call`.
fn command(lua: &Lua, (name, _key, args): (BString, Value, Variadic<LuaString>)) -> mlua::Result<Option<Table>> {
    let server = lua.app_data_ref::<Server>().ok_or_else(|| mlua::Error::runtime("no call is under way"))?;
    let (mut hash, now) = (server.hash.lock(), server.now);
    match &name[..] {
        b"TIME" => return lua.create_sequence_from([now / 1000, now % 1000 * 1000]).map(Some),
        b"HMGET" => {
            // All look-ups come first, so that their cache misses overlap.
            let fields: Vec<_> = args.iter().map(LuaString::as_bytes).collect();
            let values: Vec<_> = fields.iter().map(|field| hash.get(field)).collect();
            return strings(lua, values.into_iter()).map(Some);
        }
        b"HSCAN" => {
            let number = |index: usize| args.get(index).and_then(|text| text.to_str().ok()?.parse().ok()).unwrap_or(0);
            let (page, next) = hash.scan(number(0), number(2));
            let page = strings(lua, page.into_iter().map(Some))?;
            return lua.create_sequence_from([Value::Number(next as f64), Value::Table(page)]).map(Some);
        }
        b"HSET" => args.as_chunks().0.iter().for_each(|[field, value]| hash.set(&field.as_bytes(), &value.as_bytes())),
        b"HDEL" => args.iter().for_each(|field| hash.remove(&field.as_bytes())),
        b"PEXPIRE" => {}
        _ => return Err(mlua::Error::runtime("the script uses a command that this host lacks")),
    }
    Ok(None)
}

/// A list as Redis hands it to a script, with `false` for what is missing.
fn strings<'a>(lua: &Lua, items: impl Iterator<Item = Option<&'a [u8]>>) -> mlua::Result<Table> {
    let list = lua.create_table_with_capacity(items.size_hint().0, 0)?;
    for (index, item) in items.enumerate() {
        match item {
            Some(bytes) => list.raw_seti(index + 1, lua.create_string(bytes)?)?,
            None => list.raw_seti(index + 1, false)?,
        }
    }
    Ok(list)
}

/// Redis's `struct.pack`, for formats of little-endian doubles.
fn pack(lua: &Lua, (_format, numbers): (Value, MultiValue)) -> mlua::Result<LuaString> {
    let double = |number: &Value| number.as_number().or_else(|| Some(number.as_integer()? as f64));
    let packed: Option<SmallVec<[_; 8]>> = numbers.iter().map(|number| Some(double(number)?.to_le_bytes())).collect();
    lua.create_string(packed.ok_or_else(|| mlua::Error::runtime("only numbers can be packed"))?.as_flattened())
}

/// Redis's `struct.unpack`, likewise, less the position that it returns last.
fn unpack(_: &Lua, (format, packed, start): (BString, BString, Option<usize>)) -> mlua::Result<Variadic<f64>> {
    let count = format.len().saturating_sub(1);
    let wanted = packed.get(start.unwrap_or(1).saturating_sub(1)..).unwrap_or_default();
    Ok(wanted.as_chunks().0.iter().take(count).map(|bytes| f64::from_le_bytes(*bytes)).collect())
}
