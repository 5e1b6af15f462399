//! The footer's bytes. The decoder builds the schema by recursion, so its depth is checked here first.

use std::error::Error;

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

use super::source::Source;
use super::thrift::Thrift;
use crate::{Refusal, ensure_room};

/// A list takes two levels.
const MOST_LEVELS: usize = 64;
/// What the decoder may allocate for each byte of a footer.
const GROWTH: usize = 16;

pub(super) fn read(source: &Source) -> Result<Bytes, Box<dyn Error>> {
    let end = source.len().checked_sub(8).ok_or("it is too short")?;
    let length = match source.get_bytes(end, 8)?[..] {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u32::from_le_bytes([a, b, c, d]),
        _ => return Err("it has no footer".into()),
    };
    let start = end.checked_sub(length.into()).ok_or("its footer is longer than the file")?;
    ensure_room((length as usize).saturating_mul(GROWTH))?;
    let footer = source.get_bytes(start, length as usize)?;
    let levels = schema_levels(&mut Thrift(&footer)).ok_or("its footer cannot be decoded")?;
    if levels > MOST_LEVELS {
        return Err(Refusal::TooDeep { levels, limit: MOST_LEVELS }.into());
    }
    Ok(footer)
}

/// The depth of field 2 of `FileMetaData`: the schema in depth-first order, with `num_children` as field 5.
fn schema_levels(thrift: &mut Thrift) -> Option<usize> {
    let (mut deepest, mut id) = (0, 0);
    while let Some(kind) = thrift.field(&mut id)? {
        if id != 2 {
            thrift.skip(kind, 0)?;
            continue;
        }
        let (count, _) = thrift.list()?;
        // How many children each open group still has.
        let mut open = Vec::new();
        for _ in 0..count {
            let (mut children, mut id) = (0, 0);
            while let Some(kind) = thrift.field(&mut id)? {
                match id {
                    5 => children = u64::try_from(thrift.integer()?).ok().filter(|children| *children < count)?,
                    _ => thrift.skip(kind, 0)?,
                }
            }
            deepest = deepest.max(open.len());
            if let Some(left) = open.last_mut() {
                *left -= 1;
            }
            open.push(children);
            while open.pop_if(|left| *left == 0).is_some() {}
        }
    }
    Some(deepest)
}
