//! Trains a classifier on an embedding table, stores it as one ONNX file, and runs it.
//!
//! A small perceptron reads an object's period and features. A logistic regression reads its embeddings, and is kept
//! apart because hundreds of such values would drown the period. Their scores are added. An object that is far from
//! every training object gets no class.
//!
//! This crate serves `lcembed-pipeline` and promises no stable API.

mod error;
mod evaluation;
mod graph;
mod inputs;
mod labelled;
mod model;
mod network;
mod novelty;
mod scaling;
mod training;

pub use error::Error;
pub use evaluation::Evaluation;
pub use inputs::whole_objects;
pub use model::{Model, PREDICTED_CLASS};
pub use training::{TrainOptions, train};
