pub mod catalog;
pub mod devices;
pub mod models;
pub mod onnx;
