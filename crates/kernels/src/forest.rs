//! Ensembles of decision trees. Eight walks go down together without branching, so none waits on a misprediction.

use std::collections::HashMap;
use std::ops::Range;

use crate::buffer::Scratch;
use crate::work::Split;

const WALKS: usize = 8;
/// The rows that go through one tree before the next tree is read.
const BLOCK_ROWS: usize = 256;

/// A node as the caller describes it. Children are positions in the list of nodes, and may be shared.
#[derive(Clone, Debug)]
pub enum TreeNode {
    Branch(Branch),
    /// The targets that it votes for, with their weights.
    Leaf(Vec<(usize, f64)>),
}

/// A value goes to `children[0]` if it is below the threshold, and else to `children[1]`.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub feature: usize,
    /// Not NaN.
    pub threshold: f64,
    pub equal_is_below: bool,
    pub nan_is_below: bool,
    pub children: [usize; 2],
}

/// How the votes for one target are combined. A target with no vote scores 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    Sum,
    /// A sum that is rounded to float32 after each vote, so that classes tie as they do in ONNX Runtime.
    SingleSum,
    Min,
    Max,
}

/// A node in the form that is walked. The two children of a branch lie side by side, and a leaf is its own child.
#[derive(Clone, Copy)]
struct Slot {
    /// Keys above it go to the second child.
    limit: i64,
    column: u32,
    first_child: u32,
}

/// Trees that are checked and laid out for walking.
pub struct Forest {
    /// The roots come first.
    slots: Vec<Slot>,
    trees: usize,
    /// For each slot, its place in `votes`.
    leaves: Vec<Range<u32>>,
    votes: Vec<(usize, f64)>,
    /// The features that are read, each with the key that stands for NaN.
    columns: Vec<(usize, i64)>,
    targets: usize,
}

/// An integer that is ordered as the value is.
#[inline]
fn key(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    bits ^ (bits >> 63 & i64::MAX)
}

fn has_cycle(nodes: &[TreeNode]) -> bool {
    let children = |node: usize| if let TreeNode::Branch(branch) = &nodes[node] { &branch.children[..] } else { &[] };
    let mut parents = vec![0usize; nodes.len()];
    (0..nodes.len()).flat_map(children).for_each(|&child| parents[child] += 1);
    let mut ready: Vec<usize> = (0..nodes.len()).filter(|&node| parents[node] == 0).collect();
    while let Some(node) = ready.pop() {
        for &child in children(node) {
            parents[child] -= 1;
            ready.extend((parents[child] == 0).then_some(child));
        }
    }
    parents.iter().any(|&count| count > 0)
}

impl Forest {
    /// `None` if a node is its own descendant. Roots, children and targets must be in range.
    pub fn new(nodes: &[TreeNode], roots: &[usize], targets: usize) -> Option<Self> {
        if has_cycle(nodes) {
            return None;
        }
        // `order` lists the node of each slot, and `places` says where each node's children or votes start.
        let (mut order, mut places, mut votes) = (roots.to_vec(), Vec::new(), Vec::new());
        for node in nodes {
            match node {
                TreeNode::Branch(branch) => {
                    places.push(order.len() as u32);
                    order.extend(branch.children);
                }
                TreeNode::Leaf(own) => {
                    places.push(votes.len() as u32);
                    votes.extend(own);
                }
            }
        }
        assert!(u32::try_from(order.len().max(votes.len())).is_ok(), "the forest is too large");
        let (mut slots, mut leaves, mut columns, mut known) = (Vec::new(), Vec::new(), Vec::new(), HashMap::new());
        for (slot, &node) in order.iter().enumerate() {
            match &nodes[node] {
                TreeNode::Branch(branch) => {
                    let column = (branch.feature, if branch.nan_is_below { i64::MIN } else { i64::MAX });
                    let column = *known.entry(column).or_insert_with(|| {
                        columns.push(column);
                        columns.len() as u32 - 1
                    });
                    let limit = key(branch.threshold) - i64::from(!branch.equal_is_below);
                    slots.push(Slot { limit, column, first_child: places[node] });
                    leaves.push(0..0);
                }
                TreeNode::Leaf(own) => {
                    slots.push(Slot { limit: i64::MAX, column: 0, first_child: slot as u32 });
                    leaves.push(places[node]..places[node] + own.len() as u32);
                }
            }
        }
        Some(Self { slots, trees: roots.len(), leaves, votes, columns, targets })
    }

    pub fn trees(&self) -> usize {
        self.trees
    }

    pub fn targets(&self) -> usize {
        self.targets
    }

    /// The fewest features that a row must have.
    pub fn features(&self) -> usize {
        self.columns.iter().map(|(feature, _)| feature + 1).max().unwrap_or(0)
    }

    /// Fills `scores`, which is `[row, target]`, from `rows` of `width` features. Trees vote in their order.
    pub fn predict(&self, rows: &[f64], width: usize, tally: Tally, scores: &mut [f64], split: Split) {
        let count = scores.len() / self.targets;
        assert_eq!(rows.len(), count * width);
        let share = count.div_ceil(split.parts()).next_multiple_of(WALKS).clamp(WALKS, BLOCK_ROWS);
        split.for_each(scores.chunks_mut(share * self.targets).enumerate(), |(block, scores)| {
            let rows = &rows[block * share * width..];
            let is_sum = matches!(tally, Tally::Sum | Tally::SingleSum);
            scores.fill(if is_sum { 0.0 } else { f64::NAN });
            match tally {
                Tally::Sum => self.block(rows, width, scores, |sum, vote| sum + vote),
                Tally::SingleSum => self.block(rows, width, scores, |sum, vote| f64::from((sum + vote) as f32)),
                Tally::Min => self.block(rows, width, scores, f64::min),
                Tally::Max => self.block(rows, width, scores, f64::max),
            }
            scores.iter_mut().filter(|score| !is_sum && score.is_nan()).for_each(|score| *score = 0.0);
        });
    }

    fn block(&self, rows: &[f64], width: usize, scores: &mut [f64], combine: impl Fn(f64, f64) -> f64) {
        // Keys are `[group of rows, column, row in the group]`.
        let (count, group_keys) = (scores.len() / self.targets, self.columns.len().max(1) * WALKS);
        let mut keys = Scratch::new(2 * count.div_ceil(WALKS) * group_keys);
        let keys = bytemuck::cast_slice_mut::<f32, i64>(&mut keys);
        for row in 0..count {
            for (column, &(feature, nan)) in self.columns.iter().enumerate() {
                let value = rows[row * width..][..width][feature];
                let place = row / WALKS * group_keys + column * WALKS + row % WALKS;
                keys[place] = if value.is_nan() { nan } else { key(value) };
            }
        }
        let vote = |slot: u32, scores: &mut [f64]| {
            let Range { start, end } = self.leaves[slot as usize];
            for &(target, weight) in &self.votes[start as usize..end as usize] {
                scores[target] = combine(scores[target], weight);
            }
        };
        let (grouped, rest) = scores.split_at_mut(count / WALKS * WALKS * self.targets);
        for tree in 0..if grouped.is_empty() { 0 } else { self.trees as u32 } {
            for (keys, scores) in keys.chunks_exact(group_keys).zip(grouped.chunks_exact_mut(WALKS * self.targets)) {
                let leaves = self.walk([tree; WALKS], keys, |walk| walk);
                leaves.into_iter().zip(scores.chunks_exact_mut(self.targets)).for_each(|(leaf, row)| vote(leaf, row));
            }
        }
        // Each remaining row goes down eight trees at a time.
        for (row, scores) in rest.chunks_exact_mut(self.targets).enumerate() {
            for first in (0..self.trees).step_by(WALKS) {
                let roots = std::array::from_fn(|walk| (first + walk).min(self.trees - 1) as u32);
                let leaves = self.walk(roots, &keys[count / WALKS * group_keys..], |_| row);
                leaves.into_iter().take(self.trees - first).for_each(|leaf| vote(leaf, scores));
            }
        }
    }

    /// The leaves reached from `slots`. `row` gives the row of the group that each walk follows.
    #[inline(always)]
    fn walk(&self, mut slots: [u32; WALKS], keys: &[i64], row: impl Fn(usize) -> usize) -> [u32; WALKS] {
        assert!(keys.len() >= self.columns.len().max(1) * WALKS);
        assert!((0..WALKS).all(|walk| (slots[walk] as usize) < self.slots.len() && row(walk) < WALKS));
        loop {
            let mut moved = 0;
            for walk in 0..WALKS {
                // SAFETY: the first slots were just checked, and `new` gave each slot children and a column in range.
                let (slot, key) = unsafe {
                    let slot = self.slots.get_unchecked(slots[walk] as usize);
                    (slot, *keys.get_unchecked(slot.column as usize * WALKS + row(walk)))
                };
                let next = slot.first_child + u32::from(key > slot.limit);
                moved |= next ^ slots[walk];
                slots[walk] = next;
            }
            if moved == 0 {
                return slots;
            }
        }
    }
}
