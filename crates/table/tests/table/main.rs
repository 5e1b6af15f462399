//! The table crate alone, on made-up embeddings.

mod checksums;
mod folders;
mod forms;
mod recipes;
mod released;
mod support;
