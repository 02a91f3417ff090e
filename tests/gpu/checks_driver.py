"""Checks of discovery, NVML, scrubbing and checkpoints. None needs a sandbox."""

from __future__ import annotations

import time
from typing import Any

from rig import MIB, Figures, NotRun, Rig, expect

MICROSECONDS = 1e6


def _sample(rig: Rig) -> Any:
    uuid = rig.gpu["uuid"]
    own = [sample for sample in rig.ask_helper("sample")["samples"] if sample["reading"]["uuid"] == uuid]
    expect(own, "NVML did not answer about this GPU in time")
    return own[0]


def _processes(rig: Rig) -> dict[int, int]:
    return {process["pid"]: process["memory"] for process in _sample(rig)["processes"]}


def discovery(rig: Rig, figures: Figures) -> None:
    found = rig.inventory = rig.ask_helper("discover")
    figures.update(driver=found["driver"], gpus=[gpu["model"] for gpu in found["gpus"]])
    figures.update(warnings=found["warnings"], inventory=found)
    usable = [
        gpu for gpu in found["gpus"] if gpu["mig_mode"] != "on" and rig.wanted_gpu in (None, gpu["index"])
    ]
    expect(usable, "no GPU that is outside MIG mode was found; see what `nvidia-smi` says, and --gpu")
    gpu = rig.chosen = usable[0]
    figures["used"] = gpu["uuid"]
    expect(rig.probe("cuda_uuid") == gpu["uuid"], "CUDA gives this GPU another UUID")
    expect(rig.probe("nvml_memory", gpu["uuid"])["total"] == gpu["memory"], "NVML gives it another size")


def telemetry(rig: Rig, figures: Figures) -> None:
    answers = figures["nvml_answers"] = rig.probe("nvml_answers", rig.gpu["uuid"])
    sample = _sample(rig)
    figures["reading"] = sample["reading"]
    expect(sample["fault"] is None, f"the GPU reports a fault: {sample['fault']}")
    pairs = {"Temperature": "temperature_c", "PowerUsage": "power_mw", "UtilizationRates": "compute_pct"}
    for call, name in pairs.items():
        has_it = sample["reading"].get(name) is not None
        expect(has_it == (answers[call]["status"] == 0), f"Stoker and NVML differ on whether there is {name}")


def process_list(rig: Rig, figures: Figures) -> None:
    before = _processes(rig)
    worker = rig.worker()
    worker.ask("start")
    new = {pid: memory for pid, memory in _processes(rig).items() if pid not in before}
    if new and worker.pid not in new:
        raise NotRun(
            "NVML gives the host's pids, and this is a container with its own; the agent needs those"
        )
    expect(new.get(worker.pid), "NVML does not list a process that has a context, or not its memory")
    figures["context_mib"] = new[worker.pid] // MIB


def diagnostic(rig: Rig, figures: Figures) -> None:
    figures["seconds"] = rig.ask_helper("diagnose", rig.gpu["uuid"])["took"] / MICROSECONDS


def scrub(rig: Rig, figures: Figures) -> None:
    rig.probe("leave_marker")
    figures["marker_found_without_scrub"] = rig.probe("finds_marker")
    rig.probe("leave_marker")
    free = rig.probe("nvml_memory", rig.gpu["uuid"])["free"]
    done = rig.ask_helper("scrub", rig.gpu["uuid"])
    figures.update(free_mib=free // MIB, scrubbed_mib=done["scrubbed"] // MIB)
    figures["seconds"] = done["took"] / MICROSECONDS
    expect(done["scrubbed"] >= free - rig.cap // 2, "it left more than its own context's worth untouched")
    expect(not rig.probe("finds_marker"), "what one process wrote is still there for the next")


def require_checkpoints(rig: Rig) -> None:
    if rig.gpu and rig.inventory["checkpoints"] == "unsupported":
        raise NotRun(rig.inventory["checkpoints_note"])


def _timed(rig: Rig, *arguments: object) -> tuple[float, list[str]]:
    began = time.monotonic()
    news = rig.run_stoker("checkpoint", *arguments).splitlines()
    return time.monotonic() - began, news


def _park_and_resume(rig: Rig, figures: Figures, env: dict[str, str], to: dict[str, Any]) -> None:
    require_checkpoints(rig)
    uuid = rig.gpu["uuid"]
    worker = rig.worker(env)
    worker.ask("prepare", rig.model_bytes)
    worker.ask("start")
    answer, used = worker.ask("predict"), rig.used_memory()
    for restore in ("restore", "restore-persistent"):
        figures["park_s"], news = _timed(rig, "save", uuid, rig.gpu["memory"], worker.pid)
        expect(f"saved {worker.pid}" in news, f"the process was not saved: {news}")
        figures["freed_mib"] = (used - rig.used_memory()) // MIB
        expect(figures["freed_mib"] >= rig.model_bytes // MIB, "parking did not free the model's memory")
        figures[f"{restore.replace('-', '_')}_s"], _ = _timed(rig, restore, uuid, to["uuid"], worker.pid)
        began = time.monotonic()
        expect(worker.ask("predict") == answer, "the model's answer has changed")
        figures["first_answer_s"] = time.monotonic() - began
        if "persistent" not in news or to is not rig.gpu:
            break


def park_and_resume(rig: Rig, figures: Figures) -> None:
    _park_and_resume(rig, figures, {}, rig.gpu)


def park_and_resume_under_the_shim(rig: Rig, figures: Figures) -> None:
    _park_and_resume(rig, figures, rig.share(rig.cap, 500), rig.gpu)


def resume_on_another_gpu(rig: Rig, figures: Figures) -> None:
    require_checkpoints(rig)
    others = [gpu for gpu in rig.inventory["gpus"] if gpu["index"] == rig.other_gpu and gpu is not rig.gpu]
    if not others:
        raise NotRun("it needs --other-gpu, with a second GPU of the same model")
    if rig.inventory["checkpoints"] != "same_model":
        raise NotRun(rig.inventory["checkpoints_note"])
    _park_and_resume(rig, figures, {}, others[0])
    held = rig.probe("nvml_memory", others[0]["uuid"])["used"]
    expect(held >= rig.model_bytes, "the model is not on the other GPU")
