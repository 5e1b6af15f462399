//! A queue's driver on CubeCL, which is under both wgpu and CUDA.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use burn::backend::{DispatchTensor, TensorData, TensorMetadata};
use burn::tensor::{DType, Device, Int, Tensor};
use burn_cubecl::cubecl::client::{self, Client};
use burn_cubecl::cubecl::config::cache::CacheConfig;
use burn_cubecl::cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use burn_cubecl::cubecl::future::block_on;
use burn_cubecl::cubecl::launched::LaunchedKernels;
use burn_cubecl::cubecl::server::{Handle, IoError, LaunchError, ServerError};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{Cube, CubeDevice, cubecl};

use super::kernels::Kernels;
use super::queue::{Arrival, Driver, Graph, Work};
use super::shaders::Shaders;
use super::{GpuError, foreign, one_line};
use crate::Adapter;

/// Call this before a device is opened. A host program that has configured CubeCL keeps its own settings.
pub(super) fn configure() {
    // Not CubeCL's own loading, which would obey any file of a certain name above the working folder.
    let mut config = CubeClRuntimeConfig::default().override_from_env();
    config.environment.path = CacheConfig::Global;
    CubeClRuntimeConfig::try_set(config);
}

/// Set by a failure that the backend reported apart from any call. No output queued under it can then be trusted.
type Failure = Arc<OnceLock<GpuError>>;

fn check(failure: &Failure) -> Result<(), GpuError> {
    failure.get().cloned().map_or(Ok(()), Err)
}

#[derive(Clone, Default)]
pub(super) struct Alarm(Arc<Mutex<Failure>>);

impl Alarm {
    fn current(&self) -> Failure {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Only the first counts: the rest follow from it.
    #[cfg(feature = "wgpu")]
    pub fn raise(&self, error: GpuError) {
        self.current().get_or_init(|| error);
    }

    /// Downloads that are under way, perhaps of other callers, keep the failure.
    fn clear(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Failure::default();
    }
}

/// CUDA captures in its global mode, where a wait on any thread spoils a recording. Waits read this; a recording writes.
/// It says whether recording is allowed.
static CAPTURE: RwLock<bool> = RwLock::new(true);

/// For a process that opens a second CUDA device, whose allocations would spoil the first one's recordings too.
#[cfg(feature = "cuda")]
pub(super) fn stop_recording() {
    *CAPTURE.write().unwrap_or_else(PoisonError::into_inner) = false;
}

/// The float32 kernels of each GPU that is open.
static KERNELS: RwLock<Vec<(CubeDevice, &Shaders)>> = RwLock::new(Vec::new());

pub(crate) fn kernels_for(tensor: &DispatchTensor) -> Option<&'static dyn Kernels> {
    let tensor = Some(tensor.clone()).filter(|tensor| tensor.dtype() == DType::F32)?;
    let device = Tensor::<1>::from_dispatch(tensor).try_into_primitive::<Cube>().ok()?.device;
    let opened = KERNELS.read().unwrap_or_else(PoisonError::into_inner);
    Some(opened.iter().find(|(known, _)| *known == device)?.1)
}

fn is_out_of_memory(error: &ServerError) -> bool {
    match error {
        ServerError::Unwritten { root, .. } => is_out_of_memory(root),
        ServerError::Several { errors, .. } => errors.iter().any(is_out_of_memory),
        ServerError::Launch(LaunchError::OutOfMemory { .. }) => true,
        ServerError::Io(error) => matches!(
            error,
            IoError::OutOfMemory { .. }
                | IoError::BufferTooBig { .. }
                | IoError::PageSizesExhausted { .. }
                | IoError::StorageMappingFailed { .. }
        ),
        _ => false,
    }
}

fn failure(error: ServerError) -> GpuError {
    if is_out_of_memory(&error) { GpuError::OutOfMemory } else { GpuError::Failed(one_line(&error.to_string())) }
}

fn primitive(tensor: &DispatchTensor) -> CubeTensor {
    let found = if tensor.dtype().is_float() {
        Tensor::<1>::from_dispatch(tensor.clone()).try_into_primitive::<Cube>()
    } else {
        Tensor::<1, Int>::from_dispatch(tensor.clone()).try_into_primitive::<Cube>()
    };
    found.expect("a queue is given tensors of its own GPU, without autodiff")
}

fn contiguous(tensor: &DispatchTensor) -> DispatchTensor {
    Tensor::<1>::from_primitive::<Cube>(into_contiguous(primitive(tensor))).into_dispatch()
}

fn handles(tensors: &[DispatchTensor]) -> Vec<Handle> {
    tensors.iter().map(|tensor| primitive(tensor).handle).collect()
}

pub(super) struct CubeDriver {
    device: Device,
    /// A download borrows it. A GPU is never closed.
    client: &'static Client,
    /// For float32, and for float16.
    kernels: &'static [Shaders; 2],
    alarm: Alarm,
}

impl CubeDriver {
    pub fn new(device: &Device, adapter: &Adapter, alarm: Alarm) -> Self {
        let burn::backend::DispatchDevice::Cube(cube) = device.as_dispatch() else {
            unreachable!("wgpu and CUDA devices are CubeCL's")
        };
        let kernels =
            &*Box::leak(Box::new([false, true].map(|is_half| Shaders { tile: adapter.thread_tile(), is_half })));
        KERNELS.write().unwrap_or_else(PoisonError::into_inner).push((cube.clone(), &kernels[0]));
        Self { device: device.clone(), client: Box::leak(Box::new(cube.client())), kernels, alarm }
    }
}

impl Driver for CubeDriver {
    fn kernels(&self) -> [&'static dyn Kernels; 2] {
        [&self.kernels[0], &self.kernels[1]]
    }

    fn reserved_bytes(&self) -> u64 {
        self.client.memory_report(cubecl::MemoryScope::Device).usage().bytes_reserved
    }

    fn largest_buffer(&self) -> usize {
        self.client.properties().memory.max_page_size.try_into().unwrap_or(usize::MAX)
    }

    fn upload(&self, data: TensorData) -> DispatchTensor {
        let place = (&self.device, data.dtype());
        if place.1.is_float() {
            Tensor::<1>::from_data(data, place).into_dispatch()
        } else {
            Tensor::<1, Int>::from_data(data, place).into_dispatch()
        }
    }

    fn download(&self, tensors: &[DispatchTensor]) -> Arrival {
        let tensors: Vec<DispatchTensor> = tensors.iter().map(contiguous).collect();
        let lengths: Vec<usize> = tensors.iter().map(|tensor| tensor.shape().num_elements()).collect();
        // The copy is queued here, so a later replay may write over the tensors.
        let (copy, alarm) = (Box::pin(self.client.read_async(handles(&tensors))), self.alarm.current());
        Box::new(move || {
            let _no_capture = CAPTURE.read().unwrap_or_else(PoisonError::into_inner);
            let buffers = block_on(copy);
            check(&alarm)?;
            let buffers = buffers.map_err(failure)?.into_iter().zip(lengths);
            Ok(buffers.map(|(bytes, length)| bytemuck::pod_collect_to_vec(&bytes[..4 * length])).collect())
        })
    }

    fn record(&self, inputs: Vec<DispatchTensor>, body: Work<'_>) -> Result<Box<dyn Graph>, GpuError> {
        // The inputs are held throughout, which keeps any operation from working in them in place.
        let mut run = || Ok::<Vec<_>, GpuError>(body(inputs.clone())?.iter().map(contiguous).collect());
        self.client.graph_prepare().map_err(failure)?;
        let capture = Capture(self.client);
        // A recording cannot allocate; it reuses what this rehearsal frees.
        let rehearsal = run()?;
        block_on(self.client.sync_buffers(&handles(&rehearsal))).map_err(failure)?;
        check(&self.alarm.current())?;
        drop(rehearsal);

        let is_allowed = CAPTURE.write().unwrap_or_else(PoisonError::into_inner);
        let _ended_before_waits_resume = capture;
        if !*is_allowed {
            return Err(GpuError::Failed("this process has several GPUs open".to_owned()));
        }
        self.client.start_capture().map_err(failure)?;
        let outputs = run()?;
        let graph = self.client.stop_capture().map_err(failure)?;
        Ok(Box::new(Recording { client: self.client, graph, inputs: handles(&inputs), outputs }))
    }

    fn kernels_of(&self, work: &mut dyn FnMut()) -> Vec<u128> {
        let launched = LaunchedKernels::new();
        work();
        launched.finish().into_iter().collect()
    }

    fn release_memory(&self) {
        // If either fails, the memory stays held and the next launch reports it.
        let _ = block_on(self.client.sync());
        let _ = self.client.memory_cleanup();
        let _ = block_on(self.client.sync());
        self.alarm.clear();
    }
}

/// Ends a capture that an error or a panic cut short; the stream would refuse all else.
struct Capture<'a>(&'a Client);

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        if self.0.is_capturing() {
            let _ = self.0.stop_capture();
        }
    }
}

struct Recording {
    client: &'static Client,
    graph: client::Graph,
    inputs: Vec<Handle>,
    outputs: Vec<DispatchTensor>,
}

impl Graph for Recording {
    fn replay(&self, inputs: Vec<TensorData>) -> Result<&[DispatchTensor], GpuError> {
        for (handle, input) in self.inputs.iter().zip(inputs) {
            let bytes = input.into_bytes();
            assert!(bytes.len() as u64 <= handle.size_in_used(), "a graph is replayed with the shapes that it had");
            self.client.write(handle, bytes);
        }
        foreign::replay(&self.graph).map_err(failure)?;
        Ok(&self.outputs)
    }
}
