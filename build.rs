//! Turns each graph in `weights/graphs` into a Burn module, with burn-import.

#[path = "build/hook.rs"]
mod hook;
#[path = "build/lowering.rs"]
mod lowering;

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

#[allow(deprecated)] // burn-import is a re-export of burn-onnx.
use burn_import::onnx as importer;
use onnx_ir::{Message, ModelProto};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

const GRAPHS: &str = "weights/graphs";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={GRAPHS}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut paths = fs::read_dir(GRAPHS)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "onnx"));
    paths.sort();

    let (mut modules, mut entries) = (Vec::new(), Vec::new());
    for path in paths {
        let name = path.file_stem().and_then(|stem| stem.to_str()).ok_or("a graph's name must be UTF-8")?;
        let module = format_ident!("{}", name.replace('-', "_"));
        let bytes = fs::read(&path)?;
        let body = import(&bytes, &module.to_string(), &out).map_err(|error| format!("{}: {error}", path.display()))?;
        let digest = twox_hash::XxHash64::oneshot(0, &bytes);
        modules.push(quote!(mod #module { #body }));
        entries.push(quote! {
            Graph {
                name: #name,
                digest: #digest,
                weights: #module::WEIGHTS,
                new: |device| Box::new(#module::Model::new(device)),
            }
        });
    }
    let all = quote!(#(#modules)* pub(crate) static GRAPHS: &[Graph] = &[#(#entries),*];);
    Ok(fs::write(out.join("graphs.rs"), all.to_string())?)
}

/// Runs burn-import, and returns a Rust module that holds its output, the list of weights, and our `Generated`.
fn import(graph: &[u8], module: &str, out: &Path) -> Result<TokenStream, Box<dyn Error>> {
    let mut model = ModelProto::parse_from_bytes(graph)?;
    let weights = lowering::move_weights_into_attributes(&mut model)?;
    lowering::mark_factored_biases(&mut model);
    let lowered = out.join(format!("{module}.onnx"));
    fs::write(&lowered, model.write_to_bytes()?)?;

    let fields = hook::Fields::default();
    let mut generator = importer::ModelGen::new();
    generator.input(lowered.to_str().ok_or("OUT_DIR must be UTF-8")?).out_dir("modules/");
    generator.load_strategy(importer::LoadStrategy::None).partition(false);
    let calls = model.graph.node.iter().filter(|node| node.domain == lowering::DOMAIN);
    for function in calls.map(|node| node.op_type.clone()).collect::<BTreeSet<_>>() {
        generator.register_custom_op(hook::LayerCall { function, fields: fields.clone() });
    }
    generator.run_from_script();

    let source = format!("/modules/{module}.rs");
    if fs::read_to_string(format!("{}{source}", out.display()))?.contains("Param<") {
        return Err("a tensor constant outside the lcembed functions would never be loaded; move it into one".into());
    }
    let fields = fields.names().into_iter().map(|name| format_ident!("{name}"));
    let weights =
        weights.iter().map(|(name, shape)| quote!(crate::weights::Weight { name: #name, shape: &[#(#shape),*] }));
    Ok(quote! {
        include!(concat!(env!("OUT_DIR"), #source));

        pub(super) static WEIGHTS: &[crate::weights::Weight] = &[#(#weights),*];

        impl super::Generated for Model {
            fn slots(&mut self) -> Vec<&mut dyn crate::layers::Fill> {
                vec![#(&mut self.#fields),*]
            }

            fn run(&self, features: Tensor<3>, mask: Tensor<4>, rows: usize) -> Tensor<3> {
                self.forward(features, mask, rows as i64)
            }
        }
    })
}
