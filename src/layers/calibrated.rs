//! A linear map under `int8`. It watches its inputs, is rounded by what it saw, and is then kept in 8 bits or not.
//! `engine/calibration.rs` takes it through those steps.

use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use lcembed_backend::current_split;
use lcembed_kernels::{Epilogue, InputStatistics, Int8Isa, Int8Matrix, Matrix, MatrixMut};

use super::dense::{Affine, Dense};

pub(crate) struct Calibrated {
    /// Inputs and outputs.
    pub(super) sizes: [usize; 2],
    /// `None` once it is rounded.
    watch: Mutex<Option<Watch>>,
    /// Written only while the model loads.
    forms: RwLock<Forms>,
}

struct Watch {
    isa: Int8Isa,
    map: Affine,
    rows: f64,
    /// Of each input, and of its square.
    sums: Vec<[f64; 2]>,
}

pub(super) struct Forms {
    int8: Option<Int8Matrix>,
    /// In 16 bits, or where the processor has none, in float32.
    wider: Option<Dense>,
    uses_int8: bool,
}

impl Forms {
    pub fn int8(&self) -> Option<&Int8Matrix> {
        self.int8.as_ref().filter(|_| self.uses_int8)
    }
}

impl Calibrated {
    pub(super) fn new(isa: Int8Isa, map: Affine, wider: Dense) -> Self {
        let (sizes, sums) = (wider.sizes(), vec![[0.0; 2]; map.inputs]);
        let watch = Mutex::new(Some(Watch { isa, map, rows: 0.0, sums }));
        Self { sizes, watch, forms: RwLock::new(Forms { int8: None, wider: Some(wider), uses_int8: false }) }
    }

    pub fn weights(&self) -> usize {
        self.sizes[0] * self.sizes[1]
    }

    pub(super) fn forms(&self) -> RwLockReadGuard<'_, Forms> {
        self.forms.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn multiply_rows(&self, input: Matrix<'_>, output: MatrixMut<'_>, epilogue: Epilogue) {
        let forms = self.forms();
        if let Some(int8) = forms.int8() {
            return int8.multiply(input, output, epilogue, current_split());
        }
        if let Some(watch) = &mut *self.watch.lock().unwrap_or_else(PoisonError::into_inner) {
            for row in 0..input.rows() {
                watch.rows += 1.0;
                for ([sum, squares], &value) in watch.sums.iter_mut().zip(input.row(row)) {
                    (*sum, *squares) = (*sum + f64::from(value), *squares + f64::from(value).powi(2));
                }
            }
        }
        forms.wider.as_ref().expect("the form in use is kept").multiply_rows(input, output, epilogue);
    }

    /// Stops watching, and makes the 8-bit form.
    pub fn round(&self) {
        let Some(watch) = self.watch.lock().unwrap_or_else(PoisonError::into_inner).take() else { return };
        let usual = |sums: &[f64; 2]| {
            let [mean, mean_square] = sums.map(|sum| sum / watch.rows.max(1.0));
            (mean as f32, (mean_square - mean * mean).max(0.0).sqrt() as f32)
        };
        let (centres, spreads): (Vec<f32>, Vec<f32>) = watch.sums.iter().map(usual).unzip();
        let (map, usual) = (&watch.map, InputStatistics { centres: &centres, spreads: &spreads });
        let int8 = Int8Matrix::calibrated(watch.isa, Matrix::new(&map.weight, map.inputs), map.bias.as_deref(), usual);
        self.forms.write().unwrap_or_else(PoisonError::into_inner).int8 = Some(int8);
    }

    pub fn use_int8(&self, uses_int8: bool) {
        self.forms.write().unwrap_or_else(PoisonError::into_inner).uses_int8 = uses_int8;
    }

    /// Keeps one form for good, and frees the rest.
    pub fn settle(&self, uses_int8: bool) {
        if uses_int8 {
            self.round();
        }
        self.watch.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut forms = self.forms.write().unwrap_or_else(PoisonError::into_inner);
        forms.uses_int8 = uses_int8;
        if uses_int8 { forms.wider = None } else { forms.int8 = None }
    }
}
