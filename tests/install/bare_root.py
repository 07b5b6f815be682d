"""A root folder with only glibc 2.34 and Python 3.10, the oldest that the wheel serves.

Both are conda-forge's, since no release of Debian has that glibc.
"""

import asyncio
import shutil

import rattler

PACKAGES = ["python=3.10", "pip", "sysroot_linux-64=2.34"]
PYTHON = "opt/python/bin/python"
HOME = "home/user"

# Debian's QEMU runs there with Debian's loader and libraries, which nothing else can find.
QEMU = f"""#!/{PYTHON}
import os, sys

libraries = "/opt/debian/lib/x86_64-linux-gnu"
loader = [f"{{libraries}}/ld-linux-x86-64.so.2", "--library-path", libraries]
qemu = ["/opt/debian/bin/qemu-system-x86_64", "-L", "/opt/debian/share/seabios"]
qemu += ["-L", "/opt/debian/share/qemu"]
os.environ["QEMU_MODULE_DIR"] = f"{{libraries}}/qemu"
os.execv(loader[0], loader + qemu + sys.argv[1:])
"""


async def install_packages(folder):
    records = await rattler.solve(
        ["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, folder, show_progress=False)


def make(root):
    asyncio.run(install_packages(root / "opt/python"))
    compiler_files = root / "opt/python/x86_64-conda-linux-gnu"
    shutil.move(compiler_files / "sysroot/lib64", root / "lib64")
    shutil.rmtree(compiler_files)
    for name in ["dev", "proc", "tmp", "opt/debian", "opt/qemu", HOME]:
        (root / name).mkdir(parents=True)
    (root / "opt/qemu/qemu-system-x86_64").write_text(QEMU)
    (root / "opt/qemu/qemu-system-x86_64").chmod(0o755)


def entrance(root):
    """The words that run a command there, in the home folder, which alone can be written to."""
    return [
        *("bwrap", "--die-with-parent", "--ro-bind", root, "/", "--ro-bind", "/usr", "/opt/debian"),
        *("--dev", "/dev", "--bind", "/proc", "/proc", "--tmpfs", "/tmp"),
        *("--bind", root / HOME, f"/{HOME}", "--chdir", f"/{HOME}", "--clearenv"),
        *("--setenv", "HOME", f"/{HOME}", "--setenv", "PATH", f"/{HOME}/venv/bin:/opt/qemu"),
    ]
