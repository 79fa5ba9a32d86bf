"""One compiled kernel on PyTorch tensors of changing shapes, without copies."""

import stride0
import torch

SCALE = """
func.func @main(%x: tensor<*xbf16>, %s: tensor<*xbf16>) -> tensor<*xbf16> {
  %0 = chlo.broadcast_multiply %x, %s : (tensor<*xbf16>, tensor<*xbf16>) -> tensor<*xbf16>
  return %0 : tensor<*xbf16>
}
"""


def main() -> None:
    scale = stride0.compile(SCALE)
    x = torch.randn(8, 16, 32, dtype=torch.bfloat16)
    for shape in ((32,), (16, 1), (8, 1, 1), ()):
        s = torch.randn(shape, dtype=torch.bfloat16)
        assert torch.equal(scale(x, s), x * s)

    # A transposed view, updated in place.
    view, s = x.transpose(1, 2), torch.randn(16, dtype=torch.bfloat16)
    expected = view * s
    scale(view, s, out=view)
    assert torch.equal(view, expected)
    print("The kernel agrees with PyTorch")


if __name__ == "__main__":
    main()
