//! A pass over a table that gives its objects as points of a space, a block at a time.

use crate::objects::Objects;
use crate::source::{Batch, Batches};
use crate::space::Space;
use crate::{Control, Error, Source};

type Wanted<'a> = &'a (dyn Fn(&str) -> bool + Sync);

pub struct Reader<'a> {
    table: &'a Source,
    space: &'a Space,
    /// What this table calls each band of the space.
    bands: &'a [String],
    wanted: Wanted<'a>,
    control: Control<'a>,
    batches: Batches<'a>,
    batch: Option<Batch>,
    next_row: usize,
    /// The rows that had an embedding, so far.
    pub used_rows: u64,
    /// All rows of the batches begun.
    pub rows: u64,
}

impl<'a> Reader<'a> {
    pub fn new(table: &'a Source, space: &'a Space, control: Control<'a>) -> Result<Self, Error> {
        let (bands, batches) = (&space.bands[..], table.batches(true, &space.columns)?);
        let wanted: Wanted<'a> = &|_| true;
        Ok(Self { table, space, bands, wanted, control, batches, batch: None, next_row: 0, used_rows: 0, rows: 0 })
    }

    /// Gives only the objects with these ids.
    pub fn only(self, wanted: Wanted<'a>) -> Self {
        Self { wanted, ..self }
    }

    /// For a table that calls the space's bands by other names.
    pub fn with_bands(self, bands: &'a [String]) -> Self {
        Self { bands, ..self }
    }

    /// The next `limit` objects, or as many as are left. Rows in bands that the space lacks are passed over.
    pub fn next(&mut self, limit: usize, stage: Option<&str>) -> Result<Objects, Error> {
        let shape = self.space.shape();
        let mut objects = Objects::new(shape);
        objects.vectors.reserve(limit.min(shape.block()) * shape.numbers());
        loop {
            let Some(batch) = self.batch.as_ref().filter(|batch| self.next_row < batch.len()) else {
                match stage {
                    Some(stage) => self.control.step(stage, self.rows, self.table.rows())?,
                    None => self.control.check()?,
                }
                self.next_row = 0;
                self.batch = self.batches.next().transpose()?;
                match &self.batch {
                    Some(batch) => self.rows += batch.len() as u64,
                    None => return Ok(objects),
                }
                continue;
            };
            if let Some(row) = batch.row(self.next_row) {
                let band = self.bands.iter().position(|band| band == row.band);
                if let Some(band) = band.filter(|_| (self.wanted)(row.id)) {
                    if objects.ids.last().is_none_or(|last| **last != *row.id) {
                        if objects.len() == limit {
                            return Ok(objects);
                        }
                        objects.start(row.id);
                    }
                    let repeated = || Error::Repeated { table: self.table.name().to_owned(), id: row.id.to_owned() };
                    self.space.place(&row, objects.add_band(band, row.points).ok_or_else(repeated)?);
                }
                self.used_rows += 1;
            }
            self.next_row += 1;
        }
    }

    /// All objects that are left, of which there must be one.
    pub fn rest(&mut self) -> Result<Objects, Error> {
        let objects = self.next(usize::MAX, Some("reading"))?;
        if objects.is_empty() { Err(Error::Empty { table: self.table.name().to_owned() }) } else { Ok(objects) }
    }

    /// Hands `work` each block of `size` objects with the rows read so far, while the next block is read.
    pub fn for_each_block(
        &mut self,
        size: usize,
        work: &mut (dyn FnMut(&Objects, u64) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        let mut block = self.next(size, None)?;
        while !block.is_empty() {
            let rows = self.rows;
            let (done, next) = rayon::join(|| work(&block, rows), || self.next(size, None));
            done?;
            block = next?;
        }
        Ok(())
    }
}
