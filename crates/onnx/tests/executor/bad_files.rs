use std::path::Path;

use lcembed_onnx::loader::proto::*;
use lcembed_onnx::{Array, Error, OnnxRuntime, Options};
use prost::Message;

use crate::models::*;

fn load(sketch: &Sketch) -> Result<OnnxRuntime, Error> {
    sketch.load_with(&Options::default())
}

#[test]
fn everything_unsupported_is_listed_at_once() {
    let branch = |line| Sketch::default().nodes(line).outputs("inner");
    let sketch = (dense_layer().input("wave", 14, "2").tensor("tiny", 17, &[1], vec![0]))
        .nodes("a = RoiAlign y; c = RoiAlign a; d = com.example.Magic c")
        .node("e = Relu d", [int("colour", 1)])
        .node("f = Pad e e", [text("mode", "spiral")])
        .node(
            "g = If f",
            [subgraph("then_branch", branch("inner = Det x")), subgraph("else_branch", branch("inner = Abs x"))],
        );
    let error = load(&sketch).unwrap_err();
    let Error::Unsupported { missing, .. } = &error else { panic!("{error}") };
    let expected = [
        "data type complex, at input 'wave'",
        "data type float8, at initializer 'tiny'",
        "operator RoiAlign, at RoiAlign node 'a', RoiAlign node 'c'",
        "operator com.example.Magic, at Magic node 'd'",
        "attribute colour of Relu, at Relu node 'e'",
        "Pad with mode 'spiral', at Pad node 'f'",
        "operator Det, at Det node 'inner'",
    ];
    assert_eq!(missing.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
    assert!(expected.iter().all(|line| error.to_string().contains(line)));
}

#[test]
fn an_opset_from_the_future_is_refused() {
    let mut model = dense_layer().model();
    model.opset_import[0].version = 99;
    let error = load_bytes(&model.encode_to_vec(), &Options::default()).unwrap_err();
    assert!(matches!(error, Error::Unsupported { .. }) && error.to_string().contains("opset 99"), "{error}");
}

#[test]
fn what_is_no_model_is_named() {
    let load = |bytes: &[u8]| load_bytes(bytes, &Options::default());
    assert_invalid(load(b""), "empty");
    assert_invalid(load(b"<!DOCTYPE html>"), "HTML");
    assert_invalid(load(b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
    let mut model = dense_layer().model();
    model.opset_import.truncate(1);
    let whole = model.encode_to_vec();
    for length in 1..whole.len() {
        reason(load(&whole[..length]));
    }
    assert_invalid(load(&whole[..whole.len() / 2]), "cut short");
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().to_owned(), folder.path().join("absent.onnx")] {
        let error = OnnxRuntime::load(&path, &Options::default()).unwrap_err();
        assert!(matches!(error, Error::Io { .. }) && error.to_string().contains(path.to_str().unwrap()));
    }
}

#[test]
fn broken_graphs_are_refused_at_load() {
    assert_invalid(load(&dense_layer().nodes("a = Abs c; c = Abs a")), "Abs node 'a' reads 'c'");
    assert_invalid(load(&dense_layer().nodes("y = Abs x")), "defines 'y' a second time");
    assert_invalid(load(&dense_layer().outputs("z")), "nothing defines the output 'z'");
    assert_invalid(load(&dense_layer().nodes("a = Add x")), "Add node 'a': it needs at least 2 inputs");
    assert_invalid(load(&dense_layer().nodes("a = Concat x x")), "attribute axis is required");
    assert_invalid(load(&dense_layer().node("a = Softmax x", [text("axis", "1")])), "axis must be an integer");
}

#[test]
fn huge_dimensions_are_checked_against_the_bytes_present() {
    let with = |shape: &[usize]| load(&dense_layer().tensor("big", FLOAT, shape, vec![0; 4]));
    assert_invalid(
        with(&[1 << 20, 1 << 20]),
        "initializer 'big': shape [1048576, 1048576] of float32 needs 4398046511104",
    );
    assert_invalid(with(&[1 << 32, 1 << 32]), "more elements than can be counted");
    assert_invalid(with(&[0, 1 << 40, 1 << 40]), "more elements than can be counted");
    assert_invalid(with(&[usize::MAX]), "negative dimension");
    assert_invalid(dense_layer().load_with(&Options::default().max_weights_bytes(50)), "above the limit of 50");
}

#[test]
fn a_huge_result_is_refused_before_it_is_allocated() {
    let sketch = Sketch::default().integers("size", &[1 << 19, 1 << 19]).nodes("y = ConstantOfShape size").outputs("y");
    assert_invalid(sketch.load().run(&[]), "ConstantOfShape node 'y': a result of shape [524288, 524288]");
}

/// A model in `folder` whose one output is four floats at offset 4 of `location`.
fn with_external_data(folder: &Path, location: &str) -> std::path::PathBuf {
    let mut sketch = Sketch::default().tensor("w", FLOAT, &[4], Vec::new()).outputs("w");
    let entries = [("location", location), ("offset", "4")];
    let tensor = &mut sketch.0.initializer[0];
    tensor.external_data =
        entries.map(|(key, value)| StringStringEntryProto { key: key.into(), value: value.into() }).into();
    tensor.data_location = 1;
    std::fs::create_dir_all(folder).unwrap();
    sketch.save(folder)
}

fn write_counting(path: &Path, count: u8) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, (0..count).flat_map(|value| f32::from(value).to_le_bytes()).collect::<Vec<_>>()).unwrap();
}

fn read_output(model: &Path) -> Result<Vec<f32>, Error> {
    Ok(OnnxRuntime::load(model, &Options::default())?.run(&[])?[0].as_f32().unwrap().to_vec())
}

#[test]
fn external_data_must_be_whole_and_in_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("outside.data"));
    write_counting(&outside, 5);
    write_counting(&folder.join("data/whole"), 5);
    write_counting(&folder.join("short"), 4);
    let read = |location: &str| read_output(&with_external_data(&folder, location));
    assert_eq!(read("data/whole").unwrap(), [1.0, 2.0, 3.0, 4.0]);
    assert_invalid(read("short"), "has 16 bytes, too few for 16 at offset 4");
    assert_invalid(read("absent"), "cannot find external data");
    assert_invalid(read("data"), "not a regular file");
    assert_invalid(read("../outside.data"), "outside the model's folder");
    assert_invalid(read(outside.to_str().unwrap()), "outside the model's folder");
    #[cfg(unix)]
    for (target, link, location) in [(&*outside, "link", "link"), (root.path(), "up", "up/outside.data")] {
        std::os::unix::fs::symlink(target, folder.join(link)).unwrap();
        assert_invalid(read(location), "outside the model's folder");
    }
}

#[cfg(unix)]
#[test]
fn the_links_of_the_hub_cache_work() {
    let root = tempfile::tempdir().unwrap();
    let (blobs, snapshot) = (root.path().join("blobs"), root.path().join("snapshots/main"));
    std::fs::rename(with_external_data(&blobs, "model.data"), blobs.join("1111")).unwrap();
    write_counting(&blobs.join("2222"), 5);
    std::fs::create_dir_all(&snapshot).unwrap();
    std::os::unix::fs::symlink("../../blobs/1111", snapshot.join("model.onnx")).unwrap();
    std::os::unix::fs::symlink("../../blobs/2222", snapshot.join("model.data")).unwrap();
    assert_eq!(read_output(&snapshot.join("model.onnx")).unwrap(), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn weights_rewritten_after_loading_are_noticed() {
    let folder = tempfile::tempdir().unwrap();
    write_counting(&folder.path().join("data"), 5);
    let model = OnnxRuntime::load(with_external_data(folder.path(), "data"), &Options::default()).unwrap();
    write_counting(&folder.path().join("data"), 6);
    assert_invalid(model.run(&[]), "changed after it was loaded");
}

#[test]
fn an_endless_loop_stops_with_its_name() {
    let outcome = adding_loop(None).load().run(&[("x", &Array::from_f32([2], vec![0.0; 2]))]);
    assert_invalid(outcome, "Loop node 'y': stopped after 1000000 loop iterations");
}

fn nested_loops(depth: usize, turns: i64) -> Sketch {
    let body = || Sketch::default().input("i", INT64, "").input("on", BOOL, "").input("v", FLOAT, "");
    let inner = (1..depth).fold(body().outputs("on v"), |inner, _| {
        body().node("next = Loop turns _ v", [subgraph("body", inner)]).outputs("on next")
    });
    let main = Sketch::default().number("x", 1.0).integers("turns", &[turns]);
    main.node("y = Loop turns _ x", [subgraph("body", inner)]).outputs("y")
}

#[test]
fn nested_loops_count_together() {
    let run = |limit| nested_loops(2, 10).load_with(&Options::default().max_iterations(limit)).unwrap().run(&[]);
    assert_eq!(run(110).unwrap()[0].as_f32().unwrap(), [1.0]);
    assert_invalid(run(109), "stopped after 109 loop iterations");
}

#[test]
fn nesting_and_expansion_are_capped() {
    assert_eq!(nested_loops(24, 1).load().run(&[]).unwrap()[0].as_f32().unwrap(), [1.0]);
    assert_invalid(load(&nested_loops(25, 1)), "nested more than 24 deep");

    let calling = |callee: fn(usize) -> String| {
        let mut model = dense_layer().nodes("z = local.F0 x").model();
        model.functions.extend((0..23).map(|level| FunctionProto {
            name: format!("F{level}"),
            domain: "local".into(),
            input: vec!["a".into()],
            output: vec!["d".into()],
            node: Sketch::default().nodes(&format!("b = {0} a; c = {0} b; d = {0} c", callee(level))).0.node,
            ..Default::default()
        }));
        load_bytes(&model.encode_to_vec(), &Options::default())
    };
    assert_invalid(calling(|_| "local.F0".into()), "call themselves");
    assert_invalid(
        calling(|level| if level < 22 { format!("local.F{}", level + 1) } else { "Abs".into() }),
        "expanded",
    );
}
