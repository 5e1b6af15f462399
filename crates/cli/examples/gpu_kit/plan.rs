//! Which steps run, at what size, and in what order.

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use lcembed::testing::generated_families;
use lcembed::{Device, Precision};

use crate::report::{Report, Status, Task};
use crate::{BOLT, BOLT_BASE, Outcome};

/// A process compiles its kernels on one thread, so checks run side by side. Timings have the machine to themselves.
const MOST_CHECKS_AT_ONCE: usize = 6;
/// Of the time allowed, the checks may take this share, and any one step that.
const SHARE_OF_CHECKS: f64 = 0.45;
const SHARE_OF_A_STEP: f64 = 0.25;

#[derive(clap::Args)]
pub struct Options {
    /// Where the report goes
    #[arg(short, long, default_value = "gpu-report.json")]
    output: PathBuf,
    /// The GPUs to check, all of which must be there [default: cuda and wgpu, as far as they are there]
    #[arg(long, value_delimiter = ',')]
    devices: Vec<Device>,
    /// Run only the steps whose names hold one of these
    #[arg(long, value_delimiter = ',', value_name = "WORDS")]
    only: Vec<String>,
    /// Use short goldens and few curves, as is always done on a software adapter
    #[arg(long)]
    small: bool,
    /// The time allowed. A step that runs past it is stopped, and fails
    #[arg(long, default_value = "570")]
    seconds: NonZero<u32>,
    /// A Python that has PyTorch
    #[arg(long, default_value = "python3")]
    python: PathBuf,
    /// Where PyTorch runs
    #[arg(long, default_value = "cuda")]
    torch_device: String,
}

/// The numbers of curves.
struct Sizes {
    large_batch: usize,
    bolt: usize,
    /// For Astromer 1 and Bolt-base.
    costly: usize,
}

impl Sizes {
    fn new(small: bool) -> Self {
        if small {
            Self { large_batch: 60, bolt: 100, costly: 20 }
        } else {
            Self { large_batch: 20_000, bolt: 400_000, costly: 20_000 }
        }
    }
}

fn checks(device: Device, small: bool) -> Vec<Task> {
    let seeded = generated_families().into_iter().map(|model| format!("{model}.seeded"));
    let others = [&format!("{BOLT}.real"), "atcat.file", "astromer1.mask-constant.file"].map(str::to_owned);
    let goldens = seeded.chain(others).map(|name| Task::new("goldens", &[&device, &name], &[&small]));
    let batch = |model: &str, precision: &Precision| {
        Task::new("large-batch", &[&device, &model, precision], &[&Sizes::new(small).large_batch])
    };
    let mut tasks = Vec::from_iter(precisions(device).iter().map(|precision| batch(BOLT, precision)));
    tasks.push(batch("astromer1", &Precision::Float32));
    tasks.extend(["large", "small"].map(|tile| Task::new("kernels", &[&device, &tile], &[])));
    if let Device::Cuda(_) = device {
        tasks.extend(["memcheck", "racecheck"].map(|tool| Task::new("kernels", &[&device, &"large", &tool], &[])));
    }
    tasks.into_iter().chain(goldens).collect()
}

fn precisions(device: Device) -> &'static [Precision] {
    if let Device::Cuda(_) = device { &[Precision::Float32, Precision::Float16] } else { &[Precision::Float32] }
}

/// Compiling takes long, so it comes last.
fn torch_timings(options: &Options) -> impl Iterator<Item = Task> {
    let Sizes { bolt, costly, .. } = Sizes::new(options.small);
    let task = move |mode: &str, (model, curves): (&str, usize)| {
        Task::new("torch", &[&model, &mode], &[&options.python.display(), &options.torch_device, &curves])
    };
    let modes = ["float32", "float16", "tf32", "float16-compiled", "float32-compiled"];
    modes.into_iter().flat_map(move |mode| [(BOLT, bolt / 2), (BOLT_BASE, costly)].map(|work| task(mode, work)))
}

fn timings(device: Device, small: bool) -> Vec<Task> {
    let sizes = Sizes::new(small);
    // The processor may be a hundred times slower.
    let fewer = if device == Device::Cpu && !small { 10 } else { 1 };
    let in_memory = |model: &str, precision: &Precision, curves: usize| {
        Task::new("in-memory", &[&device, &model, precision], &[&(curves / fewer)])
    };
    let bolts = |precision| [in_memory(BOLT, precision, sizes.bolt), in_memory(BOLT_BASE, precision, sizes.costly)];
    let others = [
        in_memory("astromer1", &Precision::Float32, sizes.costly),
        Task::new("whole-command", &[&device], &[&(sizes.bolt / fewer)]),
    ];
    precisions(device).iter().flat_map(bolts).chain(others).collect()
}

pub fn run(options: &Options) -> Outcome<ExitCode> {
    let (start, allowed) = (Instant::now(), Duration::from_secs(options.seconds.get().into()));
    let report = Report::new(&options.output)?;
    let perform = |task: &Task, share: f64| {
        report.perform(task, (start + allowed.mul_f64(share)).min(Instant::now() + allowed.mul_f64(SHARE_OF_A_STEP)))
    };
    let is_wanted = |task: &Task| options.only.is_empty() || options.only.iter().any(|word| task.name.contains(word));

    let (mut to_check, mut to_time) = (Vec::new(), Vec::new());
    let are_named = !options.devices.is_empty();
    for &device in if are_named { &options.devices[..] } else { &[Device::Cuda(0), Device::Wgpu] } {
        let step = perform(&Task::new("adapter", &[&device], &[&are_named]), SHARE_OF_CHECKS);
        if step.status == Status::Passed {
            let small = options.small || step.findings["software"] == true;
            to_check.extend(checks(device, small));
            to_time.extend(timings(device, small));
        }
    }
    if to_check.is_empty() {
        return Err(format!("no GPU could be opened; {} says why", options.output.display()).into());
    }
    to_time.extend(timings(Device::Cpu, options.small));
    to_time.extend(torch_timings(options));
    to_check.retain(is_wanted);
    to_time.retain(is_wanted);
    if to_check.is_empty() && to_time.is_empty() {
        return Err("--only names no step; use words such as goldens, large-batch, in-memory or a model's name".into());
    }

    let waiting = Mutex::new(to_check.iter());
    let next = || waiting.lock().expect("nothing panics under the lock").next();
    std::thread::scope(|scope| {
        for _ in 0..(lcembed::default_threads() / 2).clamp(1, MOST_CHECKS_AT_ONCE) {
            scope.spawn(|| {
                while let Some(task) = next() {
                    perform(task, SHARE_OF_CHECKS);
                }
            });
        }
    });
    for task in &to_time {
        perform(task, 1.0);
    }
    Ok(if report.finish()? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
