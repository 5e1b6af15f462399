//! A pass over a table that gives its objects as points of a space, a block at a time.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use lcembed_kernels::{Isa, prefetch};

use crate::batch::{Batch, LastId, Pass, Rows};
use crate::objects::Objects;
use crate::source::Batches;
use crate::space::Space;
use crate::{Control, Error, Source};

const ROWS_AHEAD: u64 = 8;

/// The reach of one query, in a table with one row for each object. Rows beyond it are passed over after their first
/// numbers, which is several times faster than placing them.
pub struct Reach<'a> {
    pub coordinates: &'a [f32],
    /// The bits of the squared distance to beat. The search lowers it while the reader runs ahead.
    pub limit: AtomicU32,
    /// These are given wherever they lie.
    pub always: Rows<'a>,
}

pub struct Reader<'a> {
    table: &'a Source,
    space: &'a Space,
    /// What this table calls each band of the space.
    bands: &'a [String],
    wanted: Rows<'a>,
    control: Control<'a>,
    batches: Batches<'a>,
    batch: Option<Batch>,
    /// The wanted rows that come next in the batch.
    span: Range<u64>,
    reach: Option<&'a Reach<'a>>,
    /// The rows that had something to compare, so far.
    pub used_rows: u64,
    /// Those of them that were beyond the reach.
    pub far_rows: u64,
}

impl<'a> Reader<'a> {
    pub fn new(table: &'a Source, space: &'a Space, wanted: Rows<'a>, control: Control<'a>) -> Result<Self, Error> {
        let batches = table.batches(Pass { with_vectors: space.has_views(), numbers: &space.numbers, rows: wanted })?;
        Ok(Self {
            table,
            space,
            bands: &space.bands,
            wanted,
            control,
            batches,
            batch: None,
            span: 0..0,
            reach: None,
            used_rows: 0,
            far_rows: 0,
        })
    }

    /// For a table that calls the space's bands by other names.
    pub fn with_bands(self, bands: &'a [String]) -> Self {
        Self { bands, ..self }
    }

    pub fn within(self, reach: Option<&'a Reach<'a>>) -> Self {
        Self { reach, ..self }
    }

    /// Passes over the next rows, as far as they are beyond the reach.
    fn skip_far_rows(&mut self) {
        let (Some(reach), Some(batch)) = (self.reach, &self.batch) else { return };
        let limit = f32::from_bits(reach.limit.load(Ordering::Relaxed));
        let end = reach.always.within(self.span.clone()).next().map_or(self.span.end, |span| span.start);
        let first_numbers = self.space.first_numbers();
        let first_near = Isa::best().vectorised(
            #[inline(always)]
            || {
                for row in self.span.start..end {
                    // The processor does not foresee reads that skip most of each row.
                    if let Some((later, _)) = batch.stored_vector((row + ROWS_AHEAD).min(batch.rows.end - 1)) {
                        prefetch(&later[first_numbers.clone()]);
                    }
                    match batch.stored_vector(row) {
                        Some((vector, points)) if self.space.is_beyond(vector, points, reach.coordinates, limit) => {}
                        _ => return row,
                    }
                }
                end
            },
        );
        let far = first_near - self.span.start;
        self.span.start += far;
        self.used_rows += far;
        self.far_rows += far;
    }

    /// Moves on to the next wanted rows, and returns whether there are any.
    fn advance(&mut self, stage: Option<&str>) -> Result<bool, Error> {
        loop {
            let rest = self.batch.as_ref().map_or(0..0, |batch| self.span.end.max(batch.rows.start)..batch.rows.end);
            if let Some(span) = self.wanted.within(rest).next() {
                self.span = span;
                return Ok(true);
            }
            match stage {
                Some(stage) => self.control.step(stage, self.span.end, self.table.rows())?,
                None => self.control.check()?,
            }
            self.batch = self.batches.next().transpose()?;
            if self.batch.is_none() {
                return Ok(false);
            }
        }
    }

    /// The next `limit` objects, or as many as are left. Rows in bands that the space lacks are passed over.
    ///
    /// An object that has an embedding in some band is placed by those bands alone.
    pub fn next(&mut self, limit: usize, stage: Option<&str>) -> Result<Objects, Error> {
        let shape = self.space.shape();
        let mut objects = Objects::new(shape);
        objects.vectors.reserve(limit.min(shape.block()) * shape.numbers());
        let (mut last_id, mut is_embedded) = (LastId::default(), false);
        while !self.span.is_empty() || self.advance(stage)? {
            self.skip_far_rows();
            if self.span.is_empty() {
                continue;
            }
            let Some(row) = self.batch.as_ref().and_then(|batch| batch.row(self.span.start)) else {
                self.span.start += 1;
                continue;
            };
            if let Some(band) = self.bands.iter().position(|band| band == row.band) {
                if !last_id.is(row.id) {
                    if objects.len() == limit {
                        break;
                    }
                    last_id.set(row.id);
                    objects.start(row.number);
                    is_embedded = false;
                } else if row.vector.is_some() && !is_embedded {
                    objects.restart();
                }
                is_embedded |= row.vector.is_some();
                if row.vector.is_some() || !is_embedded {
                    let repeated = || Error::Repeated { table: self.table.name().to_owned(), id: row.id.owned() };
                    self.space.place(&row, band, objects.add_band(band, row.points).ok_or_else(repeated)?);
                }
            }
            self.used_rows += 1;
            self.span.start += 1;
        }
        Ok(objects)
    }

    /// All objects that are left, of which there must be one.
    pub fn rest(&mut self) -> Result<Objects, Error> {
        let objects = self.next(usize::MAX, Some("reading"))?;
        if objects.is_empty() { Err(self.has_nothing()) } else { Ok(objects) }
    }

    pub fn has_nothing(&self) -> Error {
        Error::Empty { table: self.table.name().to_owned() }
    }

    /// Hands `work` each block of `size` objects with the rows read so far, while the next block is read.
    pub fn for_each_block(
        &mut self,
        size: usize,
        work: &mut (dyn FnMut(&Objects, u64) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        let mut block = self.next(size, None)?;
        while !block.is_empty() {
            let rows = self.span.start;
            let (next, done) = rayon::join(|| self.next(size, None), || work(&block, rows));
            done?;
            block = next?;
        }
        Ok(())
    }
}
