use std::io::{self, Write};
use std::path::PathBuf;

use lcembed_onnx::TensorInfo;
use lcembed_onnx::inspect::{Inspection, Partition, Place};
use serde_json::{Value, json};

use super::{ModelArguments, named};
use crate::files;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The size of a symbolic dimension to plan for [default: 2 on a first axis, 16 elsewhere]
    #[arg(long = "dim", value_name = "NAME=N", value_parser = named::<usize>)]
    dims: Vec<(String, usize)>,
    /// Write each subgraph of the placement to this folder, as ONNX
    #[arg(long, value_name = "DIR")]
    dump_subgraphs: Option<PathBuf>,
}

type Planned<'a> = Result<Partition<'a>, String>;

pub fn run(arguments: &Arguments) -> crate::Outcome {
    let inspection = Inspection::open(&arguments.model.file, &arguments.model.options())?;
    // The rest of the report stands even if the model cannot be planned for sizes that nobody asked for.
    let planned = match inspection.place(&arguments.dims) {
        Err(error) if arguments.dump_subgraphs.is_some() || !arguments.dims.is_empty() => return Err(error.into()),
        Err(_) if !inspection.missing.is_empty() => Err("the file is unsupported".to_owned()),
        planned => planned.map_err(|error| format!("{error}; --dim sets the sizes to plan for")),
    };
    if let (Some(folder), Ok(placement)) = (&arguments.dump_subgraphs, &planned) {
        files::create_folder(folder)?;
        for (index, &place) in placement.subgraphs.iter().enumerate() {
            let path = folder.join(format!("{index}-{}.onnx", name(placement, place).replace(':', "")));
            let bytes = placement.encode_subgraph(index)?;
            files::check(&path, &[&arguments.model.file])?;
            files::write(&path, |file| file.write_all(&bytes))?;
        }
    }
    let mut out = io::BufWriter::new(io::stdout().lock());
    if arguments.json {
        writeln!(out, "{:#}", to_json(&inspection, &planned))?;
    } else {
        write_text(&mut out, &inspection, &planned)?;
    }
    Ok(out.flush()?)
}

fn name(placement: &Partition, place: Place) -> String {
    match place {
        Place::Constant => "constant".into(),
        Place::Host => "host".into(),
        Place::Device => placement.device.to_string(),
        Place::RunTime => "run-time".into(),
    }
}

fn ends(placement: &Partition, to_device: bool) -> [String; 2] {
    let ends = if to_device { [Place::Host, Place::Device] } else { [Place::Device, Place::Host] };
    ends.map(|place| name(placement, place))
}

fn size(placement: &Partition, subgraph: usize) -> usize {
    placement.nodes.iter().filter(|node| node.subgraph == Some(subgraph)).count()
}

fn section(out: &mut impl Write, title: &str, lines: impl Iterator<Item = impl ToString>) -> io::Result<()> {
    let lines: Vec<String> = lines.map(|line| format!("\n  {}", line.to_string())).collect();
    writeln!(out, "{title}: {}{}\n", lines.len(), lines.concat())
}

fn write_text(out: &mut impl Write, inspection: &Inspection, planned: &Planned) -> io::Result<()> {
    section(out, "opsets", inspection.opsets().iter().map(|(domain, version)| format!("{domain} {version}")))?;
    section(out, "inputs", inspection.inputs.iter())?;
    section(out, "outputs", inspection.outputs.iter())?;
    section(out, "operators", inspection.counts.iter().map(|(operator, count)| format!("{operator:<24} {count:>6}")))?;
    section(out, "unsupported", inspection.missing.iter())?;
    let placement = match planned {
        Ok(placement) => placement,
        Err(reason) => return writeln!(out, "no placement: {reason}"),
    };
    let nodes = placement.nodes.iter().map(|node| {
        let subgraph = node.subgraph.map_or(String::new(), |index| index.to_string());
        format!("{:<9} {subgraph:>2}  {}", name(placement, node.place), node.label)
    });
    section(out, "nodes, with their place and subgraph", nodes)?;
    let subgraphs = (placement.subgraphs.iter().enumerate())
        .map(|(index, &place)| format!("{index}: {} nodes on {}", size(placement, index), name(placement, place)));
    section(out, "subgraphs", subgraphs)?;
    let copies = (placement.copies.iter())
        .map(|copy| format!("{} at {}: {}", ends(placement, copy.to_device).join(" to "), copy.at, copy.cause));
    section(out, "copies", copies)?;
    writeln!(out, "placement on {}, for input shapes {:?}", placement.device, placement.shapes)
}

fn to_json(inspection: &Inspection, planned: &Planned) -> Value {
    let tensors = |infos: &[TensorInfo]| -> Value {
        let tensor = |info: &TensorInfo| json!({ "name": info.name(), "dtype": info.dtype().map(|dtype| dtype.to_string()), "shape": info.shape() });
        infos.iter().map(tensor).collect()
    };
    let missing =
        inspection.missing.iter().map(|missing| json!({ "feature": missing.feature(), "at": missing.places() }));
    json!({
        "version": 1,
        "opsets": inspection.opsets(),
        "inputs": tensors(&inspection.inputs),
        "outputs": tensors(&inspection.outputs),
        "operators": inspection.counts,
        "unsupported": missing.collect::<Value>(),
        "placement": planned.as_ref().ok().map(placement_json),
        "placement_error": planned.as_ref().err(),
    })
}

fn placement_json(placement: &Partition) -> Value {
    let nodes = (placement.nodes.iter())
        .map(|node| json!({ "node": node.label, "place": name(placement, node.place), "subgraph": node.subgraph }));
    let subgraphs = (placement.subgraphs.iter().enumerate())
        .map(|(index, &place)| json!({ "place": name(placement, place), "nodes": size(placement, index) }));
    let copies = placement.copies.iter().map(|copy| {
        let [from, to] = ends(placement, copy.to_device);
        json!({ "from": from, "to": to, "at": copy.at, "cause": copy.cause })
    });
    json!({
        "device": placement.device.to_string(),
        "input_shapes": placement.shapes,
        "nodes": nodes.collect::<Value>(),
        "subgraphs": subgraphs.collect::<Value>(),
        "copies": copies.collect::<Value>(),
    })
}
