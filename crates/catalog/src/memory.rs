//! A failed allocation aborts the process, so a size that an input decides is tried first.

use crate::error::{Fault, Parsed};

/// Less than this is taken for granted.
const SMALL: usize = 16 << 20;

/// Whether the process may still reserve `bytes`. They are not touched, so the question is cheap.
pub(crate) fn has_room(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let fits = bytes < SMALL || probe.try_reserve_exact(bytes).is_ok();
    // The compiler may assume that an unused allocation succeeds.
    std::hint::black_box(probe);
    fits
}

pub(crate) fn ensure_room(bytes: usize) -> Parsed<()> {
    if has_room(bytes) { Ok(()) } else { Err(Fault::out_of_memory(bytes)) }
}

/// Makes room for `more` items at the end of `items`.
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Parsed<()> {
    let bytes = items.len().saturating_add(more).saturating_mul(size_of::<T>());
    items.try_reserve(more).map_err(|_| Fault::out_of_memory(bytes))?;
    Ok(())
}
