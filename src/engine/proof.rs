//! A GPU proves itself: when a model opens on one, and again with every batch.
//!
//! Probe windows are embedded on the processor first. The short ones then serve as *witnesses*: one rides in each batch,
//! chosen by the batch's serial number, and so passes through every launch. A launch that is lost leaves what an earlier
//! batch wrote, which belongs to another witness.

use lcembed_backend::gpu::GpuError;

use super::{Engine, RunOptions};
use crate::families::Inputs;
use crate::probes::{largest_error, relative_error, windows_with};
use crate::{Error, Model, Pooling, Precision};

/// The observations of each witness. They differ in their numbers of tokens too.
const WITNESS_POINTS: [usize; 3] = [40, 56, 72];
/// Enough for the attention kernel of long windows, in a model of patches too.
const LONG_PROBE_POINTS: usize = 1100;
/// Nearly empty windows, on which a network magnifies rounding the most. Only float16 is tried on them: two correct
/// float32 runs may differ by more than their limit there.
const SHORT_PROBE_POINTS: [usize; 4] = [6, 8, 12, 20];

pub(crate) struct Proof {
    pooling: Pooling,
    precision: Precision,
    /// The witnesses, and then the other probes.
    windows: Vec<Inputs>,
    answers: Vec<Vec<f32>>,
}

impl Proof {
    /// `reference` runs on the processor, in float32. `precision` is the GPU's.
    pub fn new(model: Model, reference: &Engine, pooling: Pooling, precision: Precision) -> Result<Self, Error> {
        let long = LONG_PROBE_POINTS.min(model.window().iter().sum::<usize>() / 2 + 1);
        let short = SHORT_PROBE_POINTS.into_iter().filter(|_| precision == Precision::Float16);
        let windows = windows_with(model, WITNESS_POINTS.into_iter().chain([long]).chain(short));
        let answers = reference.run(&windows, pooling, &RunOptions::default())?;
        Ok(Self { pooling, precision, windows, answers })
    }

    /// The largest relative error that the precision allows.
    fn limit(&self) -> f64 {
        if self.precision == Precision::Float16 { 2e-3 } else { 1e-4 }
    }

    /// Says why `engine` cannot be trusted, if it cannot. Otherwise it has witnesses from now on.
    pub fn administer(self, engine: &mut Engine) -> Result<(), String> {
        // One by one, since a batch's lengths choose its kernels.
        let run = |window| engine.run(std::slice::from_ref(window), self.pooling, &RunOptions::default());
        let found: Vec<_> =
            self.windows.iter().map(run).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        let (error, limit, precision) = (largest_error(&found.concat(), &self.answers), self.limit(), self.precision);
        if error > limit {
            let fix = if precision == Precision::Float16 { "use float32 for this model" } else { "update its driver" };
            return Err(format!(
                "its embeddings of probe curves differ from the processor's by {error:.1e}, and {precision} allows \
                 {limit:.0e}; {fix}"
            ));
        }
        log::debug!("on probe curves, the GPU agrees with the processor to {error:.1e}");
        match engine {
            Engine::Generated(module) => module.take_witnesses(self),
            Engine::Executor(executor) => executor.proof = Some(self),
        }
        Ok(())
    }

    /// None under a pooling that was not proved.
    pub(super) fn witnesses(&self, pooling: Pooling) -> &[Inputs] {
        &self.windows[..if pooling == self.pooling { WITNESS_POINTS.len() } else { 0 }]
    }

    pub(super) fn pooling(&self) -> Pooling {
        self.pooling
    }

    /// Fails unless `found` is the embedding of that witness.
    pub(super) fn check(&self, witness: usize, found: &[f32]) -> Result<(), GpuError> {
        let error = relative_error(found, &self.answers[witness]);
        if error <= self.limit() {
            return Ok(());
        }
        Err(GpuError::Lost(format!("a known curve in a batch came back wrong by {error:.1e}")))
    }
}
