use crate::curve::check_length;
use crate::{Brightness, Curve, ShapeError};

/// Many light curves of any lengths, as flat arrays with offsets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Curves {
    ends: Vec<usize>,
    time: Vec<f64>,
    value: Vec<f64>,
    error: Option<Vec<f64>>,
    band: Option<Vec<u8>>,
    seeds: Vec<u64>,
    brightness: Brightness,
}

impl Curves {
    /// An empty batch, to be filled with [`push`](Self::push).
    pub fn new() -> Self {
        Self::default()
    }

    /// Curve `i` holds observations `offsets[i]..offsets[i + 1]`. The values are magnitudes.
    pub fn from_flat(offsets: &[usize], time: Vec<f64>, value: Vec<f64>) -> Result<Self, ShapeError> {
        let observations = time.len();
        check_length("value", value.len(), observations)?;
        let bad = |index| Err(ShapeError::BadOffsets { index, observations });
        let Some((0, ends)) = offsets.split_first() else { return bad(0) };
        if let Some(index) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
            return bad(index + 1);
        }
        if offsets.last() != Some(&observations) {
            return bad(ends.len());
        }
        Ok(Self { ends: ends.to_vec(), time, value, seeds: vec![0; ends.len()], ..Self::default() })
    }

    /// Adds the uncertainty of every value.
    pub fn with_errors(self, error: Vec<f64>) -> Result<Self, ShapeError> {
        check_length("error", error.len(), self.time.len())?;
        Ok(Self { error: Some(error), ..self })
    }

    /// Adds every observation's band, as an index into the bands of a multi-band model.
    pub fn with_bands(self, band: Vec<u8>) -> Result<Self, ShapeError> {
        check_length("band", band.len(), self.time.len())?;
        Ok(Self { band: Some(band), ..self })
    }

    /// Says what the values measure.
    pub fn with_brightness(self, brightness: Brightness) -> Self {
        Self { brightness, ..self }
    }

    /// Appends a copy of `curve`. The first curve decides the brightness, and whether there are errors and bands.
    pub fn push(&mut self, curve: Curve<'_>) -> Result<(), ShapeError> {
        if self.is_empty() {
            self.brightness = curve.brightness;
            self.error = curve.error.map(|_| Vec::new());
            self.band = curve.band.map(|_| Vec::new());
        }
        let differences = [
            ("brightness", self.brightness != curve.brightness),
            ("errors", self.error.is_some() != curve.error.is_some()),
            ("bands", self.band.is_some() != curve.band.is_some()),
        ];
        if let Some(&(what, _)) = differences.iter().find(|(_, differs)| *differs) {
            return Err(ShapeError::MixedBatch { index: self.len(), what });
        }
        self.time.extend_from_slice(curve.time);
        self.value.extend_from_slice(curve.value);
        if let (Some(all), Some(error)) = (&mut self.error, curve.error) {
            all.extend_from_slice(error);
        }
        if let (Some(all), Some(band)) = (&mut self.band, curve.band) {
            all.extend_from_slice(band);
        }
        self.ends.push(self.time.len());
        self.seeds.push(curve.seed);
        Ok(())
    }

    /// The number of curves.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there is no curve.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Curve `index`, or `None` past the end.
    pub fn get(&self, index: usize) -> Option<Curve<'_>> {
        (index < self.len()).then(|| self.at(index))
    }

    /// The curves, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Curve<'_>> {
        (0..self.len()).map(|index| self.at(index))
    }

    fn at(&self, index: usize) -> Curve<'_> {
        let rows = index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index];
        Curve {
            time: &self.time[rows.clone()],
            value: &self.value[rows.clone()],
            error: self.error.as_ref().map(|error| &error[rows.clone()]),
            band: self.band.as_ref().map(|band| &band[rows.clone()]),
            brightness: self.brightness,
            seed: self.seeds[index],
        }
    }
}

impl<'a> IntoIterator for &'a Curves {
    type Item = Curve<'a>;
    type IntoIter = Box<dyn ExactSizeIterator<Item = Curve<'a>> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}
