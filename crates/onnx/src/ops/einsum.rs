//! Einstein summation, as a chain of matrix products.

use super::{ANY, Definition, op, single};
use crate::builder::{Builder, Reduce, Value};
use crate::error::{Result, ensure, invalid};
use crate::graph::{Attributes, Operator};
use crate::shape::{self, MAX_RANK, count};

pub const OPERATORS: &[Definition] = &[op("Einsum", 1..=ANY, einsum)];

/// A letter, or below `MAX_RANK` one of the dimensions that an ellipsis stands for, counted from its end.
type Label = u8;

/// The labels before and, if there is an ellipsis, after it.
struct Term(Vec<Label>, Option<Vec<Label>>);

impl Term {
    fn parse(text: &str) -> Result<Self> {
        let letters = |text: &str| {
            ensure!(text.bytes().all(|byte| byte.is_ascii_alphabetic()), "the equation has the term '{text}'");
            Ok(text.as_bytes().to_vec())
        };
        Ok(match text.split_once("...") {
            Some((before, after)) => Self(letters(before)?, Some(letters(after)?)),
            None => Self(letters(text)?, None),
        })
    }

    fn letters(&self) -> usize {
        self.0.len() + self.1.as_ref().map_or(0, Vec::len)
    }

    fn labels(&self, unnamed: usize) -> Vec<Label> {
        let rest = self.1.iter().flat_map(|after| (0..unnamed as Label).rev().chain(after.iter().copied()));
        self.0.iter().copied().chain(rest).collect()
    }
}

struct Labelled {
    value: Value,
    labels: Vec<Label>,
}

impl Labelled {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// Takes the diagonal wherever a label repeats.
    fn new(b: &mut Builder, mut value: Value, mut labels: Vec<Label>) -> Result<Self> {
        ensure!(labels.len() == value.rank(), "the equation does not fit an input of shape {:?}", value.shape);
        let repeat = |labels: &[Label]| {
            (0..labels.len()).find_map(|last| Some((labels[..last].iter().position(|&own| own == labels[last])?, last)))
        };
        while let Some((first, second)) = repeat(&labels) {
            let size = value.shape[first];
            ensure!(size == value.shape[second], "a repeated label has two sizes in shape {:?}", value.shape);
            let others: Vec<usize> = (0..labels.len()).filter(|&axis| axis != first && axis != second).collect();
            let moved = b.permute(&value, &[&others[..], &[first, second]].concat())?;
            let squares = moved.reshape(&[&moved.shape[..others.len()], &[size * size]].concat())?;
            let diagonal = b.table(&[size], |index| (index * (size + 1)) as i64)?;
            value = b.take(&squares, others.len(), &diagonal)?;
            labels = others.iter().chain([&first]).map(|&axis| labels[axis]).collect();
        }
        Ok(Self { value, labels })
    }

    /// The axes in the order of `labels`, summed over the rest.
    fn arranged(&self, b: &mut Builder, labels: &[Label]) -> Result<Value> {
        let kept: Option<Vec<usize>> = labels.iter().map(|&label| self.axis(label)).collect();
        let kept = kept.ok_or_else(|| invalid!("the equation's result has a label that no input has"))?;
        let summed: Vec<usize> = (0..self.labels.len()).filter(|axis| !kept.contains(axis)).collect();
        ensure!(kept.len() + summed.len() == self.labels.len(), "the equation's result repeats a label");
        let sum = b.reduce(Reduce::Sum, &self.value, &summed)?;
        let moved = b.permute(&sum, &[&kept[..], &summed].concat())?;
        moved.reshape(&moved.shape[..kept.len()])
    }

    /// The product with `other`, summed over the labels that are not `needed` later.
    fn contract(&self, b: &mut Builder, other: &Self, needed: &[Label]) -> Result<Self> {
        let group = |own: &Self, rival: &Self, shared: bool, kept: bool| -> Vec<Label> {
            let belongs = |label: &Label| rival.axis(*label).is_some() == shared && needed.contains(label) == kept;
            own.labels.iter().copied().filter(belongs).collect()
        };
        let (batch, summed) = (group(self, other, true, true), group(self, other, true, false));
        let (rows, columns) = (group(self, other, false, true), group(other, self, false, true));
        let left = self.arranged(b, &[&batch[..], &summed, &rows].concat())?;
        let right = other.arranged(b, &[&batch[..], &summed, &columns].concat())?;
        let shared = batch.len() + summed.len();
        let shared_shape = shape::broadcast(&left.shape[..shared], &right.shape[..shared])?;
        let (batch_shape, summed_shape) = shared_shape.split_at(batch.len());
        let [left_matrices, right_matrices] = [&left, &right].map(|side| {
            let own = &side.shape[shared..];
            b.expand(side, &[&shared_shape, own].concat())?.reshape(&[
                count(batch_shape),
                count(summed_shape),
                count(own),
            ])
        });
        let left_matrices = b.swap_axes(&left_matrices?, 1, 2)?;
        let shape = [batch_shape, &left.shape[shared..], &right.shape[shared..]].concat();
        let value = b.matmul(&left_matrices, &right_matrices?)?.reshape(&shape)?;
        Ok(Self { value, labels: [batch, rows, columns].concat() })
    }
}

fn einsum(node: &mut Attributes) -> Result<Operator> {
    let equation = node.required("equation", Attributes::text)?.replace(' ', "");
    let (sources, result) = equation.split_once("->").map_or((&equation[..], None), |(from, to)| (from, Some(to)));
    let terms = sources.split(',').map(Term::parse).collect::<Result<Vec<_>>>()?;
    ensure!(terms.len() == node.input_count(), "the equation '{equation}' does not fit {} inputs", node.input_count());
    let result = match result {
        Some(result) => Term::parse(result)?,
        None => {
            let is_single = |letter: &u8| sources.bytes().filter(|byte| byte == letter).count() == 1;
            Term(Vec::new(), Some((b'A'..=b'z').filter(is_single).collect()))
        }
    };
    single(move |b, inputs| {
        let (mut operands, mut unnamed) = (Vec::new(), 0);
        for (term, value) in terms.iter().zip(inputs.all()?) {
            let own = value.rank().saturating_sub(term.letters()).min(MAX_RANK);
            unnamed = unnamed.max(own);
            operands.push(Labelled::new(b, value, term.labels(own))?);
        }
        let (wanted, mut total) = (result.labels(unnamed), operands.remove(0));
        for (index, operand) in operands.iter().enumerate() {
            let later = operands[index + 1..].iter().flat_map(|later| &later.labels);
            total = total.contract(b, operand, &later.chain(&wanted).copied().collect::<Vec<_>>())?;
        }
        total.arranged(b, &wanted)
    })
}
