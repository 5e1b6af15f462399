//! The primitive steps, and how each device computes one.

mod floats;
mod gpu;
mod integers;
mod step;
mod tuned;

use std::sync::Arc;

use burn::backend::TensorMetadata;
use floats::Target;
pub use floats::index_data;
use lcembed_backend::{Backend, Threads};
use lcembed_kernels::Isa;
pub use step::{Binary, Convolution, Numbers, Primitive, Reduce, Routine, Span, Step, Tuned, Unary};
pub use tuned::{MAX_OPERANDS, operation};

use crate::error::Result;
use crate::format::DType;
use crate::options::{Limits, Options};
use crate::tensor::{Buffer, Data, Placement, Pool, Value, failure, lock, unshared};

/// Burn starts no parallel work on tensors smaller than this.
const LEAST_SHARED_BY_BURN: usize = 1 << 14;

/// The vectors of integers that are kept for reuse, and the longest that is.
const KEPT_INTEGERS: [usize; 2] = [16, 1 << 12];

/// An opened device, and what all runs on it share.
pub struct Engine {
    pub backend: Backend,
    pub isa: Option<Isa>,
    pub limits: Limits,
    pub profiled: bool,
    pub device: Target,
    host: Target,
    threads: Threads,
    pub is_single_threaded: bool,
    /// One for each run that was ever under way at the same time.
    spare_memory: std::sync::Mutex<Vec<Memory>>,
}

impl Engine {
    pub fn new(backend: Backend, options: &Options) -> Self {
        Self {
            isa: backend.isa(),
            limits: options.limits,
            profiled: options.profiled,
            device: Target::new(backend.burn(), backend.gpu().map(|gpu| gpu.kernels(backend.arithmetic()))),
            host: Target::new(&burn::tensor::Device::flex(), None),
            threads: Threads::new(options.threads),
            is_single_threaded: options.threads == Some(1),
            spare_memory: Default::default(),
            backend,
        }
    }

    /// Runs `work` on the model's threads, or in the pool that the caller is in.
    pub fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.threads.install(work).map_err(failure)?
    }

    /// Float32 data as a tensor on the device, if it is on the host.
    pub fn uploaded(&self, data: Data) -> Result<Data> {
        match &data {
            Data::Float(tensor) if self.backend.gpu().is_none() || tensor.device() != self.host.device => Ok(data),
            _ => Ok(Data::on(&self.device.device, data.into_vec::<f32>()?)),
        }
    }

    /// Whether the device has this half-precision type.
    pub fn supports(&self, half: DType) -> bool {
        use burn::tensor::DType::{BF16, F16};
        self.backend.burn().supports_dtype(if half == DType::F16 { F16 } else { BF16 })
    }
}

/// What one run leaves for the next to reuse.
#[derive(Default)]
pub struct Memory {
    pub pool: Pool,
    /// For each step of the plan, its result, and the readers that are still to come.
    pub results: Vec<Option<Data>>,
    pub readers: Vec<u32>,
    /// Those of the step being computed.
    pub operands: Vec<Data>,
    buffers: Vec<Buffer>,
    numbers: Numbers,
    spare_integers: Vec<Arc<Vec<i64>>>,
}

/// Computes steps, for one run or for constant folding.
pub struct Machine<'a> {
    pub engine: &'a Engine,
    pub target: &'a Target,
    /// Set if float32 steps go to the tuned kernels.
    pub isa: Option<Isa>,
    pub memory: Memory,
}

impl<'a> Machine<'a> {
    pub fn new(engine: &'a Engine, differentiable: bool) -> Self {
        let memory = lock(&engine.spare_memory).pop().unwrap_or_default();
        Self { engine, target: &engine.device, isa: engine.isa.filter(|_| !differentiable), memory }
    }

    /// Folds on the host with plain arithmetic, so that a constant is the same whatever the device.
    pub fn folding(engine: &'a Engine) -> Self {
        Self { engine, target: &engine.host, isa: None, memory: Memory::default() }
    }

    fn is_folding(&self) -> bool {
        std::ptr::eq(self.target, &self.engine.host)
    }

    /// Computes a step whose operands are all known.
    pub fn compute_known(&mut self, step: &Step) -> Result<Data> {
        self.memory.operands.clear();
        for operand in &step.operands {
            let data = self.constant(operand)?;
            self.memory.operands.push(data);
        }
        match self.compute(step)? {
            tensor @ Data::Float(_) if self.is_folding() && step.placement == Placement::Device => {
                tensor.into_buffer().map(Data::Buffer)
            }
            data => Ok(data),
        }
    }

    pub fn constant(&self, value: &Value) -> Result<Data> {
        let constant = value.known().expect("the caller takes results of steps from its own slots");
        let stays = value.placement != Placement::Device || self.isa.is_some() || self.is_folding();
        if stays { constant.on_host() } else { constant.on_device(&self.target.device) }
    }

    /// Computes a step from `memory.operands`, which it uses up.
    pub fn compute(&mut self, step: &Step) -> Result<Data> {
        let isa = if matches!(step.primitive, Primitive::Tuned(_)) { self.engine.isa } else { self.isa };
        let is_view = matches!(step.primitive, Primitive::Permute(_) | Primitive::Slice(_) | Primitive::Expand);
        let is_conversion = matches!(step.primitive, Primitive::Convert | Primitive::Host(_));
        let on_buffers = step.placement == Placement::Device && !is_conversion;
        let on_buffers = on_buffers && (isa.is_some() || is_view && self.is_folding());
        let wants_pool = match step.placement {
            _ if on_buffers || is_conversion => !self.engine.is_single_threaded && step.is_heavy(),
            Placement::Integer => false,
            _ => step.operands.iter().map(Value::count).fold(step.count(), usize::max) >= LEAST_SHARED_BY_BURN,
        };
        if wants_pool && rayon::current_thread_index().is_none() {
            return self.engine.in_pool(|| self.compute(step));
        }
        if on_buffers {
            return self.compute_on_buffers(isa, step).map(Data::Buffer);
        }
        let mut operands = std::mem::take(&mut self.memory.operands);
        let result = self.compute_plainly(step, &mut operands);
        operands.drain(..).for_each(|data| self.recycle(data));
        self.memory.operands = operands;
        result
    }

    pub fn recycle(&mut self, data: Data) {
        match data {
            Data::Buffer(buffer) => self.memory.pool.give(buffer),
            Data::Integer(values) if Arc::strong_count(&values) == 1 && values.capacity() <= KEPT_INTEGERS[1] => {
                self.memory.spare_integers.truncate(KEPT_INTEGERS[0] - 1);
                self.memory.spare_integers.push(values);
            }
            _ => {}
        }
    }

    fn compute_on_buffers(&mut self, isa: Option<Isa>, step: &Step) -> Result<Buffer> {
        let Memory { pool, operands, buffers, .. } = &mut self.memory;
        let integers = operands.pop_if(|last| matches!(last, Data::Integer(_)));
        buffers.clear();
        for (data, view) in operands.drain(..).zip(&step.operands) {
            buffers.push(pool.reshape(data.into_buffer()?, &view.shape));
        }
        let result = match &step.primitive {
            Primitive::Permute(order) => buffers.remove(0).permuted(order),
            Primitive::Slice(span) => buffers.remove(0).sliced(span.axis, span.start, span.step, span.length),
            Primitive::Expand => {
                buffers[0].arrange(&step.shape, None);
                buffers.remove(0)
            }
            _ => {
                let isa = isa.expect("only views are taken without the kernels");
                tuned::Kernels { isa, pool }.compute(step, buffers, integers.as_ref().map(Data::integers))
            }
        };
        integers.into_iter().for_each(|integers| self.recycle(integers));
        Ok(result)
    }

    fn compute_plainly(&mut self, step: &Step, operands: &mut Vec<Data>) -> Result<Data> {
        let mut shaped =
            || operands.drain(..).zip(&step.operands).map(|(data, view)| data.shaped(&view.shape)).collect();
        let Memory { pool, numbers, spare_integers, .. } = &mut self.memory;
        numbers.floats.clear();
        numbers.integers.clear();
        match (&step.primitive, step.placement) {
            (Primitive::Host(routine), placement) => {
                (routine.compute)(operands, tuned::split(routine.work), numbers)?;
                if placement == Placement::Double {
                    return Ok(Data::on_host(std::mem::take(&mut numbers.floats)));
                } else if placement == Placement::Device {
                    let mut result = pool.take(&step.shape);
                    result.values_mut().iter_mut().zip(&numbers.floats).for_each(|(to, &value)| *to = value as f32);
                    return Ok(Data::Buffer(result));
                }
            }
            (Primitive::Convert, Placement::Device) => {
                let buffer = Data::Buffer(operands.remove(0).into_buffer()?);
                return if self.isa.is_some() || self.is_folding() { Ok(buffer) } else { self.engine.uploaded(buffer) };
            }
            (Primitive::Convert, Placement::Double) => return Ok(Data::on_host(operands[0].clone().into_doubles()?)),
            (Primitive::Convert, Placement::Integer) => match &operands[0] {
                Data::Integer(values) => numbers.integers.extend(values.iter()),
                // Truncated here rather than by the backend, which may panic on an infinity.
                floats => {
                    numbers.integers.extend(floats.doubles_in(&mut numbers.operand)?.iter().map(|&value| value as i64))
                }
            },
            (_, Placement::Device) => return self.target.compute(step, shaped()).map(Data::Float),
            (_, Placement::Double) => return self.engine.host.compute(step, shaped()).map(Data::Float),
            (&Primitive::Order { descending }, _) => {
                numbers.integers = match operands.remove(0) {
                    Data::Integer(values) => integers::order(&values, &step.operands[0].shape, descending),
                    floats => integers::order(&floats.into_doubles()?, &step.operands[0].shape, descending),
                }
            }
            _ => integers::compute(step, operands, &mut numbers.integers)?,
        }
        numbers.integers.iter_mut().for_each(|value| *value = step.dtype.wrap(*value));
        step.dtype.check_range(&numbers.integers)?;
        let mut result = spare_integers.pop().unwrap_or_default();
        std::mem::swap(unshared(&mut result), &mut numbers.integers);
        Ok(Data::Integer(result))
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        if !self.is_folding() {
            let mut memory = std::mem::take(&mut self.memory);
            // After a failure, tensors may be left.
            memory.results.clear();
            memory.operands.clear();
            memory.buffers.clear();
            lock(&self.engine.spare_memory).push(memory);
        }
    }
}
