"""The memory cap. The tests named fault_N, here and beside it, are those that docs/shares.md lists."""

import pytest
from capped import CONTEXT_MIB, MIB, OUT_OF_MEMORY

FAMILIES = [
    "plain",
    "plain_32",
    "managed",
    "pitched",
    "pitched_32",
    "array",
    "array_32",
    "volume",
    "volume_32",
    "mipmapped",
    "stream_ordered",
    "stream_ordered_per_thread",
    "own_pool",
    "own_pool_per_thread",
    "virtual",
    "captured",
    "captured_per_thread",
    "graph_node",
    "graph_uploaded_at_once",
    "heap_limit",
]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_charged_refused_and_credited_across_processes(rig, family):
    share = rig.share(mib=128)
    first, second = rig.puppet(share), rig.puppet(share)

    assert first(f"allocate({family!r}, 60)") is None
    assert second("used_mib()") == pytest.approx(2 * CONTEXT_MIB + 60, abs=0.1)
    before = rig.gpus.used(0)
    assert second(f"allocate({family!r}, 60)") == OUT_OF_MEMORY
    assert rig.gpus.used(0) == before

    first(f"kept[{family!r}]()")
    assert second("used_mib()") == 2 * CONTEXT_MIB
    assert second(f"allocate({family!r}, 60)") is None


def test_shares_of_one_gpu_each_run_out_at_their_own_cap(rig):
    small, large = rig.puppet(rig.share(mib=64)), rig.puppet(rig.share(mib=200))

    assert [small("fill_up()"), large("fill_up()")] == [64 - CONTEXT_MIB, 200 - CONTEXT_MIB]
    assert rig.gpus.processes(0) == {str(small.pid): 64 * MIB, str(large.pid): 200 * MIB}


def test_each_gpu_of_a_replica_has_its_own_cap(rig):
    share = rig.share()
    (share / "limits").write_text(f"{rig.gpus.uuid(1)} {100 * MIB} 0\n{rig.gpus.uuid(0)} {50 * MIB} 0\n")
    puppet = rig.puppet(share)

    assert puppet("[fill_up(), start(1), fill_up()]") == [50 - CONTEXT_MIB, None, 100 - CONTEXT_MIB]


@pytest.mark.parametrize("size", [2**64 - 1, 2**63, 2**48])
def test_a_size_that_would_wrap_is_refused(rig, size):
    puppet = rig.puppet(rig.share())

    for allocate in ("plain", "pitched", "pooled", "virtual"):
        assert puppet(f"{allocate}({size})") == OUT_OF_MEMORY
    assert puppet("used_mib()") == CONTEXT_MIB


def test_virtual_memory_is_charged_until_its_last_handle_and_mapping_are_gone(rig):
    puppet = rig.puppet(rig.share())
    base = puppet("cuda.make('cuMemAddressReserve', 64 * MIB, 0, 0, 0)")
    for address in (base, base + 32 * MIB):
        handle = puppet("cuda.make('cuMemCreate', 32 * MIB, properties(), 0)")
        puppet(
            f"cuda.call('cuMemMap', {address}, 32 * MIB, 0, {handle}, 0), cuda.call('cuMemRelease', {handle})"
        )
    assert puppet("used_mib()") == CONTEXT_MIB + 64

    handle = puppet(f"cuda.make('cuMemRetainAllocationHandle', {base + 4096})")
    assert puppet(f"cuda.call('cuMemUnmap', {base}, 64 * MIB) or used_mib()") == CONTEXT_MIB + 32
    assert puppet(f"cuda.call('cuMemRelease', {handle}) or used_mib()") == CONTEXT_MIB


def test_host_memory_and_arrays_without_memory_are_not_charged(rig):
    puppet = rig.puppet(rig.share(mib=32))

    for call in (
        "'cuMemAllocHost', 64 * MIB",
        "'cuMemCreate', 64 * MIB, properties(ON_HOST), 0",
        "'cuMemAllocFromPoolAsync', 64 * MIB, new_pool(ON_HOST), 0",
        "'cuArray3DCreate', packed('3Q3I', 4096, 4096, 0, FLOAT, 1, 0x40)",
    ):
        assert puppet(f"cuda.make({call}) and used_mib()") == CONTEXT_MIB


def test_imported_memory_is_charged_once(rig):
    share = rig.share(mib=128)
    owner, guest = rig.puppet(share), rig.puppet(share)
    handle = owner(
        "[h := packed(''), cuda.call('cuIpcGetMemHandle', h, cuda.alloc(80 * MIB)), h.raw.hex()][2]"
    )
    by_value = "type('H', (ctypes.Structure,), {'_fields_': [('b', ctypes.c_char * 64)]}).from_buffer_copy"

    assert guest(f"cuda.make('cuIpcOpenMemHandle', {by_value}(bytes.fromhex({handle!r})), 1)") > 0
    assert guest("used_mib()") == 2 * CONTEXT_MIB + 80


@pytest.mark.parametrize("create", ["_v2', 0, 0", "_v3', None, 0, 0, 0", "_v4', None, 0, 0"])
def test_a_context_is_charged_and_its_end_credits_all_that_was_in_it(rig, create):
    puppet = rig.puppet(rig.share(mib=64))
    context = puppet(f"cuda.make('cuCtxCreate{create})")

    assert puppet("fill_up()") == 64 - 2 * CONTEXT_MIB
    assert puppet(f"cuda.make('cuCtxCreate{create})") == OUT_OF_MEMORY
    assert puppet(f"cuda.call('cuCtxDestroy', {context}) or used_mib()") == CONTEXT_MIB


@pytest.mark.parametrize("ending", [["Reset"], ["Release", "Release"]])
def test_the_primary_context_is_charged_once_and_until_it_ends(rig, ending):
    share = rig.share(mib=64)
    puppet, witness = rig.puppet(share), rig.puppet(share)
    puppet("start(), fill_up()")

    for call in ending:
        assert witness("used_mib()") == 64
        assert puppet(f"cuda.status('cuDevicePrimaryCtx{call}', 0)") == 0

    assert witness("used_mib()") == CONTEXT_MIB
    assert puppet("start() or fill_up()") == 64 - 2 * CONTEXT_MIB


def test_a_green_context_is_charged(rig):
    puppet = rig.puppet(rig.share())
    green = puppet("cuda.make('cuGreenCtxCreate', None, 0, 1)")

    assert puppet("used_mib()") > CONTEXT_MIB
    assert puppet(f"cuda.call('cuGreenCtxDestroy', {green}) or used_mib()") == CONTEXT_MIB


def test_virtual_memory_that_is_imported_is_neither_charged_nor_credited(rig):
    share = rig.share(mib=128)
    owner, guest = rig.puppet(share), rig.puppet(share)
    made = "cuda.make('cuMemCreate', 80 * MIB, properties(), 0)"
    shared = owner(f"cuda.make('cuMemExportToShareableHandle', {made}, 1, 0)")
    base = guest("cuda.make('cuMemAddressReserve', 80 * MIB, 0, 0, 0)")
    handle = guest(f"cuda.make('cuMemImportFromShareableHandle', {shared}, 1)")

    for call in (
        f"'cuMemMap', {base}, 80 * MIB, 0, {handle}, 0",
        f"'cuMemRelease', cuda.make('cuMemRetainAllocationHandle', {base})",
        f"'cuMemRelease', {handle}",
        f"'cuMemUnmap', {base}, 80 * MIB",
    ):
        assert guest(f"cuda.status({call}), used_mib()") == [0, 2 * CONTEXT_MIB + 80]
    assert rig.gpus.used(0) == (2 * CONTEXT_MIB + 80) * MIB


def test_memory_that_is_mapped_into_an_array_is_charged_until_the_array_ends(rig):
    puppet = rig.puppet(rig.share())
    array = puppet("cuda.make('cuArray3DCreate', packed('3Q3I', 4096, 2048, 0, FLOAT, 1, 0x80))")
    handle = puppet("cuda.make('cuMemCreate', 32 * MIB, properties(), 0)")

    puppet(f"map_into_array({array}, {handle}), cuda.call('cuMemRelease', {handle})")
    assert (puppet("used_mib()"), rig.gpus.used(0) / MIB) == (CONTEXT_MIB + 32,) * 2

    puppet(f"cuda.call('cuArrayDestroy', {array})")
    assert (puppet("used_mib()"), rig.gpus.used(0) / MIB) == (CONTEXT_MIB,) * 2


def test_a_larger_stack_is_charged_for_every_thread_that_the_gpu_holds(rig):
    puppet = rig.puppet(rig.share())
    threads = puppet("cuda.make('cuDeviceGetAttribute', 16, 0) * cuda.make('cuDeviceGetAttribute', 39, 0)")
    larger = CONTEXT_MIB + threads * 128 / MIB

    steps = [puppet(f"cuda.status('cuCtxSetLimit', 0, {size}), used_mib()") for size in (1152, 65536, 1024)]

    assert steps == [[0, larger], [2, larger], [0, CONTEXT_MIB]]


def test_a_graph_is_launched_and_charged_though_the_driver_will_not_upload_it(rig):
    puppet = rig.puppet(rig.share())
    rig.gpus.fail("cuGraphUpload", 801)

    assert puppet("allocate('captured', 60) or used_mib()") == pytest.approx(CONTEXT_MIB + 60, abs=0.1)


def test_what_a_pool_keeps_is_charged_and_is_given_back_before_anything_is_refused(rig):
    puppet = rig.puppet(rig.share(mib=128))
    pool = puppet("new_pool()")
    puppet(f"cuda.call('cuMemPoolSetAttribute', {pool}, 4, packed('Q', 2**64 - 1))")
    puppet(f"pooled(100 * MIB, 'cuMemAllocFromPoolAsync', {pool})()")

    assert puppet("used_mib()") == CONTEXT_MIB + 100
    assert puppet("fill_up()") == 128 - CONTEXT_MIB


def test_a_pool_that_would_grow_past_the_cap_for_a_small_allocation_is_trimmed_again(rig):
    puppet = rig.puppet(rig.share(mib=CONTEXT_MIB + 1))

    assert puppet("pooled(512)") == OUT_OF_MEMORY
    assert rig.gpus.used(0) == CONTEXT_MIB * MIB


def test_fault_5_memory_from_a_pool_is_charged_until_it_is_freed_even_if_the_pool_goes_first(rig):
    puppet = rig.puppet(rig.share())
    pool = puppet("new_pool()")
    address = puppet(f"cuda.make('cuMemAllocFromPoolAsync', 40 * MIB, {pool}, 0)")

    assert puppet(f"cuda.call('cuMemPoolDestroy', {pool}) or used_mib()") == CONTEXT_MIB + 40
    assert puppet(f"cuda.call('cuMemFreeAsync', {address}, 0) or used_mib()") == CONTEXT_MIB


def test_fault_6_allocating_and_freeing_on_a_stream_never_runs_out(rig):
    puppet = rig.puppet(rig.share(mib=128))
    once = "cuda.call('cuMemFreeAsync', cuda.make('cuMemAllocAsync', (60 + n % 50) * MIB, 0), 0)"

    assert puppet(f"[{once} for n in range(200)]") == [None] * 200
    assert puppet("cuda.synchronize() or used_mib()") == CONTEXT_MIB


def test_fault_11_a_query_may_leave_out_either_answer(rig):
    puppet = rig.puppet(rig.share(mib=128))

    assert puppet("cuda.status('cuMemGetInfo', None, None)") == 0
    assert puppet("cuda.make('cuMemGetInfo', None)") == (128 - CONTEXT_MIB) * MIB


def test_fault_13_no_more_is_shown_than_the_card_has_or_has_free(rig):
    puppet, neighbour = rig.puppet(rig.share(mib=4096)), rig.puppet(None)
    neighbour("cuda.alloc(512 * MIB)")

    assert puppet("cuda.mem_info()") == neighbour("cuda.mem_info()")
    assert puppet("cuda.make('cuDeviceTotalMem', 0)") == neighbour("cuda.make('cuDeviceTotalMem', 0)")


@pytest.mark.parametrize("failing", ["cuCtxGetDevice", "cuMemAlloc"])
def test_fault_14_a_failed_call_leaks_neither_memory_nor_a_charge(rig, failing):
    puppet = rig.puppet(rig.share())
    rig.gpus.fail(failing, 999, times=1)

    assert puppet("cuda.alloc(40 * MIB)") == {"status": 999}
    assert (puppet("used_mib()"), rig.gpus.used(0)) == (CONTEXT_MIB, CONTEXT_MIB * MIB)


def test_memory_that_the_driver_fails_to_free_stays_charged(rig):
    puppet = rig.puppet(rig.share())
    address = puppet("cuda.alloc(40 * MIB)")
    rig.gpus.fail("cuMemFree", 999, times=1)

    assert puppet(f"cuda.status('cuMemFree', {address}), used_mib()") == [999, CONTEXT_MIB + 40]
    assert puppet(f"cuda.status('cuMemFree', {address}), used_mib()") == [0, CONTEXT_MIB]


def test_cuda_and_nvml_show_the_share_as_the_whole_gpu(rig):
    share = rig.share(mib=128, gpu=rig.gpus.uuid(0))
    puppet, monitor, neighbour = rig.puppet(share), rig.puppet(share, started=False), rig.puppet(None)
    puppet("cuda.alloc(32 * MIB)")

    assert puppet("cuda.mem_info()") == [80 * MIB, 128 * MIB]
    assert puppet("cuda.make('cuDeviceTotalMem', 0)") == 128 * MIB
    assert monitor("nvml_mib()") == [[128, 80, 48]] * 2
    assert monitor("nvml_mib(gpu=1)") == neighbour("nvml_mib(gpu=1)")


def test_nvml_lists_only_the_replicas_own_processes(rig):
    share = rig.share()
    first, second, neighbour = rig.puppet(share), rig.puppet(share), rig.puppet(None)
    second("cuda.alloc(32 * MIB)")
    own = sorted([[first.pid, CONTEXT_MIB], [second.pid, CONTEXT_MIB + 32]])
    query = "nvml_processes('nvmlDeviceGetComputeRunningProcesses_v3', 'IQ2I'"

    assert neighbour(f"{query})")[1] == 3
    assert first(f"{query})") == [0, 2, own]
    assert first(f"{query}, room=0)") == [7, 2, []]
    assert first("nvml('nvmlDeviceGetProcessUtilization', None, packed(''), c_uint64(0))") == 3


def test_a_replica_that_is_moved_keeps_its_books_and_takes_its_new_cap(rig):
    share = rig.share(mib=64, gpu=rig.gpus.uuid(0))
    puppet = rig.puppet(share)
    puppet("fill_up()")

    rig.limit(share, 96, gpu=rig.gpus.uuid(1))

    assert puppet("nvml_mib(gpu=1)") == [[96, 32, 64]] * 2
    assert puppet("fill_up()") == 32


@pytest.mark.parametrize(
    "limits", ["", "* 12Gi 0", "* 1", "* 99999999999999999999 0", "* 999999999 1001", None]
)
def test_limits_that_cannot_be_read_allow_nothing_and_say_so(rig, capfd, limits):
    share = rig.share()
    if limits is None:
        (share / "limits").unlink()
    else:
        (share / "limits").write_text(limits)

    assert rig.puppet(share, started=False)("start()") == OUT_OF_MEMORY
    assert "the limits of its share are missing or malformed" in capfd.readouterr().err
