//! Keeps a damaged file from ending the process that decodes it.
//!
//! Other crates' decoders may panic, allocate whatever a file declares, or recurse as deep as it nests. [`decode`]
//! catches the first, and [`parquet`] checks a file for the other two on its way to the decoder.
//!
//! This crate serves the `lcembed` command and promises no stable API.

pub mod parquet;

use std::cell::Cell;
use std::error::Error;
use std::io;
use std::panic::{self, AssertUnwindSafe};

/// Smaller allocations are assumed to succeed.
const SMALL: usize = 16 << 20;

/// Why a file is refused, although it may be valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "it needs at least {} MiB of memory at once, which is refused; allow more, or split it",
        bytes.div_ceil(1 << 20)
    )]
    OutOfMemory { bytes: usize },
    #[error("its columns are nested {levels} levels deep, and the limit is {limit}; flatten them")]
    TooDeep { levels: usize, limit: usize },
}

/// Fails unless the process may still reserve `bytes`. They are not touched, so the question is cheap.
pub fn ensure_room(bytes: usize) -> Result<(), Refusal> {
    let mut probe = Vec::<u8>::new();
    let fits = bytes < SMALL || probe.try_reserve_exact(bytes).is_ok();
    // The compiler may assume that an unused allocation succeeds.
    std::hint::black_box(probe);
    if fits { Ok(()) } else { Err(Refusal::OutOfMemory { bytes }) }
}

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is within [`decode`]. A program's panic hook can ask, and keep such a panic off the terminal.
pub fn is_decoding() -> bool {
    DECODING.get()
}

/// Runs another crate's decoder, and turns its panic into an error.
pub fn decode<T, E: Into<Box<dyn Error>>>(decoder: impl FnOnce() -> Result<T, E>) -> Result<T, Box<dyn Error>> {
    let outer = DECODING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decoder));
    DECODING.set(outer);
    match outcome {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err("its contents contradict each other".into()),
    }
}

/// `error` or the first of its causes that is an `E`. This finds our own error inside a decoder's.
pub fn cause<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    match (error.downcast_ref::<E>(), error.downcast_ref::<io::Error>()) {
        (Some(found), _) => Some(found),
        (None, Some(error)) => cause(error.get_ref()?),
        (None, None) => cause(error.source()?),
    }
}
