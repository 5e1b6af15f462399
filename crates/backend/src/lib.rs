//! Devices, threads, and Burn tensors handed to tuned kernels.

mod adapters;
mod device;
pub mod gpu;
mod mapping;
mod operations;
mod precision;
pub mod profile;
pub mod slices;
mod threads;

pub use adapters::{Adapter, AdapterKind, Job, adapters};
pub use device::{Backend, Bodies, Device, DeviceError};
pub use mapping::map_file;
pub use operations::{matmul, matmul_of_any_rank, wave};
pub use precision::{Arithmetic, Precision};
pub use threads::{ThreadCount, Threads, ThreadsError, current_split, with_split};
