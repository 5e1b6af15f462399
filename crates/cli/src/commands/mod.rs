pub mod catalog;
pub mod devices;
pub mod explore;
pub mod models;
pub mod onnx;
