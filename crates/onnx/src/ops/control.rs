//! Branches and loops. While their conditions follow from shapes and constants, the plan holds only the steps taken.

use super::{ANY, Definition, op, several};
use crate::builder::{Builder, Value};
use crate::error::{Fault, Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Graph, Inputs, Operator};

pub const OPERATORS: &[Definition] = &[op("If", 1..=1, branch), op("Loop", 0..=ANY, repeat)];

fn branch(node: &mut Attributes) -> Result<Operator> {
    let (yes, no) = (node.graph("then_branch")?, node.graph("else_branch")?);
    let fits = |graph: &Graph| graph.inputs.is_empty() && graph.outputs.len() == node.output_count();
    ensure!(fits(&yes) && fits(&no), "each branch must have no inputs and {} outputs", node.output_count());
    several(move |b, inputs| {
        let (for_yes, for_no) = inputs[1..].split_at(yes.captures.len());
        match b.read_integer(inputs.required(0)?, "the condition")? {
            0 => no.call(b, &[], for_no),
            _ => yes.call(b, &[], for_yes),
        }
    })
}

fn repeat(node: &mut Attributes) -> Result<Operator> {
    let (body, given) = (node.graph("body")?, node.input_count());
    let fits = given >= 2 && body.inputs.len() == given && body.outputs.len() >= given - 1;
    ensure!(fits && body.outputs.len() > node.output_count(), "its inputs and outputs do not fit those of its body");
    several(move |b, inputs| run_loop(b, &body, inputs))
}

fn run_loop(b: &mut Builder, body: &Graph, inputs: &Inputs) -> Result<Vec<Value>> {
    let (given, captures) = inputs.split_at(body.inputs.len());
    let limit = inputs.optional(0).map_or(Ok(i64::MAX), |limit| b.read_integer(limit, "the number of iterations"))?;
    let mut condition = inputs.optional(1).cloned().unwrap_or_else(|| Value::integers(&[], DType::Bool, vec![1]));
    let mut carried = (2..given.len()).map(|index| inputs.required(index).cloned()).collect::<Result<Vec<_>>>()?;
    let (mut scans, mut scanned_bytes) = (vec![Vec::new(); body.outputs.len() - 1 - carried.len()], 0);
    for turn in 0..limit {
        if b.read_integer(&condition, "the condition")? == 0 {
            break;
        }
        b.iterate()?;
        let counter = Value::integers(&[], DType::I64, vec![turn]);
        let arguments: Vec<_> = [counter, condition].into_iter().chain(carried).map(Some).collect();
        let mut results = body.call(b, &arguments, captures)?.into_iter();
        condition = results.next().expect("the body's outputs were counted");
        carried = results.by_ref().take(given.len() - 2).collect();
        for (scan, value) in scans.iter_mut().zip(results) {
            scanned_bytes += value.bytes() + Value::OVERHEAD_BYTES;
            scan.push(value);
        }
        b.check_bytes(scanned_bytes)?;
    }
    for scan in scans {
        if scan.is_empty() {
            return Err(Fault::unsupported("Loop with scan outputs and no iterations"));
        }
        carried.push(b.stack(&scan)?);
    }
    Ok(carried)
}
