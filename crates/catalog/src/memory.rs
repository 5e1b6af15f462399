//! A failed allocation aborts the process, so sizes that come from an input are tested first.

use lcembed_guard::Refusal;

use crate::error::Parsed;

pub(crate) fn ensure_room(bytes: usize) -> Parsed<()> {
    Ok(lcembed_guard::ensure_room(bytes)?)
}

/// Makes room for `more` items at the end of `items`.
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Parsed<()> {
    let bytes = items.len().saturating_add(more).saturating_mul(size_of::<T>());
    items.try_reserve(more).map_err(|_| Refusal::OutOfMemory { bytes })?;
    Ok(())
}
