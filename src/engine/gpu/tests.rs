//! The pipeline around a stand-in module, on the real allocator.

use std::sync::Mutex;

use lcembed_backend::{Backend, Device};

use super::*;
use crate::layers::Fill;

/// Repeats its one feature in every channel, but asks for a terabyte if the batch has room for over `fitting` tokens.
struct Greedy {
    fitting: usize,
    batches: Mutex<Vec<usize>>,
}

const DIMENSION: usize = 256;

impl Generated for Greedy {
    fn slots(&mut self) -> Vec<&mut dyn Fill> {
        Vec::new()
    }

    fn run(&self, features: Tensor<3>, _: Tensor<4>, _: usize) -> Tensor<3> {
        let tokens = features.dims()[1];
        self.batches.lock().unwrap().push(tokens);
        let features = features.expand([1, tokens, DIMENSION]);
        if tokens <= self.fitting {
            return features;
        }
        let too_large = Tensor::<3>::empty([1 << 19, 1 << 19, 1], &features.device());
        features + too_large.narrow(0, 0, 1).narrow(1, 0, 1)
    }
}

fn window(values: &[f32]) -> Tokens {
    let count = values.len();
    Tokens { features: values.to_vec(), key_bias: vec![0.0; count], pooled: vec![true; count], ..Tokens::default() }
}

fn pipeline() -> Pipeline {
    let is_cuda = !cfg!(feature = "wgpu") || std::env::var("LCEMBED_TEST_DEVICES").is_ok_and(|names| names == "cuda");
    let gpu = Backend::open(if is_cuda { Device::Cuda(0) } else { Device::Wgpu }).unwrap().gpu().unwrap();
    Pipeline::new("astromer1".parse().unwrap(), gpu, Arithmetic::Float32)
}

#[test]
fn running_out_of_memory_halves_the_batch_and_loses_nothing() {
    let (pipeline, module) = (pipeline(), Greedy { fitting: 256, batches: Mutex::default() });
    let windows: Vec<Tokens> = (0..16).map(|index| window(&[index as f32, index as f32 + 2.0].repeat(32))).collect();
    let means: Vec<Vec<f32>> = (0..16).map(|index| vec![index as f32 + 1.0; DIMENSION]).collect();
    assert_eq!(pipeline.run(&module, &windows, Pooling::Mean, &RunOptions::default()).unwrap(), means);
    let mut sizes = std::mem::take(&mut *module.batches.lock().unwrap());
    sizes.dedup();
    assert_eq!(sizes, [1024, 512, 256]);

    assert_eq!(pipeline.run(&module, &windows, Pooling::Mean, &RunOptions::default()).unwrap(), means);
    assert!(module.batches.lock().unwrap().iter().all(|&size| size == 256), "the smaller size is remembered");
}

#[test]
fn a_window_that_fits_nowhere_is_an_error() {
    let module = Greedy { fitting: 0, batches: Mutex::default() };
    let error =
        pipeline().run(&module, &[window(&[1.0]), window(&[2.0])], Pooling::Mean, &RunOptions::default()).unwrap_err();
    assert!(matches!(error, Error::GpuOutOfMemory), "{error}");
}

#[test]
fn a_cancelled_call_queues_no_batch() {
    let module = Greedy { fitting: 1, batches: Mutex::default() };
    let run_options = RunOptions { cancel: Some(std::sync::Arc::new(true.into())), ..RunOptions::default() };
    assert!(matches!(pipeline().run(&module, &[window(&[1.0])], Pooling::Mean, &run_options), Err(Error::Cancelled)));
    assert!(module.batches.lock().unwrap().is_empty());
}

#[test]
fn the_maximum_ignores_spare_rows_and_keeps_a_nan() {
    let module = Greedy { fitting: 256, batches: Mutex::default() };
    let largest = pipeline()
        .run(&module, &[window(&[-3.0, -2.0]), window(&[1.0, f32::NAN])], Pooling::Max, &RunOptions::default())
        .unwrap();
    assert_eq!(largest[0], [-2.0; DIMENSION]);
    assert!(largest[1][0].is_nan());
}

#[test]
fn a_full_window_has_the_tokens_of_the_graphs_tables() {
    let most = |name: &str| most_tokens(name.parse().unwrap());
    let names = ["chronos-bolt-tiny", "chronos2", "moment1-small", "astromer1", "atat", "astra-clr"];
    assert_eq!(names.map(most), [128, 512, 64, 200, 390, 700]);
}
