//! Finding and opening an adapter through Vulkan, Metal or DirectX 12.

use std::sync::{Arc, LazyLock, OnceLock};

use burn::tensor::DeviceKind;
use burn::tensor::wgpu::WgpuBackend;
use burn_cubecl::cubecl::future::block_on;
use wgpu::{AdapterInfo, Backends, DeviceType, Instance, InstanceDescriptor};

use super::cube::{self, Alarm, CubeDriver};
use super::{Gpu, GpuError, one_line};
use crate::adapters::{default_adapter, visible_cards};
use crate::{Adapter, AdapterKind, Device, DeviceError};

/// The launches in a command buffer of an integrated adapter. macOS kills a buffer that holds up the display.
const INTEGRATED_LAUNCHES: usize = 4;

/// The best comes first.
static FOUND: LazyLock<Vec<AdapterInfo>> = LazyLock::new(|| {
    let backends = Backends::VULKAN | Backends::METAL | Backends::DX12;
    let mut found: Vec<AdapterInfo> = quietly(|| {
        let instance =
            Instance::new(InstanceDescriptor { backends, ..InstanceDescriptor::new_without_display_handle() });
        block_on(instance.enumerate_adapters(backends)).iter().map(wgpu::Adapter::get_info).collect()
    });
    found.sort_by_key(|info| kind(info.device_type));
    found
});

fn kind(device_type: DeviceType) -> AdapterKind {
    match device_type {
        DeviceType::DiscreteGpu => AdapterKind::Discrete,
        DeviceType::IntegratedGpu => AdapterKind::Integrated,
        DeviceType::VirtualGpu | DeviceType::Other => AdapterKind::Other,
        DeviceType::Cpu => AdapterKind::Software,
    }
}

fn describe((index, info): (usize, &AdapterInfo)) -> Adapter {
    let driver = one_line(&format!("{:?} {} {}", info.backend, info.driver, info.driver_info));
    Adapter {
        device: Device::WgpuAt(index),
        name: info.name.clone(),
        kind: kind(info.device_type),
        driver,
        vendor: info.vendor,
    }
}

/// There is at least one. Errors name `device`.
pub(crate) fn adapters(device: Device) -> Result<Vec<Adapter>, DeviceError> {
    if FOUND.is_empty() {
        let needed = "one with Vulkan 1.1, Metal or DirectX 12 is needed";
        let fix = "install the GPU's driver and the Vulkan loader";
        return Err(device.absent(format!("no adapter was found, and {needed}; {fix}")));
    }
    Ok(FOUND.iter().enumerate().map(describe).collect())
}

pub(crate) fn open(device: Device) -> Result<&'static Gpu, DeviceError> {
    type Opened = OnceLock<Result<&'static Gpu, String>>;
    static OPENED: LazyLock<Vec<Opened>> = LazyLock::new(|| vec![OnceLock::new(); FOUND.len()]);
    let found = adapters(device)?;
    let index = match device {
        Device::WgpuAt(index) if index < found.len() => index,
        Device::WgpuAt(_) => {
            return Err(device.absent(format!("the last adapter is wgpu:{}; name one of those", found.len() - 1)));
        }
        _ => default_adapter(&found, visible_cards().as_deref()).map_err(|cause| device.refused(cause))?,
    };
    OPENED[index].get_or_init(|| start(found[index].clone(), index)).clone().map_err(|cause| device.refused(cause))
}

fn start(adapter: Adapter, index: usize) -> Result<&'static Gpu, String> {
    cube::configure();
    let info = &FOUND[index];
    // CubeCL counts the adapters of each type and API apart.
    let is_alike = |other: &&AdapterInfo| (other.device_type, other.backend) == (info.device_type, info.backend);
    let place = FOUND[..index].iter().filter(is_alike).count();
    let kind = match info.device_type {
        DeviceType::DiscreteGpu => DeviceKind::DiscreteGpu(place),
        DeviceType::IntegratedGpu => DeviceKind::IntegratedGpu(place),
        DeviceType::VirtualGpu => DeviceKind::VirtualGpu(place),
        DeviceType::Cpu => DeviceKind::Cpu,
        DeviceType::Other => DeviceKind::DefaultDevice,
    };
    let api = match info.backend {
        wgpu::Backend::Metal => WgpuBackend::Auto,
        wgpu::Backend::Dx12 => WgpuBackend::Dx12,
        _ => WgpuBackend::Vulkan,
    };
    let mut options = burn::tensor::Device::wgpu_options().device_kind(kind).graphics_api(api);
    if adapter.is_integrated() {
        options = options.tasks_max(INTEGRATED_LAUNCHES);
    }
    let (device, setup) = quietly(|| options.init_with_setup())
        .map_err(|cause| format!("{adapter} does not start: {}; update its driver", one_line(&cause.to_string())))?;

    // CubeCL's own handler panics, and so would turn a full GPU into a crash.
    let alarm = Alarm::default();
    let raised = alarm.clone();
    setup.device.on_uncaptured_error(Arc::new(move |error| match error {
        wgpu::Error::OutOfMemory { .. } => raised.raise(GpuError::OutOfMemory),
        other => raised.raise(GpuError::Failed(one_line(&other.to_string()))),
    }));
    let driver = CubeDriver::new(&device, &adapter, alarm);
    Gpu::start(adapter, device, Box::new(driver))
}

/// Drivers write to standard error as they load, such as Mesa where there is no desktop.
#[cfg(unix)]
fn quietly<T>(work: impl FnOnce() -> T) -> T {
    use std::os::fd::{AsFd, OwnedFd};

    struct Restore(OwnedFd);

    impl Drop for Restore {
        fn drop(&mut self) {
            let _ = rustix::stdio::dup2_stderr(&self.0);
        }
    }

    let mute = || {
        let saved = std::io::stderr().as_fd().try_clone_to_owned().ok()?;
        rustix::stdio::dup2_stderr(std::fs::File::options().write(true).open("/dev/null").ok()?).ok()?;
        Some(Restore(saved))
    };
    let _restore = if super::MUTES_DRIVERS.load(std::sync::atomic::Ordering::Relaxed) { mute() } else { None };
    work()
}

#[cfg(not(unix))]
fn quietly<T>(work: impl FnOnce() -> T) -> T {
    work()
}
