"""Write publisher-style ONNX exports. Run in tests/: python -m exports MODEL... -o DIR"""

import argparse
import importlib
from pathlib import Path

from exports.seeded import PARITY_LIMIT

# Imported on demand, as the torch and TensorFlow exporters live in different environments.
EXPORTERS = {
    **{f"chronos-bolt-{size}": "chronos_models" for size in ("tiny", "mini", "small", "base")},
    "chronos2": "chronos_models",
    **{f"moment1-{size}": "moment" for size in ("small", "base", "large")},
    "astromer1": "astromer1",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m exports", description=__doc__)
    parser.add_argument("models", nargs="+", choices=EXPORTERS, metavar="MODEL", help=", ".join(EXPORTERS))
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="gets MODEL.onnx")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    for model in arguments.models:
        path = arguments.output / f"{model}.onnx"
        # A file takes its name only once it has passed its check.
        unchecked = path.with_suffix(".unchecked")
        error = importlib.import_module(f"exports.{EXPORTERS[model]}").export(model, unchecked)
        if not error <= PARITY_LIMIT:
            raise SystemExit(f"{unchecked} differs from the authors' code by {error:.1e} (relative L2)")
        unchecked.replace(path)
        print(f"{path}: relative L2 error {error:.1e} against the authors' code", flush=True)


if __name__ == "__main__":
    main()
