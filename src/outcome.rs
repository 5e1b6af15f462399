use crate::{Dropped, Status};

/// The embedding of one curve.
#[derive(Clone, Debug, PartialEq)]
pub struct Embedding {
    pub(crate) values: Vec<f32>,
    pub(crate) shape: [usize; 3],
}

impl Embedding {
    /// The values, in row-major order.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// `[reductions, rows, dimension]`. There is one row unless the pooling is [`Sequence`](crate::Pooling::Sequence).
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }
}

/// What became of one curve.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub(crate) status: Status,
    pub(crate) used: usize,
    pub(crate) dropped: Dropped,
    pub(crate) embedding: Option<Embedding>,
    pub(crate) was_cut: bool,
    pub(crate) has_thin_window: bool,
}

impl Outcome {
    /// Whether there is an embedding, and if not, why.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The embedding, if the status is [`Status::Ok`].
    pub fn embedding(&self) -> Option<&Embedding> {
        self.embedding.as_ref()
    }

    /// The observations left by cleaning.
    pub fn used(&self) -> usize {
        self.used
    }

    /// The observations that cleaning dropped.
    pub fn dropped(&self) -> Dropped {
        self.dropped
    }

    /// Whether the reduction kept some observations from the model, as the curve is longer than its window.
    pub fn was_cut(&self) -> bool {
        self.was_cut
    }

    /// Whether the last of several windows is under a tenth full, and yet weighs as much as a full one. Only
    /// [`NonOverlappingWindows`](crate::Reduction::NonOverlappingWindows) does that.
    pub fn has_thin_window(&self) -> bool {
        self.has_thin_window
    }
}
