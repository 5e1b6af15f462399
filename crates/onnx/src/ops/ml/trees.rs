//! Ensembles of decision trees. They run on the host, whatever the device.

use std::collections::HashMap;
use std::sync::Arc;

use lcembed_kernels::{Branch, Forest, Tally, TreeNode};

use super::{TRANSFORMS, Transform, labels};
use crate::builder::{Binary, Builder, Unary, Value};
use crate::error::{Fault, Result, ensure, invalid};
use crate::format::DType;
use crate::graph::{Attributes, Operator};
use crate::ops::search::first_extreme;
use crate::ops::{Definition, map, op, several};

pub const OPERATORS: &[Definition] = &[
    op("TreeEnsemble", 1..=1, ensemble),
    op("TreeEnsembleClassifier", 1..=1, classifier),
    op("TreeEnsembleRegressor", 1..=1, regressor),
];

/// The multiply-adds that one row's way through one tree is worth.
const TREE_WORK: usize = 512;

/// The tests of a branch, in the order of their codes in TreeEnsemble.
const TESTS: [(&str, Test); 7] = [
    ("BRANCH_LEQ", Test::AtMost),
    ("BRANCH_LT", Test::Below),
    ("BRANCH_GTE", Test::AtLeast),
    ("BRANCH_GT", Test::Above),
    ("BRANCH_EQ", Test::Equal),
    ("BRANCH_NEQ", Test::Unequal),
    ("BRANCH_MEMBER", Test::Member),
];

#[derive(Clone, Copy, PartialEq)]
enum Test {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    Member,
}

/// A branch as the file has it.
#[derive(Clone, Copy)]
struct Question {
    test: Test,
    feature: i64,
    threshold: f64,
    nan_is_true: bool,
    yes: usize,
    no: usize,
}

impl Question {
    /// The kernel only compares by order, so a test of equality takes a second branch, which goes to `nodes`.
    fn into_node(self, nodes: &mut Vec<TreeNode>) -> Result<TreeNode> {
        let Self { test, feature, threshold, nan_is_true, yes, no } = self;
        let feature = usize::try_from(feature).map_err(|_| invalid!("a branch reads feature {feature}"))?;
        if threshold.is_nan() {
            return Err(Fault::unsupported("a tree with NaN as a threshold"));
        }
        let branch = |equal_is_below, nan_is_below, children| {
            TreeNode::Branch(Branch { feature, threshold, equal_is_below, nan_is_below, children })
        };
        Ok(match test {
            Test::AtMost | Test::Below => branch(test == Test::AtMost, nan_is_true, [yes, no]),
            Test::AtLeast | Test::Above => branch(test == Test::Above, !nan_is_true, [no, yes]),
            Test::Equal | Test::Member | Test::Unequal => {
                let (equal, unequal) = if test == Test::Unequal { (no, yes) } else { (yes, no) };
                nodes.push(branch(true, nan_is_true && test != Test::Unequal, [equal, unequal]));
                branch(false, false, [unequal, nodes.len() - 1])
            }
        })
    }
}

/// A list with one entry for each of `count` things.
fn sized<T>(list: Option<Vec<T>>, count: usize, name: &str) -> Result<Vec<T>> {
    let list = list.unwrap_or_default();
    ensure!(list.len() == count, "attribute {name} has {} values, but needs {count}", list.len());
    Ok(list)
}

fn integers(node: &mut Attributes, name: &str, count: usize) -> Result<Vec<i64>> {
    sized(node.integers(name)?, count, name)
}

fn tensor_values(node: &mut Attributes, name: &str) -> Result<Option<Vec<f64>>> {
    let read = |tensor: Value| tensor.known().expect("an attribute is known").on_host()?.into_doubles();
    node.tensor(name)?.map(read).transpose()
}

/// Floats that opset 3 may also give as a tensor of float64.
fn numbers(node: &mut Attributes, name: &str) -> Result<Option<Vec<f64>>> {
    let floats = node.floats(name)?.map(|values| values.into_iter().map(f64::from).collect());
    Ok(tensor_values(node, &format!("{name}_as_tensor"))?.filter(|values| !values.is_empty()).or(floats))
}

fn nan_is_true(node: &mut Attributes, count: usize) -> Result<Vec<i64>> {
    let name = "nodes_missing_value_tracks_true";
    sized(node.integers(name)?.filter(|flags| !flags.is_empty()).or_else(|| Some(vec![0; count])), count, name)
}

fn position(index: i64, count: usize, what: &str) -> Result<usize> {
    usize::try_from(index).ok().filter(|&index| index < count).ok_or_else(|| invalid!("there is no {what} {index}"))
}

/// Trees whose nodes have ids, as the classifier and the regressor list them.
struct Listed {
    nodes: Vec<TreeNode>,
    roots: Vec<usize>,
}

impl Listed {
    /// The attributes of the votes start with `prefix`.
    fn new(node: &mut Attributes, prefix: &str, targets: usize) -> Result<Self> {
        node.ignore(&["nodes_hitrates", "nodes_hitrates_as_tensor"]);
        let trees = node.required("nodes_treeids", Attributes::integers)?;
        let count = trees.len();
        let [ids, features, yes, no] = ["nodeids", "featureids", "truenodeids", "falsenodeids"]
            .map(|name| integers(node, &format!("nodes_{name}"), count));
        let (ids, features, yes, no, nan_is_true) = (ids?, features?, yes?, no?, nan_is_true(node, count)?);
        let modes = sized(node.texts("nodes_modes")?, count, "nodes_modes")?;
        let thresholds = sized(numbers(node, "nodes_values")?, count, "nodes_values")?;
        let places: HashMap<(i64, i64), usize> = trees.iter().copied().zip(ids).zip(0..).collect();
        ensure!(places.len() == count, "two nodes of one tree have the same id");
        let find = |tree, id| places.get(&(tree, id)).copied().ok_or_else(|| invalid!("tree {tree} has no node {id}"));

        let mut nodes = vec![TreeNode::Leaf(Vec::new()); count];
        let mut is_root = vec![true; count];
        for (at, mode) in modes.iter().enumerate().filter(|(_, mode)| *mode != "LEAF") {
            let known = TESTS[..6].iter().find(|(name, _)| name == mode);
            let test = known.ok_or_else(|| node.unsupported(format!("the mode '{mode}'")))?.1;
            let (yes, no) = (find(trees[at], yes[at])?, find(trees[at], no[at])?);
            (is_root[yes], is_root[no]) = (false, false);
            let (feature, threshold, nan_is_true) = (features[at], thresholds[at], nan_is_true[at] != 0);
            nodes[at] = Question { test, feature, threshold, nan_is_true, yes, no }.into_node(&mut nodes)?;
        }
        let weights = numbers(node, &format!("{prefix}_weights"))?.unwrap_or_default();
        let [of_tree, of_node, of_target] =
            ["treeids", "nodeids", "ids"].map(|name| integers(node, &format!("{prefix}_{name}"), weights.len()));
        for (((tree, id), target), weight) in of_tree?.into_iter().zip(of_node?).zip(of_target?).zip(weights) {
            // Old exporters also list weights for branches, which no row ends at.
            if let TreeNode::Leaf(votes) = &mut nodes[find(tree, id)?] {
                votes.push((position(target, targets, prefix)?, weight));
            }
        }
        let mut rooted = std::collections::HashSet::new();
        let roots = (0..count).filter(|&at| is_root[at] && rooted.insert(trees[at])).collect();
        Ok(Self { nodes, roots })
    }

    fn votes(&mut self) -> impl Iterator<Item = &mut (usize, f64)> {
        self.nodes.iter_mut().flat_map(|node| if let TreeNode::Leaf(votes) = node { &mut votes[..] } else { &mut [] })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Aggregate {
    Sum,
    Average,
    Min,
    Max,
}

struct Ensemble {
    forest: Arc<Forest>,
    aggregate: Aggregate,
    /// Added to the scores. It is empty, or has one value for each target.
    base: Arc<[f64]>,
}

impl Ensemble {
    fn new(Listed { mut nodes, roots }: Listed, targets: usize, aggregate: Aggregate, base: &[f64]) -> Result<Self> {
        // Most leaves of a forest are sure of one class, and list zeros for the others.
        for node in nodes.iter_mut().filter(|_| matches!(aggregate, Aggregate::Sum | Aggregate::Average)) {
            if let TreeNode::Leaf(votes) = node {
                votes.retain(|vote| vote.1 != 0.0);
            }
        }
        let forest = Forest::new(&nodes, &roots, targets).ok_or_else(|| invalid!("its branches form a cycle"))?;
        ensure!(!roots.is_empty(), "it has no trees");
        ensure!([0, targets].contains(&base.len()), "it has {} base values for {targets} scores", base.len());
        Ok(Self { forest: Arc::new(forest), aggregate, base: base.into() })
    }

    /// `[row, target]`, in `dtype`.
    fn scores(&self, b: &mut Builder, x: &Value, dtype: DType) -> Result<Value> {
        let ([rows, width], needed) = (x.with_rank(2).dims("the input")?, self.forest.features());
        ensure!(x.dtype.is_float() || x.dtype.is_integer(), "it needs numbers, but got {}", x.dtype);
        ensure!(width >= needed.max(1), "its trees read {needed} features, but the input has {width}");
        let tally = match self.aggregate {
            Aggregate::Min => Tally::Min,
            Aggregate::Max => Tally::Max,
            _ if x.dtype == DType::F64 => Tally::Sum,
            _ => Tally::SingleSum,
        };
        let (forest, base, targets) = (self.forest.clone(), self.base.clone(), self.forest.targets());
        let divisor = if self.aggregate == Aggregate::Average { forest.trees() as f64 } else { 1.0 };
        let work = rows.saturating_mul(forest.trees() * TREE_WORK);
        b.on_host(&[x], (&[rows, targets], dtype), work, move |operands, split, numbers| {
            let scores = &mut numbers.floats;
            scores.resize(rows * targets, 0.0);
            forest.predict(operands[0].doubles_in(&mut numbers.operand)?, width, tally, scores, split);
            scores.iter_mut().for_each(|score| *score /= divisor);
            scores.iter_mut().zip(base.iter().cycle()).for_each(|(score, base)| *score += base);
            Ok(())
        })
    }
}

fn regressor(node: &mut Attributes) -> Result<Operator> {
    let aggregates =
        [("SUM", Aggregate::Sum), ("AVERAGE", Aggregate::Average), ("MIN", Aggregate::Min), ("MAX", Aggregate::Max)];
    let (aggregate, transform) =
        (node.choice("aggregate_function", &aggregates)?, node.choice("post_transform", &TRANSFORMS)?);
    let (targets, base) =
        (node.required("n_targets", Attributes::size)?, numbers(node, "base_values")?.unwrap_or_default());
    let ensemble = Ensemble::new(Listed::new(node, "target", targets)?, targets, aggregate, &base)?;
    map(move |b, x| ensemble.scores(b, x, DType::F32).and_then(|scores| transform.apply(b, &scores)))
}

fn classifier(node: &mut Attributes) -> Result<Operator> {
    let (labels, transform) = (labels(node, "classlabels_int64s")?, node.choice("post_transform", &TRANSFORMS)?);
    let (mut trees, base) =
        (Listed::new(node, "class", labels.count())?, numbers(node, "base_values")?.unwrap_or_default());
    let first_target = trees.votes().next().map(|vote| vote.0);
    if labels.count() != 2 || trees.votes().any(|vote| Some(vote.0) != first_target) {
        let ensemble = Ensemble::new(trees, labels.count(), Aggregate::Sum, &base)?;
        return several(move |b, inputs| {
            let scores = ensemble.scores(b, inputs.required(0)?, DType::F32)?;
            let best = first_extreme(b, &scores, 1, true)?;
            Ok(vec![b.take(&labels, 0, &best.flattened())?, transform.apply(b, &scores)?])
        });
    }
    // With two classes, the trees may give one score, for the second: its probability, or else a margin around 0.
    if base.len() > 1 {
        return Err(node.unsupported("two base values for one score"));
    }
    trees.votes().for_each(|vote| vote.0 = 0);
    let is_probability = transform != Transform::Logistic && trees.votes().all(|vote| vote.1 >= 0.0);
    let ensemble = Ensemble::new(trees, 1, Aggregate::Sum, &base)?;
    several(move |b, inputs| {
        let score = ensemble.scores(b, inputs.required(0)?, DType::F32)?;
        let (middle, opposite) = match is_probability {
            true => (0.5, b.sub(&score.scalar(1.0), &score)?),
            false => (0.0, b.unary(Unary::Neg, &score)?),
        };
        let is_second = b.binary(Binary::Less, &score.scalar(middle), &score)?;
        let (best, both) = (b.cast(&is_second, DType::I64)?, b.concat(&[opposite, score], 1)?);
        let shown = if transform == Transform::Logistic { transform.apply(b, &both)? } else { both };
        Ok(vec![b.take(&labels, 0, &best.flattened())?, shown])
    })
}

/// The form of opset 5, which lists branches and leaves apart, and refers to both by position.
fn ensemble(node: &mut Attributes) -> Result<Operator> {
    node.ignore(&["nodes_hitrates"]);
    let aggregates = [Aggregate::Average, Aggregate::Sum, Aggregate::Min, Aggregate::Max];
    let aggregate = aggregates[position(node.integer_or("aggregate_function", 1)?, 4, "aggregate function")?];
    let transform = match node.integer_or("post_transform", 0)? {
        0 => Transform::None,
        1 => Transform::Softmax,
        2 => Transform::Logistic,
        other => return Err(node.unsupported(format!("post_transform {other}"))),
    };
    let (targets, weights) =
        (node.required("n_targets", Attributes::size)?, node.required("leaf_weights", tensor_values)?);
    let thresholds = node.required("nodes_splits", tensor_values)?;
    let (count, leaves) = (thresholds.len(), weights.len());
    let mut nodes = vec![TreeNode::Leaf(Vec::new()); count];
    for (target, weight) in integers(node, "leaf_targetids", leaves)?.into_iter().zip(weights) {
        nodes.push(TreeNode::Leaf(vec![(position(target, targets, "target")?, weight)]));
    }
    let [yes, no] = ["true", "false"].map(|side| {
        let (ids, is_leaf) = (
            integers(node, &format!("nodes_{side}nodeids"), count)?,
            integers(node, &format!("nodes_{side}leafs"), count)?,
        );
        let child = |(id, is_leaf)| match is_leaf {
            0 => position(id, count, "node"),
            _ => position(id, leaves, "leaf").map(|leaf| count + leaf),
        };
        ids.into_iter().zip(is_leaf).map(child).collect::<Result<Vec<_>>>()
    });
    let (yes, no, nan_is_true) = (yes?, no?, nan_is_true(node, count)?);
    let (features, modes) = (integers(node, "nodes_featureids", count)?, tensor_values(node, "nodes_modes")?);
    let members = tensor_values(node, "membership_values")?.unwrap_or_default();
    let mut sets = members.split(|value| value.is_nan());
    for (at, mode) in sized(modes, count, "nodes_modes")?.into_iter().enumerate() {
        let (test, nan_is_true) = (TESTS[position(mode as i64, TESTS.len(), "mode")?].1, nan_is_true[at] != 0);
        let values = if test == Test::Member { sets.next().unwrap_or_default() } else { &thresholds[at..=at] };
        let (&threshold, others) =
            values.split_first().ok_or_else(|| invalid!("node {at} has no membership values"))?;
        let mut question = Question { test, feature: features[at], threshold, nan_is_true, yes: yes[at], no: no[at] };
        // A value that is not one member is tried against the next.
        for &threshold in others {
            let further = Question { threshold, ..question }.into_node(&mut nodes)?;
            nodes.push(further);
            question.no = nodes.len() - 1;
        }
        nodes[at] = question.into_node(&mut nodes)?;
    }
    let roots =
        node.required("tree_roots", Attributes::integers)?.into_iter().map(|root| position(root, count, "node"));
    let ensemble = Ensemble::new(Listed { nodes, roots: roots.collect::<Result<_>>()? }, targets, aggregate, &[])?;
    map(move |b, x| {
        let wide = if x.expect_float()?.dtype == DType::F64 { DType::F64 } else { DType::F32 };
        let scores = ensemble.scores(b, x, wide).and_then(|scores| transform.apply(b, &scores))?;
        b.cast(&scores, x.dtype)
    })
}
