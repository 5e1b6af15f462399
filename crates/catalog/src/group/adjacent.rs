//! Objects whose rows are adjacent. Only the first and the last piece of a block can go on in another.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Build;
use crate::error::Parsed;
use crate::extract::{Block, Pass, Piece, Scan, check_size};
use crate::mapping::LastPlan;
use crate::{Error, Input, Limits, ReadOptions, memory};

pub(super) enum Portion<T> {
    /// A block of one piece, which may be part of an object.
    Edge(Block),
    Whole(T),
}

pub(super) struct Adjacent<T> {
    pub scan: Scan<Vec<Portion<T>>>,
    inputs: Arc<[Input]>,
    limits: Limits,
    build: Build<T>,
    queue: VecDeque<Portion<T>>,
    /// The last object so far.
    open: Option<Block>,
}

fn edge(block: &Block, piece: Piece) -> Block {
    let points = block.points[piece.points].to_vec();
    let pieces = vec![Piece { object: piece.object, points: 0..points.len() }];
    Block { pieces, points, dictionary: block.dictionary.clone() }
}

fn split<T>(mut block: Block, build: &Build<T>) -> (Vec<Portion<T>>, usize) {
    let Some(last) = block.pieces.pop() else { return (Vec::new(), 0) };
    if block.pieces.is_empty() && last.points.len() == block.points.len() {
        block.pieces.push(last);
        let bytes = block.bytes();
        return (vec![Portion::Edge(block)], bytes);
    }
    let first = (!block.pieces.is_empty()).then(|| block.pieces.remove(0));
    let (first, last) = (first.map(|first| edge(&block, first)), edge(&block, last));
    let (inner, inner_bytes) = (!block.pieces.is_empty()).then(|| build(block)).unzip();
    let bytes = first.as_ref().map_or(0, Block::bytes) + inner_bytes.unwrap_or(0) + last.bytes();
    let portions = [first.map(Portion::Edge), inner.map(Portion::Whole), Some(Portion::Edge(last))];
    (portions.into_iter().flatten().collect(), bytes)
}

fn join(open: &mut Block, mut next: Block, limits: Limits) -> Parsed<()> {
    check_size(open.points.len() + next.points.len(), limits)?;
    let renumbering = open.dictionary.absorb(&next.dictionary)?;
    memory::reserve(&mut open.points, next.points.len())?;
    open.points.extend(next.points.iter().map(|point| renumbering.apply(point)));
    open.pieces[0].points.end = open.points.len();
    open.pieces[0].object.fill_from(next.pieces.remove(0).object);
    Ok(())
}

impl<T: Send + 'static> Adjacent<T> {
    pub fn new(inputs: &Arc<[Input]>, options: &Arc<ReadOptions>, plan: &Arc<LastPlan>, build: Build<T>) -> Self {
        let on_any_thread = build.clone();
        let scan = Scan::new(inputs, options, (Pass::Points, plan), move |block| split(block, &on_any_thread));
        Self { scan, inputs: inputs.clone(), limits: options.limits, build, queue: VecDeque::new(), open: None }
    }

    fn build(&self, mut whole: Block) -> T {
        whole.points.shrink_to_fit();
        (self.build)(whole).0
    }

    pub fn next(&mut self) -> Result<Option<T>, Error> {
        loop {
            let Some(portion) = self.queue.pop_front() else {
                match self.scan.next()? {
                    Some(portions) => self.queue.extend(portions),
                    None => return Ok(self.open.take().map(|open| self.build(open))),
                }
                continue;
            };
            match (self.open.take(), portion) {
                (None, Portion::Whole(built)) => return Ok(Some(built)),
                (None, Portion::Edge(block)) => self.open = Some(block),
                (Some(mut open), Portion::Edge(block)) if open.pieces[0].object.id == block.pieces[0].object.id => {
                    let joined = join(&mut open, block, self.limits);
                    joined.map_err(|fault| open.pieces[0].object.fail(&self.inputs, fault))?;
                    self.open = Some(open);
                }
                (Some(open), other) => {
                    self.queue.push_front(other);
                    return Ok(Some(self.build(open)));
                }
            }
        }
    }
}
