use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, FixedSizeListArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_cast::display::array_value_to_string;
use lcembed_classifier::{Error, Evaluation, Model, TrainOptions, train, whole_objects};
use lcembed_curves::SplitMix64;

/// An object in g and r. Its period tells class 0 and 1 from 2 and 3, and only its r embedding tells odd from even.
#[derive(Clone)]
struct Star {
    id: i64,
    class: Option<i64>,
    period: Option<f64>,
    amplitude: Option<f64>,
    rows: Vec<(&'static str, Option<Vec<f32>>)>,
}

fn stars(count: i64, seed: u64) -> Vec<Star> {
    let mut random = SplitMix64::new(seed);
    let star = |id: i64| {
        let mut vector = |shift: f32| Some(Vec::from_iter((0..12).map(|_| random.uniform() + shift)));
        let rows = vec![("g", vector(0.0)), ("r", vector((id % 2) as f32))];
        let period = f64::from(1.0 + random.uniform()) * if id % 4 < 2 { 0.3 } else { 300.0 };
        Star { id, class: Some(id % 4), period: Some(period), amplitude: Some(random.uniform().into()), rows }
    };
    (0..count).map(star).collect()
}

fn table(stars: &[Star]) -> RecordBatch {
    let rows = || stars.iter().flat_map(|star| star.rows.iter().map(move |row| (star, row)));
    let vectors = Vec::from_iter(rows().map(|(_, row)| row.1.as_ref().map(|vector| vector.iter().copied().map(Some))));
    let columns: [(_, ArrayRef); 6] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows().map(|(star, _)| star.id)))),
        ("band", Arc::new(StringArray::from(Vec::from_iter(rows().map(|(_, row)| row.0))))),
        ("embedding", Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 12))),
        ("period", Arc::new(Float64Array::from_iter(rows().map(|(star, _)| star.period)))),
        ("f_amplitude", Arc::new(Float64Array::from_iter(rows().map(|(star, _)| star.amplitude)))),
        ("class", Arc::new(Int64Array::from_iter(rows().map(|(star, _)| star.class)))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, cells)| (name, cells, true))).unwrap()
}

/// In batches that part the rows of some objects.
fn pieces(batch: &RecordBatch) -> impl Iterator<Item = Result<RecordBatch, Error>> {
    (0..batch.num_rows()).step_by(37).map(|start| Ok(batch.slice(start, 37.min(batch.num_rows() - start))))
}

fn trained(batch: &RecordBatch, options: &TrainOptions) -> Result<(Model, Evaluation), Error> {
    train("t", batch.schema(), pieces(batch), options, &AtomicBool::new(false), &|_| ())
}

fn cells(batch: &RecordBatch, column: &str) -> Vec<String> {
    (0..batch.num_rows()).map(|row| array_value_to_string(&batch[column], row).unwrap()).collect()
}

#[test]
fn numbers_and_the_bands_embeddings_are_used_together() {
    let mut known = stars(203, 1);
    (known[0].class, known[1].period, known[2].rows[0].1, known[3].class) = (None, None, None, Some(77));
    let (model, evaluation) = trained(&table(&known), &TrainOptions::default()).unwrap();
    assert!(evaluation.score > 0.97 && evaluation.left_out == 2, "{evaluation}");
    assert!([evaluation.without_network, evaluation.network_alone].iter().all(|score| score.unwrap() < 0.65));
    assert_eq!(evaluation.confusion.iter().flatten().sum::<u64>(), 201);

    let (model, new) = (Model::from_bytes("m", model.bytes().to_vec()).unwrap(), table(&stars(300, 2)));
    let found = model.classify("t", &new).unwrap();
    assert_eq!(found["predicted_class"].data_type(), found["class"].data_type());
    let (predicted, truth) = (cells(&found, "predicted_class"), cells(&found, "class"));
    assert!(predicted.iter().zip(&truth).filter(|(found, truth)| found == truth).count() >= 280);
    assert!(predicted.iter().filter(|class| class.is_empty()).count() <= 15);

    let in_pieces = whole_objects("t", pieces(&new)).map(|piece| model.classify("t", &piece.unwrap()).unwrap());
    assert_eq!(arrow_select::concat::concat_batches(&found.schema(), &Vec::from_iter(in_pieces)).unwrap(), found);
}

#[test]
fn an_object_unlike_any_in_training_gets_no_class() {
    let (model, _) = trained(&table(&stars(200, 1)), &TrainOptions::default()).unwrap();
    let mut odd = stars(5, 3);
    odd[0].period = None;
    odd[1] = Star { period: None, amplitude: Some(f64::INFINITY), rows: vec![("g", None)], ..odd[1].clone() };
    odd[2].rows.iter_mut().for_each(|row| row.0 = "K");
    odd[3].rows.remove(0);
    (odd[3].amplitude, odd[4].amplitude) = (Some(0.5), Some(0.5));
    let found = model.classify("t", &table(&odd)).unwrap();
    assert_eq!(cells(&found, "status"), ["unknown", "empty", "other_bands", "ok", "ok"]);
    assert_eq!(cells(&found, "predicted_class"), ["", "", "", "3", "0"]);
    assert_eq!(["probability", "probability_0"].map(|column| found[column].null_count()), [3, 3]);
}

#[test]
fn training_does_not_depend_on_the_threads() {
    let bytes = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| trained(&table(&stars(24, 1)), &TrainOptions::default()).unwrap().0.bytes().to_vec())
    };
    assert!(bytes(1) == bytes(3));
}

#[test]
fn embeddings_alone_or_numbers_alone_will_do() {
    let mut known = stars(60, 1);
    known.iter_mut().for_each(|star| star.class = Some(star.id % 2));
    let plain = table(&known).project(&[0, 1, 2, 5]).unwrap();
    let (model, evaluation) = trained(&plain, &TrainOptions::default()).unwrap();
    assert!(evaluation.score > 0.95 && evaluation.without_network.is_none(), "{evaluation}");
    assert_eq!(cells(&model.classify("t", &plain).unwrap(), "predicted_class")[..4], ["0", "1", "0", "1"]);
    let no_network = TrainOptions { network: false, ..TrainOptions::default() };
    assert!(matches!(trained(&plain, &no_network), Err(Error::NothingToLearn { .. })));
    let (model, _) = trained(&table(&known), &no_network).unwrap();
    assert!(!model.reads().embeddings && matches!(model.classify("t", &plain), Err(Error::NoColumn { .. })));
}

#[test]
fn what_cannot_be_learnt_or_opened_is_refused() {
    let (known, options) = (stars(12, 1), TrainOptions::default());
    let by = |label: &str| trained(&table(&known), &TrainOptions { label: label.to_owned(), ..options.clone() });
    assert!(matches!(by("kind"), Err(Error::NoLabel { .. })));
    assert!(matches!(by("id"), Err(Error::TooFewClasses { classes: 0, .. })));
    assert!(matches!(trained(&table(&[&known[..], &known[..1]].concat()), &options), Err(Error::Scattered { .. })));
    let batch = table(&known);
    let cancelled = train("t", batch.schema(), pieces(&batch), &options, &AtomicBool::new(true), &|_| ());
    assert!(matches!(cancelled, Err(Error::Cancelled)));

    let bytes = by("class").unwrap().0.bytes().to_vec();
    let changed = |old: &str, new: &str| {
        let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
        Model::from_bytes("m", [&bytes[..at], new.as_bytes(), &bytes[at + old.len()..]].concat())
    };
    assert!(matches!(changed("_version\x12\x011", "_version\x12\x012"), Err(Error::NewerFormat { found: 2, .. })));
    assert!(matches!(changed("classifier_version", "classifier_VERSION"), Err(Error::NotAClassifier { .. })));
    assert!(matches!(changed(r#""width":12"#, r#""width":13"#), Err(Error::Damaged { .. })));
    assert!((0..bytes.len()).step_by(4001).all(|length| Model::from_bytes("m", bytes[..length].to_vec()).is_err()));
}
