//! Empty: with the stand-in for cubecl-llvm, nothing calls LLVM.
