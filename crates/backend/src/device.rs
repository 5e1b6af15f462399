//! Naming a device, and opening it.

use std::fmt;
use std::str::FromStr;

use lcembed_kernels::Isa;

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
    /// A GPU through Vulkan, Metal or DirectX 12.
    Wgpu,
    /// The NVIDIA GPU with this index.
    Cuda(usize),
}

/// A device that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The name is no device.
    #[error("unknown device `{0}`; use auto, cpu, flex, ndarray, wgpu, cuda or cuda:N")]
    Unknown(String),
    /// The backend was left out of this build.
    #[error("this build has no `{0}` backend; `lcembed devices` lists those it has")]
    NotCompiled(&'static str),
    /// `LCEMBED_ISA` names instructions that this processor lacks.
    #[error("LCEMBED_ISA is `{wanted}`, but this processor can run only {available}; change or unset it")]
    InstructionSet { wanted: String, available: String },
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
            other => {
                let index = other.strip_prefix("cuda:").and_then(|index| index.parse().ok());
                Self::Cuda(index.ok_or_else(|| DeviceError::Unknown(name.to_owned()))?)
            }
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
            Self::Cuda(index) => f.pad(&format!("cuda:{index}")),
        }
    }
}

/// An opened device.
#[derive(Clone, Debug)]
pub struct Backend {
    device: Device,
    burn: burn::tensor::Device,
    isa: Option<Isa>,
}

impl Backend {
    /// Every device that is compiled in, whether or not its hardware is present.
    pub fn compiled() -> Vec<Device> {
        cfg!(feature = "cpu").then_some(Device::Cpu).into_iter().chain([Device::Flex]).collect()
    }

    /// Opens `device`. One that is named never gives way to another.
    pub fn open(device: Device) -> Result<Self, DeviceError> {
        let on_flex = |device, isa| Self { device, burn: burn::tensor::Device::flex(), isa };
        match device {
            Device::Auto | Device::Cpu if cfg!(feature = "cpu") => Ok(on_flex(Device::Cpu, Some(instruction_set()?))),
            Device::Auto | Device::Flex => Ok(on_flex(Device::Flex, None)),
            Device::Cpu => Err(DeviceError::NotCompiled("cpu")),
            Device::Ndarray => Err(DeviceError::NotCompiled("ndarray")),
            Device::Wgpu => Err(DeviceError::NotCompiled("wgpu")),
            Device::Cuda(_) => Err(DeviceError::NotCompiled("cuda")),
        }
    }

    /// The device in use; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.device
    }

    /// The device on which to make tensors.
    pub fn burn(&self) -> &burn::tensor::Device {
        &self.burn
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
