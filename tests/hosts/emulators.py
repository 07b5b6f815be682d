"""The command that boots a test host from `linux`, `initrd` and `disk` in the current folder.

Its console goes to the file `console`, and its second serial port connects to a port on loopback.
"""

import os
import re
import shutil
from pathlib import Path

import pvh

PARAMETERS = "console=ttyS0,115200 quiet panic=-1 mitigations=off cryptomgr.notests nmi_watchdog=0"
MEMORY_MIB = 2048

BUILD = Path(os.environ["JIFFY_BUILD"])

# Bochs's clock is a count of instructions. This Skylake has VT-x with EPT, APICv and TSC scaling.
INSTRUCTIONS_PER_SECOND = 250_000_000
BOCHS_BLOCK_SIZE = 128 << 10

# Bochs has no performance counters. Plain registers in their place make Linux believe in them, and
# so make KVM behave as it does on a real Intel host.
COUNTER_MSRS = [
    *range(0xC1, 0xC9),
    *range(0x186, 0x18E),
    *range(0x309, 0x30D),
    0x345,
    *range(0x38D, 0x391),
    *range(0x4C1, 0x4C9),
]

QEMU = "qemu-system-x86_64"
# In its do_interrupt_all: "and $0x7fffffff, %edx", before the store to EVENTINJ (VMCB + 0xa8).
KEEPS_EVENT = re.compile(rb"(\x81\xe2)\xff\xff\xff\x7f(.{0,8}\x48\x8d\xb0\xa8\0\0\0)", re.S)

BOCHS_SETTINGS = """
cpu: model=corei7_skylake_x, count={processors}, ips={rate}
cpu: reset_on_triple_fault=0, ignore_bad_msrs=1, msrs=msrs
memory: guest={memory}, host={memory}
clock: sync=none, time0=utc
ata0-master: type=disk, path=disk, mode=flat
boot: disk
romimage: file=$BXSHARE/BIOS-bochs-latest, options=fastboot
optramimage1: file=memory, address={start:#x}
com1: enabled=1, mode=file, dev=console
com2: enabled=1, mode=socket-client, dev=127.0.0.1:{port}
display_library: term
speaker: enabled=0
sound: driver=dummy
log: log
info: action=ignore
error: action=ignore
panic: action=fatal
"""


def parameters(host):
    return f"{PARAMETERS} pml={host.has_pml:d}" + ("" if host.has_xsave else " noxsave")


def preload_kernel(folder, command_line):
    """Writes what Bochs is to put into memory, and returns the address at which that ends."""
    with (folder / "disk").open("r+b") as disk:  # ext4 leaves its first KiB alone
        disk.write((BUILD / "tests/hosts/boot-sector").read_bytes())
    files = [(folder / name).read_bytes() for name in ("linux", "initrd")]
    image = pvh.lay_out(*files, command_line, MEMORY_MIB << 20)
    return pvh.HANDOVER + (folder / "memory").write_bytes(image)


def bochs(host, folder, port):
    # Bochs 2.7 misreports the size of compacted XSAVE areas and the rate of its TSC, and the
    # time-out of its MWAITX never comes.
    quirks = f"clearcpuid=xsaves,xsavec,mwaitx tsc_early_khz={INSTRUCTIONS_PER_SECOND // 1000}"
    end = preload_kernel(folder, f"{parameters(host)} {quirks}")
    (folder / "msrs").write_text(
        "".join(f"{msr:#05x} 0{' 00000000' * 6}\n" for msr in COUNTER_MSRS)
    )
    (folder / "bochsrc").write_text(
        BOCHS_SETTINGS.format(
            processors=host.processors,
            rate=INSTRUCTIONS_PER_SECOND,
            memory=MEMORY_MIB,
            port=port,
            start=pvh.HANDOVER,
        )
    )
    # Bochs gives out its memory in the order of first use, but loads an image in one piece, so only
    # reading its blocks in turn, in the debugger, puts each in its place.
    reads = "".join(f"xp /1bx {block:#x}\n" for block in range(pvh.HANDOVER, end, BOCHS_BLOCK_SIZE))
    (folder / "debugger").write_text(f"{reads}continue\n")
    return ["env", "TERM=dumb", "bochs-bin", "-q", "-f", "bochsrc", "-rc", "debugger"]


def mended_qemu(folder):
    """A copy of QEMU that forgets an event once it has delivered it to a guest.

    QEMU clears only the event's valid bit, and shows the rest in EXITINTINFO at the next exit. The
    newest KVM takes that for a delivery under way, and refuses to emulate the access.
    """
    code, count = re.subn(KEEPS_EVENT, rb"\1\0\0\0\0\2", Path(shutil.which(QEMU)).read_bytes())
    assert count == 1, "this is not Debian 12's QEMU 7.2; adapt KEEPS_EVENT"
    (folder / QEMU).write_bytes(code)
    (folder / QEMU).chmod(0o755)
    modules = "QEMU_MODULE_DIR=/usr/lib/x86_64-linux-gnu/qemu"
    return ["env", modules, folder / QEMU, "-L", "/usr/share/qemu", "-L", "/usr/share/seabios"]


def qemu(host, folder, port):
    """The processor is that of jiffy emulate, whose source gives the reasons."""
    processor = "max,erms=off,fsrm=off,la57=off" + ("" if host.has_virtualization else ",svm=off")
    return [
        *(mended_qemu(folder) if host.kernel == "newest" else [QEMU]),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
        *("-accel", "tcg", "-cpu", processor, "-m", str(MEMORY_MIB)),
        *("-kernel", "linux", "-initrd", "initrd", "-append", f"{parameters(host)} tsc=reliable"),
        *("-drive", "file=disk,format=raw,cache=unsafe"),
        *("-serial", "file:console", "-serial", f"tcp:127.0.0.1:{port}"),
    ]


def prepare(host, folder, port):
    return {"bochs": bochs, "qemu": qemu}[host.emulator](host, folder, port)
