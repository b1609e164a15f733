"""Writes gguf/sample.gguf with the `gguf` package, which is the oracle for the format.

For each quantised type, the file has a tensor of random blocks, and beside it, in F32, what the
package decodes them to. Run it from the root of the repository.
"""

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType
# Where each block has its f16 fields, which random bytes could make NaN.
HALVES = {
    Type.Q8_0: [0],
    Type.Q4_0: [0],
    Type.Q5_0: [0],
    Type.Q4_K: [0, 2],
    Type.Q5_K: [0, 2],
    Type.Q6_K: [208],
    Type.Q4_1: [0, 2],
    Type.Q5_1: [0, 2],
    Type.Q2_K: [80, 82],
    Type.Q3_K: [108],
    Type.IQ4_NL: [0],
    Type.IQ4_XS: [0],
    Type.IQ3_S: [0],
    Type.IQ3_XXS: [0],
    Type.IQ2_S: [0],
    Type.IQ2_XS: [0],
    Type.IQ2_XXS: [0],
    Type.MXFP4: [],
}


def main() -> None:
    random = np.random.default_rng(1)
    writer = gguf.GGUFWriter("tests/io/gguf/sample.gguf", "sample")
    writer.add_custom_alignment(64)
    for name in ["uint8", "uint16", "uint32", "uint64"]:
        getattr(writer, f"add_{name}")(name, 200)
    for name in ["int8", "int16", "int32", "int64", "float32", "float64"]:
        getattr(writer, f"add_{name}")(name, -7)
    writer.add_bool("bool", True)
    writer.add_array("numbers", [1.5, -2.0])
    writer.add_array("strings", ["a", "é b"])
    for kind, halves in HALVES.items():
        blocks = random.integers(0, 256, (2, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
        for at in halves:
            blocks[:, at : at + 2] = random.normal(size=(2, 1)).astype(np.float16).view(np.uint8)
        if kind == Type.MXFP4:
            blocks[:, 0] = [96, 135]  # The ends of the range of exponents that is exact.
        row = blocks.reshape(1, -1)
        writer.add_tensor(kind.name, row, raw_dtype=kind)
        writer.add_tensor(f"{kind.name}.decoded", gguf.dequantize(row, kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
