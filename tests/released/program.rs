//! A program written against ea4e891's documented Rust API. It must compile, and give the same answers, unchanged.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lcembed::{
    Brightness, Curve, Curves, Device, DeviceError, DropReason, Dropped, Embedder, EmbedderBuilder, Embedding, Error,
    Model, Outcome, Parallelism, Pooling, Precision, Reduction, ShapeError, Status, UnknownReduction, default_threads,
};
use lcembed_onnx::{Array, DType, Missing, OnnxRuntime, Options, Tape, TensorInfo};

fn shared<T: Send + Sync + 'static>(value: T) -> T {
    value
}

fn builder(weights: &Path) -> Result<EmbedderBuilder, Error> {
    Ok(Embedder::builder("chronos-bolt-tiny".parse()?)
        .weights(weights)
        .pooling(Pooling::Mean)
        .reductions([Reduction::Beginning, Reduction::End])
        .device(Device::Cpu)
        .precision(Precision::Float32)
        .threads(default_threads())
        .parallelism(Parallelism::Curves)
        .sentinel(90.0)
        .max_weights_bytes(1 << 30)
        .expected_curves(2))
}

/// Embeds a sound curve and one of placeholders. Returns the first one's embedding.
pub fn embed(weights: &Path) -> Result<Vec<f32>, Error> {
    let embedder: Embedder = shared(builder(weights)?.clone().build()?);
    assert_eq!((embedder.model(), embedder.pooling()), (Model::default(), Pooling::Mean));
    assert_eq!((embedder.device(), embedder.precision()), (Device::Cpu, Precision::Float32));
    assert_eq!((embedder.reductions().len(), embedder.weights_sha256().len()), (2, 64));

    let (mjd, mag) = (vec![59001.1, 59002.3, 59004.0, 59000.2, 59003.7], vec![17.2, 17.6, 17.4, 99.0, 99.99]);
    let curves = Curves::from_flat(&[0, 3, 5], mjd, mag)?.with_errors(vec![0.1; 5])?;
    let curves = curves.with_brightness(Brightness::Magnitude);
    let outcomes: Vec<Outcome> = embedder.embed_batch(&curves)?;
    assert_eq!(outcomes.iter().map(Outcome::status).collect::<Vec<_>>(), [Status::Ok, Status::Empty]);
    let dropped: Dropped = outcomes[1].dropped();
    assert_eq!((dropped.total(), dropped.iter().next()), (2, Some((DropReason::Sentinel, 2))));
    assert_eq!((outcomes[0].used(), outcomes[0].was_cut(), outcomes[0].has_thin_window()), (3, false, false));

    let first: Curve<'_> = curves.get(0).expect("there are two");
    let embedding: &Embedding = outcomes[0].embedding().expect("it is ok");
    assert_eq!(embedding.shape(), [2, 1, 256]);
    assert_eq!(embedder.embed(first)?.embedding().map(Embedding::values), Some(embedding.values()));
    let cancelled = embedder.clone().cancelled_by(Arc::new(AtomicBool::new(true)));
    assert!(matches!(cancelled.embed_batch(curves.iter()), Err(Error::Cancelled)));
    Ok(embedding.values().to_vec())
}

#[test]
fn curves_are_built_and_read_back() -> Result<(), ShapeError> {
    let flux = Brightness::Flux { zero_point: Some(27.5) };
    let curve = Curve::new(&[1.0, 2.0], &[3.0, 4.0])?.with_errors(&[0.1, 0.2])?.with_bands(&[0, 5])?;
    let curve = curve.with_brightness(flux).with_seed(7);
    assert_eq!((curve.time(), curve.value(), curve.error()), (&[1.0, 2.0][..], &[3.0, 4.0][..], Some(&[0.1, 0.2][..])));
    assert_eq!((curve.band(), curve.brightness(), curve.seed()), (Some(&[0, 5][..]), flux, 7));
    let mut curves = Curves::new();
    curves.push(curve)?;
    assert_eq!((curves.len(), curves.is_empty(), curve.len(), curve.is_empty()), (1, false, 2, false));
    assert!(matches!(curves.push(Curve::new(&[], &[])?), Err(ShapeError::MixedBatch { .. })));
    assert!(matches!(curves.with_bands(vec![]), Err(ShapeError::UnequalLengths { .. })));
    assert!(matches!(Curves::from_flat(&[0, 9], vec![], vec![]), Err(ShapeError::BadOffsets { .. })));
    Ok(())
}

#[test]
fn models_describe_themselves() -> Result<(), Error> {
    let names: HashSet<&str> = Model::all().map(Model::name).collect();
    let released = "chronos-bolt-tiny chronos-bolt-mini chronos-bolt-small chronos-bolt-base chronos2 moment1-small \
                    moment1-base moment1-large astromer1 astromer1-ztf astromer2 atat atcat astra-clr";
    assert!(released.split(' ').all(|name| names.contains(name)));
    let model: Model = "astra-clr".parse()?;
    assert_eq!((model.dimension(), model.parameters(), model.min_points()), (512, Some(12_627_520), 2));
    assert_eq!((model.window(), model.bands()), (&[300, 350, 50][..], &["g", "r", "i"][..]));
    assert_eq!((model.licence(), model.terms(), model.paper().is_empty()), ("MIT", None, false));
    assert_eq!(
        (model.needs_errors(), model.uses_time(), model.brightness()),
        (true, true, Some(Brightness::Magnitude))
    );
    assert_eq!((model.poolings(), model.default_reduction()), (&[Pooling::Mean][..], Reduction::Beginning));
    let _: fn(Model) -> Result<PathBuf, Error> = Model::fetch;
    Ok(())
}

#[test]
fn options_keep_their_names() {
    fn names<T: ToString>(values: &[T]) -> String {
        values.iter().map(T::to_string).collect::<Vec<_>>().join(" ")
    }
    use {Device::*, DropReason::*, Pooling::*, Reduction::*};
    assert_eq!(names(&[Mean, Max, Token, Last, Sequence]), "mean max token last sequence");
    let reductions = [Beginning, End, Middle, RandomSubsample, NonOverlappingWindows];
    assert_eq!(names(&reductions), "beginning end middle random-subsample non-overlapping-windows");
    assert_eq!(names(&[Auto, Cpu, Flex, Ndarray, Wgpu, Cuda(1)]), "auto cpu flex ndarray wgpu cuda:1");
    assert_eq!(names(&[Precision::Float32, Precision::Int8]), "float32 int8");
    let statuses = [Status::Ok, Status::Empty, Status::TooFewPoints, Status::Constant, Status::NonFiniteOutput];
    assert_eq!(names(&statuses), statuses.map(Status::name).join(" "));
    let reasons = [Missing, Sentinel, NonPositiveFlux, BadError];
    assert_eq!(names(&reasons), reasons.map(DropReason::name).join(" "));
    assert_eq!((Max.name().parse().ok(), End.name().parse().ok()), (Some(Max), Some(End)));
    assert_eq!(
        ("auto".parse().ok(), "operations".parse().ok()),
        (Some(Parallelism::Auto), Some(Parallelism::Operations))
    );
    let _: UnknownReduction = "none".parse::<Reduction>().unwrap_err();
    assert!(matches!("abacus".parse::<Device>(), Err(DeviceError::Unknown(_))));
    assert!(matches!("int1".parse::<Precision>(), Err(DeviceError::UnknownPrecision(_))));
}

/// What a caller can take from each error.
fn describe(error: &Error) -> String {
    match error {
        Error::UnknownModel(text) | Error::InvalidOption(text) | Error::Runtime(text) => String::clone(text),
        Error::Shape(shape) => ShapeError::to_string(shape),
        Error::UnsuitableCurve { index, problem, .. } => format!("{index} {problem}"),
        Error::Device(DeviceError::NotCompiled(feature)) => (*feature).to_owned(),
        Error::Device(DeviceError::Unavailable { device, cause, .. }) => format!("{device} {cause}"),
        Error::Device(DeviceError::NoInt8(device)) => device.to_string(),
        Error::Device(DeviceError::InstructionSet { wanted, available }) => format!("{wanted} {available}"),
        Error::NotCached { model, file, cache, .. } => format!("{model} {file} {}", cache.display()),
        Error::Download { model, file, cache, cause, .. } => format!("{model} {file} {} {cause}", cache.display()),
        Error::Checksum { model, file, expected, found, .. } => format!("{model} {file} {expected} {found}"),
        Error::CorruptWeights { path, cause, .. } => format!("{} {cause}", path.display()),
        Error::WrongWeights { path, model, cause, .. } => format!("{} {model} {cause}", path.display()),
        Error::WeightsTooLarge { path, bytes, limit, .. } => format!("{} {bytes} {limit}", path.display()),
        Error::Io { action, path, cause, .. } => format!("{action} {} {:?}", path.display(), cause.kind()),
        other => other.to_string(),
    }
}

#[test]
fn errors_can_be_matched() {
    assert_eq!(describe(&shared("bert".parse::<Model>().unwrap_err())), "bert");
    assert!(describe(&embed(Path::new("absent")).unwrap_err()).ends_with("absent NotFound"));
    let described = match OnnxRuntime::load("absent", &Options::default()).unwrap_err() {
        lcembed_onnx::Error::Io { file, source, .. } => format!("{} {:?}", file.display(), source.kind()),
        lcembed_onnx::Error::Unsupported { missing, .. } => {
            missing.iter().map(|one: &Missing| format!("{} {:?}", one.feature(), one.places())).collect()
        }
        lcembed_onnx::Error::Invalid { reason, .. } | lcembed_onnx::Error::Device { reason, .. } => reason,
        other => other.to_string(),
    };
    assert_eq!(described, "absent NotFound");
}

/// Runs an export of Astromer 1, and differentiates it.
pub fn run_onnx(file: &Path) -> Result<(), lcembed_onnx::Error> {
    let options = Options::default().device(lcembed_onnx::Device::Cpu).threads(1).max_iterations(10);
    let model = shared(OnnxRuntime::load(file, &options.max_weights_bytes(1 << 30).max_working_bytes(1 << 30))?);
    let first: &TensorInfo = &model.inputs()[0];
    assert_eq!((first.name(), first.dtype()), ("input", Some(DType::F32)));
    assert_eq!((first.shape(), model.device()), (Some(&[None, Some(200), Some(1)][..]), Device::Cpu));

    let ones = Array::from_f32([1, 200, 1], vec![1.0; 200]);
    let inputs: Vec<(&str, &Array)> = model.inputs().iter().map(|input| (input.name(), &ones)).collect();
    model.prepare(Some(&inputs), None)?;
    assert_eq!(model.run(&inputs)?.len(), model.outputs().len());
    let mean: Array = model.run_only(&inputs, &["mean"])?.remove(0);
    assert_eq!((mean.shape(), mean.dtype(), mean.as_f32().map(<[f32]>::len)), (&[1, 256][..], DType::F32, Some(256)));

    let tape: Tape<'_> = model.requires_grad(&inputs)?;
    assert_eq!(tape.outputs().len(), model.outputs().len());
    let gradients: BTreeMap<String, Array> = tape.backward(&[("mean", &mean)])?;
    assert_eq!(gradients["input"].shape(), ones.shape());

    assert_eq!(Array::from_f64([1], vec![2.0]).as_f64(), Some(&[2.0][..]));
    assert_eq!(Array::from_i64([1], vec![2]).as_i64(), Some(&[2][..]));
    assert_eq!((Array::from_bool([1], vec![true]).as_bool(), mean.as_strings()), (Some(&[true][..]), None));
    Ok(())
}
