//! Devices, threads, and Burn tensors handed to tuned kernels.

mod device;
mod mapping;
pub mod profile;
pub mod slices;
mod threads;

pub use device::{Backend, Device, DeviceError};
pub use mapping::map_file;
pub use threads::{ThreadCount, Threads, ThreadsError, current_split, with_split};
