"""Stand-ins for nvidia-smi, and for the part of torch that lists cards."""

import os
from types import SimpleNamespace

BUILT = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


def install_driver(
    folder, monkeypatch, free=None, capabilities=None, driver="580.65", visible=None, mode="Default"
):
    """Cards of 80 GB, named by the keys of `free` (in MB) or of `capabilities`."""
    cards = [
        {"uuid": f"GPU-{name}", "memory.free": (free or {}).get(name, 81559), "memory.total": 81559}
        | {"compute_cap": (capabilities or {}).get(name, 9.0), "driver_version": driver}
        | {"compute_mode": mode, "mig.mode.current": "Disabled", "utilization.gpu": 85}
        for name in free or capabilities
    ]
    lines = ["#!/bin/sh"] if cards else ["#!/bin/sh", "echo No devices were found; exit 6"]
    several = (
        "uuid,memory.free,memory.total",
        "compute_mode,mig.mode.current,memory.free",
        "uuid,utilization.gpu",
    )
    for query in ("uuid", "compute_cap", "driver_version", "memory.total", *several):
        rows = "\n".join(", ".join(str(card[field]) for field in query.split(",")) for card in cards)
        lines.append(
            f"[ \"$*\" = '--query-gpu={query} --format=csv,noheader,nounits' ] && echo '{rows}' && exit"
        )
    (script := folder / "next").write_text("\n".join([*lines, "exit 2\n"]))
    script.chmod(0o755)
    script.replace(folder / "nvidia-smi")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)


def fake_torch(capabilities, cuda="13.0", built=BUILT, error=None):
    """It has no call that would make a context on a card."""

    def init():
        if error or not capabilities:
            raise RuntimeError(error or "No CUDA GPUs are available")

    cards = [
        SimpleNamespace(uuid=name, name="Card", major=int(number), minor=round(number * 10) % 10)
        for name, number in capabilities.items()
    ]
    calls = {"device_count": cards.__len__, "get_device_properties": cards.__getitem__}
    return SimpleNamespace(
        __version__="2.13.0",
        version=SimpleNamespace(cuda=cuda, hip=None),
        cuda=SimpleNamespace(init=init, get_arch_list=lambda: built, **calls),
    )
