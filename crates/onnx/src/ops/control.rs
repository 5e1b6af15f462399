//! Branches and loops. While their conditions follow from shapes and constants, the plan holds only the steps taken.

use super::{ANY, Definition, op, several};
use crate::builder::{Builder, Value};
use crate::error::{Fault, Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Graph, Inputs, Operator};
use crate::shape;

pub const OPERATORS: &[Definition] = &[op("If", 1..=1, branch), op("Loop", 0..=ANY, repeat), op("Scan", 1..=ANY, scan)];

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
    let mut scans = Scans::new(body.outputs.len() - 1 - carried.len());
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
        scans.push(b, results)?;
    }
    carried.extend(scans.stacked(b)?);
    Ok(carried)
}

/// The axis of each scanned input or output, and whether it runs backwards.
fn scan_axes(node: &mut Attributes, side: &str, count: usize) -> Result<Vec<(i64, bool)>> {
    let [axes, directions] = ["axes", "directions"].map(|name| {
        let list = node.integers(&format!("scan_{side}_{name}"))?.unwrap_or_else(|| vec![0; count]);
        ensure!(list.len() == count, "scan_{side}_{name} has {} values, but needs {count}", list.len());
        Ok(list)
    });
    Ok(axes?.into_iter().zip(directions?.into_iter().map(|direction| direction != 0)).collect())
}

fn scan(node: &mut Attributes) -> Result<Operator> {
    if node.opset < 9 {
        return Err(node.unsupported("its form of opset 8"));
    }
    let (body, scanned, given) =
        (node.graph("body")?, node.required("num_scan_inputs", Attributes::size)?, node.input_count());
    let fits = scanned <= given && body.inputs.len() == given && body.outputs.len() + scanned >= given;
    ensure!(fits, "its inputs and outputs do not fit those of its body");
    let states = given - scanned;
    let (read, written) = (scan_axes(node, "input", scanned)?, scan_axes(node, "output", body.outputs.len() - states)?);
    several(move |b, inputs| {
        let mut sequences = Vec::new();
        for (index, &(axis, backwards)) in read.iter().enumerate() {
            let sequence = inputs.required(states + index)?;
            let axis = sequence.axis(axis)?;
            sequences.push((if backwards { b.flip(sequence, axis)? } else { sequence.clone() }, axis));
        }
        let length = sequences[0].0.shape[sequences[0].1];
        ensure!(sequences.iter().all(|(own, axis)| own.shape[*axis] == length), "its sequences differ in length");
        let mut carried = (0..states).map(|index| inputs.required(index).cloned()).collect::<Result<Vec<_>>>()?;
        let mut scans = Scans::new(written.len());
        for turn in 0..length {
            b.iterate()?;
            let entries = sequences.iter().map(|(sequence, axis)| b.pick(sequence, *axis, turn));
            let arguments =
                carried.into_iter().map(Ok).chain(entries).map(|value| value.map(Some)).collect::<Result<Vec<_>>>()?;
            carried = body.call(b, &arguments, &inputs[given..])?;
            scans.push(b, carried.split_off(states))?;
        }
        for (stacked, &(axis, backwards)) in scans.stacked(b)?.iter().zip(&written) {
            let ordered = if backwards { b.flip(stacked, 0)? } else { stacked.clone() };
            let mut order: Vec<usize> = (0..stacked.rank()).collect();
            order[..=shape::axis(axis, stacked.rank())?].rotate_left(1);
            carried.push(b.permute(&ordered, &order)?);
        }
        Ok(carried)
    })
}

/// The outputs that a loop collects, one value of each in each turn.
struct Scans {
    outputs: Vec<Vec<Value>>,
    bytes: u64,
}

impl Scans {
    fn new(count: usize) -> Self {
        Self { outputs: vec![Vec::new(); count], bytes: 0 }
    }

    fn push(&mut self, b: &Builder, values: impl IntoIterator<Item = Value>) -> Result<()> {
        for (output, value) in self.outputs.iter_mut().zip(values) {
            self.bytes += value.bytes() + Value::OVERHEAD_BYTES;
            output.push(value);
        }
        b.check_bytes(self.bytes)
    }

    fn stacked(self, b: &mut Builder) -> Result<Vec<Value>> {
        if self.outputs.iter().any(Vec::is_empty) {
            return Err(Fault::unsupported("a loop with scan outputs and no iterations"));
        }
        self.outputs.iter().map(|output| b.stack(output)).collect()
    }
}
