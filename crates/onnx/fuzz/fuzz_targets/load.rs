//! Decodes and checks arbitrary bytes, then reads every tensor. The loader is included by path, so that Burn is not built.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/format/mod.rs"]
mod format;

use format::Model;
use format::proto::GraphProto;

fn read_tensors(model: &Model, graph: &GraphProto) {
    let attributes = graph.node.iter().flat_map(|node| &node.attribute);
    for tensor in graph.initializer.iter().chain(attributes.filter_map(|attribute| attribute.t.as_deref())) {
        if let Ok((values, stored)) = model.tensor(tensor).and_then(|stored| Ok((stored.to_f32()?, stored))) {
            assert_eq!(values.len(), stored.dims().iter().product::<usize>());
        }
    }
    graph.node.iter().flat_map(|node| node.subgraphs()).for_each(|subgraph| read_tensors(model, subgraph));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Without a path, external data is refused, so no file is ever opened.
    if let Ok(model) = Model::parse(bytes.to_vec().into(), None, 1 << 24) {
        read_tensors(&model, model.graph());
    }
});
