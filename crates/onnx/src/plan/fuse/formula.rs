//! Elementwise steps of one shape become one formula, if nothing outside it reads the steps in between.

use lcembed_kernels::Instruction;

use super::replace;
use crate::compute::{MAX_OPERANDS, Step, Tuned, operation};
use crate::plan::Plan;
use crate::tensor::{Placement, Value};

const MAX_STEPS: usize = 16;

pub fn fuse(plan: &mut Plan) {
    plan.drop_unused_steps();
    let (readers, mut is_taken) = (plan.all_readers(), vec![false; plan.steps.len()]);
    for last in (0..plan.steps.len()).rev() {
        if is_taken[last] || !is_elementwise(&plan.steps[last]) {
            continue;
        }
        let mut members = vec![last];
        while let Some(more) = next_member(&plan.steps, &members, &readers) {
            members.insert(members.partition_point(|&member| member < more), more);
        }
        if members.len() > 1 {
            members.iter().for_each(|&member| is_taken[member] = true);
            let operands = outside_operands(&plan.steps, &members);
            let formula = members.iter().map(|&member| instruction(&plan.steps[member], &operands, &members));
            let fused = (Tuned::Formula(formula.collect()), operands.into_iter().cloned().collect());
            replace(&mut plan.steps[last], fused);
        }
    }
}

fn is_elementwise(step: &Step) -> bool {
    step.placement == Placement::Device && operation(&step.primitive).is_some()
}

/// The latest step that can join `members`, which are in order.
fn next_member(steps: &[Step], members: &[usize], readers: &[u32]) -> Option<usize> {
    let shape = &steps[members[0]].shape;
    let reads = || members.iter().flat_map(|&member| &steps[member].operands);
    let can_join = |&source: &usize| {
        let own_reads = reads().filter(|read| read.step() == Some(source) && read.shape == *shape).count();
        !members.contains(&source)
            && is_elementwise(&steps[source])
            && steps[source].shape == *shape
            && own_reads == readers[source] as usize
            && outside_operands(steps, &[members, &[source]].concat()).len() <= MAX_OPERANDS
    };
    reads().filter_map(Value::step).filter(can_join).max().filter(|_| members.len() < MAX_STEPS)
}

fn is_same(left: &Value, right: &Value) -> bool {
    let same_number = || left.number().zip(right.number()).is_some_and(|(a, b)| a.to_bits() == b.to_bits());
    std::ptr::eq(left, right) || super::same(left, right) && left.shape == right.shape || same_number()
}

/// What `members` read from elsewhere, each once.
fn outside_operands<'a>(steps: &'a [Step], members: &[usize]) -> Vec<&'a Value> {
    let mut found: Vec<&Value> = Vec::new();
    for operand in members.iter().flat_map(|&member| &steps[member].operands) {
        let is_inside = operand.step().is_some_and(|source| members.contains(&source));
        if !is_inside && !found.iter().any(|earlier| is_same(earlier, operand)) {
            found.push(operand);
        }
    }
    found
}

fn instruction(step: &Step, operands: &[&Value], members: &[usize]) -> Instruction {
    let mut arguments = [0; 3];
    for (argument, value) in arguments.iter_mut().zip(&step.operands) {
        let member = members.iter().position(|&member| Some(member) == value.step()).map(|at| operands.len() + at);
        let place = member.or_else(|| operands.iter().position(|operand| is_same(operand, value)));
        *argument = place.expect("an operand is inside the formula or was listed") as u8;
    }
    Instruction { operation: operation(&step.primitive).expect("members are elementwise"), arguments }
}
