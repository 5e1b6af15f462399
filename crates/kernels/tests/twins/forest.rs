use lcembed_kernels::{Branch, Forest, Split, Tally, TreeNode};

use super::{noise, on_three_threads};

const NODES: usize = 200;
const WIDTH: usize = 3;

/// Children come later in the list, and are often shared. Values are halves, so that ties are common.
fn nodes() -> Vec<TreeNode> {
    let draws = Vec::from_iter(noise(1, 4 * NODES, 1.0).into_iter().map(|draw| (draw.abs() * 1000.0) as usize));
    let node = |(at, draws): (usize, &[usize])| match at + 21 < NODES && !draws[0].is_multiple_of(5) {
        true => TreeNode::Branch(Branch {
            feature: draws[0] % WIDTH,
            threshold: (draws[1] % 5) as f64 / 2.0 - 1.0,
            equal_is_below: draws[2] < 500,
            nan_is_below: draws[3] < 500,
            children: [at + 1 + draws[2] % 20, at + 1 + draws[3] % 20],
        }),
        false => TreeNode::Leaf(vec![(at % 2, at as f64)]),
    };
    draws.chunks(4).enumerate().map(node).collect()
}

fn votes<'a>(nodes: &'a [TreeNode], node: usize, row: &[f64]) -> &'a [(usize, f64)] {
    match &nodes[node] {
        TreeNode::Leaf(votes) => votes,
        TreeNode::Branch(branch) => {
            let value = row[branch.feature];
            let is_below = value < branch.threshold
                || value == branch.threshold && branch.equal_is_below
                || value.is_nan() && branch.nan_is_below;
            votes(nodes, branch.children[usize::from(!is_below)], row)
        }
    }
}

#[test]
fn rows_reach_the_leaves_of_a_plain_walk() {
    let (nodes, roots) = (nodes(), Vec::from_iter(0..11));
    let forest = Forest::new(&nodes, &roots, 2).unwrap();
    for count in [1, 8, 531] {
        let halves = |value: f32| if value > 1.2 { f64::NAN } else { f64::from((2.0 * value).round()) / 2.0 };
        let rows = Vec::from_iter(noise(2, count * WIDTH, 1.4).into_iter().map(halves));
        for (tally, combine) in [(Tally::Sum, (|a, b| a + b) as fn(f64, f64) -> f64), (Tally::Min, f64::min)] {
            let score = |row: &[f64], target: usize| {
                let all = roots.iter().flat_map(|&root| votes(&nodes, root, row));
                all.filter(|vote| vote.0 == target).map(|vote| vote.1).reduce(combine).unwrap_or(0.0)
            };
            let expected = Vec::from_iter(rows.chunks(WIDTH).flat_map(|row| [score(row, 0), score(row, 1)]));
            let mut found = vec![f64::NAN; 2 * count];
            on_three_threads(|| forest.predict(&rows, WIDTH, tally, &mut found, Split::AcrossPool));
            assert_eq!(found, expected);
        }
    }
}

#[test]
fn a_cycle_is_refused() {
    let to = |children| {
        TreeNode::Branch(Branch { feature: 0, threshold: 0.0, equal_is_below: true, nan_is_below: true, children })
    };
    assert!(Forest::new(&[to([1, 3]), to([2, 3]), to([3, 1]), TreeNode::Leaf(Vec::new())], &[0], 1).is_none());
}
