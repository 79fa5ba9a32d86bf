"""The backend of `torch.compile(model, backend="stride0")`. Importing this imports PyTorch."""

from stride0.torch_front.compiling import backend

__all__ = ["backend"]
