//! The primitive steps, and how each device computes one.

mod floats;
mod gpu;
mod integers;
mod step;
mod tuned;

use std::sync::Mutex;

use burn::backend::{DispatchDevice, TensorMetadata};
use lcembed_backend::Backend;
use lcembed_backend::gpu::Gpu;
use lcembed_kernels::Isa;

use floats::Target;
pub use floats::index_data;
pub use step::{Binary, Primitive, Reduce, Span, Step, Tuned, Unary};
pub use tuned::tuned_function;

use crate::error::Result;
use crate::format::DType;
use crate::options::Limits;
use crate::tensor::{Buffer, Data, Placement, Pool, Value};

/// An opened device, and what all runs on it share.
pub struct Engine {
    pub backend: Backend,
    pub isa: Option<Isa>,
    pub limits: Limits,
    pub profiled: bool,
    pub device: Target,
    host: Target,
    /// One for each run that was ever under way at the same time.
    pub pools: Mutex<Vec<Pool>>,
}

impl Engine {
    pub fn new(backend: Backend, limits: Limits, profiled: bool) -> Self {
        let device = Target::new(backend.burn(), backend.gpu().map(Gpu::kernels));
        let host = Target::new(&burn::tensor::Device::flex(), None);
        Self { isa: backend.isa(), backend, limits, profiled, device, host, pools: Mutex::default() }
    }

    /// Where a caller's float32 inputs go. A GPU's wait on the host, since a graph has its own buffers for them.
    pub fn entrance(&self) -> &DispatchDevice {
        if self.backend.gpu().is_some() { &self.host.device } else { &self.device.device }
    }

    /// Float32 data on the device, if it waits on the host for a GPU.
    pub fn uploaded(&self, data: Data) -> Result<Data> {
        match &data {
            Data::Float(tensor) if self.backend.gpu().is_some() && tensor.device() == self.host.device => {
                Ok(Data::on(&self.device.device, data.into_vec::<f32>()?))
            }
            _ => Ok(data),
        }
    }

    /// Whether the device has this half-precision type.
    pub fn supports(&self, half: DType) -> bool {
        use burn::tensor::DType::{BF16, F16};
        self.backend.burn().supports_dtype(if half == DType::F16 { F16 } else { BF16 })
    }
}

/// Computes steps, for one run or for constant folding.
pub struct Machine<'a> {
    pub engine: &'a Engine,
    pub target: &'a Target,
    /// Set if steps that have a tuned kernel go to it.
    pub isa: Option<Isa>,
    pub pool: Pool,
}

impl<'a> Machine<'a> {
    pub fn new(engine: &'a Engine, differentiable: bool) -> Self {
        Self { engine, target: &engine.device, isa: engine.isa.filter(|_| !differentiable), pool: Pool::default() }
    }

    /// Folds on the host with plain arithmetic, so that a constant is the same whatever the device.
    pub fn folding(engine: &'a Engine) -> Self {
        Self { engine, target: &engine.host, isa: None, pool: Pool::default() }
    }

    /// Computes a step whose operands are all known.
    pub fn compute(&mut self, step: &Step) -> Result<Data> {
        let operands = step.operands.iter().map(|operand| self.constant(operand)).collect::<Result<_>>()?;
        self.compute_from(step, operands)
    }

    pub fn constant(&self, value: &Value) -> Result<Data> {
        let constant = value.known().expect("the caller takes results of steps from its own slots");
        if value.placement == Placement::Device { constant.on_device(&self.target.device) } else { constant.on_host() }
    }

    fn shaped(&mut self, data: Data, shape: &[usize], placement: Placement) -> Data {
        match (self.isa, placement) {
            (Some(_), Placement::Device) => self.pool.reshape(Buffer::new(data), shape).into_data(),
            _ => data.shaped(shape),
        }
    }

    pub fn compute_from(&mut self, step: &Step, operands: Vec<Data>) -> Result<Data> {
        let operands = operands.into_iter().zip(&step.operands);
        let mut operands: Vec<Data> =
            operands.map(|(data, view)| self.shaped(data, &view.shape, view.placement)).collect();
        let isa = if matches!(step.primitive, Primitive::Tuned(_)) { self.engine.isa } else { self.isa };
        if let Some(isa) = isa.filter(|_| tuned::handles(step)) {
            let indices = operands.pop_if(|last| matches!(last, Data::Integer(_)));
            let operands = operands.into_iter().map(Buffer::new).collect();
            let mut kernels = tuned::Kernels { isa, pool: &mut self.pool };
            return Ok(kernels.compute(step, operands, indices.as_ref().map_or(&[], Data::integers)).into_data());
        }
        let lanes = &step.operands[0].shape;
        let mut integers = match (&step.primitive, step.placement) {
            (Primitive::Convert, Placement::Device) => {
                return Ok(Data::on(&self.target.device, operands.remove(0).into_vec::<f32>()?));
            }
            (Primitive::Convert, Placement::Double) => return Ok(Data::on_host(operands.remove(0).into_doubles()?)),
            (_, Placement::Device) => return self.target.compute(step, operands).map(Data::Float),
            (_, Placement::Double) => return self.engine.host.compute(step, operands).map(Data::Float),
            (Primitive::Convert, Placement::Integer) => operands.remove(0).into_integers()?,
            (&Primitive::Order { descending }, _) => match operands.remove(0) {
                Data::Integer(values) => integers::order(&values, lanes, descending),
                floats => integers::order(&floats.into_doubles()?, lanes, descending),
            },
            _ => integers::compute(step, &operands.iter().map(Data::integers).collect::<Vec<_>>())?,
        };
        integers.iter_mut().for_each(|value| *value = step.dtype.wrap(*value));
        step.dtype.check_range(&integers)?;
        Ok(Data::from_integers(integers))
    }
}
