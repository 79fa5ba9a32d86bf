"""Times the stock library beside NumPy and PyTorch, and the cost of a call from Python."""

import sys
from functools import partial

import definitions
import numpy as np
import stride0
import torch
from timing import alternate, print_header, print_row

SHAPES = ("8x64,64", "64x768,768", "64x768,64x1", "256x1,1x256", "16384x3,3", "16384x2048,2048")


def main() -> None:
    stock = stride0.load(sys.argv[1])
    print_header(
        "µs, each into `out`",
        "stride0",
        "on PyTorch tensors",
        "NumPy",
        "PyTorch",
        "best peer / stride0",
    )
    for op in ("add", "maximum"):
        for shapes in SHAPES:
            arrays = definitions.make_arguments(op, shapes)
            expected = getattr(np, op)(*arrays)
            out = definitions.aligned_empty(expected.shape, expected.dtype)
            *tensors, tensor_out = (torch.from_numpy(array) for array in (*arrays, out))
            contenders = {
                "stride0": partial(stock[f"{op}_f32"], *arrays, out=out),
                "on tensors": partial(stock[f"{op}_f32"], *tensors, out=tensor_out),
                "NumPy": partial(getattr(np, op), *arrays, out=out),
                "PyTorch": partial(getattr(torch, op), *tensors, out=tensor_out),
            }
            for who, work in contenders.items():
                out[...] = np.nan
                definitions.check_agreement(who, work(), (expected,))
            times = alternate(contenders)
            best = min(times["NumPy"], times["PyTorch"])
            print_row(f"{op} {shapes}", *times.values(), best / times["stride0"])


if __name__ == "__main__":
    main()
