//! Gradients, through Burn's autodiff on the plain operators.

use std::collections::BTreeMap;

use burn::backend::ops::FloatTensorOps;
use burn::backend::{AutodiffBackend, Dispatch, DispatchTensor};

use crate::array::Array;
use crate::error::{Error, Result, ensure, invalid};
use crate::format::DType;
use crate::runtime::{OnnxRuntime, position};
use crate::tensor::{Data, Placement};

/// A run that was recorded, so that gradients can be taken.
pub struct Tape<'a> {
    runtime: &'a OnnxRuntime,
    outputs: Vec<Array>,
    results: Vec<(Placement, Data)>,
    /// The name, shape and tensor of each input and parameter that has a gradient.
    leaves: Vec<(&'a str, Vec<usize>, DispatchTensor)>,
}

impl OnnxRuntime {
    /// Runs the model so that gradients can be taken, for its inputs and parameters: the inputs and initializers
    /// of type float32, float16 or bfloat16.
    pub fn requires_grad(&self, inputs: &[(&str, &Array)]) -> Result<Tape<'_>, Error> {
        self.guarded(|| {
            let (arrays, mut data) = self.bind(inputs)?;
            let mut shapes: Vec<Vec<usize>> = arrays.iter().map(|array| array.shape().to_vec()).collect();
            let plan = self.plan(&shapes, true, false)?;
            let mut ids = self.graph.inputs.clone();
            let mut tracked: Vec<bool> =
                self.feeds(&shapes).map(|feed| Placement::of(feed.dtype) == Placement::Device).collect();
            for (id, value) in self.parameters() {
                let constant = value.known().expect("an initializer is known");
                data.push(constant.on_device(&self.engine.device.device)?);
                shapes.push(value.shape.clone());
                ids.push(*id);
                tracked.push(true);
            }
            let mut tape = Tape { runtime: self, outputs: Vec::new(), results: Vec::new(), leaves: Vec::new() };
            for (index, shape) in
                shapes.into_iter().enumerate().filter(|(index, shape)| tracked[*index] && !shape.contains(&0))
            {
                let plain = self.engine.uploaded(data[index].clone())?.into_float();
                let leaf = Dispatch::float_set_require_grad(Dispatch::from_inner(plain), true);
                data[index] = Data::Float(leaf.clone());
                tape.leaves.push((&self.graph.names[ids[index]], shape, leaf));
            }
            let outputs = Vec::from_iter(0..self.graph.outputs.len());
            self.executor().run(&plan, &data, &outputs, |value, data| {
                tape.outputs.push(Array::from_data(value, data, &self.labels, &mut None)?);
                tape.results.push((value.placement, data.clone()));
                Ok(())
            })?;
            Ok(tape)
        })
    }
}

impl Tape<'_> {
    /// All outputs, in the order of [`OnnxRuntime::outputs`].
    pub fn outputs(&self) -> &[Array] {
        &self.outputs
    }

    /// Takes the gradient of a loss with respect to some outputs, and gives its gradient with respect to each input
    /// and parameter, by name. Those on which the loss does not depend get zeros.
    pub fn backward(self, output_gradients: &[(&str, &Array)]) -> Result<BTreeMap<String, Array>, Error> {
        let runtime = self.runtime;
        runtime.guarded(move || {
            let terms = output_gradients.iter().map(|(name, gradient)| {
                self.loss_term(name, gradient).map_err(|fault| fault.at(&format!("the gradient of '{name}'")))
            });
            let loss = terms.collect::<Result<Vec<_>>>()?.into_iter().flatten().reduce(Dispatch::float_add);
            let gradients = loss.filter(Dispatch::is_tracked).map(Dispatch::backward);
            let arrays = self.leaves.iter().map(|(name, shape, leaf)| {
                let array = match gradients.as_ref().and_then(|gradients| Dispatch::grad(leaf, gradients)) {
                    Some(gradient) => Array::from_f32(&shape[..], Data::Float(gradient).into_vec()?),
                    None => Array::zeros(shape.clone(), DType::F32),
                };
                Ok((name.to_string(), array))
            });
            arrays.collect()
        })
    }

    /// The sum of an output times its gradient, unless the output is empty.
    fn loss_term(&self, name: &str, gradient: &Array) -> Result<Option<DispatchTensor>> {
        let index = position(self.runtime.outputs(), name, "output")?;
        let (output, (placement, result)) = (&self.outputs[index], &self.results[index]);
        if *placement != Placement::Device || !output.dtype().is_float() {
            return Err(invalid!("an output of type {} has none", output.dtype()));
        }
        ensure!(gradient.shape() == output.shape(), "it has shape {:?}, not {:?}", gradient.shape(), output.shape());
        let weights = self.runtime.engine.uploaded(gradient.to_data(DType::F32)?)?;
        let count = crate::shape::count(output.shape());
        let term = || Dispatch::float_mul(result.clone().shaped(&[count]).into_float(), weights.into_float());
        Ok((count > 0).then(term).map(Dispatch::float_sum))
    }
}
