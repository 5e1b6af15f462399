//! A prepared plan on a GPU. A graph cannot hold the host's steps, so the plan is cut into stages: each has some host
//! steps, and then one graph. Most models need one stage.

use std::collections::{BTreeSet, HashMap};

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchTensor, TensorData};
use lcembed_backend::gpu::{GpuError, Program, Serial};

use crate::compute::{Machine, Primitive, Step, index_data};
use crate::error::Result;
use crate::graph::Graph;
use crate::plan::Plan;
use crate::tensor::{Data, Placement, Value, failure};

fn on_gpu(step: &Step) -> bool {
    step.placement == Placement::Device && !matches!(step.primitive, Primitive::Input(_) | Primitive::Convert)
}

/// Indices of steps, in the order of the plan.
#[derive(Clone, Default)]
struct Stage {
    host: Vec<usize>,
    gpu: Vec<usize>,
    /// The results that it reads from the host or from earlier stages.
    imports: BTreeSet<usize>,
    /// Those of its GPU steps whose results are read outside its graph.
    exports: BTreeSet<usize>,
}

/// Puts each step as late as it can go, so that little but the host's own operands has to leave the GPU.
fn stages(plan: &Plan, roots: &[usize]) -> Vec<Stage> {
    let mut from_end: Vec<Option<usize>> = vec![None; plan.steps.len()];
    roots.iter().for_each(|&root| from_end[root] = Some(0));
    for (index, step) in plan.steps.iter().enumerate().rev() {
        let Some(own) = from_end[index] else { continue };
        for source in step.operands.iter().filter_map(Value::step) {
            let least = own + usize::from(on_gpu(&plan.steps[source]) && !on_gpu(step));
            from_end[source] = from_end[source].max(Some(least));
        }
    }

    let mut stages = vec![Stage::default(); from_end.iter().flatten().max().map_or(0, |first| first + 1)];
    let export = |stages: &mut [Stage], source: usize| {
        if let Some(stage) = from_end[source].filter(|_| on_gpu(&plan.steps[source])) {
            stages[stage].exports.insert(source);
        }
    };
    roots.iter().for_each(|&root| export(&mut stages, root));
    for (index, step) in plan.steps.iter().enumerate() {
        let Some(own) = from_end[index] else { continue };
        if on_gpu(step) { &mut stages[own].gpu } else { &mut stages[own].host }.push(index);
        for operand in &step.operands {
            let Some(source) = operand.step() else { continue };
            if !(on_gpu(step) && on_gpu(&plan.steps[source]) && from_end[source] == Some(own)) {
                export(&mut stages, source);
                if on_gpu(step) && operand.placement == Placement::Device {
                    stages[own].imports.insert(source);
                }
            }
        }
    }
    stages.reverse();
    stages
}

/// One run. All results are held on the host, as are the inputs.
pub(super) struct Replay<'a, 'e> {
    pub machine: &'a mut Machine<'e>,
    pub graph: &'a Graph,
    pub plan: &'a Plan,
    pub program: &'a Program,
    pub results: Vec<Option<Data>>,
}

impl Replay<'_, '_> {
    /// Computes the steps in `roots`, which are sorted.
    pub fn run(mut self, inputs: &[Data], roots: &[usize]) -> Result<Vec<Option<Data>>> {
        for (number, stage) in stages(self.plan, roots).iter().enumerate() {
            for &index in &stage.host {
                let step = &self.plan.steps[index];
                let result = self.on_host(step, inputs).map_err(|fault| fault.at(&self.graph.nodes[step.node].label));
                self.results[index] = Some(result?);
            }
            if !stage.gpu.is_empty() {
                let outputs = self.on_gpu(stage, &[&[number], roots].concat())?;
                for (&index, values) in stage.exports.iter().zip(outputs) {
                    self.results[index] = Some(Data::on_host(values));
                }
            }
        }
        Ok(self.results)
    }

    fn result(&self, index: usize) -> Data {
        self.results[index].clone().expect("a step comes after those that it reads")
    }

    fn host_operand(&self, operand: &Value) -> Result<Data> {
        match operand.step() {
            Some(source) => Ok(self.result(source)),
            None => operand.known().expect("a value that is no result is known").on_host(),
        }
    }

    fn on_host(&mut self, step: &Step, inputs: &[Data]) -> Result<Data> {
        let mut operands: Vec<Data> =
            step.operands.iter().map(|operand| self.host_operand(operand)).collect::<Result<_>>()?;
        match (&step.primitive, step.placement) {
            (&Primitive::Input(input), _) => Ok(inputs[input].clone()),
            (Primitive::Convert, Placement::Device) => Ok(Data::on_host(operands.remove(0).into_vec::<f32>()?)),
            _ => {
                self.machine.memory.operands = operands;
                self.machine.compute(step)
            }
        }
    }

    /// The imports, and then the indices of each step that takes some.
    fn uploads(&self, stage: &Stage) -> Result<Vec<TensorData>> {
        let imports = stage.imports.iter().map(|&source| {
            let values = self.result(source).into_vec::<f32>()?;
            let length = values.len();
            Ok(TensorData::new(values, [length]))
        });
        let indices = stage.gpu.iter().map(|&index| &self.plan.steps[index]).filter_map(|step| {
            let Primitive::Take(axis) = step.primitive else { return None };
            let size = step.operands[0].shape[axis];
            Some(self.host_operand(&step.operands[1]).map(|data| index_data(data.integers(), size)))
        });
        imports.chain(indices).collect()
    }

    fn on_gpu(&self, stage: &Stage, key: &[usize]) -> Result<Vec<Vec<f32>>> {
        let (gpu, mut fault) = (self.program.gpu(), None);
        loop {
            let uploads = self.uploads(stage)?;
            let mut body = |inputs, serial: &mut Serial| {
                self.compute(stage, inputs, serial).map_err(|cause| {
                    fault = Some(cause);
                    GpuError::Failed("a step was refused".into())
                })
            };
            let sent = gpu.install(|queue| queue.launch((self.program, key), uploads, &mut body)).flatten();
            let error = match sent.and_then(|sent| gpu.wait(sent)) {
                Ok(outputs) => return Ok(outputs),
                Err(error) => error,
            };
            // The batch cannot be split here, so the only way to free memory is to drop recorded graphs.
            if !(gpu.install(|queue| queue.release()).map_err(failure)? && error == GpuError::OutOfMemory) {
                return Err(fault.unwrap_or_else(|| failure(error)));
            }
        }
    }

    fn compute(&self, stage: &Stage, uploads: Vec<DispatchTensor>, serial: &mut Serial) -> Result<Vec<DispatchTensor>> {
        let mut uploads = uploads.into_iter();
        let mut held: HashMap<usize, Data> =
            stage.imports.iter().copied().zip(uploads.by_ref().map(Data::Float)).collect();
        let sources = |&index: &usize| self.plan.steps[index].operands.iter().filter_map(Value::step);
        let mut readers: HashMap<usize, usize> = HashMap::new();
        for source in stage.gpu.iter().flat_map(sources).chain(stage.exports.iter().copied()) {
            *readers.entry(source).or_default() += 1;
        }
        // The last reader takes a result, and so may write over it or free it.
        let mut read = |held: &mut HashMap<usize, Data>, source: usize| {
            let left = readers.entry(source).or_default();
            *left -= 1;
            let data = if *left == 0 { held.remove(&source) } else { held.get(&source).cloned() };
            data.expect("a step comes after those that it reads")
        };

        for &index in &stage.gpu {
            let step = &self.plan.steps[index];
            let floats = step.operands.iter().filter(|operand| operand.placement == Placement::Device).map(|operand| {
                let data = operand.step().map_or_else(|| self.machine.constant(operand), |at| Ok(read(&mut held, at)));
                Ok(data?.shaped(&operand.shape))
            });
            let result = floats.collect::<Result<Vec<Data>>>().and_then(|mut floats| match step.primitive {
                Primitive::Take(axis) => {
                    let indices = uploads.next().expect("each step's indices were uploaded");
                    Ok(Dispatch::float_select(floats.remove(0).into_float(), axis, indices))
                }
                _ => self.machine.target.compute(step, floats),
            });
            held.insert(index, Data::Float(result.map_err(|fault| fault.at(&self.graph.nodes[step.node].label))?));
            serial.pass_on();
        }
        Ok(stage.exports.iter().map(|&export| read(&mut held, export).into_float()).collect())
    }
}
