use lcembed_backend::Device;

use crate::error::{Result, ensure};

/// How to load and run a model.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) device: Device,
    pub(crate) threads: Option<usize>,
    pub(crate) limits: Limits,
    pub(crate) profiled: bool,
    pub(crate) shortens: Option<usize>,
    pub(crate) replays: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub weights_bytes: u64,
    pub working_bytes: u64,
    pub iterations: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { weights_bytes: 16 << 30, working_bytes: 8 << 30, iterations: 1_000_000 }
    }
}

impl Limits {
    pub fn check_bytes(&self, bytes: u64) -> Result<()> {
        let limit = self.working_bytes;
        ensure!(
            bytes <= limit,
            "it would hold {bytes} bytes, above the limit of {limit}; use smaller inputs or raise ‹max_working_bytes›"
        );
        Ok(())
    }
}

impl Options {
    /// Where to run. The default is [`Device::Auto`].
    #[must_use]
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// The most threads to use; by default all that the process may use. A call from inside a rayon pool stays on
    /// that pool instead.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The largest model to accept, external data included. The default is 16 GiB.
    #[must_use]
    pub fn max_weights_bytes(mut self, bytes: u64) -> Self {
        self.limits.weights_bytes = bytes;
        self
    }

    /// The most that the intermediate tensors of one run may take. The default is 8 GiB.
    #[must_use]
    pub fn max_working_bytes(mut self, bytes: u64) -> Self {
        self.limits.working_bytes = bytes;
        self
    }

    /// The most loop iterations and recurrent time steps in one run, all counted together. The default is 10⁶.
    #[must_use]
    pub fn max_iterations(mut self, iterations: u64) -> Self {
        self.limits.iterations = iterations;
        self
    }

    /// Lets inputs be shorter along the axes that the file fixes at `length`, and adapts its constants to match. The
    /// caller must check that the results are still right.
    #[doc(hidden)]
    #[must_use]
    pub fn shortens(mut self, length: usize) -> Self {
        self.shortens = Some(length);
        self
    }

    /// On a GPU, every shape that recurs is replayed, as if it had been prepared.
    #[doc(hidden)]
    #[must_use]
    pub fn replays(mut self) -> Self {
        self.replays = true;
        self
    }

    /// Gives each step a span in the categories `node` and `operator` of `lcembed_backend::profile`.
    #[doc(hidden)]
    #[must_use]
    pub fn profiled(mut self, profiled: bool) -> Self {
        self.profiled = profiled;
        self
    }
}
