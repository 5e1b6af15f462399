//! What all of lcembed's crates share. It needs no Arrow, no Burn and no network, and promises no stable API.

pub mod atomic;
pub mod options;
pub mod text;
