//! One run of a plan.

mod replay;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use lcembed_backend::gpu::Program;
use lcembed_backend::profile::{self, Span};
use replay::Replay;
use smallvec::SmallVec;

use crate::builder::Builder;
use crate::compute::{Engine, Machine, Memory, Primitive};
use crate::error::Result;
use crate::graph::{Graph, Node};
use crate::plan::{Feed, Plan, PlanCache, Purpose, Schedule};
use crate::tensor::{Constant, Data, Placement, Value, failure, lock};

/// The most plans that one run goes through. Nodes that are still left then run one at a time.
const MAX_STAGES: usize = 8;

#[derive(Clone, Copy)]
pub struct Executor<'a> {
    pub engine: &'a Engine,
    pub graph: &'a Graph,
    pub plans: &'a Mutex<PlanCache>,
}

impl Executor<'_> {
    /// Computes the graph's outputs at the positions `wanted`, and only what they need, and hands each to `deliver`.
    pub fn run(
        self,
        plan: &Plan,
        inputs: &[Data],
        wanted: &[usize],
        mut deliver: impl FnMut(&Value, &Data) -> Result<()>,
    ) -> Result<()> {
        self.run_stage(1, plan, inputs, wanted, &mut deliver)
    }

    fn run_stage(
        self,
        stage: usize,
        plan: &Plan,
        inputs: &[Data],
        wanted: &[usize],
        deliver: &mut dyn FnMut(&Value, &Data) -> Result<()>,
    ) -> Result<()> {
        let Self { engine, graph, .. } = self;
        let (schedule, mut machine) = (plan.schedule(graph, wanted), Machine::new(engine, plan.differentiable));
        match plan.program.get() {
            Some(program) => replay(&mut machine, (graph, plan), program, &schedule, inputs)?,
            None => run_steps(&mut machine, (graph, plan), &schedule, inputs)?,
        }
        let mut results = std::mem::take(&mut machine.memory.results);
        let result = |value: &Value| value.step().and_then(|index| results[index].as_ref());
        let outputs = wanted.iter().map(|&output| graph.outputs[output]);
        if schedule.late_nodes.is_empty() {
            for value in outputs.filter_map(|id| plan.values[id].as_ref()) {
                match result(value) {
                    Some(data) => deliver(value, data)?,
                    None => deliver(value, &contents(value)?)?,
                }
            }
        } else {
            let mut values = vec![None; plan.values.len()];
            for (id, value) in kept(plan, &schedule) {
                let live = |data: &Data| {
                    Value::new(&value.shape, value.dtype, value.placement, Constant::ready(data.clone(), true))
                };
                values[id] = Some(result(value).map_or_else(|| value.clone(), live));
            }
            // On `cpu`, only the nodes that need data run now, and the rest get a plan for the shapes that these give.
            let plans_rest = machine.isa.is_some() && stage < MAX_STAGES;
            let (mut builder, mut held) =
                (Builder::new(engine, plan.differentiable, plan.iterations, plan.shortening), 0);
            for late in schedule.late_nodes.iter().filter(|late| !plans_rest || late.cause.is_some()) {
                let node = &graph.nodes[late.node];
                let spans = engine.profiled.then(|| spans(node, None));
                match plans_rest {
                    true => node.lower(&mut builder, &mut values)?,
                    false => node.lower_and_free(&mut builder, &mut values, &mut held)?,
                }
                finish(engine, spans)?;
            }
            if plans_rest && schedule.late_nodes.iter().any(|late| late.cause.is_none()) {
                let (rest, inputs) = self.plan_rest(plan, &schedule, builder, values)?;
                self.run_stage(stage + 1, &rest, &inputs, wanted, deliver)?;
            } else {
                outputs.filter_map(|id| values[id].as_ref()).try_for_each(|value| deliver(value, &contents(value)?))?;
            }
        }
        results.drain(..).flatten().for_each(|data| machine.recycle(data));
        machine.memory.results = results;
        Ok(())
    }

    /// The plan for the deferred nodes that have not run, and its inputs: all of `values` but the constants of `plan`.
    fn plan_rest(
        self,
        plan: &Plan,
        schedule: &Schedule,
        builder: Builder,
        values: Vec<Option<Value>>,
    ) -> Result<(Arc<Plan>, Vec<Data>)> {
        let is_constant = |id: usize| plan.values[id].as_ref().is_some_and(|value| value.known().is_some());
        let fed = || {
            values
                .iter()
                .enumerate()
                .filter(|(id, _)| !is_constant(*id))
                .filter_map(|(id, value)| Some((id, value.as_ref()?)))
        };
        // The branches of an If may differ in their types as well as their shapes.
        let (mut inputs, mut key) = (Vec::new(), SmallVec::<[usize; 32]>::from_slice(&[builder.iterations as usize]));
        for (_, value) in fed() {
            inputs.push(contents(value)?);
            key.extend([value.dtype as usize, value.placement as usize, value.rank()]);
            key.extend_from_slice(&value.shape);
        }
        let purpose = Purpose::RestOf(schedule.id);
        if let Some(rest) = lock(self.plans).find(&[&key[..]], purpose, false) {
            return Ok((rest, inputs));
        }
        let feeds: Vec<Feed> = fed().map(|(id, value)| Feed::like(id, value)).collect();
        let nodes = schedule.late_nodes.iter().filter(|late| late.cause.is_none()).map(|late| late.node);
        let rest = Plan::lower_nodes(self.graph, nodes, builder, values, &feeds)?.optimise(self.graph, self.engine)?;
        Ok((lock(self.plans).insert(vec![key.to_vec()], purpose, rest, false), inputs))
    }
}

fn contents(value: &Value) -> Result<Data> {
    value.known().expect("with all inputs known, so is every result").on_host()
}

fn kept<'a>(plan: &'a Plan, schedule: &'a Schedule) -> impl Iterator<Item = (usize, &'a Value)> {
    schedule.kept.iter().filter_map(|&id| Some((id, plan.values[id].as_ref()?)))
}

/// As [`run_steps`], for a plan that was prepared on a GPU.
fn replay(
    machine: &mut Machine,
    (graph, plan): (&Graph, &Plan),
    program: &Program,
    schedule: &Schedule,
    inputs: &[Data],
) -> Result<()> {
    let roots = Vec::from_iter(kept(plan, schedule).filter_map(|(_, value)| value.step()).collect::<BTreeSet<_>>());
    let mut results =
        Replay { machine, graph, plan, program, results: vec![None; plan.steps.len()] }.run(inputs, &roots)?;
    let is_read_on_gpu =
        |&root: &usize| !schedule.late_nodes.is_empty() && plan.steps[root].placement == Placement::Device;
    for root in roots.into_iter().filter(is_read_on_gpu) {
        results[root] = results[root].take().map(|data| machine.engine.uploaded(data)).transpose()?;
    }
    machine.memory.results = results;
    Ok(())
}

/// Leaves the results that the schedule keeps in the machine's memory.
fn run_steps(
    machine: &mut Machine,
    (graph, plan): (&Graph, &Plan),
    schedule: &Schedule,
    inputs: &[Data],
) -> Result<()> {
    machine.memory.readers.clone_from(&schedule.readers);
    machine.memory.results.resize_with(plan.steps.len(), || None);
    for (index, step) in plan.steps.iter().enumerate().filter(|(index, _)| schedule.readers[*index] > 0) {
        if let Primitive::Input(input) = step.primitive {
            let stays = step.placement != Placement::Device || machine.isa.is_some();
            let data = if stays { inputs[input].clone() } else { machine.engine.uploaded(inputs[input].clone())? };
            machine.memory.results[index] = Some(data.shaped(&step.shape));
            continue;
        }
        let node = &graph.nodes[step.node];
        let spans = machine.engine.profiled.then(|| spans(node, step.fused_name()));
        for operand in &step.operands {
            let Some(source) = operand.step() else {
                let data = machine.constant(operand).map_err(|fault| fault.at(&node.label))?;
                machine.memory.operands.push(data);
                continue;
            };
            let Memory { readers, results, operands, .. } = &mut machine.memory;
            readers[source] -= 1;
            // The last reader takes the result, and so may write over it or free it.
            let data = if readers[source] == 0 { results[source].take() } else { results[source].clone() };
            operands.push(data.expect("a step follows those that it reads"));
        }
        match machine.compute(step) {
            Ok(data) => machine.memory.results[index] = Some(data),
            Err(fault) => return Err(fault.at(&node.label)),
        }
        finish(machine.engine, spans)?;
    }
    Ok(())
}

fn spans(node: &Node, fused: Option<&'static str>) -> [Span; 2] {
    let name = node.label.clone();
    [profile::span("node", name), profile::span("operator", fused.unwrap_or(node.operator))]
}

/// A GPU only queues its work, so a span must wait for it.
fn finish(engine: &Engine, spans: Option<[Span; 2]>) -> Result<()> {
    spans.as_ref().map_or(Ok(()), |_| engine.backend.burn().sync().map_err(failure))
}
