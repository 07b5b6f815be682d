"""The hosts that the tests in this folder run on. Each has a real KVM on an emulated processor."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Host:
    vendor: str
    kernel: str  # a name in kernels.py
    processors: int = 1
    has_xsave: bool = True
    has_virtualization: bool = True
    # With PML, an Intel processor itself logs the pages that a guest writes. Bochs 2.7 leaves the
    # offset within the page in each entry. KVM copes, but prints a stack trace every time.
    has_pml: bool = False

    @property
    def name(self):
        oddity = "-pml" if self.has_pml else "" if self.has_xsave else "-noxsave"
        return f"{self.vendor}-{self.kernel}-{self.processors}cpu{oddity}"

    @property
    def emulator(self):
        """QEMU is far faster, but has no VT-x. Guests crash under Bochs's AMD-V."""
        return "qemu" if self.vendor == "amd" or not self.has_virtualization else "bochs"


KERNELS = ("6.1", "6.12", "newest")

HOSTS = [
    *(Host(vendor, kernel) for vendor in ("intel", "amd") for kernel in KERNELS),
    *(Host("intel", kernel, processors=2) for kernel in KERNELS),
    Host("amd", "6.12", has_xsave=False),
    Host("intel", "newest", has_pml=True),
]
