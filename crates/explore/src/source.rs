//! An embedding table, stored or in memory, as rows that can be read again and again.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, UInt64Array};
use arrow_schema::{DataType, SchemaRef};
use lcembed_table::{Compared, Recipe, Table, Vectors};

use crate::weights::TIME;
use crate::{Control, Error};

const ID: &str = "id";
const BAND: &str = "band";
const STATUS: &str = "status";
const POINTS: &str = "n_used";
const EMBEDDING: &str = "embedding";
/// The rows of a table in memory that are converted at a time.
const SLICE_ROWS: usize = 4096;
/// Squares of larger numbers could overflow.
const LARGEST: f32 = 1e12;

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
type RecordBatches<'a> = Box<dyn Iterator<Item = Result<RecordBatch, Error>> + Send + 'a>;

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

    fn find_width(&self) -> Result<usize, Error> {
        if let Store::Files(table) = &self.store
            && !table.shape().is_sequence
        {
            return Ok(table.shape().row_width());
        }
        for batch in self.record_batches(&[EMBEDDING])? {
            if let Some(width) = width_of(&Vectors::of(&batch?)?) {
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

    pub(crate) fn id_type(&self) -> &DataType {
        match self.column_type(ID).expect("it was checked") {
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
        let Some(place) = views.iter().position(|view| view == name) else { return Vec::new() };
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

    fn record_batches(&self, columns: &[&str]) -> Result<RecordBatches<'_>, Error> {
        columns.iter().try_for_each(|column| self.column_type(column).map(drop))?;
        let mut columns = columns.to_vec();
        columns.sort_unstable();
        columns.dedup();
        Ok(match &self.store {
            Store::Files(table) => Box::new(table.batches(Some(&columns))?.map(|batch| Ok(batch?))),
            Store::Memory(batches) => Box::new(batches.iter().flat_map(|batch| {
                let slice = |start: usize| Ok(batch.slice(start, SLICE_ROWS.min(batch.num_rows() - start)));
                (0..batch.num_rows()).step_by(SLICE_ROWS).map(slice)
            })),
        })
    }

    /// A column that was asked for, in another type.
    fn converted(&self, batch: &RecordBatch, column: &str, kind: &DataType) -> Result<ArrayRef, Error> {
        let values = batch.column_by_name(column).expect("it was asked for");
        arrow_cast::cast(values, kind).map_err(|cause| self.bad_column(column, cause))
    }

    fn texts(&self, batch: &RecordBatch, column: &str) -> Result<StringArray, Error> {
        // Arrow's casts are compiled for size, and most ids are of this type.
        if let Some(integers) = batch.column_by_name(column).and_then(|cells| cells.as_primitive_opt::<Int64Type>()) {
            return Ok(spelt(integers));
        }
        Ok(self.converted(batch, column, &DataType::Utf8)?.as_string().clone())
    }

    /// One pass, with or without the embeddings, and with these further columns of numbers.
    pub(crate) fn batches<'a>(&'a self, with_vectors: bool, numbers: &'a [String]) -> Result<Batches<'a>, Error> {
        let has = |column: &str| self.column_type(column).is_ok();
        // Without a status, only the embedding tells whether a row has one.
        let with_vectors = with_vectors || !has(STATUS);
        let mut columns = Vec::from_iter([ID, BAND, STATUS, POINTS].into_iter().filter(|column| has(column)));
        columns.extend(with_vectors.then_some(EMBEDDING).into_iter().chain(numbers.iter().map(String::as_str)));
        let decode = move |batch: RecordBatch| {
            let texts = |column| has(column).then(|| self.texts(&batch, column)).transpose();
            let ids = self.texts(&batch, ID)?;
            if ids.null_count() > 0 {
                return Err(self.bad_column(ID, "a row has no id; drop that row"));
            }
            let vectors = with_vectors.then(|| Vectors::of(&batch)).transpose()?;
            if let Some(other) = vectors.as_ref().and_then(width_of).filter(|&width| width != self.width) {
                return Err(self.bad_column(EMBEDDING, format!("rows have {} and {other} numbers", self.width)));
            }
            let points = has(POINTS).then(|| self.converted(&batch, POINTS, &DataType::UInt64)).transpose()?;
            let floats = |column: &String| {
                Ok(self.converted(&batch, column, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
            };
            Ok(Batch {
                ids,
                bands: texts(BAND)?,
                statuses: texts(STATUS)?,
                points: points.map(|points| points.as_primitive::<UInt64Type>().clone()),
                vectors,
                numbers: numbers.iter().map(floats).collect::<Result<_, Error>>()?,
            })
        };
        Ok(Box::new(self.record_batches(&columns)?.map(move |batch| decode(batch?))))
    }

    /// Visits each row that has an embedding.
    pub(crate) fn for_each_row(
        &self,
        with_vectors: bool,
        numbers: &[String],
        stage: &str,
        control: Control<'_>,
        visit: &mut dyn FnMut(Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut done, rows) = (0, self.rows());
        for batch in self.batches(with_vectors, numbers)? {
            let batch = batch?;
            (0..batch.len()).filter_map(|row| batch.row(row)).try_for_each(&mut *visit)?;
            done += batch.len() as u64;
            control.step(stage, done, rows)?;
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
        for batch in self.record_batches(&[ID, column])? {
            let batch = batch?;
            let (ids, cells) = (self.texts(&batch, ID)?, self.texts(&batch, column)?);
            ids.iter().zip(&cells).filter_map(|(id, cell)| id.zip(cell)).for_each(|(id, cell)| visit(id, cell));
            control.check()?;
        }
        Ok(())
    }
}

fn spelt(integers: &Int64Array) -> StringArray {
    let mut texts = StringBuilder::with_capacity(integers.len(), 20 * integers.len());
    for integer in integers {
        match integer {
            Some(integer) => {
                write!(texts, "{integer}").expect("a builder takes any text");
                texts.append_value("");
            }
            None => texts.append_null(),
        }
    }
    texts.finish()
}

/// Plain lists tell their length only by a row that has one.
fn width_of(vectors: &Vectors) -> Option<usize> {
    (0..vectors.rows()).find_map(|row| vectors.row(row)).map(<[f32]>::len)
}

pub(crate) struct Batch {
    ids: StringArray,
    bands: Option<StringArray>,
    statuses: Option<StringArray>,
    points: Option<UInt64Array>,
    vectors: Option<Vectors>,
    numbers: Vec<Float64Array>,
}

pub(crate) struct Row<'a> {
    pub id: &'a str,
    /// Empty if there is none.
    pub band: &'a str,
    pub points: u64,
    /// Empty in a pass without embeddings.
    pub vector: &'a [f32],
    numbers: &'a [Float64Array],
    index: usize,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// `None` if the row has no embedding.
    pub fn row(&self, index: usize) -> Option<Row<'_>> {
        if self.statuses.as_ref().is_some_and(|statuses| statuses.value(index) != "ok") {
            return None;
        }
        // Without `all`, whose early exit keeps the loop from using vectors.
        let is_finite = |vector: &&[f32]| vector.iter().fold(true, |all, value| all & (value.abs() < LARGEST));
        let vector = match &self.vectors {
            Some(vectors) => vectors.row(index).filter(is_finite)?,
            None => &[],
        };
        Some(Row {
            id: self.ids.value(index),
            band: self.bands.as_ref().filter(|bands| bands.is_valid(index)).map_or("", |bands| bands.value(index)),
            points: self
                .points
                .as_ref()
                .filter(|points| points.is_valid(index))
                .map_or(0, |points| points.value(index)),
            vector,
            numbers: &self.numbers,
            index,
        })
    }
}

impl Row<'_> {
    /// Its value in one of the further columns.
    pub fn number(&self, column: usize) -> Option<f64> {
        self.numbers[column].is_valid(self.index).then(|| self.numbers[column].value(self.index))
    }
}
