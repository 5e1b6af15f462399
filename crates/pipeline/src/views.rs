//! What a model makes of each curve of a chunk, under each view.

use std::borrow::Cow;

use lcembed::raw::BatchSize;
use lcembed::{Embedder, Outcome, Reduction, Status};
use lcembed_catalog::{Chunk, Row};
use lcembed_curves::{Curve, CurveBuf, SplitMix64};
use lcembed_features::{Analysis, GRID_POINTS, View};

use crate::Fault;

/// A chunk holds all of its curves' points, however few of them a model sees.
const MOST_CHUNK_POINTS: f64 = 4e6;

/// One curve under one view, or the status that keeps it from the model.
type Viewed<T> = Result<T, Status>;

pub(crate) struct Views<'a> {
    pub embedder: Option<&'a Embedder>,
    pub views: Vec<View>,
    pub seed: u64,
}

/// For each view, an outcome for each curve.
pub(crate) struct Outcomes(Vec<Vec<Viewed<Outcome>>>);

impl Views<'_> {
    /// `analyses` has the grids of the views other than `time`: one entry for each object, and one grid for each row.
    pub fn embed(&self, chunk: &Chunk, rows: &[Row<'_>], analyses: &[Analysis]) -> Result<Outcomes, Fault> {
        let Some(embedder) = self.embedder else {
            return Ok(Outcomes(vec![rows.iter().map(|_| Err(Status::NoModel)).collect()]));
        };
        let phase_curves = Vec::from_iter(analyses.iter().flat_map(|found| &found.phase_curves));
        let shape_curves = Vec::from_iter(analyses.iter().flat_map(|found| &found.shape_curves));
        let embed_view = |view: &View| {
            let curves = rows.iter().enumerate().map(|(index, row)| match view {
                _ if row.is_withheld => Err(Status::TooFewPoints),
                View::Time => Ok(row.curve.with_seed(self.seed_of(embedder, chunk, row))),
                View::Phase if row.curve.is_empty() => Err(Status::Empty),
                View::Phase => on_grid(row, phase_curves[index].as_ref().ok_or(Status::NoPeriod)?),
                View::Shape => on_grid(row, shape_curves[index]),
            });
            Self::embed_curves(embedder, curves.collect(), |index, problem| chunk.fault(index, problem).into())
        };
        self.views.iter().map(embed_view).collect::<Result<_, _>>().map(Outcomes)
    }

    /// The share of a GPU's batch that a curve of so many points takes, under the first view. A little room is left for
    /// the object that ends a chunk.
    pub fn share(&self, embedder: &Embedder, size: BatchSize, points: usize) -> f64 {
        const FILLED: f64 = 0.96;
        let points = if self.views[0] == View::Time { points } else { GRID_POINTS };
        let seen = match embedder.reductions() {
            [only] if only.averages_windows() => points,
            several => points.min(embedder.model().window().iter().sum()) * several.len(),
        };
        // One more token may stand for a window's padding.
        let tokens = seen.div_ceil(size.patch) + usize::from(size.patch == 1);
        (tokens as f64 / (FILLED * size.tokens as f64)).max(points as f64 / MOST_CHUNK_POINTS)
    }

    /// It depends on the id and the band, and so not on the order of the input or on the shard.
    fn seed_of(&self, embedder: &Embedder, chunk: &Chunk, row: &Row<'_>) -> u64 {
        if !embedder.reductions().contains(&Reduction::RandomSubsample) {
            return 0;
        }
        let (id, band) = (chunk.id_text(row.object), row.band.unwrap_or_default());
        SplitMix64::keyed(&[&self.seed.to_le_bytes(), id.as_bytes(), &[0], band.as_bytes()].concat()).next_u64()
    }

    fn embed_curves(
        embedder: &Embedder,
        curves: Vec<Viewed<Curve<'_>>>,
        refused: impl FnOnce(usize, String) -> Fault,
    ) -> Result<Vec<Viewed<Outcome>>, Fault> {
        let (indices, given): (Vec<usize>, Vec<Curve<'_>>) =
            curves.iter().enumerate().filter_map(|(index, curve)| Some((index, curve.ok()?))).unzip();
        let mut outcomes = match lcembed::raw::embed_cleaned(embedder, &given) {
            Ok(outcomes) => outcomes.into_iter(),
            Err(lcembed::Error::UnsuitableCurve { index, problem, .. }) => {
                return Err(refused(indices[index], problem));
            }
            Err(error) => return Err(error.into()),
        };
        let outcome = |curve: Viewed<Curve<'_>>| curve.map(|_| outcomes.next().expect("each curve has an outcome"));
        Ok(curves.into_iter().map(outcome).collect())
    }
}

fn on_grid<'a>(row: &Row<'_>, grid: &'a CurveBuf) -> Viewed<Curve<'a>> {
    match (grid.time.is_empty(), row.curve.is_empty()) {
        (true, true) => Err(Status::Empty),
        (true, false) => Err(Status::TooFewPoints),
        (false, _) => Ok(grid.as_curve().with_brightness(row.curve.brightness())),
    }
}

impl Outcomes {
    /// The embeddings of curve `index`, joined, or the status of the first view that has none.
    pub fn joined(&self, index: usize) -> Viewed<Cow<'_, [f32]>> {
        let mut joined = Cow::Borrowed(&[][..]);
        for view in &self.0 {
            let outcome = view[index].as_ref().map_err(|status| *status)?;
            let values = outcome.embedding().ok_or(outcome.status())?.values();
            if joined.is_empty() { joined = Cow::Borrowed(values) } else { joined.to_mut().extend_from_slice(values) }
        }
        Ok(joined)
    }

    /// The number of outcomes, over all views, that pass a test.
    pub fn count(&self, passes: fn(&Outcome) -> bool) -> u64 {
        self.0.iter().flatten().flatten().filter(|outcome| passes(outcome)).count() as u64
    }
}
