//! A perceptron or, with no hidden layer, a logistic regression, trained by Adam on Burn.

use std::sync::atomic::{AtomicBool, Ordering};

use burn::tensor::activation::{log_softmax, relu};
use burn::tensor::{Device, Tensor, TensorData};
use lcembed_curves::SplitMix64;

use crate::Error;

const BATCH: usize = 128;
/// A small table is seen more often than `epochs` says, and a very large one less.
const STEPS: (usize, usize) = (150, 30_000);

/// The shape of a network, and how it is trained.
pub(crate) struct Design {
    pub hidden: &'static [usize],
    pub epochs: usize,
    pub learning_rate: f32,
    /// The L2 penalty on the weights, against the loss summed over all objects.
    pub penalty: f32,
    /// The standard deviation of the noise that is added to the inputs.
    pub noise: f32,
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
        let sizes = [&[examples.width()], design.hidden, &[classes]].concat();
        let mut parameters = Vec::new();
        for (index, pair) in sizes.windows(2).enumerate() {
            // The last layer starts at zero, so that all classes start equally likely.
            let scale = if index < design.hidden.len() { (1.0 / pair[0] as f32).sqrt() } else { 0.0 };
            parameters.push(tensor((0..pair[0] * pair[1]).map(|_| scale * noise(&mut random)).collect(), pair[0]));
            parameters.push(tensor(vec![0.0; pair[1]], 1));
        }
        let mut counts = vec![0; classes];
        objects.iter().for_each(|&object| counts[examples.labels[object]] += 1);
        let mut moments = Vec::from_iter(parameters.iter().map(|tensor| [tensor.zeros_like(), tensor.zeros_like()]));

        let steps = (design.epochs * objects.len() / BATCH).clamp(STEPS.0, STEPS.1);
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
            if design.noise > 0.0 {
                inputs.iter_mut().for_each(|value| *value += design.noise * noise(&mut random));
            }
            for (row, label) in batch.iter().map(|&object| examples.labels[object]).enumerate() {
                targets[row * classes + label] = objects.len() as f32 / (classes * counts[label] * BATCH) as f32;
            }
            let tracked = Vec::from_iter(parameters.iter().map(|tensor| tensor.clone().autodiff().require_grad()));
            let scores = log_softmax(forward(&tracked, tensor(inputs, BATCH).autodiff()), 1);
            let gradients = (scores * tensor(targets, BATCH).autodiff()).sum().neg().backward();

            // Adam (Kingma and Ba 2015), with a rate that falls to zero.
            let (count, decay) = (step as i32 + 1, design.penalty / objects.len() as f32);
            let rate = design.learning_rate * (1.0 - step as f32 / steps as f32);
            let rate = rate * (1.0 - 0.99f32.powi(count)).sqrt() / (1.0 - 0.9f32.powi(count));
            for (index, (parameter, [mean, square])) in parameters.iter_mut().zip(&mut moments).enumerate() {
                let mut gradient = tracked[index].grad(&gradients).expect("the loss depends on every layer");
                if index % 2 == 0 {
                    gradient = gradient + parameter.clone() * decay;
                }
                *mean = mean.clone() * 0.9 + gradient.clone() * 0.1;
                *square = square.clone() * 0.99 + gradient.clone() * gradient * 0.01;
                *parameter = parameter.clone() - mean.clone() * rate / (square.clone().sqrt() + 1e-8);
            }
        }
        Ok(Self(parameters))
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
