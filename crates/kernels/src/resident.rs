//! Memory for packed weights, which are written once and then stay.

use std::ops::{Deref, DerefMut, Range};

use memmap2::MmapMut;

use crate::buffer::Aligned;

const HUGE_PAGE: usize = 2 << 20;

/// Aligned to cache lines. Large ones lie in huge pages where the system offers them, since faulting in small pages
/// would be a fifth of a large model's start-up.
pub(crate) enum Resident {
    Heap(Aligned),
    Mapped(MmapMut, Range<usize>),
}

impl Resident {
    pub(crate) fn zeros(len: usize) -> Self {
        Self::in_huge_pages(len * size_of::<f32>()).unwrap_or_else(|| Self::Heap(Aligned::zeros(len)))
    }

    fn in_huge_pages(bytes: usize) -> Option<Self> {
        if bytes < HUGE_PAGE || !cfg!(target_os = "linux") {
            return None;
        }
        // What is never touched takes no memory: the room for aligning, and the rest of the last huge page.
        let mapping = MmapMut::map_anon(bytes + HUGE_PAGE).ok()?;
        let start = mapping.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        #[cfg(target_os = "linux")]
        mapping.advise_range(memmap2::Advice::HugePage, start, bytes - bytes % HUGE_PAGE).ok()?;
        Some(Self::Mapped(mapping, start..start + bytes))
    }
}

impl Deref for Resident {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped(mapping, bytes) => bytemuck::cast_slice(&mapping[bytes.clone()]),
        }
    }
}

impl DerefMut for Resident {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped(mapping, bytes) => bytemuck::cast_slice_mut(&mut mapping[bytes.clone()]),
        }
    }
}
