//! The GPUs of this machine, and whether one pays for a job.

use std::fmt;

use crate::gpu::kernels::ThreadTile;
use crate::{Device, DeviceError};

/// A job that the processor ends sooner than this gains nothing from a GPU, which must first compile its kernels.
const GPU_WORTH_SECONDS: f64 = 30.0;
/// What the tuned kernels reach on a recent server core.
const FLOPS_PER_THREAD: f64 = 1e11;

/// The sorts of adapter, from the most promising down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AdapterKind {
    Discrete,
    Integrated,
    /// Virtual, or of a sort that the driver does not tell.
    Other,
    /// A GPU simulated on the processor.
    Software,
}

/// A GPU, as its driver describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adapter {
    pub device: Device,
    pub name: String,
    pub kind: AdapterKind,
    pub driver: String,
    /// Its maker's PCI number; 0 if that is not known.
    pub vendor: u32,
}

impl Adapter {
    pub const NVIDIA: u32 = 0x10de;
    const AMD: u32 = 0x1002;

    /// Whether it may be slow and drive a display, so that the system kills long work on it.
    pub fn is_integrated(&self) -> bool {
        matches!(self.kind, AdapterKind::Integrated | AdapterKind::Other)
    }

    /// Apple's and Intel's GPUs have 128 registers for each thread, and an unknown one may. `LCEMBED_TILE` overrides this.
    pub fn thread_tile(&self) -> ThreadTile {
        let is_large = match std::env::var("LCEMBED_TILE").as_deref() {
            Ok("large") => true,
            Ok("small") => false,
            _ => [Self::NVIDIA, Self::AMD].contains(&self.vendor) || self.kind == AdapterKind::Software,
        };
        if is_large { ThreadTile::Large } else { ThreadTile::Small }
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            AdapterKind::Discrete => "discrete",
            AdapterKind::Integrated => "integrated",
            AdapterKind::Other => "virtual or unknown",
            AdapterKind::Software => "software",
        };
        write!(f, "{} [{kind}; {}]", self.name, self.driver)
    }
}

/// What the backend of `device` finds; nothing for a backend that runs on the processor. This loads GPU drivers.
pub fn adapters(device: Device) -> Result<Vec<Adapter>, DeviceError> {
    match device {
        #[cfg(feature = "wgpu")]
        Device::Wgpu | Device::WgpuAt(_) => crate::gpu::wgpu::adapters(device),
        #[cfg(feature = "cuda")]
        Device::Cuda(_) => crate::gpu::cuda::adapters(device),
        _ => device.check_compiled().map(|()| Vec::new()),
    }
}

/// `CUDA_VISIBLE_DEVICES`, by which a scheduler shares out NVIDIA's cards. Vulkan ignores it.
pub(crate) fn visible_cards() -> Option<String> {
    std::env::var_os("CUDA_VISIBLE_DEVICES").map(|cards| cards.to_string_lossy().trim().to_owned())
}

/// The index of the adapter that `wgpu` stands for: the first, unless that may be somebody else's card.
#[cfg(any(test, feature = "wgpu"))]
pub(crate) fn default_adapter(found: &[Adapter], visible_cards: Option<&str>) -> Result<usize, String> {
    let cards = found.iter().filter(|adapter| adapter.vendor == Adapter::NVIDIA).count();
    // If the job has a card and only one can be seen, that one is the job's.
    let is_own = visible_cards.is_none_or(|visible| cards == 1 && !["", "-1"].contains(&visible));
    if is_own || found[0].vendor != Adapter::NVIDIA {
        return Ok(0);
    }
    Err("CUDA_VISIBLE_DEVICES is set, and Vulkan cannot tell which cards it allows; name one that `lcembed devices` \
         lists, as wgpu:N"
        .to_owned())
}

/// The size of a job.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub flops: f64,
    /// What the processor could give it.
    pub threads: usize,
}

/// The GPU for `job`, if any, and the reason either way. `find` is called only for a job that could use one.
pub(crate) fn choose(
    job: Option<Job>,
    compiled: &[Device],
    are_cards_shared_out: bool,
    find: impl Fn(Device) -> Result<Vec<Adapter>, DeviceError>,
) -> (Option<Device>, String) {
    let backends: Vec<Device> =
        [Device::Cuda(0), Device::Wgpu].into_iter().filter(|gpu| compiled.contains(gpu)).collect();
    if backends.is_empty() {
        return (None, "this build has no GPU backend".into());
    }
    let Some(job) = job else { return (None, "the size of the job is not known".into()) };
    let seconds = job.flops / (FLOPS_PER_THREAD * job.threads as f64);
    let size = format!("the job is about {seconds:.0} s of work for the processor");
    if seconds < GPU_WORTH_SECONDS {
        return (None, format!("{size}, and a GPU pays only from {GPU_WORTH_SECONDS} s"));
    }
    let mut refusals = Vec::new();
    for backend in backends {
        let is_allowed =
            |adapter: &Adapter| !(are_cards_shared_out && backend == Device::Wgpu && adapter.vendor == Adapter::NVIDIA);
        match find(backend).map(|found| Vec::from_iter(found.into_iter().filter(is_allowed))).as_deref() {
            Ok([best, ..]) if best.kind == AdapterKind::Discrete => return (Some(best.device), size),
            Ok([best, ..]) => refusals.push(format!("{best} is no discrete GPU, and is used only when named")),
            Ok([]) => refusals.push(format!("{backend} finds no GPU that CUDA_VISIBLE_DEVICES allows")),
            Err(DeviceError::Unavailable { cause, .. }) => refusals.push(format!("for {backend}, {cause}")),
            Err(other) => refusals.push(other.to_string()),
        }
    }
    (None, format!("{size}, but {}", refusals.join("; and ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: &[Device] = &[Device::Cpu, Device::Wgpu, Device::Cuda(0)];

    fn job(flops: f64, threads: usize) -> Option<Job> {
        Some(Job { flops, threads })
    }

    fn found(device: Device, kind: AdapterKind) -> Result<Vec<Adapter>, DeviceError> {
        Ok(vec![Adapter { device, name: "Example".into(), kind, driver: "1.0".into(), vendor: Adapter::NVIDIA }])
    }

    #[test]
    fn a_small_or_unknown_job_loads_no_driver() {
        for job in [None, job(1e12, 1), job(1e13, 64)] {
            assert_eq!(choose(job, ALL, false, |device| panic!("{device} was probed")).0, None);
        }
        assert_eq!(choose(job(1e18, 1), &[Device::Cpu], false, |device| panic!("{device} was probed")).0, None);
    }

    #[test]
    fn a_large_job_takes_cuda_then_a_discrete_adapter() {
        let discrete = |device| found(device, AdapterKind::Discrete);
        assert_eq!(choose(job(1e13, 1), ALL, false, discrete).0, Some(Device::Cuda(0)));
        let no_driver = |device| match device {
            Device::Wgpu => discrete(device),
            _ => Err(device.refused("no driver")),
        };
        assert_eq!(choose(job(1e13, 1), ALL, false, no_driver).0, Some(Device::Wgpu));
        assert_eq!(choose(job(1e13, 1), ALL, true, no_driver).0, None);
        assert_eq!(choose(job(1e13, 1), ALL, true, discrete).0, Some(Device::Cuda(0)));
    }

    #[test]
    fn wgpu_takes_no_card_that_may_be_somebody_elses() {
        let card = found(Device::Wgpu, AdapterKind::Discrete).unwrap().remove(0);
        let (two, apple) = ([card.clone(), card.clone()], Adapter { vendor: 0x106b, ..card });
        assert_eq!([default_adapter(&two, None), default_adapter(&two[..1], Some("3"))], [Ok(0), Ok(0)]);
        for (cards, visible) in [(2, "1"), (1, ""), (1, "-1")] {
            assert!(default_adapter(&two[..cards], Some(visible)).unwrap_err().contains("wgpu:N"));
        }
        assert_eq!([two[0].thread_tile(), apple.thread_tile()], [ThreadTile::Large, ThreadTile::Small]);
        assert_eq!(default_adapter(&[apple], Some("")), Ok(0));
    }

    #[test]
    fn no_job_is_large_enough_for_a_software_or_integrated_adapter() {
        for kind in [AdapterKind::Software, AdapterKind::Integrated, AdapterKind::Other] {
            let (gpu, reason) = choose(job(1e18, 1), &[Device::Wgpu], false, |device| found(device, kind));
            assert_eq!(gpu, None);
            assert!(reason.contains("Example") && reason.contains("only when named"), "{reason}");
        }
    }
}
