//! Launching a computation without waiting for it, and replaying it as a graph once its shape recurs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::backend::{DispatchTensor, TensorData};

use super::kernels::Kernels;
use super::{GpuError, Program};

/// Each graph keeps its own intermediate tensors, so their number bounds the memory held.
pub const MAX_GRAPHS: usize = 24;
/// A graph gives way to another only after this many launches without a replay. Otherwise a cycle of slightly too many
/// shapes would be recorded over and over.
pub const IDLE_LAUNCHES: usize = 2 * MAX_GRAPHS;

/// From the inputs on the device to float32 outputs. Equal shapes must always give the same operations.
pub type Body<'a> = &'a mut dyn FnMut(Vec<DispatchTensor>) -> Result<Vec<DispatchTensor>, GpuError>;

pub(super) type Arrival = Box<dyn FnOnce() -> Result<Vec<Vec<f32>>, GpuError> + Send>;

/// What a [`Queue`] needs of a GPU backend.
pub(super) trait Driver: Send {
    fn kernels(&self) -> &'static dyn Kernels;
    /// In bytes.
    fn largest_buffer(&self) -> usize;
    /// Flat tensors, whose memory is laid out as on the host.
    fn upload(&self, data: TensorData) -> DispatchTensor;
    fn download(&self, tensors: &[DispatchTensor]) -> Arrival;
    /// Runs `body` once more, waits, and records it.
    fn record(&self, inputs: Vec<DispatchTensor>, body: Body<'_>) -> Result<Box<dyn Graph>, GpuError>;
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
    pub uploads: usize,
    pub downloads: usize,
    pub waits: usize,
    /// Distinct kernels, each compiled or read from a cache once.
    pub compilations: usize,
}

enum State {
    /// It has run, so its kernels are compiled and its constants are on the device.
    Seen,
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
    arrival: Arrival,
    waits: Arc<AtomicUsize>,
}

impl Download {
    pub(super) fn wait(self) -> Result<Vec<Vec<f32>>, GpuError> {
        self.waits.fetch_add(1, Ordering::Relaxed);
        (self.arrival)()
    }
}

/// A GPU's stream of work, as [`Gpu::install`](super::Gpu::install) lends it.
pub struct Queue {
    pub(super) driver: Box<dyn Driver>,
    /// By program and shape.
    states: HashMap<(u64, Vec<usize>), State>,
    max_graphs: usize,
    kernels: HashSet<u128>,
    /// Each [`Download`] holds a clone, so this also tells whether any is under way.
    waits: Arc<AtomicUsize>,
    counts: Counts,
}

impl Queue {
    pub(super) fn new(driver: Box<dyn Driver>) -> Self {
        let (states, kernels, waits, counts) = Default::default();
        Self { driver, states, max_graphs: MAX_GRAPHS, kernels, waits, counts }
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
        inputs: Vec<TensorData>,
        body: Body<'_>,
    ) -> Result<Download, GpuError> {
        let key = (program.id, shape.to_vec());
        self.counts.launches += 1;
        self.counts.overlapped += usize::from(Arc::strong_count(&self.waits) > 1);
        if matches!(self.states.get(&key), Some(State::Seen)) && self.make_room() {
            let state = self.record(inputs.clone(), body);
            self.states.insert(key.clone(), state);
        }
        self.counts.uploads += inputs.len();
        let outputs = if let State::Recorded { graph, used } = self.states.entry(key).or_insert(State::Seen) {
            *used = self.counts.launches;
            self.counts.replays += 1;
            graph.replay(inputs)?.to_vec()
        } else {
            let mut inputs = inputs.into_iter().map(|input| self.driver.upload(input)).collect();
            let mut outputs = Ok(Vec::new());
            self.kernels.extend(self.driver.kernels_of(&mut || outputs = body(std::mem::take(&mut inputs))));
            outputs?
        };
        self.counts.downloads += outputs.len();
        Ok(Download { arrival: self.driver.download(&outputs), waits: self.waits.clone() })
    }

    /// Whether another graph may be kept, if need be in place of the one that has been idle for longest.
    fn make_room(&mut self) -> bool {
        if self.graphs() < self.max_graphs {
            return true;
        }
        let graphs = self.states.values_mut().filter_map(|state| match state {
            State::Recorded { used, .. } => Some((*used, state)),
            _ => None,
        });
        match graphs.min_by_key(|(used, _)| *used) {
            Some((used, state)) if self.counts.launches - used > IDLE_LAUNCHES => {
                *state = State::Seen;
                self.counts.evictions += 1;
                true
            }
            _ => false,
        }
    }

    fn record(&mut self, inputs: Vec<TensorData>, body: Body<'_>) -> State {
        self.counts.uploads += inputs.len();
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
        self.states.clear();
        self.driver.release_memory();
        graphs > 0
    }

    fn graphs(&self) -> usize {
        self.states.values().filter(|state| matches!(state, State::Recorded { .. })).count()
    }

    pub(super) fn forget(&mut self, program: u64) {
        self.states.retain(|(owner, _), _| *owner != program);
        self.driver.release_memory();
    }
}
