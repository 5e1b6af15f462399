//! Memory aligned to cache lines, so that no vector straddles two.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// The floats of one cache line.
pub(crate) const LINE: usize = 16;

#[derive(Default)]
pub(crate) struct Aligned {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Aligned {
    pub(crate) fn zeros(len: usize) -> Self {
        let storage = vec![0.0; len + LINE];
        let start = storage.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
        Self { storage, start, len }
    }

    /// `values`, if any, and then zeros.
    pub(crate) fn padded(values: Option<&[f32]>, len: usize) -> Self {
        let (values, mut padded) = (values.unwrap_or_default(), Self::zeros(len));
        padded[..values.len()].copy_from_slice(values);
        padded
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}

thread_local! {
    static SPARE: RefCell<Vec<Aligned>> = const { RefCell::new(Vec::new()) };
}

/// A working buffer with arbitrary contents. When dropped, its memory is kept for this thread's next buffer.
pub struct Scratch(Aligned);

impl Scratch {
    /// A buffer of `len` values.
    pub fn new(len: usize) -> Self {
        match SPARE.with_borrow_mut(Vec::pop) {
            Some(spare) if spare.storage.len() >= len + LINE => Self(Aligned { len, ..spare }),
            _ => Self(Aligned::zeros(len)),
        }
    }

    /// Keeps at most the first `len` values.
    pub fn truncate(&mut self, len: usize) {
        self.0.len = self.0.len.min(len);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // While the thread exits there is no list, and the memory is simply freed.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.0)));
    }
}

impl Deref for Scratch {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.0
    }
}

impl DerefMut for Scratch {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.0
    }
}
