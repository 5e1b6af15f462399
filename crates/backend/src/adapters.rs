//! The GPUs of this machine, and whether one pays for a job.

use std::fmt;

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
    let found: Result<_, String> = match device {
        #[cfg(feature = "wgpu")]
        Device::Wgpu => crate::gpu::wgpu::adapters(),
        #[cfg(feature = "cuda")]
        Device::Cuda(_) => crate::gpu::cuda::adapters(),
        _ => device.check_compiled().map(|()| Ok(Vec::new()))?,
    };
    found.map_err(|cause| DeviceError::Unavailable { device, cause })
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
        match find(backend).as_deref() {
            Ok([best, ..]) if best.kind == AdapterKind::Discrete => return (Some(best.device), size),
            Ok([best, ..]) => refusals.push(format!("{best} is no discrete GPU, and is used only when named")),
            Ok([]) => refusals.push(format!("{backend} finds no GPU")),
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
        Ok(vec![Adapter { device, name: "Example".into(), kind, driver: "1.0".into() }])
    }

    #[test]
    fn a_small_or_unknown_job_loads_no_driver() {
        for job in [None, job(1e12, 1), job(1e13, 64)] {
            assert_eq!(choose(job, ALL, |device| panic!("{device} was probed")).0, None);
        }
        assert_eq!(choose(job(1e18, 1), &[Device::Cpu], |device| panic!("{device} was probed")).0, None);
    }

    #[test]
    fn a_large_job_takes_cuda_then_a_discrete_adapter() {
        let discrete = |device| found(device, AdapterKind::Discrete);
        assert_eq!(choose(job(1e13, 1), ALL, discrete).0, Some(Device::Cuda(0)));
        let no_driver = |device| match device {
            Device::Wgpu => discrete(device),
            _ => Err(DeviceError::Unavailable { device, cause: "no driver".into() }),
        };
        assert_eq!(choose(job(1e13, 1), ALL, no_driver).0, Some(Device::Wgpu));
    }

    #[test]
    fn no_job_is_large_enough_for_a_software_or_integrated_adapter() {
        for kind in [AdapterKind::Software, AdapterKind::Integrated, AdapterKind::Other] {
            let (gpu, reason) = choose(job(1e18, 1), &[Device::Wgpu], |device| found(device, kind));
            assert_eq!(gpu, None);
            assert!(reason.contains("Example") && reason.contains("only when named"), "{reason}");
        }
    }
}
