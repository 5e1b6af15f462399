//! Stand-ins for the published ONNX files.

use std::path::PathBuf;

use lcembed::testing::seeded_values;
use lcembed_onnx::loader::proto::ModelProto;
use prost::Message;
use tempfile::TempDir;

use crate::golden::data;

/// A weight-free fixture, copied into a folder with seeded weights beside it.
pub fn fixture(name: &str) -> (TempDir, PathBuf) {
    let (folder, graph) = (tempfile::tempdir().unwrap(), std::fs::read(data(&format!("{name}.onnx"))).unwrap());
    let tensors = ModelProto::decode(graph.as_slice()).unwrap().graph.unwrap().initializer;
    let values = tensors
        .iter()
        .filter(|tensor| !tensor.external_data.is_empty())
        .map(|tensor| seeded_values(&tensor.name, &tensor.dims.iter().map(|&size| size as usize).collect::<Vec<_>>()));
    std::fs::write(folder.path().join("weights.bin"), bytemuck::cast_slice(&values.collect::<Vec<_>>().concat()))
        .unwrap();
    let path = folder.path().join("export.onnx");
    std::fs::write(&path, graph).unwrap();
    (folder, path)
}
