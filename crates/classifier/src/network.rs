//! A perceptron or, with no hidden layer, a logistic regression, trained by Adam on Burn.

use std::sync::atomic::{AtomicBool, Ordering};

use burn::tensor::activation::{log_softmax, relu};
use burn::tensor::{Device, Tensor, TensorData};
use lcembed_curves::SplitMix64;

use crate::Error;

const BATCH: usize = 128;
/// A small table is seen more often than `epochs` says, and a very large one less.
const STEPS: (usize, usize) = (150, 30_000);
/// With fewer objects, the full L1 penalty would leave no weight standing.
const LEAST_PENALISED: usize = 1000;
/// Each row's noise is a run of this many stored numbers, since drawing it afresh takes longer than the products.
const NOISE_POOL: usize = 1 << 14;

/// The shape of a network, and how it is trained.
pub(crate) struct Design {
    /// The units of the hidden layer, if there is one.
    pub hidden: Option<usize>,
    pub epochs: usize,
    pub learning_rate: f32,
    pub penalty: Penalty,
    /// The standard deviation of the noise that is added to the inputs.
    pub noise: f32,
}

/// On the first layer's weights, against the loss summed over all objects.
#[derive(Clone, Copy, Default)]
pub(crate) struct Penalty {
    /// This lets a network ignore the many numbers that say nothing of the classes, as a forest does.
    pub l1: f32,
    pub l2: f32,
}

/// Rows of scaled inputs, with the class of each.
#[derive(Clone, Copy)]
pub(crate) struct Examples<'a> {
    pub inputs: &'a [f32],
    pub labels: &'a [usize],
    pub classes: usize,
}

impl Examples<'_> {
    fn width(self) -> usize {
        self.inputs.len() / self.labels.len()
    }

    fn gather(self, objects: &[usize]) -> Vec<f32> {
        let mut rows = Vec::with_capacity(objects.len() * self.width());
        objects.iter().for_each(|object| rows.extend_from_slice(&self.inputs[object * self.width()..][..self.width()]));
        rows
    }
}

/// For each layer, its weights as `[inputs, outputs]` and then its bias as `[1, outputs]`.
pub(crate) struct Network(Vec<Tensor<2>>);

/// The weights or the bias of a layer, with Adam's running means of their gradient and its square (Kingma and Ba 2015).
struct Parameter {
    rows: usize,
    values: Vec<f32>,
    means: Vec<f32>,
    squares: Vec<f32>,
}

impl Parameter {
    fn new(values: Vec<f32>, rows: usize) -> Self {
        Self { rows, means: vec![0.0; values.len()], squares: vec![0.0; values.len()], values }
    }

    fn tensor(&self) -> Tensor<2> {
        tensor(self.values.clone(), self.rows)
    }

    /// One loop, where tensors would take a dozen passes.
    fn descend(&mut self, gradient: &[f32], rate: f32, Penalty { l1, l2 }: Penalty) {
        let moments = self.means.iter_mut().zip(&mut self.squares);
        for ((value, gradient), (mean, square)) in self.values.iter_mut().zip(gradient).zip(moments) {
            let gradient = gradient + l1.copysign(*value) + l2 * *value;
            *mean = 0.9 * *mean + 0.1 * gradient;
            // The floor keeps the numbers normal, and so the arithmetic fast.
            *square = 0.99 * *square + 0.01 * (gradient * gradient + 1e-16);
            *value -= rate * *mean / square.sqrt();
        }
    }
}

fn tensor(values: Vec<f32>, rows: usize) -> Tensor<2> {
    let columns = values.len() / rows;
    Tensor::from_data(TensorData::new(values, [rows, columns]), &Device::flex())
}

fn values(tensor: Tensor<2>) -> Vec<f32> {
    tensor.into_data().try_into_vec().expect("the tensors are float32")
}

/// Uniform, with a variance of 1.
fn noise(random: &mut SplitMix64) -> f32 {
    (random.uniform() - 0.5) * 12f32.sqrt()
}

fn forward(parameters: &[Tensor<2>], inputs: Tensor<2>) -> Tensor<2> {
    parameters.chunks(2).enumerate().fold(inputs, |values, (index, layer)| {
        (if index > 0 { relu(values) } else { values }).matmul(layer[0].clone()) + layer[1].clone()
    })
}

impl Network {
    /// Learns from these objects of `examples`, with every class weighing the same.
    pub fn train(
        design: &Design,
        examples: Examples<'_>,
        objects: &[usize],
        seed: u64,
        cancel: &AtomicBool,
    ) -> Result<Self, Error> {
        let (mut random, classes) = (SplitMix64::new(seed), examples.classes);
        let sizes = [&[examples.width()], design.hidden.as_slice(), &[classes]].concat();
        let mut parameters = Vec::new();
        for (index, pair) in sizes.windows(2).enumerate() {
            // The last layer starts at zero, so that all classes start equally likely.
            let scale = if index + 2 < sizes.len() { (1.0 / pair[0] as f32).sqrt() } else { 0.0 };
            parameters
                .push(Parameter::new((0..pair[0] * pair[1]).map(|_| scale * noise(&mut random)).collect(), pair[0]));
            parameters.push(Parameter::new(vec![0.0; pair[1]], 1));
        }
        let mut counts = vec![0; classes];
        objects.iter().for_each(|&object| counts[examples.labels[object]] += 1);
        let pool = Vec::from_iter((0..NOISE_POOL + examples.width()).map(|_| design.noise * noise(&mut random)));

        let steps = (design.epochs * objects.len() / BATCH).clamp(STEPS.0, STEPS.1);
        let Penalty { l1, l2 } = design.penalty;
        let penalty = Penalty { l1: l1 / objects.len().max(LEAST_PENALISED) as f32, l2: l2 / objects.len() as f32 };
        let mut unseen = Vec::new();
        for step in 0..steps {
            if cancel.load(Ordering::Relaxed) {
                return Err(Error::Cancelled);
            }
            let mut draw = |_| {
                if unseen.is_empty() {
                    unseen = objects.to_vec();
                }
                unseen.swap_remove(random.below(unseen.len()))
            };
            let batch = Vec::from_iter((0..BATCH).map(&mut draw));
            let (mut inputs, mut targets) = (examples.gather(&batch), vec![0.0; BATCH * classes]);
            for row in inputs.chunks_mut(examples.width()) {
                row.iter_mut().zip(&pool[random.below(NOISE_POOL)..]).for_each(|(value, noise)| *value += noise);
            }
            for (row, label) in batch.iter().map(|&object| examples.labels[object]).enumerate() {
                targets[row * classes + label] = objects.len() as f32 / (classes * counts[label] * BATCH) as f32;
            }
            let tracked =
                Vec::from_iter(parameters.iter().map(|parameter| parameter.tensor().autodiff().require_grad()));
            let scores = log_softmax(forward(&tracked, tensor(inputs, BATCH).autodiff()), 1);
            let gradients = (scores * tensor(targets, BATCH).autodiff()).sum().neg().backward();

            // The rate falls to zero, and makes up for running means that start there.
            let count = step as i32 + 1;
            let rate = design.learning_rate * (1.0 - step as f32 / steps as f32);
            let rate = rate * (1.0 - 0.99f32.powi(count)).sqrt() / (1.0 - 0.9f32.powi(count));
            for (index, (parameter, tracked)) in parameters.iter_mut().zip(&tracked).enumerate() {
                let gradient = values(tracked.grad(&gradients).expect("the loss depends on every layer"));
                parameter.descend(&gradient, rate, if index == 0 { penalty } else { Penalty::default() });
            }
        }
        Ok(Self(parameters.iter().map(Parameter::tensor).collect()))
    }

    /// One network whose scores are the mean of those of several. They have one design, with one hidden layer or none.
    pub fn mean_of(networks: &[Self]) -> Self {
        let each = |index: usize| networks.iter().map(move |network| network.0[index].clone());
        let share = 1.0 / networks.len() as f32;
        let mean = |index| each(index).reduce(|sum, more| sum + more).expect("there are some") * share;
        let joined = |index, axis| Tensor::cat(each(index).collect(), axis);
        Self(match networks[0].0.len() {
            2 => vec![mean(0), mean(1)],
            _ => vec![joined(0, 1), joined(1, 1), joined(2, 0) * share, mean(3)],
        })
    }

    /// The logits of these objects, row after row.
    pub fn scores(&self, examples: Examples<'_>, objects: &[usize]) -> Vec<f32> {
        let scores = |some: &[usize]| values(forward(&self.0, tensor(examples.gather(some), some.len())));
        objects.chunks(4096).flat_map(scores).collect()
    }

    /// The weights and the bias of each layer.
    pub fn layers(&self) -> impl Iterator<Item = (Vec<f32>, Vec<f32>)> {
        self.0.chunks(2).map(|layer| (values(layer[0].clone()), values(layer[1].clone())))
    }
}
