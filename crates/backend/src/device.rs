//! Naming a device, and opening it.

use std::fmt;
use std::str::FromStr;

use lcembed_common::options::spelled;
use lcembed_kernels::Isa;

use crate::adapters::{Job, adapters, choose, visible_cards};
use crate::gpu::kernels::Kernels;
use crate::gpu::{Gpu, GpuError};
use crate::{Arithmetic, Precision};

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The best device at hand for the size of the job.
    #[default]
    Auto,
    /// The processor, with tuned kernels.
    Cpu,
    /// The processor, with Burn's own operators: the plain twin of `Cpu`.
    Flex,
    /// The processor, with Burn's ndarray backend.
    Ndarray,
    /// The best GPU through Vulkan, Metal or DirectX 12.
    Wgpu,
    /// The NVIDIA GPU with this index.
    Cuda(usize),
    /// The adapter with this index among those that [`Wgpu`](Self::Wgpu) chooses from.
    WgpuAt(usize),
}

/// A device that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The name is no device.
    #[error("unknown device `{0}`; use auto, cpu, flex, ndarray, wgpu, wgpu:N, cuda or cuda:N")]
    Unknown(String),
    /// The backend was left out of this build.
    #[error(
        "this build has no `{0}` backend; build one from the source with \
         `cargo install --locked --path crates/cli --features {0}`"
    )]
    NotCompiled(&'static str),
    /// The GPU, its driver or its toolkit is missing or too old.
    #[error("cannot use {device}: {cause}, or use {}", spelled("‹device=cpu›"))]
    #[non_exhaustive]
    Unavailable {
        device: Device,
        cause: String,
        /// Whether the machine seems to have no such GPU at all.
        is_absent: bool,
    },
    /// The name is no precision.
    #[error("unknown precision `{0}`; use float32, float16, int16 or int8")]
    UnknownPrecision(String),
    /// The device cannot compute in 8 bits.
    #[error("int8 needs the device cpu, with VNNI or Arm's dot products, which {0} here is not; use {p}", p = fastest(*.0))]
    NoInt8(Device),
    /// `LCEMBED_ISA` names instructions that this processor lacks.
    #[error("LCEMBED_ISA is `{wanted}`, but this processor can run only {available}; change or unset it")]
    InstructionSet { wanted: String, available: String },
    /// The device cannot compute in 16 bits.
    #[error("int16 needs the device cpu and an x86-64 processor with AVX2, which {0} here is not; use {p}", p = fastest(*.0))]
    NoInt16(Device),
    /// The device has no tensor cores that can be used.
    #[error("float16 needs an NVIDIA GPU and the device cuda, which {0} is not; use {p}", p = fastest(*.0))]
    NoFloat16(Device),
}

/// The precision to name in place of one that `device` lacks.
fn fastest(device: Device) -> Precision {
    match Some(Isa::best()).filter(|_| device == Device::Cpu) {
        Some(isa) if isa.int8().is_some() => Precision::Int8,
        Some(isa) if isa.int16().next().is_some() => Precision::Int16,
        _ => Precision::Float32,
    }
}

impl FromStr for Device {
    type Err = DeviceError;

    fn from_str(name: &str) -> Result<Self, DeviceError> {
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "cpu" => Self::Cpu,
            "flex" => Self::Flex,
            "ndarray" => Self::Ndarray,
            "wgpu" => Self::Wgpu,
            "cuda" => Self::Cuda(0),
            other => match other.split_once(':').map(|(backend, index)| (backend, index.parse())) {
                Some(("cuda", Ok(index))) => Self::Cuda(index),
                Some(("wgpu", Ok(index))) => Self::WgpuAt(index),
                _ => return Err(DeviceError::Unknown(name.to_owned())),
            },
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Cpu => f.pad("cpu"),
            Self::Flex => f.pad("flex"),
            Self::Ndarray => f.pad("ndarray"),
            Self::Wgpu => f.pad("wgpu"),
            Self::WgpuAt(index) => f.pad(&format!("wgpu:{index}")),
            Self::Cuda(index) => f.pad(&format!("cuda:{index}")),
        }
    }
}

impl Device {
    /// One device of each backend, compiled in or not.
    #[doc(hidden)]
    pub const BACKENDS: [Self; 5] = [Self::Cpu, Self::Flex, Self::Ndarray, Self::Wgpu, Self::Cuda(0)];

    /// The error for a device that is there, and cannot be used.
    #[doc(hidden)]
    pub fn refused(self, cause: impl Into<String>) -> DeviceError {
        DeviceError::Unavailable { device: self, cause: cause.into(), is_absent: false }
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn absent(self, cause: String) -> DeviceError {
        DeviceError::Unavailable { device: self, cause, is_absent: true }
    }

    pub(crate) fn check_compiled(self) -> Result<(), DeviceError> {
        match self {
            Self::Cpu if !cfg!(feature = "cpu") => Err(DeviceError::NotCompiled("cpu")),
            Self::Ndarray if !cfg!(feature = "ndarray") => Err(DeviceError::NotCompiled("ndarray")),
            Self::Wgpu | Self::WgpuAt(_) if !cfg!(feature = "wgpu") => Err(DeviceError::NotCompiled("wgpu")),
            Self::Cuda(_) if !cfg!(feature = "cuda") => Err(DeviceError::NotCompiled("cuda")),
            _ => Ok(()),
        }
    }
}

/// Which of its bodies a layer runs on a device.
#[derive(Clone, Copy)]
pub enum Bodies {
    /// Burn's own operators.
    Plain,
    /// Tuned kernels, on [slices](crate::slices).
    Tuned(Isa),
    Gpu(&'static dyn Kernels),
}

/// An opened device.
#[derive(Clone, Debug)]
pub struct Backend {
    device: Device,
    burn: burn::tensor::Device,
    isa: Option<Isa>,
    arithmetic: Arithmetic,
    gpu: Option<&'static Gpu>,
}

impl Backend {
    /// Every device that is compiled in, whether or not its hardware is present.
    pub fn compiled() -> Vec<Device> {
        Device::BACKENDS.into_iter().filter(|device| device.check_compiled().is_ok()).collect()
    }

    /// Opens `device` for a job of unknown size. One that is named never gives way to another.
    pub fn open(device: Device) -> Result<Self, DeviceError> {
        if device == Device::Auto { Self::open_for(device, None) } else { Self::named(device) }
    }

    /// The same, where [`Device::Auto`] takes a GPU if `job` is large enough. The choice is logged.
    pub fn open_for(device: Device, job: Option<Job>) -> Result<Self, DeviceError> {
        let (backend, reason) = match device {
            Device::Auto => Self::automatic(job)?,
            named => (Self::named(named)?, "it was named".to_owned()),
        };
        let detail = match (backend.gpu, backend.isa) {
            (Some(gpu), _) => format!(", {}", gpu.adapter()),
            (_, Some(isa)) => format!(" ({})", isa.name()),
            _ => String::new(),
        };
        log::debug!("device: {}{detail}, because {reason}", backend.device);
        Ok(backend)
    }

    fn automatic(job: Option<Job>) -> Result<(Self, String), DeviceError> {
        let (gpu, reason) = choose(job, &Self::compiled(), visible_cards().is_some(), adapters);
        let reason = match gpu.map(Self::named) {
            Some(Ok(backend)) => return Ok((backend, reason)),
            Some(Err(refusal)) => format!("{reason}, but {refusal}"),
            None => reason,
        };
        Ok((Self::processor()?, reason))
    }

    /// The fastest device on the processor.
    pub fn processor() -> Result<Self, DeviceError> {
        Self::named(if cfg!(feature = "cpu") { Device::Cpu } else { Device::Flex })
    }

    fn named(device: Device) -> Result<Self, DeviceError> {
        device.check_compiled()?;
        let plain =
            Self { device, burn: burn::tensor::Device::flex(), isa: None, arithmetic: Arithmetic::Float32, gpu: None };
        let gpu: Option<&'static Gpu> = match device {
            Device::Cpu => return Ok(Self { isa: Some(instruction_set()?), ..plain }),
            #[cfg(feature = "ndarray")]
            #[allow(deprecated)] // Burn prefers flex; ndarray is kept as a second opinion.
            Device::Ndarray => return Ok(Self { burn: burn::tensor::Device::ndarray(), ..plain }),
            #[cfg(feature = "wgpu")]
            Device::Wgpu | Device::WgpuAt(_) => Some(crate::gpu::wgpu::open(device)?),
            #[cfg(feature = "cuda")]
            Device::Cuda(index) => Some(crate::gpu::cuda::open(index)?),
            _ => None,
        };
        match gpu {
            Some(gpu) if gpu.is_inherited() => Err(device.refused(GpuError::Forked.to_string())),
            Some(gpu) => Ok(Self { burn: gpu.burn().clone(), gpu: Some(gpu), ..plain }),
            None => Ok(plain),
        }
    }

    /// The same device, computing in `precision` if it can.
    pub fn with_precision(self, precision: Precision) -> Result<Self, DeviceError> {
        let arithmetic = match precision {
            Precision::Float32 => Arithmetic::Float32,
            Precision::Float16 => match self.device {
                #[cfg(feature = "cuda")]
                Device::Cuda(index) => crate::gpu::cuda::check_tensor_cores(index).map(|()| Arithmetic::Float16)?,
                other => return Err(DeviceError::NoFloat16(other)),
            },
            Precision::Int16 => {
                let fastest = self.isa.and_then(|isa| isa.int16().next()).ok_or(DeviceError::NoInt16(self.device))?;
                log::debug!("int16 runs on {}", fastest.name());
                Arithmetic::Int16(fastest)
            }
            Precision::Int8 => {
                let emulates = std::env::var_os("LCEMBED_EMULATE_INT8").is_some_and(|flag| flag == "1");
                let found = self.isa.and_then(|isa| isa.int8().or_else(|| isa.emulated_int8().filter(|_| emulates)));
                let isa = found.ok_or(DeviceError::NoInt8(self.device))?;
                log::debug!("int8 runs on {}", isa.name());
                Arithmetic::Int8(isa)
            }
        };
        Ok(Self { arithmetic, ..self })
    }

    /// How large products are computed.
    pub fn arithmetic(&self) -> Arithmetic {
        self.arithmetic
    }

    /// The GPU, if this device is one.
    pub fn gpu(&self) -> Option<&'static Gpu> {
        self.gpu
    }

    /// The device in use; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.device
    }

    /// The device on which to make tensors.
    pub fn burn(&self) -> &burn::tensor::Device {
        &self.burn
    }

    /// The kernels that this device has.
    pub fn bodies(&self) -> Bodies {
        match (self.gpu, self.isa) {
            (Some(gpu), _) => Bodies::Gpu(gpu.kernels(self.arithmetic)),
            (None, Some(isa)) => Bodies::Tuned(isa),
            (None, None) => Bodies::Plain,
        }
    }

    /// The instruction set of the tuned kernels, if this device uses them. [`crate::slices`] then applies.
    pub fn isa(&self) -> Option<Isa> {
        self.isa
    }
}

fn instruction_set() -> Result<Isa, DeviceError> {
    let Some(wanted) = std::env::var_os("LCEMBED_ISA").filter(|name| !name.is_empty()) else { return Ok(Isa::best()) };
    Isa::available().find(|isa| wanted == isa.name()).ok_or_else(|| DeviceError::InstructionSet {
        wanted: wanted.to_string_lossy().into_owned(),
        available: Isa::available().map(Isa::name).collect::<Vec<_>>().join(", "),
    })
}
