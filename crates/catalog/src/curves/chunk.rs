use std::ops::Range;
use std::sync::Arc;

use lcembed_curves::{Brightness, Curve};

use crate::error::{Fault, quoted};
use crate::extract::Object;
use crate::{Error, Input};

/// The curves of some whole objects, one for each row of the output, with nothing left to drop.
#[derive(Default)]
pub struct Chunk {
    /// Without their points.
    pub(crate) objects: Vec<Object>,
    pub(crate) rows: Vec<Row>,
    pub(super) time: Vec<f64>,
    pub(super) value: Vec<f64>,
    /// Empty unless the model needs them, as is `band`.
    pub(super) error: Vec<f64>,
    pub(super) band: Vec<u8>,
    pub(super) has_errors: bool,
    pub(super) has_bands: bool,
}

pub(crate) struct Row {
    pub object: usize,
    pub band: Option<Arc<str>>,
    pub points: Range<usize>,
    pub dropped: usize,
    /// Under `--min-points`, so the model is not asked.
    pub is_withheld: bool,
    pub brightness: Brightness,
    pub seed: u64,
}

impl Chunk {
    /// The number of objects.
    pub fn objects(&self) -> usize {
        self.objects.len()
    }

    /// The error for curve `index`, which a model refused. `inputs` are those of the reader.
    pub fn fault(&self, index: usize, inputs: &[Input], problem: String) -> Error {
        let row = self.rows.iter().filter(|row| !row.is_withheld).nth(index);
        let object = &self.objects[row.map_or(0, |row| row.object)];
        inputs[object.input].fail(Fault::at(format!("object {}", quoted(&object.id)), problem))
    }

    /// The curves to embed, in order.
    pub fn curves(&self) -> impl Iterator<Item = Curve<'_>> {
        self.rows.iter().filter(|row| !row.is_withheld).map(|row| {
            let points = || row.points.clone();
            let mut curve = Curve::new(&self.time[points()], &self.value[points()]);
            if self.has_errors {
                curve = curve.and_then(|curve| curve.with_errors(&self.error[points()]));
            }
            if self.has_bands {
                curve = curve.and_then(|curve| curve.with_bands(&self.band[points()]));
            }
            curve.expect("the slices share one range").with_brightness(row.brightness).with_seed(row.seed)
        })
    }
}
