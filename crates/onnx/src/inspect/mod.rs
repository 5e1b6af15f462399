//! What a file holds, what it lacks, and where each node would run.

mod dump;
mod placement;

use std::collections::BTreeMap;
use std::path::Path;

pub use placement::{Copy, Partition, Place, Placed};

use crate::error::{Error, Missing};
use crate::format::Model;
use crate::format::proto::NodeProto;
use crate::signature::{Signature, TensorInfo};
use crate::{OnnxRuntime, Options};

pub struct Inspection {
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    /// By operator, the nodes of the main graph, of subgraphs and of functions.
    pub counts: BTreeMap<String, usize>,
    pub missing: Vec<Missing>,
    model: Model,
    runtime: Option<OnnxRuntime>,
}

impl Inspection {
    /// Unlike loading, this succeeds for a file that is unsupported.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        let model = crate::loader::open(path, options.limits.weights_bytes)?;
        let Signature { inputs, outputs } =
            Signature::read(&model, &mut Vec::new()).map_err(|fault| fault.in_file(path))?;
        let (runtime, missing) = match OnnxRuntime::compile(&model, options) {
            Err(Error::Unsupported { missing, .. }) => (None, missing),
            runtime => (Some(runtime?), Vec::new()),
        };
        let mut counts = BTreeMap::new();
        count(&model.graph().node, &mut counts);
        model.functions().iter().for_each(|function| count(&function.node, &mut counts));
        Ok(Self { inputs, outputs, counts, missing, model, runtime })
    }

    /// The version of each domain.
    pub fn opsets(&self) -> BTreeMap<&str, i64> {
        let imports = self.model.opsets().iter();
        imports
            .map(|import| (if import.domain.is_empty() { "ai.onnx" } else { &import.domain }, import.version))
            .collect()
    }

    /// Plans the model with these sizes for symbolic dimensions. Others are 2 on a first axis, and 16 elsewhere.
    pub fn place(&self, sizes: &[(String, usize)]) -> Result<Partition<'_>, Error> {
        let unsupported = || Error::Unsupported { file: self.model.path().to_owned(), missing: self.missing.clone() };
        let runtime = self.runtime.as_ref().ok_or_else(unsupported)?;
        runtime.guarded(|| Partition::new(&self.model, runtime, sizes))
    }
}

fn count(nodes: &[NodeProto], counts: &mut BTreeMap<String, usize>) {
    for node in nodes {
        *counts.entry(node.op_type.clone()).or_default() += 1;
        node.subgraphs().for_each(|subgraph| count(&subgraph.node, counts));
    }
}
