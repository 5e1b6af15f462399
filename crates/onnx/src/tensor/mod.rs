//! Tensors: their contents at run time, and what the planner knows of them.

mod buffers;
mod constant;
mod data;
pub mod strided;
mod value;

pub use buffers::{Buffer, Pool, unshared};
pub use constant::{Constant, lock};
pub use data::{Data, Placement, burn_shape, failure};
pub use value::{Origin, Value};
