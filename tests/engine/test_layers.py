import torch

from selfshot.models.local import layers


def test_a_torch_without_the_private_operations_gives_the_same_product(monkeypatch):
    torch.manual_seed(0)
    parts, hidden = [torch.nn.Linear(16, 8).requires_grad_(False) for _ in range(2)], torch.randn(1, 3, 16)
    expected = torch.cat([part(hidden) for part in parts], -1)
    torch.testing.assert_close(layers.pack(parts, 3, keep=True)(hidden), expected)
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    torch.testing.assert_close(layers.pack(parts, 3)(hidden), expected)
