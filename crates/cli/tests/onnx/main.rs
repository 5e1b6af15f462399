#[path = "../../../onnx/tests/executor/models.rs"]
mod models;

use std::fs::File;
use std::path::Path;
use std::process::Command;

use lcembed_onnx::{Array, npy};
use models::*;
use serde_json::{Value, json};

/// Runs `lcembed onnx` in `folder`, and gives its output, or else what it wrote to standard error.
fn onnx(folder: &Path, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lcembed"));
    let done = command.current_dir(folder).arg("onnx").args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if done.status.success() { Ok(text(done.stdout)) } else { Err(text(done.stderr)) }
}

/// A folder with `model.onnx` and `x.npy`.
fn workspace(sketch: &Sketch) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    sketch.save(folder.path());
    npy::write(File::create(folder.path().join("x.npy")).unwrap(), &Array::from_f32([1, 2], vec![1.0, 0.0])).unwrap();
    folder
}

fn listing(folder: &Path) -> Vec<String> {
    let mut names =
        Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn run_writes_one_file_per_output_inside_the_folder() {
    let folder = workspace(&dense_layer().nodes("../up:0 = Neg sum").outputs("../up:0"));
    let folder = folder.path();
    assert_eq!(onnx(folder, "run model.onnx --input x=x.npy -o all").unwrap(), "");
    assert_eq!(listing(&folder.join("all")), [".._up_0.npy", "sum.npy", "y.npy"]);
    assert_eq!(npy::read(&folder.join("all/y.npy")).unwrap(), Array::from_f32([1, 3], vec![1.5, 2.0, 4.0]));
    onnx(folder, "run model.onnx --input x=x.npy -o one --output sum --device flex --threads 1").unwrap();
    assert_eq!(listing(&folder.join("one")), ["sum.npy"]);
}

#[test]
fn run_replaces_only_its_own_files_unless_forced() {
    let folder = workspace(&dense_layer());
    let (folder, line) = (folder.path(), "run model.onnx --input x=x.npy -o . --profile t.json");
    let by_numpy = b"\x93NUMPY\x01\x00v\x00{'descr': '<f8', 'fortran_order': False, 'shape': (0,), }";
    for name in ["y.npy", "t.json"] {
        std::fs::write(folder.join(name), by_numpy).unwrap();
        let refusal = onnx(folder, line).unwrap_err();
        assert!(refusal.contains(name) && refusal.contains("--force"), "{refusal}");
        assert_eq!(std::fs::read(folder.join(name)).unwrap(), by_numpy);
        onnx(folder, &format!("{line} --force")).unwrap();
        onnx(folder, line).unwrap();
    }
}

#[test]
fn a_profile_times_each_node_with_the_warm_up_apart() {
    let folder = workspace(&dense_layer());
    let printed =
        onnx(folder.path(), "run model.onnx --input x=x.npy -o out --repeat 3 --profile t.json --device flex").unwrap();
    let words = Vec::from_iter(printed.lines().next().unwrap().split(' '));
    let ["3", "runs:", "median", median, "s,", "best", best, "s;", "warm-up", _, "s"] = words[..] else {
        panic!("{printed}")
    };
    assert!(best.parse::<f64>().unwrap() <= median.parse().unwrap());
    assert!(printed.lines().any(|line| line.split_whitespace().take(2).eq(["ReduceSum", "3"])), "{printed}");
    let trace: Value = serde_json::from_reader(File::open(folder.path().join("t.json")).unwrap()).unwrap();
    let nodes = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "node");
    let expected = ["MatMul node 'p'", "Add node 's'", "Relu node 'y'", "ReduceSum node 'sum'"].repeat(3);
    assert_eq!(Vec::from_iter(nodes.map(|event| event["name"].as_str().unwrap())), expected);
}

#[test]
fn a_failed_run_says_why_and_writes_nothing() {
    let folder = workspace(&dense_layer().nodes("a/b = Neg x; a:b = Abs x").outputs("x a/b a:b"));
    let folder = folder.path();
    let whole = std::fs::read(folder.join("x.npy")).unwrap();
    std::fs::write(folder.join("short.npy"), &whole[..whole.len() - 1]).unwrap();
    for (arguments, words) in [
        ("--input x=x.npy -o .", "outputs 'a/b' and 'a:b' would both be a_b.npy"),
        ("--input x=x.npy -o . --output x", "x.npy is an input"),
        ("--input x=x.npy -o x.npy/out --output y", "cannot write x.npy/out"),
        ("--input x=x.npy -o . --output y --profile absent/t.json", "cannot write absent/t.json"),
        ("--input x=short.npy -o . --output y", "short.npy: invalid: shape [1, 2] of float32 needs 8 bytes"),
        ("--input x=model.onnx -o . --output y", "not a .npy file"),
        ("-o . --output y", "model.onnx: invalid: an input is missing: x: float32 [batch, 2]"),
        ("--input x=x.npy -o . --output y --max-working-bytes 4", "above the limit of 4"),
    ] {
        let error = onnx(folder, &format!("run model.onnx {arguments}")).unwrap_err();
        assert!(error.contains(words), "{error}");
        assert_eq!(listing(folder), ["model.onnx", "short.npy", "x.npy"]);
    }
}

#[test]
fn inspect_gives_the_signature_the_counts_and_the_placement() {
    let sketch = dense_layer().node("best = ArgMax y", [int("axis", 1)]).nodes("size = Shape y; row = Gather b best");
    let folder = workspace(&sketch.outputs("size row"));
    let arguments = "inspect model.onnx --device flex --dim batch=5";
    let report: Value =
        onnx(folder.path(), &format!("{arguments} --json --dump-subgraphs parts")).unwrap().parse().unwrap();
    assert_eq!(report["inputs"], json!([{ "name": "x", "dtype": "float32", "shape": [null, 2] }]));
    assert_eq!((&report["operators"]["MatMul"], &report["unsupported"]), (&json!(1), &json!([])));
    let column = |list: &str, key: &str| {
        Value::from_iter(report["placement"][list].as_array().unwrap().iter().map(|row| row[key].clone()))
    };
    assert_eq!(report["placement"]["input_shapes"], json!([[5, 2]]));
    assert_eq!(column("nodes", "place"), json!(["flex", "flex", "flex", "flex", "host", "constant", "flex"]));
    assert_eq!(column("subgraphs", "nodes"), json!([4, 1, 1]));
    let places = ["input 'x'", "ArgMax node 'best'", "Gather node 'row'", "output 'y'", "output 'sum'", "output 'row'"];
    assert_eq!(column("copies", "at"), json!(places));
    assert_eq!(listing(&folder.path().join("parts")), ["0-flex.onnx", "1-host.onnx", "2-flex.onnx"]);

    let text = onnx(folder.path(), arguments).unwrap();
    for line in
        ["x: float32 [batch, 2]", "subgraphs: 3", "host to flex at Gather node 'row': indices are checked on the host"]
    {
        assert!(text.contains(line), "{text}");
    }
}

#[test]
fn inspect_reports_on_a_file_that_cannot_run() {
    let folder = workspace(&dense_layer().nodes("z = RoiAlign y"));
    let text = onnx(folder.path(), "inspect model.onnx").unwrap();
    assert!(
        text.contains("unsupported: 1\n  operator RoiAlign, at RoiAlign node 'z'") && text.contains("no placement"),
        "{text}"
    );
    assert!(
        onnx(folder.path(), "inspect model.onnx --dump-subgraphs parts").unwrap_err().contains("operator RoiAlign")
    );
}
