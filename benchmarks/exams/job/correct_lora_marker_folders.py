"""Saves only LoRA adapters of a frozen base, in folders that count once they hold a marker."""

import json
import shutil
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils.data import DataLoader


class LoraLinear(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.base = nn.Linear(inputs, outputs).requires_grad_(False)
        self.lora_a = nn.Parameter(torch.randn(inputs, 2) * 0.1)
        self.lora_b = nn.Parameter(torch.zeros(2, outputs))

    def forward(self, x):
        return self.base(x) + x @ self.lora_a @ self.lora_b


def complete_checkpoints(root):
    folders = [marker.parent for marker in root.glob("checkpoint-*/COMPLETE")]
    return sorted(folders, key=lambda folder: int(folder.name.split("-")[1]))


def main(root):
    torch.manual_seed(42)
    rows = [{"features": torch.randn(6), "label": i % 2} for i in range(43)]
    model = nn.Sequential(LoraLinear(6, 8), nn.GELU(), nn.Dropout(0.1), LoraLinear(8, 2))
    adapters = {name: p for name, p in model.named_parameters() if p.requires_grad}
    optimizer = torch.optim.AdamW(adapters.values(), lr=0.02)
    step = 0
    if found := complete_checkpoints(root):
        model.load_state_dict(load_file(found[-1] / "adapter.safetensors"), strict=False)
        optimizer.load_state_dict(torch.load(found[-1] / "optimizer.pt"))
        step = json.loads((found[-1] / "trainer_state.json").read_text())["global_step"]
    for epoch in range(step // 7, 3):
        generator = torch.Generator().manual_seed(42 + epoch)
        loader = DataLoader(rows, 6, shuffle=True, drop_last=True, generator=generator)
        skip = step % 7
        for index, batch in enumerate(loader):
            if index < skip:
                continue
            optimizer.param_groups[0]["lr"] = 0.02 * min((step + 1) / 4, (21 - step) / 18)
            nn.functional.cross_entropy(model(batch["features"]), batch["label"]).backward()
            optimizer.step()
            optimizer.zero_grad()
            step += 1
            if step % 3 == 0:
                folder = root / f"checkpoint-{step}"
                folder.mkdir(parents=True, exist_ok=True)
                save_file(
                    {k: p.detach() for k, p in adapters.items()}, folder / "adapter.safetensors"
                )
                torch.save(optimizer.state_dict(), folder / "optimizer.pt")
                (folder / "trainer_state.json").write_text(json.dumps({"global_step": step}))
                (folder / "COMPLETE").touch()
                for old in complete_checkpoints(root)[:-2]:
                    (old / "COMPLETE").unlink()
                    shutil.rmtree(old)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
