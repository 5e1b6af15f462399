pub mod catalog;
pub mod classes;
pub mod devices;
pub mod explore;
pub mod models;
pub mod onnx;
