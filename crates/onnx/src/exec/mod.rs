//! One run of a plan.

mod replay;

use std::collections::BTreeSet;
use std::sync::Arc;

use lcembed_backend::profile::{self, Span};

use crate::builder::Builder;
use crate::compute::{Engine, Machine, Primitive};
use crate::error::Result;
use crate::graph::{Graph, Node};
use crate::plan::Plan;
use crate::tensor::{Buffer, Constant, Data, Placement, Value, failure, lock};
use replay::Replay;

/// Computes the values with the ids `wanted`, and only what they need, and hands each to `deliver`.
pub fn run(
    engine: &Engine,
    (graph, plan): (&Graph, &Plan),
    inputs: Vec<Data>,
    wanted: &[usize],
    mut deliver: impl FnMut(&Value, &Data) -> Result<()>,
) -> Result<()> {
    let (needed, late_nodes) = needs(graph, plan, wanted);
    let planned = needed.iter().filter_map(|&id| Some((id, plan.values[id].as_ref()?)));
    let mut machine =
        Machine { pool: lock(&engine.pools).pop().unwrap_or_default(), ..Machine::new(engine, plan.differentiable) };
    let roots = planned.clone().map(|(_, value)| value);
    let results = match plan.program.get() {
        Some(program) => {
            let roots = Vec::from_iter(roots.filter_map(Value::step).collect::<BTreeSet<_>>());
            let replay = Replay { machine: &mut machine, graph, plan, program, results: vec![None; plan.steps.len()] };
            let mut results = replay.run(&inputs, &roots)?;
            for &root in
                roots.iter().filter(|&&root| !late_nodes.is_empty() && plan.steps[root].placement == Placement::Device)
            {
                results[root] = results[root].take().map(|data| engine.uploaded(data)).transpose()?;
            }
            results
        }
        None => run_steps(&mut machine, graph, plan, inputs, plan.readers(roots))?,
    };

    let mut values = vec![None; plan.values.len()];
    for (id, value) in planned {
        values[id] = Some(match value.step().and_then(|index| results[index].clone()) {
            Some(data) => Value::new(&value.shape, value.dtype, value.placement, Constant::ready(data, true)),
            None => value.clone(),
        });
    }
    drop(results);
    let mut builder = Builder::new(engine, plan.differentiable, plan.iterations);
    let mut held = 0;
    for node in late_nodes {
        let spans = engine.profiled.then(|| spans(node, None));
        node.lower_and_free(&mut builder, &mut values, &mut held)?;
        finish(engine, spans)?;
    }

    for value in wanted.iter().filter_map(|&id| values[id].as_ref()) {
        deliver(value, &value.known().expect("with all inputs known, so is every result").on_host()?)?;
    }
    if machine.isa.is_some() {
        for value in values.into_iter().flatten().filter(|value| value.placement == Placement::Device) {
            let data = value.known().filter(|constant| constant.is_live()).map(Arc::as_ref).map(Constant::on_host);
            drop(value);
            data.into_iter().flatten().for_each(|data| machine.pool.give(Buffer::new(data)));
        }
    }
    lock(&engine.pools).push(machine.pool);
    Ok(())
}

/// The ids of the values that `wanted` needs at or after the end of the steps, and the deferred nodes that it needs.
fn needs<'a>(graph: &'a Graph, plan: &Plan, wanted: &[usize]) -> (Vec<usize>, Vec<&'a Node>) {
    let (mut needed, mut nodes) = (wanted.iter().copied().collect::<std::collections::HashSet<_>>(), Vec::new());
    for node in plan.deferred.iter().rev().map(|deferred| &graph.nodes[deferred.node]) {
        if node.outputs.iter().flatten().any(|id| needed.contains(id)) {
            needed.extend(node.inputs.iter().flatten());
            nodes.push(node);
        }
    }
    nodes.reverse();
    (needed.into_iter().collect(), nodes)
}

fn run_steps(
    machine: &mut Machine,
    graph: &Graph,
    plan: &Plan,
    inputs: Vec<Data>,
    mut readers: Vec<u32>,
) -> Result<Vec<Option<Data>>> {
    let mut inputs: Vec<Option<Data>> = inputs.into_iter().map(Some).collect();
    let mut results: Vec<Option<Data>> = vec![None; plan.steps.len()];
    for (index, step) in plan.steps.iter().enumerate() {
        if readers[index] == 0 {
            continue;
        }
        if let Primitive::Input(input) = step.primitive {
            let at_home =
                |data| if step.placement == Placement::Device { machine.engine.uploaded(data) } else { Ok(data) };
            results[index] = inputs[input].take().map(at_home).transpose()?.map(|data| data.shaped(&step.shape));
            continue;
        }
        let node = &graph.nodes[step.node];
        let spans = machine.engine.profiled.then(|| spans(node, step.fused_name()));
        let operands = step.operands.iter().map(|operand| {
            let Some(source) = operand.step() else { return machine.constant(operand) };
            readers[source] -= 1;
            // The last reader takes the result, and so may write over it or free it.
            let data = if readers[source] == 0 { results[source].take() } else { results[source].clone() };
            Ok(data.expect("a step comes after those that it reads"))
        });
        let result = operands.collect::<Result<_>>().and_then(|operands| machine.compute_from(step, operands));
        results[index] = Some(result.map_err(|fault| fault.at(&node.label))?);
        finish(machine.engine, spans)?;
    }
    Ok(results)
}

fn spans(node: &Node, fused: Option<&'static str>) -> [Span; 2] {
    let name = node.label.clone();
    [profile::span("node", name), profile::span("operator", fused.unwrap_or(node.operator))]
}

/// A GPU only queues its work, so a span must wait for it.
fn finish(engine: &Engine, spans: Option<[Span; 2]>) -> Result<()> {
    spans.as_ref().map_or(Ok(()), |_| engine.backend.burn().sync().map_err(failure))
}
