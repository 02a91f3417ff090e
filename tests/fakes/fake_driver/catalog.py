"""What the fake knows of GPU models and driver releases. The figures were not recorded from hardware."""

from dataclasses import dataclass

MIB = 1 << 20
AMPERE, HOPPER = 7, 9


@dataclass(frozen=True)
class Profile:
    index: int  # NVML's enumeration, which is not the id
    id: int
    name: str
    compute: int
    size: int  # in memory slices
    starts: tuple[int, ...]
    most: int
    memory_mib: int


def seven_slices(one: int, two: int, four: int, whole: int) -> tuple[Profile, ...]:
    return (
        Profile(0, 19, "1g.10gb", 1, 1, tuple(range(7)), 7, one),
        Profile(1, 14, "2g.20gb", 2, 2, (0, 2, 4), 3, two),
        Profile(2, 9, "3g.40gb", 3, 4, (0, 4), 2, four),
        Profile(3, 5, "4g.40gb", 4, 4, (0,), 1, four),
        Profile(4, 0, "7g.80gb", 7, 8, (0,), 1, whole),
        Profile(7, 20, "1g.10gb+me", 1, 1, tuple(range(7)), 1, one),
        Profile(9, 15, "1g.20gb", 1, 2, (0, 2, 4, 6), 4, two),
    )


FOUR_SLICES = (
    Profile(0, 14, "1g.6gb", 1, 1, (0, 1, 2, 3), 4, 5836),
    Profile(1, 5, "2g.12gb", 2, 2, (0, 2), 2, 11672),
    Profile(3, 0, "4g.24gb", 4, 4, (0,), 1, 23344),
    Profile(7, 21, "1g.6gb+me", 1, 1, (0, 1, 2, 3), 1, 5836),
    Profile(8, 6, "2g.12gb+me", 2, 2, (0, 2), 1, 11672),
)


@dataclass(frozen=True)
class Model:
    name: str
    memory_mib: int
    architecture: int
    capability: tuple[int, int]
    multiprocessors: int
    profiles: tuple[Profile, ...] = ()
    is_geforce: bool = False


MODELS = {
    "V100": Model("Tesla V100-SXM2-32GB", 32768, 5, (7, 0), 80),
    "A30": Model("NVIDIA A30", 24576, AMPERE, (8, 0), 56, FOUR_SLICES),
    "A100": Model(
        "NVIDIA A100-SXM4-80GB", 81920, AMPERE, (8, 0), 108, seven_slices(9856, 19968, 40192, 80384)
    ),
    "H100": Model(
        "NVIDIA H100 80GB HBM3", 81559, HOPPER, (9, 0), 132, seven_slices(9984, 20096, 40448, 81152)
    ),
    "L40S": Model("NVIDIA L40S", 46068, 8, (8, 9), 142),
    "GeForce": Model("NVIDIA GeForce RTX 4090", 24564, 8, (8, 9), 128, is_geforce=True),
}

CUDA_OF_DRIVER = {470: 11040, 510: 11060, 525: 12000, 535: 12020, 550: 12040, 570: 12080, 580: 13000}

# By the first release in CUDA_OF_DRIVER that has them. Each stands for its per-thread variant too.
NEW_SYMBOLS = {
    510: """nvmlDeviceGetMemoryInfo_v2 nvmlDeviceGetComputeRunningProcesses_v3 cuLaunchKernelEx
        nvmlDeviceGetGraphicsRunningProcesses_v3 nvmlDeviceGetGpuInstanceProfileInfoV
        nvmlDeviceGetMPSComputeRunningProcesses_v3 nvmlGpuInstanceGetComputeInstanceProfileInfoV""",
    525: """cuGetProcAddress_v2 cuLibraryLoadData cuLibraryLoadFromFile cuLibraryUnload cuLibraryGetKernel
        cuKernelGetFunction cuGraphInstantiateWithParams cuGraphAddKernelNode_v2 cuCtxGetId cuStreamGetId
        nvmlGpmSampleAlloc nvmlGpmSampleFree nvmlGpmSampleGet nvmlGpmMigSampleGet nvmlGpmMetricsGet
        nvmlGpmQueryDeviceSupport""",
    535: "nvmlDeviceGetCurrentClocksEventReasons nvmlDeviceGetRunningProcessDetailList cuGraphAddNode",
    550: """cuGraphAddNode_v2 cuGreenCtxCreate cuGreenCtxDestroy cuFuncLoad cuStreamBeginCaptureToGraph
        nvmlDeviceGetProcessesUtilizationInfo""",
    570: """cuCheckpointProcessGetRestoreThreadId cuCheckpointProcessGetState cuCheckpointProcessLock
        cuCheckpointProcessCheckpoint cuCheckpointProcessRestore cuCheckpointProcessUnlock cuCtxCreate_v4
        cuEventElapsedTime_v2 cuStreamGetDevice nvmlDeviceGetTemperatureV""",
    580: "cuCtxGetDevice_v2 cuCtxSynchronize_v2 cuMemGetDefaultMemPool cuMemGetMemPool cuMemSetMemPool",
}


def cuda_version(release: int) -> int:
    return max(cuda for first, cuda in CUDA_OF_DRIVER.items() if first <= release)


def missing_symbols(release: int) -> list[str]:
    return [name for first, names in NEW_SYMBOLS.items() if first > release for name in names.split()]
