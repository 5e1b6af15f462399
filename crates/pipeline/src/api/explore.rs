//! Neighbours, outliers and the map of a [`Table`].

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, SchemaRef};
use lcembed_common::atomic::PendingFile;
use lcembed_common::options::spelled;
use lcembed_common::text::printable;
use lcembed_explore::{Draft, Queries, Report, Sink, Source, neighbour_schema, outlier_schema};
use lcembed_table::{OutputKind, ParquetFile};

use crate::recipe::Purpose;
use crate::{
    Catalog, Control, Error, Fault, Job, MapOptions, Options, OutlierOptions, Output, Progress, SimilarOptions, Table,
    Weights, reading,
};

/// Whose neighbours are wanted.
#[derive(Clone)]
#[non_exhaustive]
pub enum Query {
    /// These objects of the table.
    Ids(Vec<String>),
    /// Every object of the table.
    All,
    /// Every object of another table, which must have been made in the same way.
    Table(Table),
    /// New light curves. They are embedded as the table's were, except for the options that the job sets.
    Curves(Catalog, Box<Job>),
}

impl Query {
    /// One object of the table.
    pub fn id(id: impl ToString) -> Self {
        Self::Ids(vec![id.to_string()])
    }

    /// What is at `path`: a table of embeddings, or else light curves for `job` to embed.
    pub fn at(path: impl AsRef<Path>, job: Job) -> Result<Self, Error> {
        let curves = || Self::Curves(Catalog::new([path.as_ref()]), Box::new(job));
        Ok(Table::at(path.as_ref())?.map_or_else(curves, Self::Table))
    }
}

/// What was compared and how, in words.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Notes {
    /// What was done.
    pub lines: Vec<String>,
    /// What the user should check.
    pub warnings: Vec<String>,
}

impl Notes {
    fn with(mut self, report: Report) -> Self {
        self.lines.extend(report.lines.iter().map(|line| spelled(line)));
        self.warnings.extend(report.warnings.iter().map(|warning| spelled(warning)));
        self
    }
}

/// A search that has not run yet. Its methods say where the rows go.
#[must_use]
pub struct Ranking<'a> {
    table: &'a Table,
    question: Question<'a>,
}

/// A [`Table`] that was read once and is kept in memory, so that each search takes milliseconds. It gives the same
/// answers as [`Table::similar`]. A clone is cheap.
#[derive(Clone)]
pub struct Index {
    table: Table,
    held: Arc<lcembed_explore::Index>,
    notes: Notes,
}

enum Question<'a> {
    Similar(Query, SimilarOptions, Option<&'a lcembed_explore::Index>),
    Outliers(OutlierOptions),
}

/// The rows of a [`Ranking`], in memory. It displays as text with tabs, under a line of column names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// At least one batch.
    pub batches: Vec<RecordBatch>,
    /// What was compared and how.
    pub notes: Notes,
}

/// A page that shows a table. It needs no server or network.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Map {
    /// The whole page.
    pub html: String,
    /// `id`, `x` and `y` from 0 to 1, and the kept columns.
    pub places: RecordBatch,
    /// What is shown, and how it was laid out.
    pub notes: Notes,
}

impl Index {
    /// The `k` nearest objects for each object of `query`.
    pub fn similar(&self, query: Query, k: usize) -> Ranking<'_> {
        let options = SimilarOptions { k, ..SimilarOptions::default() };
        Ranking { table: &self.table, question: Question::Similar(query, options, Some(&self.held)) }
    }

    /// The number of objects.
    pub fn objects(&self) -> usize {
        self.held.objects()
    }

    /// What is held, and how it is weighed.
    pub fn notes(&self) -> &Notes {
        &self.notes
    }

    /// Searches report progress to `control`, and stop when that is cancelled.
    #[must_use]
    pub fn controlled_by(self, control: Control) -> Self {
        Self { table: self.table.controlled_by(control), ..self }
    }
}

impl Table {
    /// The nearest objects of this table for each object of `query`: `id`, `neighbour`, `rank`, `distance`, and the
    /// neighbour's kept columns. The table streams past the queries. To ask many times, use an [`index`](Self::index).
    pub fn similar(&self, query: Query, options: SimilarOptions) -> Ranking<'_> {
        Ranking { table: self, question: Question::Similar(query, options, None) }
    }

    /// Reads the table into memory, where it takes 5 bytes for each number that `weights` count.
    pub fn index(&self, weights: &Weights) -> Result<Index, Error> {
        let (held, report) =
            self.explore(|control| Ok(lcembed_explore::Index::new(self.source()?, weights, control)?))?;
        Ok(Index { table: self.clone(), held: Arc::new(held), notes: Notes::default().with(report) })
    }

    /// Every object, the strangest first: `id`, `rank`, the `distance` to its neighbours, and the kept columns.
    pub fn outliers(&self, options: OutlierOptions) -> Ranking<'_> {
        Ranking { table: self, question: Question::Outliers(options) }
    }

    /// Draws a map, and writes it to `output` if that is given. `curves` are the light curves that the table was made
    /// from. They are read as they were then, except for the options that come with them.
    pub fn map(
        &self,
        curves: Option<(&Catalog, &Options)>,
        options: &MapOptions,
        output: Option<&Path>,
    ) -> Result<Map, Error> {
        let find = |(curves, changes): (&Catalog, &Options)| -> Result<_, Fault> {
            let spec =
                self.recipe()?.map_or_else(|| changes.spec(), |recipe| changes.spec_over(&recipe, Purpose::Query));
            Ok((spec?, curves.find(&self.control)?))
        };
        let curves = curves.map(find).transpose()?;
        let create = |path| -> Result<_, Fault> {
            self.protect(path)?;
            curves.iter().try_for_each(|(_, catalog)| catalog.protect(path))?;
            self.check_replaceable(path, OutputKind::Map)?;
            Ok(PendingFile::create(path)?)
        };
        let file = output.map(create).transpose()?;
        let map = self.explore(|control| {
            let source = self.source()?;
            let mut draft = Draft::new(&source, options, control)?;
            if let Some((spec, catalog)) = &curves {
                reading::for_each_object(spec, catalog, &self.control, &mut |id, bands| {
                    bands.iter().for_each(|&(band, curve)| draft.add_curve(id, band, curve));
                })?;
            }
            Ok(draft.finish()?)
        })?;
        if let Some(mut file) = file {
            io::Write::write_all(&mut file, map.html.as_bytes()).map_err(|error| file.fail(error))?;
            file.commit()?;
        }
        Ok(Map { html: map.html, places: map.places, notes: Notes::default().with(map.report) })
    }

    fn explore<T: Send>(
        &self,
        work: impl FnOnce(lcembed_explore::Control<'_>) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let count = self.rows();
        let progress = |fraction, stage: &str| self.control.report(Progress { stage, fraction, count });
        let control = lcembed_explore::Control { cancel: &self.control.cancel, progress: &progress };
        self.threads.install(|| work(control))?
    }

    /// The embeddings of a query that is not part of this table.
    fn others(&self, query: &Query, notes: &mut Notes) -> Result<Option<Source>, Error> {
        let others = match query {
            Query::Ids(_) | Query::All => return Ok(None),
            Query::Table(others) => others.clone(),
            Query::Curves(curves, job) => {
                let no_recipe = || lcembed_explore::Error::NoRecipe { table: self.name.clone() };
                let job = job.clone().controlled_by(self.control.clone());
                let summary = job.run_like(&self.recipe()?.ok_or_else(no_recipe)?, curves)?;
                *notes = Notes { lines: summary.lines(), warnings: summary.warnings() };
                let name = curves.names().first().map_or("the query".into(), |name| name.to_string_lossy());
                Table::from_batches(&name, summary.batches[0].schema(), summary.batches)
            }
        };
        Ok(Some(others.source()?))
    }
}

impl Ranking<'_> {
    /// Keeps the rows in memory.
    pub fn collect(self) -> Result<Answer, Error> {
        let mut batches = Vec::new();
        let notes = self.for_each(|batch| {
            batches.push(batch);
            Ok(())
        })?;
        Ok(Answer { batches, notes })
    }

    /// Hands the rows to `take` as they are found, so that they need not fit in memory.
    pub fn for_each(self, mut take: impl FnMut(RecordBatch) -> io::Result<()> + Send) -> Result<Notes, Error> {
        self.run(|_, search| search(&mut |batch| take(batch).map_err(lcembed_explore::Error::Output)))
    }

    /// Writes the rows to a Parquet file, whole or not at all.
    pub fn write(self, path: impl AsRef<Path>) -> Result<Notes, Error> {
        let path = path.as_ref();
        if !matches!(Output::from_path(path), Ok(Output::File(_))) || lcembed_table::id_table(path).is_some() {
            return Err(Fault::RankingFormat { path: path.to_owned() }.into());
        }
        self.table.protect(path)?;
        match &self.question {
            Question::Similar(Query::Table(others), ..) => others.protect(path)?,
            Question::Similar(Query::Curves(curves, _), ..) if curves.names() != ["-"] => {
                curves.find(&self.table.control)?.protect(path)?;
            }
            _ => {}
        }
        let table = self.table;
        self.run(|schema, search| {
            table.check_replaceable(path, OutputKind::Table(&schema))?;
            let mut file = ParquetFile::create(path, schema)?;
            let report = search(&mut |batch| Ok(file.write(&batch)?))?;
            file.finish()?;
            Ok(report)
        })
    }

    /// `deliver` gets the schema of the rows, and the search to run with its sink.
    fn run(
        self,
        deliver: impl FnOnce(SchemaRef, &dyn Fn(Sink<'_>) -> Result<Report, Error>) -> Result<Report, Error> + Send,
    ) -> Result<Notes, Error> {
        let mut notes = Notes::default();
        let report = self.table.explore(|control| match &self.question {
            Question::Outliers(options) => {
                let source = &self.table.source()?;
                deliver(outlier_schema(source), &|sink| Ok(lcembed_explore::outliers(source, options, control, sink)?))
            }
            Question::Similar(query, options, index) => {
                let others = self.table.others(query, &mut notes)?;
                let queries = match (query, &others) {
                    (Query::Ids(ids), _) => Queries::Ids(ids),
                    (_, Some(others)) => Queries::Others(others),
                    _ => Queries::All,
                };
                if let Some(index) = index {
                    let search = |sink: Sink<'_>| Ok(index.similar(queries, options.k, control, sink)?);
                    return deliver(neighbour_schema(index.table(), queries), &search);
                }
                let source = &self.table.source()?;
                let search = |sink: Sink<'_>| Ok(lcembed_explore::similar(source, queries, options, control, sink)?);
                deliver(neighbour_schema(source, queries), &search)
            }
        })?;
        Ok(notes.with(report))
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut texts = self.batches.iter().enumerate().map(|(index, batch)| tab_separated(batch, index == 0));
        texts.try_for_each(|text| f.write_str(&text.map_err(|_| fmt::Error)?))
    }
}

/// The rows as lines with tabs. Backslashes and control characters are escaped, so that an id stays in its cell.
pub fn tab_separated(batch: &RecordBatch, with_header: bool) -> Result<String, ArrowError> {
    fn line(cells: impl Iterator<Item = impl ToString>) -> String {
        Vec::from_iter(cells.map(|cell| printable(&cell.to_string().replace('\\', "\\\\")))).join("\t") + "\n"
    }
    let options = FormatOptions::default();
    let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let header = with_header.then(|| line(batch.schema_ref().fields().iter().map(|field| field.name())));
    let rows = (0..batch.num_rows()).map(|row| line(columns.iter().map(|column| column.value(row))));
    Ok(header.into_iter().chain(rows).collect())
}
