//! The table crate alone, on made-up embeddings.

mod folders;
mod forms;
mod recipes;
mod released;
mod support;
