//! A generated module with its weights, on its device.

use std::sync::Arc;

use burn::tensor::{DType, Tensor, TensorData};
use lcembed_backend::{Arithmetic, Backend, profile, with_split};
use lcembed_kernels::Split;
use rayon::prelude::*;

use super::batching::{RunOptions, equal_lengths, run_batches};
use super::gpu::{BatchSize, Pipeline};
use super::graphs::{Generated, Graph};
use super::{Proof, calibration};
use crate::families::{Inputs, Tokens};
use crate::layers::{Calibrated, fill_all};
use crate::weights::{Fault, WeightSource};
use crate::{Brightness, Error, Model, Pooling};

pub(crate) struct LoadedModule {
    model: Model,
    module: Box<dyn Generated>,
    backend: Box<Backend>,
    /// Set if the device is a GPU.
    pipeline: Option<Box<Pipeline>>,
}

impl LoadedModule {
    pub(super) fn new(
        model: Model,
        graph: &Graph,
        source: &dyn WeightSource,
        backend: &Backend,
    ) -> Result<Self, Fault> {
        let mut module = (graph.new)(backend.burn());
        let mut fill = || fill_all(module.slots(), graph.weights, source, backend);
        match backend.gpu() {
            // Each thread that uploads gets a stream and memory pools of its own.
            Some(gpu) => gpu.install(|_| fill()).map_err(|error| Fault::Io(std::io::Error::other(error)))??,
            None => fill()?,
        }
        let pipeline = backend.gpu().map(|gpu| Box::new(Pipeline::new(model, gpu, backend.arithmetic())));
        let maps = Vec::from_iter(module.slots().iter().flat_map(|slot| slot.calibrated()).cloned());
        let loaded = Self { model, module, backend: Box::new(backend.clone()), pipeline };
        if let Arithmetic::Int8(isa) = backend.arithmetic() {
            loaded.calibrate(&maps, isa.name()).map_err(|error| Fault::Io(std::io::Error::other(error)))?;
        }
        Ok(loaded)
    }

    /// The batches run in turn, so that each map sees its inputs in one order whatever the threads.
    fn calibrate(&self, maps: &[Arc<Calibrated>], instructions: &str) -> Result<(), Error> {
        // Flux is not scaled on its way in, so no simulated curves stand for all surveys: layers that passed on them
        // lost 8% of the neighbours of bright stars.
        if let Some(Brightness::Flux { .. }) = self.model.brightness() {
            maps.iter().for_each(|map| map.settle(false));
            return Ok(());
        }
        let poolings = self.model.poolings();
        let pooling = if poolings.contains(&Pooling::Mean) { Pooling::Mean } else { poolings[0] };
        let batches = Vec::from_iter(calibration::batches(self.model).iter().map(|batch| self.tokens(batch, pooling)));
        let run =
            |batch: &Vec<Tokens>| with_split(Split::AcrossPool, || self.run_batch(&Vec::from_iter(batch), pooling));
        calibration::calibrate(maps, instructions, &|count| {
            Ok(batches[..count].iter().map(run).collect::<Result<Vec<_>, _>>()?.concat())
        })
    }

    pub(super) fn take_witnesses(&mut self, proof: Proof) {
        let tokens = self.tokens(proof.witnesses(proof.pooling()), proof.pooling());
        if let Some(pipeline) = &mut self.pipeline {
            pipeline.witnesses = Some((proof, tokens));
        }
    }

    pub(super) fn batch_size(&self) -> Option<BatchSize> {
        self.pipeline.as_deref().map(Pipeline::batch_size)
    }

    fn tokens(&self, windows: &[Inputs], pooling: Pooling) -> Vec<Tokens> {
        let (_span, family) = (profile::span("layer", "tokens"), self.model.family());
        let tokens: Option<Vec<Tokens>> = windows.par_iter().map(|inputs| family.tokens(inputs, pooling)).collect();
        tokens.expect("a family with a graph makes tokens")
    }

    pub(super) fn run(
        &self,
        windows: &[Inputs],
        pooling: Pooling,
        run_options: &RunOptions,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let (tokens, own_tokens) = (self.tokens(windows, pooling), self.model.facts().own_tokens.iter().sum::<usize>());
        if let Some(pipeline) = &self.pipeline {
            return pipeline.run(self.module.as_ref(), &tokens, pooling, run_options);
        }

        let lengths: Vec<usize> = tokens.iter().map(|tokens| tokens.len() + own_tokens).collect();
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let split = run_options.split(windows.len(), longest * self.model.parameters().unwrap_or(0));
        let batches = equal_lengths(&lengths, rayon::current_num_threads());
        run_batches(&batches, run_options, split, |batch| {
            self.run_batch(&batch.iter().map(|&window| &tokens[window]).collect::<Vec<_>>(), pooling)
        })
    }

    /// The windows have equal lengths.
    fn run_batch(&self, batch: &[&Tokens], pooling: Pooling) -> Result<Vec<Vec<f32>>, Error> {
        let ([before, after], length) = (self.model.facts().own_tokens, batch[0].len());
        let (mut features, mut mask) = (Vec::new(), Vec::new());
        for tokens in batch {
            features.extend_from_slice(&tokens.features);
            mask.extend([&vec![0.0; before], &tokens.key_bias, &vec![0.0; after]].into_iter().flatten().copied());
        }
        let width = batch[0].features.len() / length;
        let place = (self.backend.burn(), DType::F32);
        let features = Tensor::from_data(TensorData::new(features, [batch.len(), length, width]), place);
        let mask =
            Tensor::from_data(TensorData::new::<f32, _>(mask, [batch.len(), 1, 1, before + length + after]), place);
        let rows = if pooling == Pooling::Token { 1 } else { before + length };

        let output = self.module.run(features, mask, rows).try_into_data().map_err(Error::runtime)?;
        let _span = profile::span("layer", "pooling");
        let dimension = self.model.dimension();
        let sequences = output.as_slice::<f32>().map_err(Error::runtime)?.chunks(rows * dimension);
        let pooled = batch.iter().zip(sequences).map(|(tokens, sequence)| match pooling {
            Pooling::Token => sequence.to_vec(),
            _ => pool(tokens, &sequence[before * dimension..], dimension, pooling),
        });
        Ok(pooled.collect())
    }
}

/// What the published files give as the `max` of no rows.
pub(super) const MAX_OF_NOTHING: f32 = -1e9;

pub(super) fn pool(tokens: &Tokens, sequence: &[f32], dimension: usize, pooling: Pooling) -> Vec<f32> {
    if pooling == Pooling::Sequence {
        return tokens
            .rows
            .iter()
            .map(|token| &sequence[token * dimension..][..dimension])
            .collect::<Vec<_>>()
            .concat();
    }
    let rows = sequence.chunks(dimension).zip(&tokens.pooled).filter(|(_, pooled)| **pooled).map(|(row, _)| row);
    if pooling == Pooling::Max {
        let mut largest = vec![MAX_OF_NOTHING; dimension];
        // Not `f32::max`, which would hide a NaN.
        let keep = |(largest, &value): (&mut f32, &f32)| *largest = if *largest > value { *largest } else { value };
        rows.for_each(|row| largest.iter_mut().zip(row).for_each(keep));
        return largest;
    }
    let (mut sums, count) = (vec![0.0; dimension], rows.clone().count().max(1) as f32);
    rows.for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value));
    sums.iter_mut().for_each(|sum| *sum /= count);
    sums
}
