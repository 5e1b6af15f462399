//! From rows of embeddings to rows of classes: for a job's curves, or for tables that were embedded before.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field, Schema};
use lcembed_catalog::{Catalog, Chunk, Report};
use lcembed_classifier::{Model, PREDICTED_CLASS, whole_objects};
use lcembed_curves::Brightness;
use lcembed_table::{Options, OutputKind, Recipe, Writer, first_repeat, keep};
use rayon::prelude::*;

use crate::folder::{Folder, Share};
use crate::{Control, ErrorKind, Fault, JobSpec, Output, Progress, Summary, Table, folder, reading};

/// The most rows that one thread classifies at a time.
const SLICE_ROWS: usize = 2048;

/// Fails unless numbers made by `recipe` mean what the classifier's did. Returns any warning.
pub(crate) fn check_recipe(classifier: &Model, recipe: &Recipe) -> Result<Option<String>, Fault> {
    let Some(trained) = classifier.recipe() else { return Ok(None) };
    let warning = recipe.check_comparable(trained, classifier.reads()).map_err(Fault::NotAsTrained)?;
    Ok(warning.map(|warning| format!("the input is not quite like the training table: {warning}")))
}

/// Refuses flux for magnitudes, or the reverse, at the first chunk. The whole recipe is known only at the end of a part.
pub(crate) fn check_brightness(classifier: &Model, chunk: &Chunk) -> Result<(), Fault> {
    let Some(mut recipe) = classifier.recipe().cloned() else { return Ok(()) };
    let measured = chunk.rows().filter(|row| !row.curve.is_empty()).map(|row| row.curve.brightness());
    let kinds = measured.map(|kind| if kind == Brightness::Magnitude { "magnitude" } else { "flux" });
    recipe.reading.brightness = BTreeSet::from_iter(kinds).into_iter().map(str::to_owned).collect();
    if recipe.reading.brightness.is_empty() { Ok(()) } else { check_recipe(classifier, &recipe).map(drop) }
}

/// Fails if `output` cannot hold classes, or would replace a file that does not.
pub(crate) fn check_output(output: &Output, force: bool) -> Result<(), Fault> {
    let Output::File(path) = output else { return Ok(()) };
    if lcembed_table::id_table(path).is_some() {
        return Err(Fault::RankingFormat { path: path.clone() });
    }
    let start =
        Schema::new(["id", "status", PREDICTED_CLASS].map(|name| Field::new(name, DataType::Null, true)).to_vec());
    Ok(if force { Ok(()) } else { OutputKind::Table(&start).check_replaceable(path) }?)
}

/// The classes of whole objects, which are counted in `summary`.
pub(crate) fn rows(
    classifier: &Model,
    table: &str,
    batch: &RecordBatch,
    summary: &mut Summary,
) -> Result<RecordBatch, Fault> {
    let classified = classifier.classify(table, batch)?;
    let (statuses, classes) = (classified["status"].as_string::<i32>(), &classified[PREDICTED_CLASS]);
    for row in 0..classified.num_rows() {
        let (counts, name) = match classes.is_valid(row) {
            true => (&mut summary.classes, array_value_to_string(classes, row).map_err(lcembed_table::Error::from)?),
            false => (&mut summary.unclassified, statuses.value(row).to_owned()),
        };
        *counts.entry(name).or_default() += 1;
    }
    Ok(classified)
}

/// An object whose rows lie apart would be classified several times, each time from some of its bands.
fn check_objects_are_together(tables: &[Table]) -> Result<(), Fault> {
    let repeat = first_repeat(|visit| {
        for (index, table) in tables.iter().enumerate() {
            for batch in table.stored_batches(Some(&["id"]))? {
                let ids = arrow_cast::cast(&batch?["id"], &DataType::Utf8).map_err(lcembed_table::Error::from)?;
                for id in ids.as_string::<i32>() {
                    visit(id.unwrap_or_default().as_bytes(), index)?;
                }
            }
            // No text has this byte. So an object that goes on in the next table is found too.
            visit(&[&[0xff][..], &index.to_le_bytes()].concat(), index)?;
        }
        Ok::<_, Fault>(())
    })?;
    let Some((id, [_, table])) = repeat else { return Ok(()) };
    let (table, id) = (tables[table].name.clone(), String::from_utf8_lossy(&id).into_owned());
    Err(lcembed_classifier::Error::Scattered { table, id }.into())
}

/// A job that classifies tables of embeddings. Run it inside the thread pool.
pub(crate) struct OfTables<'a> {
    pub classifier: &'a Model,
    pub spec: &'a JobSpec,
    pub control: &'a Control,
    /// There is at least one.
    pub tables: &'a [Table],
    /// The rows classified so far.
    pub done: AtomicU64,
}

impl OfTables<'_> {
    /// Writes one file, or keeps the rows in memory.
    pub fn run(&self, output: &Output) -> Result<Summary, Fault> {
        let (mut summary, recipe) = self.check()?;
        if self.spec.run.shard.is_some() {
            return Err(Fault::ShardOfTable);
        }
        check_output(output, self.spec.output.force)?;
        let path = output.files().pop();
        path.iter().try_for_each(|path| self.tables.iter().try_for_each(|table| table.protect(path)))?;
        let writer = self.write(self.tables, path.as_deref(), &mut summary)?;
        Ok(Summary { batches: writer.finish(&recipe)?, parts_written: 1, ..summary })
    }

    /// Writes a part for each of the tables' files, which are the partitions of `catalog`.
    pub fn run_into_folder(&self, catalog: &Catalog, path: &Path) -> Result<Summary, Fault> {
        let (mut summary, recipe) = self.check()?;
        folder::prepare(catalog, path)?;
        let share = Share::new(path, self.spec.run.shard)?;
        let read = Arc::new(reading::for_model(self.spec, self.control));
        let folder = Folder::open(path, catalog, &recipe, &read, None, self.spec.output.separate_files)?;
        let write_part = |index: usize| {
            let (part, mut summary) = (folder.begin(index)?, Summary { parts_written: 1, ..Summary::default() });
            let paths = catalog.partitions()[index].inputs().iter().filter_map(|input| input.path());
            let tables = paths.map(Table::open_file).collect::<Result<Vec<_>, _>>()?;
            let writer = self.write(&tables, Some(part.path()), &mut summary)?;
            folder.commit(part, writer, &Report::default(), 0).map(|()| summary)
        };
        share.write(&folder, &mut summary, &|partitions, summary| {
            for some in partitions.chunks(rayon::current_num_threads()) {
                for part in some.par_iter().map(|&index| write_part(index)).collect::<Vec<_>>() {
                    match part {
                        // A bad table fails only its own part.
                        Err(failure) if failure.kind() == ErrorKind::Table => summary.failures.push(failure),
                        part => summary.add(part?),
                    }
                }
            }
            Ok(())
        })?;
        Ok(summary)
    }

    /// Returns a summary that holds the warnings, and the recipe of the result.
    fn check(&self) -> Result<(Summary, Recipe), Fault> {
        let mut summary = Summary { is_of_tables: true, ..Summary::default() };
        for table in self.tables {
            let warning = match table.recipe()? {
                Some(recipe) => check_recipe(self.classifier, &recipe)?,
                None => self.classifier.recipe().map(|_| {
                    format!(
                        "{} does not record how it was made; it must be embedded as the training table was",
                        table.name
                    )
                }),
            };
            summary.warnings.extend(warning.filter(|warning| !summary.warnings.contains(warning)));
            let is_carried =
                |entry: &&String| keep::new_name(entry).is_none() && table.schema().index_of(entry).is_ok();
            if let Some(entry) = self.spec.read.keep.iter().find(|entry| !is_carried(entry)) {
                return Err(Fault::KeepOfTable { table: table.name.clone(), entry: entry.clone() });
            }
        }
        let mut recipe = self.tables[0].recipe()?.unwrap_or_else(|| Recipe::new("", "", Options::default()));
        recipe.options.classifier = Some(self.classifier.digest());
        Ok((summary, recipe))
    }

    fn write(&self, tables: &[Table], path: Option<&Path>, summary: &mut Summary) -> Result<Writer, Fault> {
        let schema = self.classifier.schema(&tables[0].name, tables[0].schema())?;
        check_objects_are_together(tables)?;
        let (mut writer, total) =
            (Writer::create(path, schema.clone())?, self.tables.iter().map(Table::rows).sum::<u64>());
        for table in tables {
            if self.classifier.schema(&table.name, table.schema())? != schema {
                return Err(Fault::UnlikeTables { first: tables[0].name.clone(), other: table.name.clone() });
            }
            let slices = table.stored_batches(None)?.flat_map(|batch| match batch {
                Ok(batch) => {
                    let slice = |start: usize| Ok(batch.slice(start, SLICE_ROWS.min(batch.num_rows() - start)));
                    Vec::from_iter((0..batch.num_rows()).step_by(SLICE_ROWS).map(slice))
                }
                Err(error) => vec![Err(error.into())],
            });
            let mut batches = whole_objects(&table.name, slices).peekable();
            while batches.peek().is_some() {
                let some = batches.by_ref().take(2 * rayon::current_num_threads()).collect::<Result<Vec<_>, _>>()?;
                let classify = |batch: &RecordBatch| {
                    let mut counts = Summary::default();
                    rows(self.classifier, &table.name, batch, &mut counts).map(|rows| (rows, counts))
                };
                for (rows, counts) in some.par_iter().map(classify).collect::<Result<Vec<_>, _>>()? {
                    writer.write(&rows)?;
                    summary.add(counts);
                }
                let rows = some.iter().map(|batch| batch.num_rows() as u64).sum();
                let count = self.done.fetch_add(rows, Ordering::Relaxed) + rows;
                self.control.report(Progress {
                    stage: "classifying",
                    fraction: count as f64 / total.max(1) as f64,
                    count,
                });
                if self.control.cancel.load(Ordering::Relaxed) {
                    return Err(lcembed_catalog::Error::Cancelled.into());
                }
            }
        }
        Ok(writer)
    }
}
