//! The labelled objects of a table, as a classifier's inputs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;
use lcembed_table::Vectors;

use crate::inputs::{EMBEDDING, ID, Inputs, Number, Objects, bands, object_rows, texts};
use crate::{Error, TrainOptions, whole_objects};

/// A class needs one object to learn from and one to hold out.
const MIN_CLASS_SIZE: usize = 2;
const MAX_CLASSES: usize = 1000;
/// The column that says how an object varies.
const VARIABILITY: &str = "variability";

pub(crate) struct Labelled {
    pub inputs: Inputs,
    pub objects: Objects,
    pub labels: Vec<usize>,
    pub classes: Vec<String>,
    pub left_out: u64,
}

pub(crate) fn read(
    table: &str,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    options: &TrainOptions,
) -> Result<Labelled, Error> {
    let is_usual = |name: &str| matches!(name, "period" | "period_power") || name.starts_with("f_");
    let usual = schema.fields().iter().filter(|field| is_usual(field.name()) && field.data_type().is_numeric());
    let mut columns = Vec::from_iter(usual.map(|field| field.name().clone()));
    columns.extend(options.columns.iter().filter(|name| !is_usual(name) || schema.index_of(name).is_err()).cloned());
    columns.retain(|name| *name != options.label);
    let has_kinds = options.label != VARIABILITY && schema.index_of(VARIABILITY).is_ok();
    let reads_embedding = options.network && schema.index_of(EMBEDDING).is_ok();

    // Only the labelled rows are kept, so a large table with few labels takes little memory.
    let (mut kept, mut sizes, mut ids, mut total) = (Vec::new(), BTreeMap::<String, usize>::new(), HashSet::new(), 0);
    let (mut all_bands, mut kinds, mut width) = (BTreeSet::new(), BTreeSet::new(), 0);
    for batch in whole_objects(table, batches) {
        let batch = batch?;
        let (labels, objects) = (texts(table, &batch, &options.label)?, object_rows(table, &batch)?);
        let is_labelled = |row: usize| labels.is_valid(row) && !matches!(labels.value(row).trim(), "" | "NaN");
        let rows = objects.iter().flat_map(|rows| rows.clone().map(|_| Some(is_labelled(rows.start))));
        let batch = arrow_select::filter::filter_record_batch(&batch, &rows.collect())?;
        total += objects.len() as u64;

        let (labels, names, objects) =
            (texts(table, &batch, &options.label)?, texts(table, &batch, ID)?, object_rows(table, &batch)?);
        if let Some(rows) = objects.iter().find(|rows| !ids.insert(names.value(rows.start).to_owned())) {
            return Err(Error::Scattered { table: table.to_owned(), id: names.value(rows.start).to_owned() });
        }
        let objects =
            Vec::from_iter(objects.into_iter().map(|rows| (labels.value(rows.start).trim().to_owned(), rows)));
        all_bands.extend(bands(table, &batch)?.iter().map(|band| band.unwrap_or_default().to_owned()));
        if has_kinds {
            kinds.extend(texts(table, &batch, VARIABILITY)?.iter().flatten().map(str::to_owned));
        }
        if reads_embedding && width == 0 {
            let vectors = Vectors::of(&batch)?;
            width = (0..vectors.rows()).find_map(|row| vectors.row(row)).map_or(0, <[f32]>::len);
        }
        kept.push((batch, objects));
    }
    let numbers = columns.into_iter().map(|column| Number { column, equals: None });
    let kinds = kinds.into_iter().map(|kind| Number { column: VARIABILITY.to_owned(), equals: Some(kind) });
    let inputs = Inputs { numbers: numbers.chain(kinds).collect(), bands: Vec::from_iter(all_bands), width };
    if inputs.numbers.is_empty() && width == 0 && !ids.is_empty() {
        return Err(Error::NothingToLearn { table: table.to_owned() });
    }

    let rows_of = |objects: &[(String, Range<usize>)]| Vec::from_iter(objects.iter().map(|(_, rows)| rows.clone()));
    for (batch, objects) in &mut kept {
        let mut found = Objects::default();
        inputs.read(table, batch, &rows_of(objects), &mut found)?;
        let mut has_values = found.has_values.into_iter();
        objects.retain(|_| has_values.next() == Some(true));
        objects.iter().for_each(|(label, _)| *sizes.entry(label.clone()).or_default() += 1);
    }
    if sizes.len() > MAX_CLASSES {
        return Err(Error::TooManyClasses {
            table: table.to_owned(),
            column: options.label.clone(),
            limit: MAX_CLASSES,
        });
    }
    let classes = Vec::from_iter(sizes.into_iter().filter(|(_, size)| *size >= MIN_CLASS_SIZE).map(|(class, _)| class));
    if classes.len() < 2 {
        return Err(Error::TooFewClasses { table: table.to_owned(), classes: classes.len(), minimum: MIN_CLASS_SIZE });
    }
    let (mut found, mut labels) = (Objects::default(), Vec::new());
    for (batch, mut objects) in kept {
        objects.retain(|(label, _)| classes.binary_search(label).map(|class| labels.push(class)).is_ok());
        inputs.read(table, &batch, &rows_of(&objects), &mut found)?;
    }
    Ok(Labelled { inputs, objects: found, left_out: total - labels.len() as u64, labels, classes })
}
