//! The ragged batch that a GPU is computing.
//!
//! To a generated module it is one long sequence, `[1, rows, width]`. The curves' tokens lie end to end in one block of
//! rows, and each of the graph's own tokens has a block with a row for every sequence. So the graph joins the blocks as
//! it would join tokens, and the rows that are read still come first. Each block ends in spare rows.

use std::cell::RefCell;

use burn::tensor::Tensor;
use lcembed_backend::gpu::kernels::Ragged;

#[derive(Clone)]
pub(crate) struct Layout {
    /// The rows of the block of one of the graph's own tokens. 1 if it has none: MOMENT only broadcasts a learned token.
    pub own_rows: usize,
    /// The rows of the curves' block. A layer recognises that block by this length, so the blocks before it never add up to it.
    pub tokens: usize,
    /// Where that block starts, once the blocks are joined.
    pub first_token: usize,
    pub ragged: Ragged,
    /// As in [`Tokens`](crate::families::Tokens), for any of the sequences.
    pub has_far_times: bool,
}

thread_local! {
    static CURRENT: RefCell<Option<Layout>> = const { RefCell::new(None) };
}

struct Forget;

impl Drop for Forget {
    fn drop(&mut self) {
        CURRENT.set(None);
    }
}

impl Layout {
    /// Runs a generated module, which has no argument through which to pass this to its layers.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.set(Some(self));
        let _forget = Forget;
        work()
    }

    pub(super) fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).expect("on a GPU, a module runs with the layout of its batch")
    }

    /// For each of a tensor's `rows`, the length of its sequence; 0 for a spare row.
    pub(super) fn lengths(&self, rows: usize) -> Tensor<1> {
        self.share(self.ragged.lengths(), rows)
    }

    /// For each of a tensor's `rows`, its place in its sequence.
    pub(super) fn places(&self, rows: usize) -> Tensor<1> {
        self.share(self.ragged.places(), rows)
    }

    /// A tensor holds either the curves' block alone, or the first of the joined blocks.
    fn share(&self, of_all_rows: Tensor<1>, rows: usize) -> Tensor<1> {
        of_all_rows.narrow(0, if rows == self.tokens { self.first_token } else { 0 }, rows)
    }
}
