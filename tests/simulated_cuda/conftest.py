import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from parity.models import MODELS
from parity.published import external, load_core
from parity.seeded import seeded_values


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    tensors = external(load_core(MODELS["astromer1"]))
    weights = {tensor.name: seeded_values(tensor.name, tuple(tensor.dims)) for tensor in tensors}
    safetensors.numpy.save_file(weights, folder / "astromer1.safetensors")
    rows = [f"{star},{59000 + 3 * day},{17 + np.sin(star + day):.3f}" for star in range(3) for day in range(5 + star)]
    (folder / "curves.csv").write_text("\n".join(["id,mjd,mag", *rows]))
    # `auto` judges a job by its bytes, so a wide column makes a few curves worth looking for a GPU.
    (folder / "wide.csv").write_text("\n".join(["id,mjd,mag,note", *(f"{row},{'x' * 4_000_000}" for row in rows)]))
    return folder


@pytest.fixture
def embed(folder, tmp_path):
    def embed(device, *flags, source="curves.csv", **settings):
        """The embeddings, or None if the command failed, and what it said."""
        output = tmp_path / f"{device}.npy"
        output.unlink(missing_ok=True)
        command = [os.environ["LCEMBED_BIN"], "embed", folder / source, "-o", output, "--device", device, *flags]
        if "--model" not in flags:
            command += ["--model", "astromer1", *([] if "--weights" in flags else ["--weights", folder])]
        environment = {name: str(value) for name, value in (os.environ | settings).items() if value is not None}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == (0 if output.exists() else 1), done.stderr
        return np.load(output) if output.exists() else None, done.stderr

    return embed


@pytest.fixture(scope="session")
def faulty_vulkan(tmp_path_factory):
    """The variables that put the stand-in for Vulkan's loader in place. VULKAN_FAULT says what it does."""
    folder = tmp_path_factory.mktemp("vulkan")
    # wgpu opens the loader twice. Were the stand-in unloaded in between, the real one would answer to its name.
    flags = ["-Wall", "-Werror", "-shared", "-fPIC", "-Wl,-z,nodelete"]
    source = Path(__file__).with_name("faulty_vulkan.cpp")
    subprocess.run(["g++", *flags, source, "-o", folder / "libvulkan.so.1"], check=True)
    libraries = f"{folder}:{os.environ['LD_LIBRARY_PATH']}"
    return {"LD_LIBRARY_PATH": libraries, "REAL_VULKAN": "/usr/lib/x86_64-linux-gnu/libvulkan.so.1"}


@pytest.fixture
def script(tmp_path):
    def script(line):
        path = tmp_path / "script"
        path.write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
        return path

    return script


@pytest.fixture
def wrong_kernels(script, faulty_vulkan):
    """The variables that turn attention's `exp` into `exp2`, on both backends."""
    compiler = script(rf"sed 's/\bexpf\?(/exp2f(/g' | '{os.environ['SIMULATED_COMPILER']}'")
    return faulty_vulkan | {"SIMULATED_COMPILER": compiler, "VULKAN_FAULT": "exp"}
