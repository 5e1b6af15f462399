//! The file format: protobuf messages, and the checks that make them safe to use. Nothing here needs Burn, so the
//! fuzzer can build it alone.

mod census;
mod dtype;
mod model;
pub mod proto;
mod scopes;
mod storage;
mod stored;

pub use dtype::DType;
pub(crate) use model::MAX_NESTING;
pub use model::Model;
pub use stored::Stored;
