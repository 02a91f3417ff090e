"""Data-parallel training that survives eviction: on SIGTERM it saves, and its next run goes on from there."""

import os
import signal
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEPS = 200
SAVE_EVERY = 50  # For when a node dies, which gives no warning.
BATCH_SIZE = 64
FEATURES = 16
# Every run of a job has the same id, and submitting it again gives a new one.
CHECKPOINT = Path("/checkpoints", f"{os.environ['STOKER_JOB_ID']}.pt")

asked_to_stop = False


def note_stop(*_: object) -> None:
    global asked_to_stop
    asked_to_stop = True


def anyone_was_asked_to_stop() -> bool:
    """The signal reaches each process at its own moment, and all must stop at the same step."""
    asked = torch.tensor(int(asked_to_stop))
    dist.all_reduce(asked, dist.ReduceOp.MAX)
    return bool(asked)


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Made from the step and the rank, so that a resumed run sees what an unbroken one would."""
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(BATCH_SIZE, FEATURES, generator=generator)
    return inputs, inputs.sin().sum(dim=1, keepdim=True)


def save(step: int, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    """A volume is a folder on each node, so every worker keeps a whole copy."""
    if os.environ["LOCAL_RANK"] == "0":
        draft = CHECKPOINT.with_suffix(f".draft{dist.get_rank()}")
        torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, draft)
        draft.replace(CHECKPOINT)


def newest_checkpoint() -> Any:
    """Ranks may come back on other nodes, so the one that finds the newest copy gives it to the rest."""
    found = [torch.load(CHECKPOINT, map_location="cpu") if CHECKPOINT.exists() else None]
    steps = [torch.tensor(0) for _ in range(dist.get_world_size())]
    dist.all_gather(steps, torch.tensor(found[0]["step"] if found[0] else 0))
    dist.broadcast_object_list(found, src=steps.index(max(steps)), device=torch.device("cpu"))
    return found[0]


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text)


def train(device: torch.device) -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(FEATURES, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.to(device).parameters(), lr=0.01)
    step = 0
    if checkpoint := newest_checkpoint():
        step = checkpoint["step"]
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        say(f"resumed at step {step}")

    parallel = DistributedDataParallel(model)
    while step < STEPS:
        inputs, targets = batch(step)
        loss = torch.nn.functional.mse_loss(parallel(inputs.to(device)), targets.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        if anyone_was_asked_to_stop():
            save(step, model, optimizer)
            say(f"saved at step {step}")
            return
        if step % SAVE_EVERY == 0:
            save(step, model, optimizer)
            say(f"step {step}: loss {loss.item():.4f}")
    say(f"done: the weights add up to {sum(weights.sum().item() for weights in model.parameters())!r}")


def main() -> None:
    signal.signal(signal.SIGTERM, note_stop)
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("cpu:gloo,cuda:nccl")
    else:
        device = torch.device("cpu")
        dist.init_process_group("gloo")
    train(device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
