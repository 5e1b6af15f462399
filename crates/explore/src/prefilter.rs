//! Rules out, by one matrix product, most pairs of a query and a candidate that are further apart than a limit.
//!
//! Objects of one band go through a product of bytes where the processor has one. The others go through a product of
//! floats, which bounds the sum of ‖q‖² + ‖x‖² − 2 q·x over their shared bands from below.

use std::ops::Range;

use lcembed_kernels::{
    ByteRows, DistanceScreen, Epilogue, Isa, Matrix, MatrixMut, Order, PackedMatrix, Split, squared_distance,
};

use crate::objects::Objects;

/// The most candidates that are prefiltered at once.
pub const TILE_ROWS: usize = 16 * DistanceScreen::ROW_STEP;
/// The bounds that are compared at once.
const RUN: usize = 16;

/// Some queries, ready to be multiplied.
pub enum Prefilter {
    Bytes(DistanceScreen),
    Floats {
        packed: PackedMatrix,
        bounds: Vec<f32>,
    },
    /// Lets every pair through.
    Open,
}

/// The other factor of a prefilter's product.
pub enum Prepared<'a> {
    Bytes(ByteRows),
    /// With the bands that each has.
    Floats(&'a [f32], &'a [u64]),
    Nothing,
}

/// Which factor of the product of floats a row is.
#[derive(Clone, Copy)]
enum Factor {
    Query,
    Candidate,
}

fn centred<'a>(objects: &Objects, range: Range<usize>, centre: &[f32], rows: &'a mut Vec<f32>) -> Matrix<'a> {
    rows.clear();
    for object in range {
        rows.extend(objects.vector(object).iter().zip(centre).map(|(value, centre)| value - centre));
    }
    Matrix::new(rows, centre.len())
}

/// Each band gets two more columns: its squared norm, and a one that picks up the other factor's.
fn write_factor(objects: &Objects, range: Range<usize>, centre: &[f32], factor: Factor, rows: &mut Vec<f32>) {
    let (bands, width) = (objects.shape.bands, objects.shape.width);
    // Shrinks the squared norms by more than the product and the direct sum can err.
    let shrink = 1.0 - 2.0 * (bands * (width + 2) + 16) as f32 * f32::EPSILON;
    rows.clear();
    for object in range {
        for (band, centre) in centre.chunks_exact(width).enumerate() {
            let Some(vector) = objects.band(object, band) else {
                rows.resize(rows.len() + width + 2, 0.0);
                continue;
            };
            let norm = shrink * squared_distance(vector, centre);
            let (gain, ends) = match factor {
                Factor::Query => (-2.0, [norm, 1.0]),
                Factor::Candidate => (1.0, [1.0, norm]),
            };
            rows.extend(vector.iter().zip(centre).map(|(value, centre)| gain * (value - centre)));
            rows.extend(ends);
        }
    }
}

impl Prefilter {
    /// Any `centre` will do, but one among the objects rules out most.
    pub fn new(queries: &Objects, range: Range<usize>, centre: &[f32]) -> Self {
        let (mut rows, count) = (Vec::new(), range.len());
        if queries.shape.bands == 1
            && let Some(prefilter) = DistanceScreen::new(centred(queries, range.clone(), centre, &mut rows))
        {
            return Self::Bytes(prefilter);
        }
        write_factor(queries, range, centre, Factor::Query, &mut rows);
        let packed = PackedMatrix::new(Isa::best(), Matrix::new(&rows, rows.len() / count), Order::OutputMajor, None);
        Self::Floats { packed, bounds: vec![0.0; TILE_ROWS * count] }
    }

    /// Prepares some objects for this prefilter and for any other of the same shape and centre. `rows` is for its work.
    pub fn prepare<'a>(
        &self,
        objects: &'a Objects,
        range: Range<usize>,
        centre: &[f32],
        rows: &'a mut Vec<f32>,
    ) -> Prepared<'a> {
        if let Self::Floats { .. } = self {
            write_factor(objects, range.clone(), centre, Factor::Candidate, rows);
            return Prepared::Floats(rows, &objects.bands[range]);
        }
        self.prepare_bytes(objects, range, centre, rows).unwrap_or(Prepared::Nothing)
    }

    /// The same, if this is a prefilter of bytes.
    pub fn prepare_bytes(
        &self,
        objects: &Objects,
        range: Range<usize>,
        centre: &[f32],
        rows: &mut Vec<f32>,
    ) -> Option<Prepared<'static>> {
        let Self::Bytes(prefilter) = self else { return None };
        Some(Prepared::Bytes(prefilter.round(centred(objects, range, centre, rows))))
    }

    /// Appends each pair of a candidate of one tile and a query whose squared distance may be under that query's limit.
    /// Each query's pairs come in the order of the candidates.
    pub fn list_near(
        &mut self,
        candidates: &Prepared<'_>,
        tile: Range<usize>,
        limits: &[f32],
        pairs: &mut Vec<(usize, usize)>,
    ) {
        match (self, candidates) {
            (Self::Bytes(prefilter), Prepared::Bytes(rows)) => prefilter.list_near(rows, tile, limits, pairs),
            (Self::Floats { packed, bounds }, Prepared::Floats(rows, bands)) => {
                let (columns, count) = (packed.inputs(), limits.len());
                let input = Matrix::new(&rows[tile.start * columns..tile.end * columns], columns);
                let output = MatrixMut::strided(bounds, tile.len(), count, count);
                packed.multiply(input, output, Epilogue::Store, Split::No);
                for (row, bounds) in tile.zip(bounds.chunks_exact(count)) {
                    // A bound is a sum over the shared bands, which are at most the candidate's own.
                    let per_band = 1.0 / bands[row].count_ones() as f32;
                    for_each_below(bounds, per_band, limits, |query| pairs.push((row, query)));
                }
            }
            (Self::Open, _) => tile.for_each(|row| pairs.extend((0..limits.len()).map(|query| (row, query)))),
            _ => unreachable!("prefilters of one shape are of one kind"),
        }
    }
}

/// Visits the index of each bound that, times `scale`, is below its limit.
fn for_each_below(bounds: &[f32], scale: f32, limits: &[f32], mut visit: impl FnMut(usize)) {
    let is_below = |(bound, limit): (&f32, &f32)| bound * scale < *limit;
    let mut visit_in =
        |range: Range<usize>| range.filter(|&at| is_below((&bounds[at], &limits[at]))).for_each(&mut visit);
    let runs = bounds.as_chunks::<RUN>().0.iter().zip(limits.as_chunks::<RUN>().0);
    for (run, (bounds, limits)) in runs.enumerate() {
        // Without `any`, whose early exit keeps the loop from using vectors.
        if bounds.iter().zip(limits).fold(false, |any, pair| any | is_below(pair)) {
            visit_in(run * RUN..(run + 1) * RUN);
        }
    }
    visit_in(bounds.len() / RUN * RUN..bounds.len());
}
