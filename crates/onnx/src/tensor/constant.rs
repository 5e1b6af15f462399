//! Contents that the planner knows. A weight is read when first needed, and kept only in the form that was needed.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchDevice};
use lcembed_kernels::{Isa, Matrix, Order, PackedMatrix};

use super::Data;
use crate::error::Result;
use crate::format::{DType, Stored};

/// The packed forms kept for one weight. Most have one; layers that share it with different biases need one each.
const MAX_PACKINGS: usize = 4;

#[allow(clippy::large_enum_variant)] // As for `Data`.
enum ConstantOrigin {
    Stored(Stored),
    /// A view of a matrix with this shape, so that all plans share one packed or uploaded copy.
    Transposed(Arc<Constant>, [usize; 2]),
    Ready(Data),
}

/// A form of a constant that a kernel reads, after the key that it was made for.
type Derived = (Box<dyn Any + Send + Sync>, Arc<dyn Any + Send + Sync>);

pub struct Constant {
    origin: ConstantOrigin,
    id: u64,
    live: bool,
    // Boxed, as a run with data-dependent shapes makes many constants, and fills neither.
    read: OnceLock<Box<Data>>,
    uploaded: OnceLock<Box<Data>>,
    derived: Mutex<Vec<Derived>>,
}

impl Constant {
    fn new(origin: ConstantOrigin, live: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = if live { 0 } else { NEXT_ID.fetch_add(1, Ordering::Relaxed) };
        Self { origin, id, live, read: OnceLock::new(), uploaded: OnceLock::new(), derived: Mutex::default() }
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

    /// A number that no other constant has, unless it is live.
    pub fn id(&self) -> u64 {
        self.id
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
            _ if self.live => self.on_host(),
            ConstantOrigin::Transposed(matrix, shape) => Ok(transpose(matrix.on_device(device)?, shape)),
            _ => cached(&self.uploaded, || Ok(Data::on(device, self.borrowed()?.into_vec::<f32>()?))),
        }
    }

    /// The contents, without keeping what had to be read.
    fn borrowed(&self) -> Result<Data> {
        match (&self.origin, self.read.get()) {
            (ConstantOrigin::Stored(stored), None) => Ok(match stored.dtype() {
                DType::F64 => Data::on_host(stored.read::<f64>()?),
                dtype if dtype.is_float() => Data::from_floats(stored.floats()?),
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
        // The bias is compared as bits, so that a NaN equals itself.
        let key = (shape, order, bias.map(|bias| bytemuck::cast_slice::<_, u32>(bias).to_vec()));
        self.derived(key, |values| Ok(PackedMatrix::new(isa, Matrix::new(&values.into_vec()?, shape[1]), order, bias)))
    }

    /// What `make` gives for the contents. It is kept under `key`, so that all plans share it.
    pub fn derived<K: PartialEq + Any + Send + Sync, T: Any + Send + Sync>(
        &self,
        key: K,
        make: impl FnOnce(Data) -> Result<T>,
    ) -> Result<Arc<T>> {
        let find = |kept: &[Derived]| {
            kept.iter()
                .filter(|(own, _)| own.downcast_ref() == Some(&key))
                .find_map(|(_, form)| form.clone().downcast().ok())
        };
        if let Some(form) = find(&lock(&self.derived)) {
            return Ok(form);
        }
        // No lock is held over work: a thread that waits inside rayon may take up another run of this model.
        let form = Arc::new(make(self.borrowed()?)?);
        let mut kept = lock(&self.derived);
        if let Some(earlier) = find(&kept) {
            return Ok(earlier);
        }
        if kept.len() == MAX_PACKINGS {
            kept.remove(0);
        }
        kept.push((Box::new(key), form.clone()));
        Ok(form)
    }
}

/// Ignores poisoning: no lock in this crate is held while its data is inconsistent.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn cached(cell: &OnceLock<Box<Data>>, make: impl FnOnce() -> Result<Data>) -> Result<Data> {
    match cell.get() {
        Some(data) => Ok(Data::clone(data)),
        None => make().map(|data| Data::clone(cell.get_or_init(|| Box::new(data)))),
    }
}

fn transpose(matrix: Data, shape: &[usize; 2]) -> Data {
    match matrix.shaped(shape) {
        Data::Buffer(buffer) => Data::Buffer(buffer.permuted(&[1, 0])),
        tensor => Data::Float(Dispatch::float_swap_dims(tensor.into_float(), 0, 1)),
    }
}
