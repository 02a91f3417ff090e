"""Runs a command on Debian's own kernel, with cgroup v2 alone, under QEMU.

The guest's root is this machine's, read-only over 9p. /var/tmp is a fresh ext4 disk, and there is no
network device. The command's output and exit status become this program's.
"""

import argparse
import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.isolation import SCRATCH_PARENT, SYSTEM_PATH
from harness.paths import REPO

KERNEL_PACKAGE = "linux-image-amd64"
BOOT_MODULES = ["virtio_pci", "virtio_blk", "9pnet_virtio", "9p", "crc32c_generic", "ext4"]
MEMORY = "3G"
DISK = "8G"
KVM_PROBE_LIMIT_S = 15
RUN_LIMIT_S = 3600
EMULATION_SLOWDOWN = 10

# The first process, in the initramfs. The second serial port carries the exit status.
INIT = """\
#!/busybox sh
set -e
for module in /modules/*; do /busybox insmod $module; done
/busybox mkdir /host
/busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
/busybox mount -t devtmpfs dev /host/dev
/busybox mount -t tmpfs -o mode=755 run /host/run
/busybox mount -t ext4 /host/dev/vda /host/var/tmp
/busybox cp /busybox /guest.sh /modprobe /host/run
exec /busybox switch_root /host /bin/sh /run/guest.sh
"""

GUEST = """\
set -e
export PATH={path}
mkdir /dev/shm /dev/pts
ln -s /proc/self/fd /dev/fd
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs shm /dev/shm
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
echo +cpu +cpuset +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/session
echo $$ >/sys/fs/cgroup/session/cgroup.procs
echo /run/modprobe >/proc/sys/kernel/modprobe
chmod 1777 /var/tmp
cd {folder}
# A checkout or a cache in /tmp must stay visible.
case "$PWD $(cat /run/modprobe)" in /tmp/* | *" /tmp/"*) ;; *) mount -t tmpfs tmp /tmp ;; esac
ulimit -H -n 524288
stty -onlcr
echo "Guest kernel $(uname -r)"
status=0
env {command} </dev/null || status=$?
echo $status >/dev/ttyS1
# Setting a mode waits for the console to drain.
stty onlcr
exec /run/busybox poweroff -f -n
"""


@dataclass(frozen=True)
class Kernel:
    tree: Path
    version: str

    @property
    def image(self) -> Path:
        return self.tree / "boot" / f"vmlinuz-{self.version}"


def output_of(*command: Path | str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def current_kernel_package() -> str | None:
    listing = subprocess.run(["apt-cache", "depends", KERNEL_PACKAGE], capture_output=True, text=True)
    match = re.search(r"Depends: (linux-image-\d\S+)", listing.stdout)
    return match[1] if match else None


def fetch_kernel(cache: Path) -> Kernel:
    """Unpacks Debian's current kernel package without installing it."""
    if not current_kernel_package():
        subprocess.run([REPO / "scripts/as-root.sh", "apt-get", "update", "-qq"], check=True)
    package = current_kernel_package()
    if not package:
        sys.exit(f"apt offers no {KERNEL_PACKAGE}; this needs Debian on x86-64")
    kernel = Kernel(cache / package, package.removeprefix("linux-image-"))
    if kernel.tree.exists():
        return kernel

    print(f"Unpacking {package} in {cache}", file=sys.stderr)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        subprocess.run(
            ["apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", package], cwd=folder, check=True
        )
        tree = Path(folder, "tree")
        output_of("dpkg-deb", "--extract", next(Path(folder).glob("*.deb")), tree)
        # Debian 12 ships the modules in /lib, and Debian 13 in /usr/lib.
        if not (tree / "lib").exists():
            (tree / "lib").symlink_to("usr/lib")
        output_of("depmod", "--basedir", tree, kernel.version)
        tree.rename(kernel.tree)
    return kernel


def boot_modules(kernel: Kernel) -> list[bytes]:
    """The modules that reach the root and the disk, in the order in which they load."""
    plan = output_of(
        "modprobe", "--dirname", kernel.tree, "--set-version", kernel.version, "--config", os.devnull,
        "--show-depends", "--all", *BOOT_MODULES,
    )  # fmt: skip
    paths = dict.fromkeys(Path(path) for path in re.findall(r"^insmod (\S+)", plan, re.MULTILINE))
    # This one refuses to load on a processor without SSE 4.2, and the generic one serves as well.
    wanted = [path for path in paths if not path.name.startswith("crc32c-intel")]
    return [lzma.decompress(p.read_bytes()) if p.suffix == ".xz" else p.read_bytes() for p in wanted]


def write_initramfs(folder: Path, kernel: Kernel, command: list[str]) -> Path:
    tree = folder / "initramfs"
    (tree / "modules").mkdir(parents=True)
    for index, module in enumerate(boot_modules(kernel)):
        (tree / "modules" / f"{index:02}.ko").write_bytes(module)
    shutil.copy("/bin/busybox", tree)
    scripts = {
        "init": INIT,
        "guest.sh": GUEST.format(
            path=SYSTEM_PATH, folder=shlex.quote(os.getcwd()), command=shlex.join(command)
        ),
        "modprobe": f'#!/bin/sh\nexec /sbin/modprobe --dirname {shlex.quote(str(kernel.tree))} "$@"\n',
    }
    for name, text in scripts.items():
        (tree / name).write_text(text)
        (tree / name).chmod(0o755)

    archive = folder / "initramfs.cpio"
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    pack = ["busybox", "cpio", "-o", "-H", "newc", "-F", str(archive)]
    subprocess.run(pack, input=names, cwd=tree, text=True, check=True, capture_output=True)
    return archive


def boot(kernel: Kernel, accelerator: str, command: list[str], limit_s: int, quiet: bool) -> int | None:
    """The command's exit status, or None if the guest did not get to its end."""
    with tempfile.TemporaryDirectory(dir=SCRATCH_PARENT) as name:
        folder = Path(name)
        output_of("mkfs.ext4", "-q", folder / "disk", DISK)
        status = folder / "status"
        status.touch()
        qemu: list[Path | str] = [
            "qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-nic", "none",
            "-accel", accelerator, "-cpu", "host" if accelerator == "kvm" else "qemu64",
            "-smp", "2", "-m", MEMORY,
            "-kernel", kernel.image, "-initrd", write_initramfs(folder, kernel, command),
            "-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off",
            "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            "-drive", f"file={folder / 'disk'},format=raw,if=virtio,cache=unsafe",
            "-serial", "stdio", "-serial", f"file:{status}",
        ]  # fmt: skip
        output = subprocess.DEVNULL if quiet else None
        try:
            subprocess.run(qemu, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=limit_s)
        except subprocess.TimeoutExpired:
            return None
        reported = status.read_text().strip()
        return int(reported) if reported else None


def kvm_works(kernel: Kernel) -> bool:
    # Under some hypervisors /dev/kvm opens but its guests never run, so only a boot proves it.
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    return boot(kernel, "kvm", ["true"], KVM_PROBE_LIMIT_S, quiet=True) == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="the folder that keeps the kernel")
    parser.add_argument("--emulate", action="store_true", help="do not try KVM")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()

    os.environ["PATH"] = SYSTEM_PATH
    kernel = fetch_kernel(arguments.cache.resolve())
    use_kvm = not arguments.emulate and kvm_works(kernel)
    print(f"Booting {kernel.version} with {'KVM' if use_kvm else 'software emulation'}", flush=True)
    settings = [
        *(f"{name}={value}" for name, value in os.environ.items() if name.startswith("STOKER_TEST_")),
        f"STOKER_TEST_SLOWDOWN={1 if use_kvm else EMULATION_SLOWDOWN}",
        "LANG=C.UTF-8",
    ]
    status = boot(kernel, "kvm" if use_kvm else "tcg", settings + arguments.command, RUN_LIMIT_S, quiet=False)
    if status is None:
        print(f"The guest crashed, or ran for more than {RUN_LIMIT_S} s; see above.", file=sys.stderr)
        return 1
    return status


if __name__ == "__main__":
    sys.exit(main())
