import torch
from torch import nn

model = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.LayerNorm(256))
fast = torch.compile(model, backend="stride0")
x = torch.randn(8, 64)
print(torch.allclose(fast(x), model(x), atol=1e-5))
