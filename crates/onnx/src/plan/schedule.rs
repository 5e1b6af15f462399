//! The part of a plan that some of its outputs need.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Deferred, Plan};
use crate::graph::Graph;
use crate::tensor::lock;

const MAX_KEPT: usize = 8;
static NEXT_ID: AtomicU64 = AtomicU64::new(0);

pub struct Schedule {
    /// No other schedule has it.
    pub id: u64,
    /// Positions among the graph's outputs.
    outputs: Vec<usize>,
    /// The ids of the planned values that these outputs or their deferred nodes read.
    pub kept: Vec<usize>,
    /// The deferred nodes to run, in order.
    pub late_nodes: Vec<Deferred>,
    /// How often each step's result is read. A step with no reader is skipped.
    pub readers: Vec<u32>,
}

impl Plan {
    pub fn schedule(&self, graph: &Graph, outputs: &[usize]) -> Arc<Schedule> {
        let mut schedules = lock(&self.schedules);
        if let Some(schedule) = schedules.iter().find(|schedule| schedule.outputs == outputs) {
            return schedule.clone();
        }
        let mut needed: BTreeSet<usize> = outputs.iter().map(|&output| graph.outputs[output]).collect();
        let mut late_nodes = Vec::new();
        for deferred in self.deferred.iter().rev() {
            let node = &graph.nodes[deferred.node];
            if node.outputs.iter().flatten().any(|id| needed.contains(id)) {
                needed.extend(node.inputs.iter().flatten());
                late_nodes.push(deferred.clone());
            }
        }
        late_nodes.reverse();
        let kept: Vec<usize> = needed.into_iter().filter(|&id| self.values[id].is_some()).collect();
        let readers = self.readers(kept.iter().flat_map(|&id| &self.values[id]));
        let schedule = Arc::new(Schedule {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            outputs: outputs.to_vec(),
            kept,
            late_nodes,
            readers,
        });
        schedules.truncate(MAX_KEPT - 1);
        schedules.insert(0, schedule.clone());
        schedule
    }
}
