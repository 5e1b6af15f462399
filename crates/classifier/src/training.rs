//! From a labelled table to a classifier and its cross-validated score.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lcembed_curves::SplitMix64;
use rayon::prelude::*;

use crate::evaluation::{balanced_accuracy, confusion};
use crate::graph::Learnt;
use crate::labelled::{self, Labelled};
use crate::model::Description;
use crate::network::{Design, Examples, Network, Penalty};
use crate::novelty::Novelty;
use crate::scaling::{Ranks, Standard};
use crate::{Error, Evaluation, Model};

const FOLDS: usize = 5;

const OF_NUMBERS: Design =
    Design { hidden: Some(64), epochs: 20, learning_rate: 1e-2, penalty: Penalty { l1: 2.0, l2: 0.0 }, noise: 0.35 };
const OF_EMBEDDING: Design =
    Design { hidden: None, epochs: 5, learning_rate: 1e-2, penalty: Penalty { l1: 0.0, l2: 50.0 }, noise: 0.0 };
/// The weights that are tried for the embedding's scores.
const EMBEDDING_WEIGHTS: [f32; 7] = [0.0, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0];

/// What a classifier learns from.
#[derive(Clone, Debug)]
pub struct TrainOptions {
    /// The column of classes. Objects without a label are left out.
    pub label: String,
    /// More columns of numbers, such as a parallax. `period`, `period_power`, `variability` and every `f_*` are read anyway.
    pub columns: Vec<String>,
    /// Whether the embeddings are read: true by default.
    pub network: bool,
    /// Seeds the folds and the training.
    pub seed: u64,
}

impl Default for TrainOptions {
    fn default() -> Self {
        Self { label: "class".to_owned(), columns: Vec::new(), network: true, seed: 0 }
    }
}

/// Trains on the table that `batches` hold. `progress` hears the fraction done. It runs in the caller's rayon pool, and
/// its result does not depend on the threads.
pub fn train(
    table: &str,
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    options: &TrainOptions,
    cancel: &AtomicBool,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<(Model, Evaluation), Error> {
    let label = schema.field_with_name(&options.label);
    let label = label.map_err(|_| Error::NoLabel { table: table.to_owned(), column: options.label.clone() })?;
    let Labelled { inputs, objects, labels, classes, left_out } = labelled::read(table, &schema, batches, options)?;
    let ranks = Ranks::fit(&objects.numbers, &inputs.numbers);
    let standard = Standard::fit(&objects.embeddings, inputs.embedding_length());
    let scaled = [ranks.encoded(&objects.numbers), standard.apply(objects.embeddings)];
    let by_class = shuffled_by_class(&labels, classes.len(), options.seed);

    let (fits, done) = (FOLDS * scaled.iter().filter(|rows| !rows.is_empty()).count(), AtomicUsize::new(0));
    let fit = |(design, inputs): (&Design, &Vec<f32>)| {
        let examples = Examples { inputs, labels: &labels, classes: classes.len() };
        let on_fit = || progress((done.fetch_add(1, Ordering::Relaxed) + 1) as f64 / fits as f64);
        (!inputs.is_empty())
            .then(|| cross_validate(design, examples, &by_class, options.seed, cancel, &on_fit))
            .transpose()
    };
    let (of_numbers, of_embedding) =
        rayon::join(|| fit((&OF_NUMBERS, &scaled[0])), || fit((&OF_EMBEDDING, &scaled[1])));
    let ((of_numbers, number_scores), (of_embedding, embedding_scores)) = (of_numbers?.unzip(), of_embedding?.unzip());

    let (weight, scores) = match (&number_scores, &embedding_scores) {
        (Some(numbers), Some(embedding)) => best_mixture(numbers, embedding, &labels, &by_class),
        (Some(scores), None) | (None, Some(scores)) => (1.0, scores.clone()),
        (None, None) => return Err(Error::NothingToLearn { table: table.to_owned() }),
    };
    let accuracy = |scores: Vec<f32>| balanced_accuracy(&confusion(&scores, &labels, classes.len()));
    let counts = confusion(&scores, &labels, classes.len());
    let evaluation = Evaluation {
        score: balanced_accuracy(&counts),
        without_network: number_scores.map(accuracy),
        network_alone: embedding_scores.map(accuracy),
        classes: classes.clone(),
        confusion: counts,
        left_out,
    };

    let (rows, weights) = match of_numbers {
        Some(_) => (&scaled[0], ranks.distance_weights()),
        None => (&scaled[1], vec![1.0; inputs.embedding_length()]),
    };
    let learnt = Learnt {
        novelty: Novelty::fit(rows, weights, &by_class),
        of_numbers: of_numbers.map(|network| (ranks, network)),
        of_embedding: of_embedding.map(|network| (standard, network, weight)),
        classes: classes.len(),
    };
    let description = Description { inputs, classes, integer_classes: label.data_type().is_integer() };
    Ok((Model::new(&learnt, &description, schema.metadata())?, evaluation))
}

/// The objects of each class, in a random order.
fn shuffled_by_class(labels: &[usize], classes: usize, seed: u64) -> Vec<Vec<usize>> {
    let (mut by_class, mut random) = (vec![Vec::new(); classes], SplitMix64::new(seed));
    for (object, &label) in labels.iter().enumerate() {
        let members = &mut by_class[label];
        members.push(object);
        let (last, other) = (members.len() - 1, random.below(members.len()));
        members.swap(last, other);
    }
    by_class
}

/// The mean of the folds' networks, and each object's scores from one that has not seen it.
fn cross_validate(
    design: &Design,
    examples: Examples<'_>,
    by_class: &[Vec<usize>],
    seed: u64,
    cancel: &AtomicBool,
    on_fit: &(dyn Fn() + Sync),
) -> Result<(Network, Vec<f32>), Error> {
    let order = by_class.concat();
    let fit = |fold: usize| {
        let objects = |is_held: bool| {
            let places = (0..order.len()).filter(|place| (place % FOLDS == fold) == is_held);
            Vec::from_iter(places.map(|place| order[place]))
        };
        let network = Network::train(design, examples, &objects(false), seed.wrapping_add(fold as u64), cancel)?;
        on_fit();
        Ok((network, objects(true)))
    };
    let folds = (0..FOLDS).into_par_iter().map(fit).collect::<Result<Vec<_>, Error>>()?;
    let (mut scores, classes) = (vec![0.0; order.len() * examples.classes], examples.classes);
    for (network, held_out) in &folds {
        for (object, found) in held_out.iter().zip(network.scores(examples, held_out).chunks(classes)) {
            scores[object * classes..][..classes].copy_from_slice(found);
        }
    }
    Ok((Network::mean_of(&Vec::from_iter(folds.into_iter().map(|(network, _)| network))), scores))
}

/// The weight of the embedding's scores that gives the least cross-entropy, and the scores with it.
fn best_mixture(numbers: &[f32], embedding: &[f32], labels: &[usize], by_class: &[Vec<usize>]) -> (f32, Vec<f32>) {
    let mixed = |weight: f32| Vec::from_iter(numbers.iter().zip(embedding).map(|(a, b)| a + weight * b));
    let loss = |weight: f32| -> f32 {
        let of_object = |(scores, &label): (&[f32], &usize)| {
            let odds: f32 = scores.iter().map(|score| (score - scores[label]).min(30.0).exp()).sum();
            odds.ln() / by_class[label].len() as f32
        };
        mixed(weight).chunks(by_class.len()).zip(labels).map(of_object).sum()
    };
    let (_, weight) = EMBEDDING_WEIGHTS
        .map(|weight| (loss(weight), weight))
        .into_iter()
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .expect("there are some");
    (weight, mixed(weight))
}
