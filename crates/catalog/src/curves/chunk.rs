use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::ArrowError;
use lcembed_curves::{Brightness, Curve};

use crate::error::Fault;
use crate::extract::{Object, id_array, value_array};
use crate::{Error, Input, ObjectColumns};

/// The curves of some whole objects, one for each row of the output, with nothing left to drop.
pub struct Chunk {
    pub(super) objects: Vec<Object>,
    pub(super) curves: Vec<(StoredCurve, Arc<Samples>)>,
    pub(super) columns: Arc<ObjectColumns>,
    pub(super) inputs: Arc<[Input]>,
}

/// The kept points of several curves, one after another.
pub(super) struct Samples {
    pub time: Vec<f64>,
    pub value: Vec<f64>,
    /// The errors and the bands are `None` unless the model asks for them.
    pub error: Option<Vec<f64>>,
    pub band: Option<Vec<u8>>,
}

pub(super) struct StoredCurve {
    pub object: usize,
    pub band: Option<Arc<str>>,
    pub points: Range<usize>,
    pub dropped: usize,
    pub is_withheld: bool,
    pub brightness: Brightness,
    /// The sums of the stored values, the stored errors, and the converted values.
    pub sums: [f64; 3],
}

/// One curve of a [`Chunk`].
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Row<'a> {
    /// The index of its object within the chunk. The rows of an object are adjacent.
    pub object: usize,
    pub band: Option<&'a str>,
    pub dropped: usize,
    /// It has fewer points than the options ask for, so no model should get it.
    pub is_withheld: bool,
    /// In the order of the input.
    pub curve: Curve<'a>,
}

impl Chunk {
    /// The number of objects.
    pub fn objects(&self) -> usize {
        self.objects.len()
    }

    /// The id of each object, in the type of [`Reader::columns`](crate::Reader::columns).
    pub fn ids(&self) -> Result<ArrayRef, Error> {
        id_array(self.objects.iter().map(|object| &object.id), &self.columns.id).map_err(|error| self.unfit(error))
    }

    /// The kept columns, likewise.
    pub fn kept(&self) -> Result<Vec<ArrayRef>, Error> {
        let column = |(index, (_, data_type)): (usize, &(String, _))| {
            value_array(self.objects.iter().map(|object| &object.kept[index]), data_type)
        };
        self.columns.kept.iter().enumerate().map(column).collect::<Result<_, _>>().map_err(|error| self.unfit(error))
    }

    fn unfit(&self, error: ArrowError) -> Error {
        let problem = format!("its id or a kept column cannot be written ({error}); give it another type");
        self.inputs[self.objects[0].input].fail(Fault::new(problem))
    }

    /// The id of an object as text.
    pub fn id_text(&self, object: usize) -> Cow<'_, str> {
        self.objects[object].id.text()
    }

    /// An object's period in days, if a column of periods was asked for and its cell is not null.
    pub fn period(&self, object: usize) -> Option<f64> {
        self.objects[object].period
    }

    /// The error for row `index`, which a model refused.
    pub fn fault(&self, index: usize, problem: String) -> Error {
        let object = self.curves.get(index).map_or(0, |(curve, _)| curve.object);
        self.objects[object].fail(&self.inputs, Fault::new(problem))
    }

    /// The curves, in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        self.curves.iter().map(|(stored, samples)| {
            let points = || stored.points.clone();
            let mut curve = Curve::new(&samples.time[points()], &samples.value[points()]);
            if let Some(error) = &samples.error {
                curve = curve.and_then(|curve| curve.with_errors(&error[points()]));
            }
            if let Some(band) = &samples.band {
                curve = curve.and_then(|curve| curve.with_bands(&band[points()]));
            }
            Row {
                object: stored.object,
                band: stored.band.as_deref(),
                dropped: stored.dropped,
                is_withheld: stored.is_withheld,
                curve: curve.expect("the slices share one range").with_brightness(stored.brightness),
            }
        })
    }
}
