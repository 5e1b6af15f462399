use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::{ArrayRef, FixedSizeListArray, Float64Array, Int32Array, RecordBatch, StringArray};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Schema};
use lcembed_curves::SplitMix64;
use lcembed_explore::{Control, Error, Queries, Report, SimilarOptions, Sink, Source, similar};
use lcembed_table::{Options, Recipe, Writer};

/// One row of a table.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub id: String,
    pub band: Option<&'static str>,
    pub points: i32,
    /// Empty for a row without an embedding.
    pub vector: Vec<f32>,
    pub period: Option<f64>,
}

/// Objects numbered from 0, with a row of random numbers for each band.
pub fn random_rows(objects: usize, bands: &[&'static str], width: usize, seed: u64) -> Vec<Row> {
    let mut random = SplitMix64::new(seed);
    let mut rows = Vec::new();
    for id in 0..objects {
        for &band in bands {
            let (points, vector) = (20 + random.below(200) as i32, (0..width).map(|_| random.uniform()).collect());
            rows.push(Row {
                id: id.to_string(),
                band: Some(band).filter(|band| !band.is_empty()),
                points,
                vector,
                period: None,
            });
        }
    }
    rows
}

pub fn batch(rows: &[Row], id_type: &DataType) -> RecordBatch {
    let width = rows.iter().map(|row| row.vector.len()).max().unwrap_or(1).max(1);
    let vectors = rows.iter().map(|row| (!row.vector.is_empty()).then(|| row.vector.iter().copied().map(Some)));
    let status = |row: &Row| if row.vector.is_empty() { "empty" } else { "ok" };
    let ids = StringArray::from_iter_values(rows.iter().map(|row| &row.id));
    let mut columns: Vec<(_, ArrayRef)> = vec![
        ("id", arrow_cast::cast(&ids, id_type).unwrap()),
        ("band", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.band)))),
        ("status", Arc::new(StringArray::from_iter_values(rows.iter().map(status)))),
        ("n_used", Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.points)))),
        ("embedding", Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, width as i32))),
    ];
    if rows.iter().any(|row| row.period.is_some()) {
        columns.push(("period", Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.period)))));
    }
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, values)| (name, values, true))).unwrap()
}

/// A table without a recipe, in batches that part the rows of some objects.
pub fn table(rows: &[Row]) -> Source {
    let whole = batch(rows, &DataType::Utf8);
    let batches = (0..rows.len()).step_by(101).map(|start| whole.slice(start, 101.min(rows.len() - start)));
    Source::in_memory("the table", whole.schema(), batches.collect()).unwrap()
}

pub fn recipe(views: &[&str], brightness: &str) -> Recipe {
    let options = Options { view: views.iter().map(|&view| view.to_owned()).collect(), ..Options::default() };
    let mut recipe = Recipe::new("chronos-bolt-tiny", "00", options);
    recipe.reading.brightness.insert(brightness.to_owned());
    recipe
}

pub fn table_by(recipe: &Recipe, rows: &[Row]) -> Source {
    let whole = batch(rows, &DataType::Utf8);
    let mut writer = Writer::create(None, Arc::new(Schema::clone(&whole.schema()))).unwrap();
    writer.write(&whole).unwrap();
    let batches = writer.finish(recipe).unwrap();
    Source::in_memory("the table", batches[0].schema(), batches).unwrap()
}

pub fn control() -> Control<'static> {
    static NEVER: AtomicBool = AtomicBool::new(false);
    Control { cancel: &NEVER, progress: &|_, _| () }
}

/// A row of a result. `ids` are joined by a space.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub ids: String,
    pub rank: i64,
    pub distance: f32,
}

pub fn gather(work: impl FnOnce(Sink<'_>) -> Result<Report, Error>) -> Result<(Vec<Entry>, Report), Error> {
    let mut entries = Vec::new();
    let report = work(&mut |batch| {
        for row in 0..batch.num_rows() {
            let ids = batch.columns()[..batch.num_columns() - 2].iter();
            entries.push(Entry {
                ids: Vec::from_iter(ids.map(|ids| array_value_to_string(ids, row).unwrap())).join(" "),
                rank: batch["rank"].as_primitive::<Int64Type>().value(row),
                distance: batch["distance"].as_primitive::<Float32Type>().value(row),
            });
        }
        Ok(())
    })?;
    Ok((entries, report))
}

pub fn neighbours(
    table: &Source,
    queries: Queries<'_>,
    k: usize,
    weights: &str,
) -> Result<(Vec<Entry>, Report), Error> {
    let options = SimilarOptions { k, weights: weights.parse().unwrap() };
    gather(|sink| similar(table, queries, &options, control(), sink))
}

/// For each object in turn, all others with a band in common and their distances, nearest first.
pub fn by_definition(rows: &[Row]) -> Vec<(&str, Vec<(&str, f64)>)> {
    let rows = Vec::from_iter(rows.iter().filter(|row| !row.vector.is_empty()));
    let objects = Vec::from_iter(
        rows.chunk_by(|a, b| a.id == b.id)
            .map(|rows| (rows[0].id.as_str(), BTreeMap::from_iter(rows.iter().map(|row| (row.band, &row.vector))))),
    );
    let squared =
        |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum::<f64>();
    let mut rankings = Vec::new();
    for (id, bands) in &objects {
        let mut ranking = Vec::new();
        for (other, its) in objects.iter().filter(|(other, _)| other != id) {
            let shared = Vec::from_iter(bands.iter().filter_map(|(band, a)| Some(squared(a, its.get(band)?))));
            if !shared.is_empty() {
                ranking.push((*other, (shared.iter().sum::<f64>() / shared.len() as f64).sqrt()));
            }
        }
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        rankings.push((*id, ranking));
    }
    rankings
}

#[track_caller]
pub fn assert_close(found: f32, expected: f64) {
    assert!((f64::from(found) - expected).abs() <= 1e-5 * expected, "{found} is not {expected}");
}
