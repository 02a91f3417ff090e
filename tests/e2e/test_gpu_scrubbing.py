"""A tenant cannot read what the last left in a GPU's memory. The fake driver keeps freed memory dirty."""

import shutil

import pytest
from workloads import KEEP_WARM, deploy_server, python_app, tier_of

from harness.fake_gpus import CUDA_MODULE
from harness.instance import checked
from harness.jobs import Jobs
from harness.waiting import wait_for

SECRET = "the first tenant's weights"
NOT_SUPPORTED = 801
APP = """
    import stoker

    CHUNK = 2 << 20

    @stoker.cls(gpu=GPU)
    class Model:
        @stoker.enter()
        def load(self):
            from cuda_driver import Cuda
            self.cuda = Cuda()

        def take_all_memory(self):
            from cuda_driver import CudaError
            chunks = []
            try:
                while True:
                    chunks.append(self.cuda.alloc(CHUNK))
            except CudaError:
                return chunks

        @stoker.method()
        def leave(self, text):
            for chunk in self.take_all_memory():
                self.cuda.write(chunk, text.encode())
                self.cuda.free(chunk)

        @stoker.method()
        def search(self, text):
            chunks = self.take_all_memory()
            assert chunks
            found = sum(self.cuda.read(chunk, len(text)) == text.encode() for chunk in chunks)
            for chunk in chunks:
                self.cuda.free(chunk)
            return found
"""


def deploy_model(tenant, gpu=1):
    app = python_app(APP.replace("GPU", repr(gpu)))
    shutil.copy(CUDA_MODULE, app.parent)
    tenant.cli("deploy", app, "--set", f"keep_warm={KEEP_WARM}")


def leave_secret(tenant):
    tenant.result("model/leave", text=SECRET)
    assert copies_found_by(tenant) > 0


def copies_found_by(tenant):
    return tenant.result("model/search", text=SECRET)


def only_gpu(instance):
    (view,) = checked(instance.admin.api("GET", "/v1/gpus")).json()
    return view


def phases_of(tenant):
    return [phase["name"] for phase in tenant.only_replica("model")["start"]["phases"]]


@pytest.mark.parametrize("tier", ["fork", "parked"])
def test_tenants_that_take_turns_read_nothing_of_each_other(gpu_launcher, tier):
    _, instance = gpu_launcher.start(gpus=1, memory_mib=128)
    first, second = instance.add_tenant("first"), instance.add_tenant("second")
    deploy_model(second)
    second.cool("model", tier)
    deploy_model(first)
    leave_secret(first)
    first.cool("model", tier)

    response = second.call("model/search", text=SECRET)

    assert (tier_of(response), response.json()) == (tier, 0)


def test_a_new_process_finds_the_bytes_unless_it_is_another_tenants(gpu_launcher):
    _, instance = gpu_launcher.start(gpus=1, memory_mib=256)
    first, second = instance.add_tenant("first"), instance.add_tenant("second")
    deploy_server(first, "keeps-it-from-idling", gpu=0.25)
    deploy_model(first, 0.5)
    leave_secret(first)
    first.cool("model", "fresh")

    assert copies_found_by(first) > 0
    assert "scrub" not in phases_of(first)

    first.delete_endpoints()
    deploy_model(second, 0.5)
    assert copies_found_by(second) == 0


def test_an_idle_gpu_is_scrubbed_ahead_of_need_and_the_cost_is_shown(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1, memory_mib=128)
    first, second = instance.add_tenant("first"), instance.add_tenant("second")
    deploy_model(first)
    leave_secret(first)
    assert gpus.holds(0, SECRET)

    first.cool("model", "fork")

    wait_for(lambda: (only_gpu(instance)["reading"] or {}).get("last_scrub"), "a scrub")
    deploy_model(second)
    assert "scrub" not in phases_of(second)
    assert copies_found_by(second) == 0


def test_a_gpus_last_tenant_is_remembered_across_a_restart(gpu_launcher):
    _, instance = gpu_launcher.start(gpus=1, memory_mib=128)
    first, second = instance.add_tenant("first"), instance.add_tenant("second")
    deploy_model(first)
    leave_secret(first)
    instance.stop()
    instance.start()

    deploy_model(second)

    assert copies_found_by(second) == 0


def test_a_slice_is_scrubbed_for_the_next_tenant(gpu_launcher):
    _, instance = gpu_launcher.start(gpus=1, memory_mib=256, mig=[0])
    first, second = instance.add_tenant("first"), instance.add_tenant("second")
    deploy_model(first, {"mig": "7g.80gb"})
    leave_secret(first)
    first.cool("model", "fork")

    deploy_model(second, {"mig": "3g.40gb"})

    assert copies_found_by(second) == 0


@pytest.mark.parametrize("tier", ["fork", "parked"])
def test_a_change_of_mig_mode_hands_over_a_clean_gpu_under_its_new_device(gpu_launcher, tier):
    _, instance = gpu_launcher.start(gpus=1, memory_mib=256, minor_changes_on_reset=True)
    first, second = instance.add_tenant("first"), instance.add_tenant("second")
    instance.admin.cli("pool", "set", "default", "--change-mig-mode")
    deploy_model(first)
    leave_secret(first)
    first.cool("model", tier)

    deploy_model(second, {"mig": "3g.40gb"})
    assert copies_found_by(second) == 0
    second.delete_endpoints()

    assert tier_of(first.call("model/search", text=SECRET)) == "fresh"


def test_a_start_waits_for_a_scrub_and_can_be_stopped_meanwhile(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1, memory_mib=128)
    first, second = Jobs(instance.add_tenant("first")), Jobs(instance.add_tenant("second"))
    first.start("earlier", gpu=1)
    second.submit("later", gpu=1)
    gpus.hang("cuMemAlloc")
    first.release("earlier")
    wait_for(lambda: gpus.hanging("cuMemAlloc"), "the scrub to begin")

    second.cancel_all()

    second.wait_for_state("later", "cancelled")
    wait_for(lambda: not instance.sandbox_folders(), "its sandbox to go")
    assert second.output("later") == []


def test_a_gpu_that_cannot_be_scrubbed_goes_to_no_other_tenant(gpu_launcher):
    gpus, instance = gpu_launcher.start(gpus=1, memory_mib=128)
    first, second = Jobs(instance.add_tenant("first")), Jobs(instance.add_tenant("second"))
    first.start("earlier", gpu=1)
    second.submit("later", gpu=1)
    gpus.fail("cuMemAlloc", NOT_SUPPORTED)

    first.release("earlier")

    quarantine = wait_for(lambda: only_gpu(instance)["quarantine"], "a quarantine")
    assert "could not be overwritten" in quarantine["reason"]
    assert second.output("later") == []

    gpus.heal("cuMemAlloc")
    instance.admin.cli("gpu", "release", gpus.uuid(0))
    second.wait_for_output("later", "holding")


def test_a_start_that_waited_for_a_scrub_names_it(launcher):
    instance = launcher.start("--simulate-gpus", "1xL4")
    first, second = instance.add_tenant("first"), instance.add_tenant("second")
    deploy_server(first, "model", gpu=1)

    deploy_server(second, "model", gpu=1)

    assert "scrub" in phases_of(second)
