//! Contents that the planner knows. A weight is read when first needed, and kept only in the form that was needed.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchDevice};
use lcembed_kernels::{Isa, Matrix, Order, PackedMatrix};

use super::{Data, host};
use crate::error::Result;
use crate::format::{DType, Stored};

/// Packings kept for one weight. It takes one, unless it is shared by layers with different biases.
const MAX_PACKINGS: usize = 4;

#[allow(clippy::large_enum_variant)] // As for `Data`.
enum ConstantOrigin {
    Stored(Stored),
    /// A view of a matrix with this shape, so that all plans share one packed or uploaded copy.
    Transposed(Arc<Constant>, [usize; 2]),
    Ready(Data),
}

#[derive(PartialEq)]
struct Packing {
    shape: [usize; 2],
    order: Order,
    /// As bits, so that a NaN equals itself.
    bias: Option<Vec<u32>>,
}

pub struct Constant {
    origin: ConstantOrigin,
    live: bool,
    read: OnceLock<Data>,
    uploaded: OnceLock<Data>,
    packed: Mutex<Vec<(Packing, Arc<PackedMatrix>)>>,
}

impl Constant {
    fn new(origin: ConstantOrigin, live: bool) -> Self {
        Self { origin, live, read: OnceLock::new(), uploaded: OnceLock::new(), packed: Mutex::default() }
    }

    pub fn stored(stored: Stored) -> Self {
        Self::new(ConstantOrigin::Stored(stored), false)
    }

    /// `live` data depends on this run's inputs, and is already at its placement.
    pub fn ready(data: Data, live: bool) -> Self {
        Self::new(ConstantOrigin::Ready(data), live)
    }

    pub fn transposed(matrix: Arc<Self>, shape: [usize; 2]) -> Self {
        Self::new(ConstantOrigin::Transposed(matrix, shape), false)
    }

    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Whether its memory belongs to one plan, rather than to the model.
    pub fn is_computed(&self) -> bool {
        matches!(self.origin, ConstantOrigin::Ready(_))
    }

    pub fn is_view(&self) -> bool {
        matches!(self.origin, ConstantOrigin::Transposed(..))
    }

    /// The contents, on the host unless they are live.
    pub fn on_host(&self) -> Result<Data> {
        match &self.origin {
            ConstantOrigin::Stored(_) => cached(&self.read, || self.borrowed()),
            ConstantOrigin::Transposed(matrix, shape) => Ok(transpose(matrix.on_host()?, shape)),
            ConstantOrigin::Ready(data) => Ok(data.clone()),
        }
    }

    /// Float32 contents on `device`.
    pub fn on_device(&self, device: &DispatchDevice) -> Result<Data> {
        match &self.origin {
            _ if self.live || *device == host() => self.on_host(),
            ConstantOrigin::Transposed(matrix, shape) => Ok(transpose(matrix.on_device(device)?, shape)),
            _ => cached(&self.uploaded, || Ok(Data::on(device, self.borrowed()?.into_vec::<f32>()?))),
        }
    }

    /// The contents, without keeping what had to be read.
    fn borrowed(&self) -> Result<Data> {
        match (&self.origin, self.read.get()) {
            (ConstantOrigin::Stored(stored), None) => Ok(match stored.dtype() {
                DType::F64 => Data::on_host(stored.read::<f64>()?),
                dtype if dtype.is_float() => Data::on_host(stored.floats()?),
                _ => Data::from_integers(stored.integers()?),
            }),
            _ => self.on_host(),
        }
    }

    pub fn packed(&self, isa: Isa, shape: [usize; 2], order: Order, bias: Option<&[f32]>) -> Result<Arc<PackedMatrix>> {
        if let ConstantOrigin::Transposed(matrix, [rows, columns]) = &self.origin
            && shape == [*columns, *rows]
        {
            let turned = if order == Order::InputMajor { Order::OutputMajor } else { Order::InputMajor };
            return matrix.packed(isa, [*rows, *columns], turned, bias);
        }
        let packing = Packing { shape, order, bias: bias.map(|bias| bytemuck::cast_slice(bias).to_vec()) };
        let find = |kept: &[(Packing, Arc<PackedMatrix>)]| Some(kept.iter().find(|kept| kept.0 == packing)?.1.clone());
        if let Some(packed) = find(&lock(&self.packed)) {
            return Ok(packed);
        }
        // No lock is held over work: a thread that waits inside rayon may take up another run of this model.
        let values = self.borrowed()?.into_vec::<f32>()?;
        let packed = Arc::new(PackedMatrix::new(isa, Matrix::new(&values, shape[1]), order, bias));
        let mut kept = lock(&self.packed);
        if let Some(earlier) = find(&kept) {
            return Ok(earlier);
        }
        if kept.len() == MAX_PACKINGS {
            kept.remove(0);
        }
        kept.push((packing, packed.clone()));
        Ok(packed)
    }
}

/// Ignores poisoning: no lock in this crate is held while its data is inconsistent.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn cached(cell: &OnceLock<Data>, make: impl FnOnce() -> Result<Data>) -> Result<Data> {
    match cell.get() {
        Some(data) => Ok(data.clone()),
        None => make().map(|data| cell.get_or_init(|| data).clone()),
    }
}

fn transpose(matrix: Data, shape: &[usize; 2]) -> Data {
    Data::Float(Dispatch::float_swap_dims(matrix.shaped(shape).into_float(), 0, 1))
}
