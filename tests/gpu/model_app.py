"""A Python endpoint whose template holds a model, which each forked replica moves to the GPU."""

import os

import gpu_workloads
import stoker


@stoker.cls(gpu=1, park=False)
class Forked:
    @stoker.enter(snapshot=True)
    def load(self) -> None:
        self.workload = gpu_workloads.make(os.environ["WORKLOAD"])
        self.workload.prepare(int(os.environ["MODEL_BYTES"]))

    @stoker.enter()
    def to_gpu(self) -> None:
        self.workload.start()

    @stoker.method()
    def predict(self) -> dict[str, str]:
        return {"digest": self.workload.predict()}
