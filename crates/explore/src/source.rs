//! An embedding table, stored or in memory, as rows that can be read again and again.

use std::ops::Range;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Float64Array, RecordBatch, StringArray, UInt64Array, new_empty_array};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::concat::concat;
use arrow_select::take::take;
use lcembed_features::{PERIOD, PERIOD_POWER, VARIABILITY};
use lcembed_kernels::prefetch;
use lcembed_table::{Compared, Recipe, Table, Vectors, keep};

use crate::batch::{Batch, Ids, Number, Pass, Row, Rows};
use crate::weights::TIME;
use crate::{Control, Error};

pub(crate) const ID: &str = "id";
const BAND: &str = "band";
const STATUS: &str = "status";
pub(crate) const POINTS: &str = "n_used";
const DROPPED: &str = "n_dropped";
pub(crate) const EMBEDDING: &str = "embedding";
/// The rows of a table in memory that are converted at a time.
const SLICE_ROWS: usize = 4096;

enum Store {
    Files(Box<Table>),
    Memory(Vec<RecordBatch>),
}

/// A table with the columns `id` and `embedding`. The others of `lcembed embed` are used if they are there.
pub struct Source {
    name: String,
    store: Store,
    schema: SchemaRef,
    recipe: Option<Recipe>,
    width: usize,
}

pub(crate) type Batches<'a> = Box<dyn Iterator<Item = Result<Batch, Error>> + Send + 'a>;
type RecordBatches<'a> = Box<dyn Iterator<Item = Result<(u64, RecordBatch), Error>> + Send + 'a>;

impl Source {
    /// `name` is what messages call it.
    pub fn stored(name: &str, table: Table) -> Result<Self, Error> {
        let (schema, recipe) = (table.schema().clone(), Some(table.recipe().clone()));
        let recipe = recipe.filter(|recipe| !recipe.model.is_empty());
        Self::new(name.to_owned(), Store::Files(Box::new(table)), schema, recipe)
    }

    /// `name` is what messages call it.
    pub fn in_memory(name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self, Error> {
        let recipe = Recipe::from_metadata(Path::new(name), schema.metadata())?;
        Self::new(name.to_owned(), Store::Memory(batches), schema, recipe)
    }

    fn new(name: String, store: Store, schema: SchemaRef, recipe: Option<Recipe>) -> Result<Self, Error> {
        let mut table = Self { name, store, schema, recipe, width: 0 };
        table.column_type(ID)?;
        table.width = table.find_width()?;
        Ok(table)
    }

    /// A table of features alone has the width 0.
    fn find_width(&self) -> Result<usize, Error> {
        if self.recipe.as_ref().is_some_and(|recipe| recipe.model == "none") {
            return Ok(0);
        }
        if let Store::Files(table) = &self.store
            && !table.shape().is_sequence
        {
            return Ok(table.shape().row_width());
        }
        for batch in self.record_batches(&[EMBEDDING], Rows::All)? {
            if let Some(width) = width_of(&Vectors::of(&batch?.1)?) {
                return Ok(width);
            }
        }
        Err(Error::Empty { table: self.name.clone() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Without the folders, which a page that is passed on should not give away.
    pub(crate) fn short_name(&self) -> String {
        Path::new(&self.name).file_name().map_or(self.name.clone(), |name| name.to_string_lossy().into_owned())
    }

    pub(crate) fn has_recipe(&self) -> bool {
        self.recipe.is_some()
    }

    pub fn rows(&self) -> u64 {
        match &self.store {
            Store::Files(table) => table.rows(),
            Store::Memory(batches) => batches.iter().map(|batch| batch.num_rows() as u64).sum(),
        }
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn has(&self, column: &str) -> bool {
        self.schema.column_with_name(column).is_some()
    }

    pub(crate) fn id_type(&self) -> &DataType {
        self.plain_type(ID)
    }

    /// The type of a column that the table has, without any dictionary.
    pub(crate) fn plain_type(&self, column: &str) -> &DataType {
        match self.column_type(column).expect("it was checked") {
            DataType::Dictionary(_, values) => values,
            plain => plain,
        }
    }

    pub(crate) fn column_type(&self, column: &str) -> Result<&DataType, Error> {
        let field = self.schema.field_with_name(column).map_err(|_| Error::NoColumn {
            table: self.name.clone(),
            column: column.to_owned(),
            columns: self.schema.fields().iter().map(|field| field.name().escape_debug().to_string()).collect(),
        })?;
        Ok(field.data_type())
    }

    fn bad_column(&self, column: &str, cause: impl ToString) -> Error {
        Error::BadColumn { table: self.name.clone(), column: column.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn check_numbers(&self, column: &str) -> Result<(), Error> {
        match self.column_type(column)? {
            kind if kind.is_numeric() => Ok(()),
            kind => Err(self.bad_column(column, format!("it holds {kind}, not numbers"))),
        }
    }

    /// Where a view lies in the embedding: nowhere, in one run, or in one for each band of a wide table.
    pub(crate) fn view(&self, name: &str) -> Vec<Range<usize>> {
        let options = self.recipe.as_ref().map(|recipe| &recipe.options);
        let views = match options.map(|options| &options.view[..]) {
            None | Some([]) => &[TIME.to_owned()],
            Some(views) => views,
        };
        let place = views.iter().position(|view| view == name).filter(|_| self.width > 0);
        let Some(place) = place else { return Vec::new() };
        let is_joined = views.len() > 1 && options.is_some_and(|options| options.wide);
        let bands = if is_joined { options.map_or(1, |options| options.bands.len().max(1)) } else { 1 };
        let length = self.width / (bands * views.len());
        (0..bands).map(|band| (band * views.len() + place) * length).map(|start| start..start + length).collect()
    }

    /// Fails if the two were made differently. Gives a warning if that cannot be known, or if one is a little older.
    pub(crate) fn check_comparable(&self, query: &Self, compared: Compared) -> Result<Option<String>, Error> {
        let refuse =
            |difference| Error::OtherRecipe { table: self.name.clone(), query: query.name.clone(), difference };
        let mut warning = None;
        if let (Some(its), Some(ours)) = (&query.recipe, &self.recipe) {
            warning = its.check_comparable(ours, compared).map_err(|why| refuse(format!("{why}; {}", why.advice())))?;
        }
        if query.width != self.width {
            let (its, ours) = (query.width, self.width);
            return Err(refuse(format!("its embeddings have {its} numbers, not {ours}; embed both in the same way")));
        }
        let is_known = |table: &&Self| table.recipe.as_ref().is_some_and(|recipe| recipe.brightness().is_some());
        let doubt = |table: &Self| match table.recipe {
            Some(_) => {
                format!("{} does not record whether it was made from magnitudes or flux; they never match", table.name)
            }
            None => format!("{} does not record how it was made; both must be embedded in the same way", table.name),
        };
        let has_any_recipe = self.recipe.is_some() || query.recipe.is_some();
        let warning = warning.map(|warning| format!("{} is not quite like {}: {warning}", query.name, self.name));
        Ok(warning.or([self, query].into_iter().find(|table| has_any_recipe && !is_known(table)).map(doubt)))
    }

    /// The columns that lcembed did not work out, and so copied from its input or got from the user. Lists are left out.
    pub(crate) fn kept_columns(&self) -> Vec<&str> {
        let asked_for = self.recipe.as_ref().map_or(&[][..], |recipe| &recipe.options.keep);
        let is_computed = |name: &str| {
            [ID, BAND, STATUS, POINTS, DROPPED, PERIOD, PERIOD_POWER, VARIABILITY].contains(&name)
                || ["f_", "status_", "__index_level_"].iter().any(|start| name.starts_with(start))
        };
        let plain = self.schema.fields().iter().filter(|field| !field.data_type().is_nested());
        plain
            .map(|field| field.name().as_str())
            .filter(|name| keep::makes(asked_for, name) || !is_computed(name))
            .collect()
    }

    /// The same rows in memory, with only these columns.
    pub(crate) fn loaded(&self, columns: &[&str]) -> Result<Self, Error> {
        let batches = self.record_batches(columns, Rows::All)?.map(|batch| Ok(batch?.1));
        let (name, schema, recipe) = (self.name.clone(), self.schema.clone(), self.recipe.clone());
        Ok(Self { name, store: Store::Memory(batches.collect::<Result<_, Error>>()?), schema, recipe, width: 0 })
    }

    /// The batches that hold any of `rows`, each with the number of its first row.
    fn record_batches<'a>(&'a self, columns: &[&str], rows: Rows<'a>) -> Result<RecordBatches<'a>, Error> {
        columns.iter().try_for_each(|column| self.column_type(column).map(drop))?;
        let mut columns = columns.to_vec();
        columns.sort_unstable();
        columns.dedup();
        Ok(match &self.store {
            Store::Files(table) => {
                let groups = Vec::from_iter((0..table.groups()).filter(|&group| rows.meet(table.group_rows(group))));
                let starts = groups.clone().into_iter().map(|group| table.group_rows(group).start);
                let batches: Box<dyn Iterator<Item = _> + Send> = match rows {
                    Rows::Unverified(_) => Box::new(table.picked_batches(groups, &columns, move |row| rows.hold(row))?),
                    _ => Box::new(table.batches_of(groups, Some(&columns))?),
                };
                Box::new(starts.zip(batches).map(|(start, batch)| Ok((start, batch?))))
            }
            Store::Memory(batches) => {
                let slices = batches.iter().flat_map(|batch| {
                    let slice = move |start: usize| (batch, start, SLICE_ROWS.min(batch.num_rows() - start));
                    (0..batch.num_rows()).step_by(SLICE_ROWS).map(slice)
                });
                let mut end = 0;
                Box::new(slices.filter_map(move |(batch, offset, length)| {
                    let start = end;
                    end += length as u64;
                    rows.meet(start..end).then(|| Ok((start, batch.slice(offset, length))))
                }))
            }
        })
    }

    /// The cells of these columns in these rows, which may come in any order and more than once.
    pub(crate) fn take(&self, columns: &[&str], rows: &[u64]) -> Result<Vec<ArrayRef>, Error> {
        let mut distinct = rows.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let spans = Vec::from_iter(distinct.iter().map(|&row| row..row + 1));
        let mut pieces = vec![Vec::new(); columns.len()];
        for batch in self.record_batches(columns, Rows::Only(&spans))? {
            let (start, batch) = batch?;
            let [from, to] =
                [start, start + batch.num_rows() as u64].map(|at| distinct.partition_point(|&row| row < at));
            let picked = UInt64Array::from_iter_values(distinct[from..to].iter().map(|row| row - start));
            for (pieces, &column) in pieces.iter_mut().zip(columns) {
                pieces.push(arrow_cast::cast(&take(&batch[column], &picked, None)?, self.plain_type(column))?);
            }
        }
        let place = |row: &u64| distinct.partition_point(|other| other < row) as u64;
        let order = UInt64Array::from_iter_values(rows.iter().map(place));
        let in_order = |(pieces, column): (&Vec<ArrayRef>, &&str)| match pieces.is_empty() {
            true => Ok(new_empty_array(self.plain_type(column))),
            false => Ok(take(&concat(&Vec::from_iter(pieces.iter().map(AsRef::as_ref)))?, &order, None)?),
        };
        pieces.iter().zip(columns).map(in_order).collect()
    }

    /// The ids in these rows, as text.
    pub(crate) fn ids_at(&self, rows: &[u64]) -> Result<Vec<String>, Error> {
        let ids = arrow_cast::cast(&self.take(&[ID], rows)?[0], &DataType::Utf8)?;
        Ok(ids.as_string::<i32>().iter().map(|id| id.unwrap_or_default().to_owned()).collect())
    }

    /// A column that was asked for, in another type.
    fn converted(&self, batch: &RecordBatch, column: &str, kind: &DataType) -> Result<ArrayRef, Error> {
        arrow_cast::cast(&batch[column], kind).map_err(|cause| self.bad_column(column, cause))
    }

    fn texts(&self, batch: &RecordBatch, column: &str) -> Result<StringArray, Error> {
        Ok(self.converted(batch, column, &DataType::Utf8)?.as_string().clone())
    }

    fn ids(&self, batch: &RecordBatch) -> Result<Ids, Error> {
        if batch[ID].logical_null_count() > 0 {
            return Err(self.bad_column(ID, "a row has no id; drop that row"));
        }
        let integers = batch[ID].as_primitive_opt::<Int64Type>().cloned();
        integers.map_or_else(|| self.texts(batch, ID).map(Ids::Texts), |integers| Ok(Ids::Integers(integers)))
    }

    fn numbers(&self, batch: &RecordBatch, number: &Number) -> Result<Float64Array, Error> {
        Ok(match number.label {
            None => self.converted(batch, &number.column, &DataType::Float64)?.as_primitive().clone(),
            Some(label) => self
                .texts(batch, &number.column)?
                .iter()
                .map(|cell| cell.map(|cell| f64::from(cell == label)))
                .collect(),
        })
    }

    /// The batches of one pass over the table.
    pub(crate) fn batches<'a>(&'a self, pass: Pass<'a>) -> Result<Batches<'a>, Error> {
        let has = |column: &str| self.has(column);
        let with_vectors = pass.with_vectors && self.width > 0;
        let mut columns = Vec::from_iter([ID, BAND, STATUS, POINTS].into_iter().filter(|column| has(column)));
        columns.extend(with_vectors.then_some(EMBEDDING));
        columns.extend(pass.numbers.iter().map(|number| number.column.as_str()));
        let decode = move |(start, batch): (u64, RecordBatch)| {
            let texts = |column| has(column).then(|| self.texts(&batch, column)).transpose();
            let vectors = with_vectors.then(|| Vectors::of(&batch)).transpose()?;
            if let Some(other) = vectors.as_ref().and_then(width_of).filter(|&width| width != self.width) {
                return Err(self.bad_column(EMBEDDING, format!("rows have {} and {other} numbers", self.width)));
            }
            let points = has(POINTS).then(|| self.converted(&batch, POINTS, &DataType::Int32)).transpose()?;
            Ok(Batch {
                rows: start..start + batch.num_rows() as u64,
                ids: self.ids(&batch)?,
                bands: texts(BAND)?,
                statuses: texts(STATUS)?,
                points: points.map(|points| points.as_primitive().clone()),
                has_embeddings: self.width > 0,
                vectors,
                numbers: pass.numbers.iter().map(|number| self.numbers(&batch, number)).collect::<Result<_, _>>()?,
            })
        };
        Ok(Box::new(self.record_batches(&columns, pass.rows)?.map(move |batch| decode(batch?))))
    }

    /// Visits each row of the pass that has something to compare.
    pub(crate) fn for_each_row(
        &self,
        pass: Pass<'_>,
        stage: &str,
        control: Control<'_>,
        mut visit: impl FnMut(Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        const SPANS_AHEAD: usize = 2;
        let rows = self.rows();
        for batch in self.batches(pass)? {
            let batch = batch?;
            let mut later = pass.rows.within(batch.rows.clone()).skip(SPANS_AHEAD);
            for span in pass.rows.within(batch.rows.clone()) {
                // The processor does not foresee where a sample's next rows are.
                if let Some((vector, _)) = later.next().and_then(|span| batch.stored_vector(span.start)) {
                    prefetch(vector);
                }
                span.filter_map(|row| batch.row(row)).try_for_each(&mut visit)?;
            }
            control.step(stage, batch.rows.end, rows)?;
        }
        Ok(())
    }

    /// Visits the id and the text of each cell of a column that is not null.
    pub(crate) fn for_each_cell(
        &self,
        column: &str,
        control: Control<'_>,
        visit: &mut dyn FnMut(&str, &str),
    ) -> Result<(), Error> {
        for batch in self.record_batches(&[ID, column], Rows::All)? {
            let (_, batch) = batch?;
            let (ids, cells) = (self.ids(&batch)?, self.texts(&batch, column)?);
            for (row, cell) in cells.iter().enumerate() {
                cell.into_iter().for_each(|cell| visit(ids.get(row).text(&mut itoa::Buffer::new()), cell));
            }
            control.check()?;
        }
        Ok(())
    }
}

/// Plain lists tell their length only by a row that has one.
fn width_of(vectors: &Vectors) -> Option<usize> {
    (0..vectors.rows()).find_map(|row| vectors.row(row)).map(<[f32]>::len)
}
