//! A GPU, and the one thread that queues its work and owns its graphs.
#![cfg_attr(not(feature = "gpu"), allow(dead_code))]

#[cfg(feature = "gpu")]
mod cube;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
#[cfg(feature = "gpu")]
mod foreign;
pub mod kernels;
mod queue;
#[cfg(feature = "gpu")]
mod shaders;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::tensor::Tensor;
#[cfg(feature = "gpu")]
pub(crate) use cube::kernels_for;
use kernels::Kernels;
use lcembed_common::options::spelled;
use queue::Driver;
pub use queue::{Body, Counts, Download, IDLE_LAUNCHES, MAX_GRAPHS, Queue, Serial};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Adapter, AdapterKind, Arithmetic};

/// The memory that recorded graphs may add. A discrete card may give them a quarter of its own, up to four times this.
const GRAPH_BYTES: u64 = 1 << 30;

/// Our float32 kernels, if `tensor` is plain float32 on a GPU.
#[cfg(not(feature = "gpu"))]
pub(crate) fn kernels_for(_tensor: &burn::backend::DispatchTensor) -> Option<&'static dyn Kernels> {
    None
}

static MUTES_DRIVERS: AtomicBool = AtomicBool::new(false);

/// From now on, standard error is closed to graphics drivers while they load. That affects the whole process, so it is
/// for a command to ask, and not for a library.
pub fn mute_drivers() {
    MUTES_DRIVERS.store(true, Ordering::Relaxed);
}

/// Why work on a GPU failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// Smaller work may succeed, after [`Queue::release`].
    #[error("the GPU is out of memory; free some, or use {}", spelled("‹device=cpu›"))]
    OutOfMemory,
    /// Any other failure, with the backend's own words.
    #[error("the GPU failed: {0}; use {cpu}", cpu = spelled("‹device=cpu›"))]
    Failed(String),
    /// Some of the work did not run, or ran wrongly, and the driver did not say so.
    #[error(
        "the GPU lost or spoilt work ({0}), as when the system stops it for holding up the display; run again, or use {cpu}",
        cpu = spelled("‹device=cpu›")
    )]
    Lost(String),
    /// Drivers do not survive a fork.
    #[error("the GPU was opened before this process was forked; spawn worker processes instead of forking them")]
    Forked,
}

/// An opened GPU. It stays open for the life of the process, as its driver does.
pub struct Gpu {
    adapter: Adapter,
    burn: burn::tensor::Device,
    /// A graph is ordered only against the stream that recorded it, and each thread has a stream of its own.
    worker: ThreadPool,
    /// Waits for results, so that the worker can queue more meanwhile, and a caller's pool can go on with other tasks.
    collector: ThreadPool,
    /// For float32, and for float16.
    kernels: [&'static dyn Kernels; 2],
    largest_buffer: usize,
    process: u32,
    /// Locked only on the worker.
    queue: Mutex<Queue>,
}

impl Gpu {
    fn start(adapter: Adapter, burn: burn::tensor::Device, driver: Box<dyn Driver>) -> Result<&'static Self, String> {
        let largest_buffer = driver.largest_buffer();
        let most_graph_bytes = if adapter.kind == AdapterKind::Discrete { 4 * GRAPH_BYTES } else { GRAPH_BYTES };
        let thread = |name: &'static str| {
            let pool = ThreadPoolBuilder::new().num_threads(1).thread_name(|_| name.into()).build();
            pool.map_err(|cause| format!("its thread cannot start: {cause}; raise the limit on threads"))
        };
        let gpu = Self {
            adapter,
            burn,
            worker: thread("lcembed-gpu")?,
            collector: thread("lcembed-gpu-wait")?,
            kernels: driver.kernels(),
            largest_buffer,
            process: std::process::id(),
            queue: Mutex::new(Queue::new(driver, (largest_buffer as u64).clamp(GRAPH_BYTES, most_graph_bytes))),
        };
        gpu.try_kernel().map_err(|cause| format!("{} cannot run a kernel: {cause}; check its driver", gpu.adapter))?;
        Ok(Box::leak(Box::new(gpu)))
    }

    /// A GPU may open and yet compile or run nothing. Finding that out now lets `auto` take another device.
    fn try_kernel(&self) -> Result<(), String> {
        let doubled = |_: &mut Queue| (Tensor::<1>::from_floats([1.0, 2.0], &self.burn) * 2.0).try_into_vec_as::<f32>();
        match self.install(doubled) {
            Ok(Ok(values)) if values == [2.0, 4.0] => Ok(()),
            Ok(Ok(values)) => Err(format!("twice [1, 2] came out as {values:?}")),
            Ok(Err(cause)) => Err(one_line(&cause.to_string())),
            Err(GpuError::Failed(cause)) => Err(cause),
            Err(other) => Err(other.to_string()),
        }
    }

    /// What this GPU is.
    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// Our own kernels.
    pub fn kernels(&self, arithmetic: Arithmetic) -> &'static dyn Kernels {
        self.kernels[usize::from(arithmetic == Arithmetic::Float16)]
    }

    /// The most bytes that one tensor can have.
    pub fn largest_buffer(&self) -> usize {
        self.largest_buffer
    }

    pub(crate) fn burn(&self) -> &burn::tensor::Device {
        &self.burn
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on the GPU's thread, after that of other callers. `work` must not call this again.
    pub fn install<T: Send>(&self, work: impl FnOnce(&mut Queue) -> T + Send) -> Result<T, GpuError> {
        self.run_on(&self.worker, || work(&mut self.queue()))
    }

    /// The outputs of a launch, in row-major order. Call it outside [`install`](Self::install).
    pub fn wait(&self, download: Download) -> Result<Vec<Vec<f32>>, GpuError> {
        self.run_on(&self.collector, || download.wait())?
    }

    fn run_on<T: Send>(&self, thread: &ThreadPool, work: impl FnOnce() -> T + Send) -> Result<T, GpuError> {
        if self.is_inherited() {
            return Err(GpuError::Forked);
        }
        // Burn has no way but a panic to report a kernel that a device cannot run.
        thread.install(|| catch_unwind(AssertUnwindSafe(work))).map_err(|panic| GpuError::Failed(message(panic)))
    }
}

fn message(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    one_line(text.unwrap_or("no cause was given"))
}

/// The backends' messages run over several lines, and end in a backtrace.
fn one_line(text: &str) -> String {
    let cause = ["Backtrace", "Asked at:"].into_iter().fold(text, |text, end| text.split(end).next().unwrap_or(text));
    cause.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.adapter.fmt(f)
    }
}

/// One computation, whose graphs are freed with it.
#[derive(Debug)]
pub struct Program {
    gpu: &'static Gpu,
    id: u64,
}

impl Program {
    /// A computation that has not run yet.
    pub fn new(gpu: &'static Gpu) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { gpu, id: NEXT.fetch_add(1, Ordering::Relaxed) }
    }

    /// Where it runs.
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let Self { gpu, id } = *self;
        // Waiting would deadlock if this were the worker. A failure here has nobody left to tell.
        if !gpu.is_inherited() {
            gpu.worker.spawn(move || drop(catch_unwind(AssertUnwindSafe(|| gpu.queue().forget(id)))));
        }
    }
}
