//! Matrix products in true float32. Burn's own round their operands to TF32 wherever a GPU has it.

use std::sync::LazyLock;

use burn::backend::{DispatchTensor, TensorMetadata};
use burn::tensor::{DType, Tensor};
use burn_cubecl::Cube;
use burn_cubecl::cubecl::prelude::Scalar;
use burn_cubecl::kernel::matmul::init_matmul_output;
use burn_cubecl::tensor::CubeTensor;
use cubek::matmul::definition::MatmulElems;
use cubek::matmul::launch::launch_ref;
use cubek::matmul::multi_level::Strategy;
use cubek::std::InputBinding;

static ALLOW_TF32: LazyLock<bool> = LazyLock::new(|| std::env::var_os("LCEMBED_TF32").is_some_and(|flag| flag == "1"));

/// `None` leaves the product to Burn: the tensors are not plain float32 on a GPU, or the user allows TF32.
pub(crate) fn exact(left: &DispatchTensor, right: &DispatchTensor) -> Option<DispatchTensor> {
    let on_gpu = |tensor: &DispatchTensor| {
        let usable = tensor.dtype() == DType::F32 && !*ALLOW_TF32;
        usable.then(|| Tensor::<1>::from_dispatch(tensor.clone()).try_into_primitive::<Cube>().ok())?
    };
    let (left, right) = (on_gpu(left)?, on_gpu(right)?);
    let output = init_matmul_output(&left, &right, DType::F32);
    let float = f32::elem_type_native();
    let [left, right] = [left, right].map(|tensor: CubeTensor| InputBinding::new(tensor.binding(), float));
    let (strategy, mut types) =
        (Strategy::SimpleUnit(Default::default()).into(), MatmulElems::from_single_dtype(float));
    launch_ref(&strategy, &output.client, left, right, output.clone().binding(), &mut types)
        .unwrap_or_else(|cause| panic!("a matrix product cannot be launched: {cause:?}"));
    Some(Tensor::<1>::from_primitive::<Cube>(output).into_dispatch())
}
