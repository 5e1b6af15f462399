//! Launching a computation without waiting for it, and replaying it as a graph once its shape recurs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchTensor, TensorData};

use super::kernels::Kernels;
use super::{GpuError, Program};

/// Each graph keeps its own intermediate tensors, so their memory has a limit too.
pub const MAX_GRAPHS: usize = 24;
/// A graph gives way to another only after this many launches without a replay. Otherwise a cycle of slightly too many
/// shapes would be recorded over and over.
pub const IDLE_LAUNCHES: usize = 2 * MAX_GRAPHS;

/// Serial numbers start again from here, so that a float32 holds them exactly.
const SERIALS: usize = 1 << 23;

/// From the inputs on the device to float32 outputs. Equal shapes must always give the same operations.
pub type Body<'a> = &'a mut dyn FnMut(Vec<DispatchTensor>, &mut Serial) -> Result<Vec<DispatchTensor>, GpuError>;

/// A [`Body`] with the serial number as its last input and output.
pub(super) type Work<'a> = &'a mut dyn FnMut(Vec<DispatchTensor>) -> Result<Vec<DispatchTensor>, GpuError>;

/// A launch's number, on its way through the GPU. Metal reports work that the system has killed as done, and the
/// download then holds zeros or an earlier launch's outputs. This number shows it.
pub struct Serial {
    value: DispatchTensor,
    passes: usize,
}

impl Serial {
    /// Queues a kernel that adds 1. If the work around it is lost, so is that.
    pub fn pass_on(&mut self) {
        self.value = Dispatch::float_add_scalar(self.value.clone(), 1.0.into());
        self.passes += 1;
    }
}

pub(super) type Arrival = Box<dyn FnOnce() -> Result<Vec<Vec<f32>>, GpuError> + Send>;

/// What a [`Queue`] needs of a GPU backend.
pub(super) trait Driver: Send {
    /// For float32, and for float16.
    fn kernels(&self) -> [&'static dyn Kernels; 2];
    /// What has been taken from the device, in use or not.
    fn reserved_bytes(&self) -> u64;
    /// In bytes.
    fn largest_buffer(&self) -> usize;
    /// Flat tensors, whose memory is laid out as on the host.
    fn upload(&self, data: TensorData) -> DispatchTensor;
    fn download(&self, tensors: &[DispatchTensor]) -> Arrival;
    /// Runs `body` once more, waits, and records it.
    fn record(&self, inputs: Vec<DispatchTensor>, body: Work<'_>) -> Result<Box<dyn Graph>, GpuError>;
    /// Runs `work`, and names the kernels that it launched.
    fn kernels_of(&self, work: &mut dyn FnMut()) -> Vec<u128>;
    fn release_memory(&self);
}

pub(super) trait Graph: Send {
    fn replay(&self, inputs: Vec<TensorData>) -> Result<&[DispatchTensor], GpuError>;
}

/// What a GPU has been asked to do so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    pub launches: usize,
    /// Launches that were queued while an earlier one had yet to be collected.
    pub overlapped: usize,
    /// Launches that replayed a graph. A graph can hold no wait, copy or allocation.
    pub replays: usize,
    pub recordings: usize,
    /// Graphs that were dropped to make room for another.
    pub evictions: usize,
    /// Neither counts the serial numbers.
    pub uploads: usize,
    pub downloads: usize,
    pub waits: usize,
    /// Distinct kernels, each compiled or read from a cache once.
    pub compilations: usize,
}

/// What is known of one shape of a program.
#[derive(Default)]
struct Shape {
    launches: usize,
    /// How often its body passes the serial number on.
    passes: usize,
    state: State,
}

#[derive(Default)]
enum State {
    /// It runs launch by launch. After the first time its kernels are compiled, and its constants are on the device.
    #[default]
    Plain,
    Recorded {
        graph: Box<dyn Graph>,
        /// The number of the launch that last used it.
        used: usize,
    },
    Unrecordable,
}

/// Outputs on their way to the host; see [`Gpu::wait`](super::Gpu::wait).
#[must_use]
pub struct Download {
    /// `None` once it has been waited for.
    arrival: Option<Arrival>,
    /// What the last output must be.
    serial: f32,
    waits: Arc<AtomicUsize>,
}

impl Download {
    pub(super) fn wait(mut self) -> Result<Vec<Vec<f32>>, GpuError> {
        self.waits.fetch_add(1, Ordering::Relaxed);
        let mut outputs = self.arrival.take().expect("waiting consumes it")()?;
        match outputs.pop().unwrap_or_default()[..] {
            [found] if found == self.serial => Ok(outputs),
            ref found => Err(GpuError::Lost(format!("the serial number {} came back as {found:?}", self.serial))),
        }
    }
}

/// CubeCL would lend the buffer out again while the device is still writing to it.
impl Drop for Download {
    fn drop(&mut self) {
        if let Some(arrival) = self.arrival.take() {
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(arrival));
        }
    }
}

/// A GPU's stream of work, as [`Gpu::install`](super::Gpu::install) lends it.
pub struct Queue {
    driver: Box<dyn Driver>,
    /// By program and shape.
    shapes: HashMap<(u64, Vec<usize>), Shape>,
    max_graphs: usize,
    /// No graph is added once this much more is reserved than before the first.
    graph_bytes: u64,
    bytes_without_graphs: u64,
    /// The serial number of the next launch.
    serial: usize,
    kernels: HashSet<u128>,
    /// Each [`Download`] holds a clone, so this also tells whether any is under way.
    waits: Arc<AtomicUsize>,
    counts: Counts,
}

impl Queue {
    pub(super) fn new(driver: Box<dyn Driver>, graph_bytes: u64) -> Self {
        let (shapes, bytes_without_graphs, serial, kernels, waits, counts) = Default::default();
        Self {
            driver,
            shapes,
            max_graphs: MAX_GRAPHS,
            graph_bytes,
            bytes_without_graphs,
            serial,
            kernels,
            waits,
            counts,
        }
    }

    /// How often `program` has been launched with this `shape`.
    pub fn launches(&self, (program, shape): (&Program, &[usize])) -> usize {
        self.shapes.get(&(program.id, shape.to_vec())).map_or(0, |shape| shape.launches)
    }

    /// The totals since the GPU was opened.
    pub fn counts(&self) -> Counts {
        Counts { compilations: self.kernels.len(), waits: self.waits.load(Ordering::Relaxed), ..self.counts }
    }

    /// Queues the upload of the flat `inputs`, the computation, and the download of its outputs. `shape` must tell
    /// apart all launches of `program` that differ in more than the inputs' values.
    pub fn launch(
        &mut self,
        (program, shape): (&Program, &[usize]),
        mut inputs: Vec<TensorData>,
        body: Body<'_>,
    ) -> Result<Download, GpuError> {
        let (key, first) = ((program.id, shape.to_vec()), self.serial);
        self.counts.launches += 1;
        self.counts.overlapped += usize::from(Arc::strong_count(&self.waits) > 1);
        self.counts.uploads += inputs.len();
        inputs.push(TensorData::new(vec![first as f32], [1]));
        let mut shape = self.shapes.remove(&key).unwrap_or_default();
        let mut work = |mut inputs: Vec<DispatchTensor>| {
            let mut serial = Serial { value: inputs.pop().expect("it was added"), passes: 0 };
            let mut outputs = body(inputs, &mut serial)?;
            serial.pass_on();
            shape.passes = serial.passes;
            outputs.push(serial.value);
            Ok(outputs)
        };
        if matches!(shape.state, State::Plain) && shape.launches > 0 && self.make_room() {
            shape.state = self.record(inputs.clone(), &mut work);
        }
        let outputs = if let State::Recorded { graph, used } = &mut shape.state {
            *used = self.counts.launches;
            self.counts.replays += 1;
            graph.replay(inputs).map(<[_]>::to_vec)
        } else {
            let mut inputs = inputs.into_iter().map(|input| self.driver.upload(input)).collect();
            let mut outputs = Ok(Vec::new());
            self.kernels.extend(self.driver.kernels_of(&mut || outputs = work(std::mem::take(&mut inputs))));
            outputs
        };
        let last = first + shape.passes;
        (self.serial, shape.launches) = ((last + 1) % SERIALS, shape.launches + 1);
        self.shapes.insert(key, shape);
        let outputs = outputs?;
        self.counts.downloads += outputs.len() - 1;
        Ok(Download { arrival: Some(self.driver.download(&outputs)), serial: last as f32, waits: self.waits.clone() })
    }

    /// Whether another graph may be kept, if need be in place of the one that has been idle for longest.
    fn make_room(&mut self) -> bool {
        if self.graphs() == 0 {
            self.bytes_without_graphs = self.driver.reserved_bytes();
        }
        if self.graphs() < self.max_graphs
            && self.driver.reserved_bytes() < self.bytes_without_graphs + self.graph_bytes
        {
            return true;
        }
        let graphs = self.shapes.values_mut().filter_map(|Shape { state, .. }| match state {
            State::Recorded { used, .. } => Some((*used, state)),
            _ => None,
        });
        match graphs.min_by_key(|(used, _)| *used) {
            Some((used, state)) if self.counts.launches - used > IDLE_LAUNCHES => {
                *state = State::Plain;
                self.counts.evictions += 1;
                true
            }
            _ => false,
        }
    }

    fn record(&mut self, inputs: Vec<TensorData>, body: Work<'_>) -> State {
        self.counts.uploads += inputs.len() - 1;
        self.waits.fetch_add(1, Ordering::Relaxed);
        let mut inputs = inputs.into_iter().map(|input| self.driver.upload(input)).collect();
        let mut state = State::Unrecordable;
        let mut record = || match self.driver.record(std::mem::take(&mut inputs), body) {
            Ok(graph) => state = State::Recorded { graph, used: self.counts.launches },
            Err(cause) => log::debug!("one shape will run without a graph, as recording it failed: {cause}"),
        };
        let kernels = self.driver.kernels_of(&mut record);
        self.kernels.extend(kernels);
        self.counts.recordings += usize::from(matches!(state, State::Recorded { .. }));
        state
    }

    /// Frees all that can be made again, and clears a failure for the launches that follow. Returns whether graphs
    /// held memory, in which case half as many are kept from now on.
    pub fn release(&mut self) -> bool {
        let graphs = self.graphs();
        if graphs > 0 {
            self.max_graphs = graphs / 2;
        }
        self.shapes.clear();
        self.driver.release_memory();
        graphs > 0
    }

    fn graphs(&self) -> usize {
        self.shapes.values().filter(|shape| matches!(shape.state, State::Recorded { .. })).count()
    }

    pub(super) fn forget(&mut self, program: u64) {
        self.shapes.retain(|(owner, _), _| *owner != program);
        self.driver.release_memory();
    }
}
