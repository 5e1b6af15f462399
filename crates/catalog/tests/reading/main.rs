//! The reader as the job calls it.

mod inputs;
mod limits;
mod order;
mod support;
mod text;
mod values;
