//! The plans of recent shapes.

use std::sync::Arc;

use super::Plan;

const MAX_PLANS: usize = 256;
const MAX_BYTES: u64 = 256 << 20;

/// What, beside the shapes of its inputs, a plan was made for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Run,
    Gradients,
    /// The nodes that the schedule with this id left for later.
    RestOf(u64),
}

struct CachedPlan {
    purpose: Purpose,
    shapes: Vec<Vec<usize>>,
    plan: Arc<Plan>,
    bytes: u64,
    prepared: bool,
}

/// The least recently used plan goes first, and prepared plans go last.
#[derive(Default)]
pub struct PlanCache {
    /// The most recent is last.
    entries: Vec<CachedPlan>,
    built: usize,
}

impl PlanCache {
    pub fn find(&mut self, shapes: &[impl AsRef<[usize]>], purpose: Purpose, prepared: bool) -> Option<Arc<Plan>> {
        let same =
            |entry: &CachedPlan| entry.shapes.iter().zip(shapes).all(|(own, shape)| own.iter().eq(shape.as_ref()));
        let fits = |entry: &CachedPlan| entry.purpose == purpose && same(entry);
        let index = self.entries.iter().rposition(fits)?;
        self.entries[index..].rotate_left(1);
        let entry = self.entries.last_mut()?;
        entry.prepared |= prepared;
        Some(entry.plan.clone())
    }

    pub fn insert(&mut self, shapes: Vec<Vec<usize>>, purpose: Purpose, plan: Plan, prepared: bool) -> Arc<Plan> {
        self.built += 1;
        // Another thread may have planned the same shapes meanwhile.
        if let Some(earlier) = self.find(&shapes, purpose, prepared) {
            return earlier;
        }
        let (bytes, plan) = (plan.bytes, Arc::new(plan));
        while self.entries.len() >= MAX_PLANS || self.entries.iter().map(|old| old.bytes).sum::<u64>() > MAX_BYTES {
            let unprepared = self.entries.iter().position(|entry| !entry.prepared);
            match unprepared.or(prepared.then_some(0)) {
                Some(index) => self.entries.remove(index),
                None => return plan,
            };
        }
        self.entries.push(CachedPlan { purpose, shapes, plan: plan.clone(), bytes, prepared });
        plan
    }

    /// How many plans were ever built, and how many are kept.
    pub fn counts(&self) -> (usize, usize) {
        (self.built, self.entries.len())
    }
}
