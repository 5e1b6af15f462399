//! Finding and opening an adapter through Vulkan, Metal or DirectX 12.

use std::sync::{Arc, LazyLock};

use burn::tensor::DeviceKind;
use burn::tensor::wgpu::WgpuBackend;
use burn_cubecl::cubecl::future::block_on;
use wgpu::{AdapterInfo, Backends, DeviceType, Instance, InstanceDescriptor};

use super::cube::{self, Alarm, CubeDriver};
use super::{Gpu, GpuError, Queue, one_line};
use crate::{Adapter, AdapterKind, Device};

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

fn describe(info: &AdapterInfo) -> Adapter {
    let driver = one_line(&format!("{:?} {} {}", info.backend, info.driver, info.driver_info));
    Adapter { device: Device::Wgpu, name: info.name.clone(), kind: kind(info.device_type), driver }
}

/// The first is the one that [`open`] opens.
pub(crate) fn adapters() -> Result<Vec<Adapter>, String> {
    if FOUND.is_empty() {
        let needed = "one with Vulkan 1.1, Metal or DirectX 12 is needed";
        return Err(format!("no adapter was found, and {needed}; install the GPU's driver and the Vulkan loader"));
    }
    Ok(FOUND.iter().map(describe).collect())
}

pub(crate) fn open() -> Result<&'static Gpu, String> {
    static OPENED: LazyLock<Result<&Gpu, String>> = LazyLock::new(|| start(adapters()?.remove(0), &FOUND[0]));
    OPENED.clone()
}

fn start(adapter: Adapter, info: &AdapterInfo) -> Result<&'static Gpu, String> {
    cube::configure();
    let kind = match info.device_type {
        DeviceType::DiscreteGpu => DeviceKind::DiscreteGpu(0),
        DeviceType::IntegratedGpu => DeviceKind::IntegratedGpu(0),
        DeviceType::VirtualGpu => DeviceKind::VirtualGpu(0),
        DeviceType::Cpu => DeviceKind::Cpu,
        DeviceType::Other => DeviceKind::DefaultDevice,
    };
    let api = match info.backend {
        wgpu::Backend::Metal => WgpuBackend::Auto,
        wgpu::Backend::Dx12 => WgpuBackend::Dx12,
        _ => WgpuBackend::Vulkan,
    };
    let options = burn::tensor::Device::wgpu_options().device_kind(kind).graphics_api(api);
    let (device, setup) = quietly(|| options.init_with_setup())
        .map_err(|cause| format!("{adapter} does not start: {}; update its driver", one_line(&cause.to_string())))?;

    // CubeCL's own handler panics, and so would turn a full GPU into a crash.
    let alarm = Alarm::default();
    let raised = alarm.clone();
    setup.device.on_uncaptured_error(Arc::new(move |error| match error {
        wgpu::Error::OutOfMemory { .. } => raised.raise(GpuError::OutOfMemory),
        other => raised.raise(GpuError::Failed(one_line(&other.to_string()))),
    }));
    let queue = Queue::new(Box::new(CubeDriver::new(&device, alarm)));
    Gpu::start(adapter, device, queue)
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
