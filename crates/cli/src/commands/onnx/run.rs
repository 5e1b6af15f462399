use std::io::Write;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Instant;

use lcembed_backend::profile;
use lcembed_onnx::{Array, OnnxRuntime, npy};
use lcembed_pipeline::front_end::{OutputKind, check_replaceable};

use super::{ModelArguments, named};
use crate::files;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    /// An input of the model; once for each
    #[arg(long = "input", value_name = "NAME=FILE.npy", value_parser = named::<PathBuf>)]
    inputs: Vec<(String, PathBuf)>,
    /// The folder for the outputs, each as NAME.npy
    #[arg(short = 'o', value_name = "DIR")]
    folder: PathBuf,
    /// Compute only this output; may be repeated
    #[arg(long = "output", value_name = "NAME")]
    outputs: Vec<String>,
    /// The most threads to use [default: all that the process may use]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// After a warm-up, time this many runs
    #[arg(long, value_name = "N")]
    repeat: Option<NonZero<usize>>,
    /// Write each node's times as a Chrome trace, and print the costliest operators
    #[arg(long, value_name = "FILE.json")]
    profile: Option<PathBuf>,
    /// Replace files even if this command did not write them
    #[arg(long)]
    force: bool,
}

pub fn run(arguments: &Arguments) -> crate::Outcome {
    let mut options = arguments.model.options().profiled(arguments.profile.is_some());
    if let Some(threads) = arguments.threads {
        options = options.threads(threads.get());
    }
    let model = OnnxRuntime::load(&arguments.model.file, &options)?;
    let arrays = arguments.inputs.iter().map(|(_, path)| npy::read(path)).collect::<Result<Vec<_>, _>>()?;
    let inputs: Vec<(&str, &Array)> = arguments.inputs.iter().map(|(name, _)| name.as_str()).zip(&arrays).collect();
    let mut names: Vec<&str> = arguments.outputs.iter().map(String::as_str).collect();
    if names.is_empty() {
        names.extend(model.outputs().iter().map(|output| output.name()));
    }
    let (names, file_names) = file_names(&names)?;

    files::create_folder(&arguments.folder)?;
    let sources: Vec<&Path> =
        arguments.inputs.iter().map(|(_, path)| &**path).chain([&*arguments.model.file]).collect();
    let paths: Vec<PathBuf> = file_names.iter().map(|name| arguments.folder.join(name)).collect();
    // Each path is tried now and opened again later, so that an interrupted run leaves nothing behind.
    let arrays = paths.iter().map(|path| (path, OutputKind::Array));
    for (path, kind) in arrays.chain(arguments.profile.iter().map(|path| (path, OutputKind::Trace))) {
        files::check(path, &sources)?;
        if !arguments.force {
            check_replaceable(path, kind)?;
        }
    }

    let timed_run = || {
        let start = Instant::now();
        model.run_only(&inputs, &names).map(|outputs| (outputs, start.elapsed().as_secs_f64()))
    };
    let (mut outputs, warm_up) = timed_run()?;
    let repeats = arguments.repeat.map_or(usize::from(arguments.profile.is_some()), NonZero::get);
    let (tracing, mut seconds) = (arguments.profile.as_ref().inspect(|_| profile::start()), Vec::new());
    for _ in 0..repeats {
        drop(outputs);
        let elapsed;
        (outputs, elapsed) = timed_run()?;
        seconds.push(elapsed);
    }
    let trace = tracing.map(|path| (path, profile::finish()));

    for (path, array) in paths.into_iter().zip(&outputs) {
        files::write(&path, |file| npy::write(file, array))?;
    }
    if let Some((path, trace)) = &trace {
        files::write(path, |file| trace.write_chrome(file))?;
    }
    log::info!("wrote {} to {}", file_names.join(", "), arguments.folder.display());
    let mut out = std::io::stdout().lock();
    if repeats > 0 {
        seconds.sort_by(f64::total_cmp);
        let (median, best) = ((seconds[(repeats - 1) / 2] + seconds[repeats / 2]) / 2.0, seconds[0]);
        writeln!(out, "{repeats} runs: median {median:.6e} s, best {best:.6e} s; warm-up {warm_up:.6e} s")?;
    }
    if let Some((_, trace)) = trace {
        writeln!(out, "{}", trace.summary("operator"))?;
    }
    Ok(())
}

/// The distinct outputs, and the file of each. Names come from the model, so none may lead out of the folder.
fn file_names<'a>(outputs: &[&'a str]) -> Result<(Vec<&'a str>, Vec<String>), String> {
    let (mut names, mut files) = (Vec::<&str>::new(), Vec::new());
    for &name in outputs {
        let file = name.replace(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter), "_") + ".npy";
        match files.iter().position(|earlier| *earlier == file).map(|index| names[index]) {
            Some(earlier) if earlier == name => continue,
            Some(earlier) => {
                return Err(format!("outputs '{earlier}' and '{name}' would both be {file}; choose one with --output"));
            }
            None => names.push(name),
        }
        files.push(file);
    }
    Ok((names, files))
}
