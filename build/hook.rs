//! Makes burn-import emit a field and a call of one of our layers for each function in the domain `lcembed`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::importer::ext::{ArgType, CodegenContext, CustomNode, CustomOp, DType, Field, ProcessError, TensorType};
use crate::lowering::{ARGUMENT_ROLES, DOMAIN, WEIGHT_ROLES};

/// The fields that the hooks of one graph have declared.
#[derive(Clone, Default)]
pub struct Fields(Arc<Mutex<BTreeSet<String>>>);

impl Fields {
    pub fn names(&self) -> BTreeSet<String> {
        self.0.lock().expect("no hook panicked").clone()
    }
}

pub struct LayerCall {
    /// The layer's name, with a suffix such as `_2` if the graph has several bodies for it.
    pub function: String,
    pub fields: Fields,
}

impl LayerCall {
    fn layer(&self) -> &str {
        self.function.split_once('_').map_or(&self.function, |(layer, _)| layer)
    }

    /// Arguments that the layer takes as an `Option`, after all others.
    fn optional_roles(&self) -> &[&str] {
        if self.layer() == "Attention" { &["pair_bias", "rows", "origin"] } else { &[] }
    }
}

fn roles<'a>(node: &'a CustomNode, attribute: &str) -> &'a [String] {
    node.attrs.get_strings(attribute).unwrap_or_default()
}

fn setting(node: &CustomNode, name: &str) -> Option<TokenStream> {
    let number = node.attrs.get_f32(name).or(node.attrs.get_i64(name).map(|whole| whole as f32));
    let value =
        number.map(|number| quote!(Number(#number))).or(node.attrs.get_string(name).map(|text| quote!(Text(#text))))?;
    Some(quote!((#name, crate::layers::Setting::#value)))
}

impl CustomOp for LayerCall {
    fn op_type(&self) -> &str {
        &self.function
    }

    fn domain(&self) -> &str {
        DOMAIN
    }

    fn infer_output_types(&self, _: &CustomNode) -> Result<Vec<ArgType>, ProcessError> {
        let rank = if matches!(self.layer(), "RelativeBias" | "FactoredBias") { 4 } else { 3 };
        Ok(vec![ArgType::Tensor(TensorType { dtype: DType::F32, rank, static_shape: None })])
    }

    fn field(&self, node: &CustomNode) -> Result<Option<Field>, ProcessError> {
        self.fields.0.lock().expect("no hook panicked").insert(node.name.clone());
        let (field, layer) = (format_ident!("{}", node.name), format_ident!("{}", self.layer()));
        let weights = roles(node, WEIGHT_ROLES).iter().filter_map(|entry| {
            let (role, index) = entry.split_once('=')?;
            let index: usize = index.parse().ok()?;
            Some(quote!((#role, #index)))
        });
        let settings = node.attrs.names().collect::<BTreeSet<_>>().into_iter().filter_map(|name| setting(node, name));
        let declaration = quote!(crate::layers::Declaration { weights: &[#(#weights),*], settings: &[#(#settings),*] });
        let init = quote!(let #field = crate::layers::Slot::new(#declaration););
        Ok(Some(Field::new(&node.name, quote!(crate::layers::Slot<crate::layers::#layer>), init)))
    }

    fn forward(&self, node: &CustomNode, context: &mut CodegenContext<'_, '_>) -> Result<TokenStream, ProcessError> {
        let given: Vec<_> = roles(node, ARGUMENT_ROLES)
            .iter()
            .zip(&node.inputs)
            .map(|(role, input)| (role, context.arg(input)))
            .collect();
        let optional = self.optional_roles();
        let required =
            given.iter().filter(|(role, _)| !optional.contains(&role.as_str())).map(|(_, value)| value.clone());
        let arguments =
            required.chain(optional.iter().map(|wanted| match given.iter().find(|(role, _)| role == wanted) {
                Some((_, value)) => quote!(Some(#value)),
                None => quote!(None),
            }));
        let (field, output) = (format_ident!("{}", node.name), crate::importer::ext::arg_to_ident(&node.outputs[0]));
        Ok(quote!(let #output = self.#field.layer().forward(#(#arguments),*);))
    }
}
