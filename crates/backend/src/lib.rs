//! Devices, threads, and Burn tensors handed to tuned kernels.

mod adapters;
mod device;
pub mod gpu;
mod mapping;
mod precision;
mod product;
pub mod profile;
pub mod slices;
mod threads;

pub use adapters::{Adapter, AdapterKind, Job, adapters};
pub use device::{Backend, Bodies, Device, DeviceError};
pub use mapping::map_file;
pub use precision::{Arithmetic, Precision};
pub use product::{matmul, matmul_of_any_rank};
pub use threads::{ThreadCount, Threads, ThreadsError, current_split, with_split};
