//! A temporary file for what would not fit in memory, and sorting by way of one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::{mem, vec};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use tempfile::SpooledTempFile;

/// A few thousand accounts need no disk.
const KEPT_IN_MEMORY: usize = 2 << 20;
/// The bytes that are sorted at once, and then written as one run.
const RUN_BYTES: usize = 4 << 20;
/// Merging holds one block of each run.
const RECORDS_IN_A_BLOCK: usize = 32;

pub struct Spool(SpooledTempFile);

/// Where a value is in its spool.
#[derive(Clone, Copy)]
pub struct Block {
    offset: u64,
    length: usize,
}

/// Takes any number of values, and gives them back in the order of their keys. Equal keys keep their order.
pub struct Sorter<T> {
    spool: Spool,
    runs: Vec<Vec<Block>>,
    unsorted: Vec<(String, Box<RawValue>)>,
    unsorted_bytes: usize,
    values: PhantomData<T>,
}

/// What is left of a sorted run.
struct Run<T> {
    records: vec::IntoIter<(String, T)>,
    blocks: vec::IntoIter<Block>,
}

impl Spool {
    pub fn new() -> Self {
        Self(SpooledTempFile::new(KEPT_IN_MEMORY))
    }

    pub fn write(&mut self, value: &impl Serialize) -> io::Result<Block> {
        let (json, offset) = (serde_json::to_vec(value)?, self.0.seek(SeekFrom::End(0))?);
        self.0.write_all(&json).map_err(|error| {
            io::Error::other(format!("cannot write a temporary file in {}: {error}", std::env::temp_dir().display()))
        })?;
        Ok(Block { offset, length: json.len() })
    }

    pub fn read<T: DeserializeOwned>(&mut self, block: Block) -> io::Result<T> {
        let mut json = vec![0; block.length];
        self.0.seek(SeekFrom::Start(block.offset))?;
        self.0.read_exact(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}

impl<T: Serialize + DeserializeOwned> Sorter<T> {
    pub fn new() -> Self {
        Self { spool: Spool::new(), runs: Vec::new(), unsorted: Vec::new(), unsorted_bytes: 0, values: PhantomData }
    }

    pub fn push(&mut self, key: String, value: &T) -> io::Result<()> {
        let value = to_raw_value(value)?;
        self.unsorted_bytes += key.len() + value.get().len();
        self.unsorted.push((key, value));
        if self.unsorted_bytes >= RUN_BYTES { self.write_run() } else { Ok(()) }
    }

    pub fn for_each(mut self, mut take: impl FnMut(String, T) -> io::Result<()>) -> io::Result<()> {
        self.write_run()?;
        let run = |blocks: Vec<_>| Run { records: vec::IntoIter::default(), blocks: blocks.into_iter() };
        let (mut runs, mut heads) = (Vec::from_iter(self.runs.into_iter().map(run)), BinaryHeap::new());
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next_key(&mut self.spool)?.map(|key| Reverse((key, index))));
        }
        while let Some(Reverse((key, index))) = heads.pop() {
            if let Some((_, value)) = runs[index].records.next() {
                take(key, value)?;
            }
            heads.extend(runs[index].next_key(&mut self.spool)?.map(|key| Reverse((key, index))));
        }
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.unsorted.sort_by(|(a, _), (b, _)| a.cmp(b));
        let blocks = self.unsorted.chunks(RECORDS_IN_A_BLOCK).map(|records| self.spool.write(&records));
        self.runs.push(blocks.collect::<io::Result<_>>()?);
        self.unsorted.clear();
        self.unsorted_bytes = 0;
        Ok(())
    }
}

impl<T: DeserializeOwned> Run<T> {
    /// Takes the key out of the next record, whose value stays.
    fn next_key(&mut self, spool: &mut Spool) -> io::Result<Option<String>> {
        if self.records.as_slice().is_empty()
            && let Some(block) = self.blocks.next()
        {
            self.records = spool.read::<Vec<_>>(block)?.into_iter();
        }
        Ok(self.records.as_mut_slice().first_mut().map(|(key, _)| mem::take(key)))
    }
}
