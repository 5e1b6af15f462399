//! Quick hashes of text from an input.

use std::hash::BuildHasher;

/// Each level of splitting needs a hash of its own.
pub(crate) fn hasher(level: u64) -> ahash::RandomState {
    ahash::RandomState::with_seeds(level, 1, 2, 3)
}

/// For a table of ids or keys. Its seed is the standard library's, as ahash's own source of seeds panics without `/dev`.
pub(crate) fn random_hasher() -> ahash::RandomState {
    hasher(std::hash::RandomState::new().hash_one(0))
}
