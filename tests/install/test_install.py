"""Jiffy installed outside the checkout: from its Debian packages, and with meson from a git URL.

What is installed is the last commit. Both ways share one clone, most of one compilation, one
emulated host and one booted snapshot. Only root's emulated host has the packages really installed.
"""

import filecmp
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.long  # .ci/run runs these all the same

ROOT = Path(__file__).resolve().parents[2]
EMULATOR = Path(os.environ["JIFFY_BUILD"]) / "prefix/bin/jiffy"
IS_ROOT = os.geteuid() == 0
PATIENCE = 400
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
# Compiles nearly as fast as -O0, which would make checksums crawl on an emulated host.
QUICK_BUILD = {"DEB_BUILD_OPTIONS": "noopt", "DEB_CFLAGS_SET": "-Og -pipe"}
GUEST_FILES = ["vmlinux", "initrd", "default.ext4", "emulated-vmlinux", "emulated-initrd"]
WAYS = ["package", "meson"]
LINKAGES = ["shared", "static"]
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("JIFFY_")},
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "LC_ALL": "C.UTF-8",
}


def run(*command, folder=None, feed="", quiet=False, **settings):
    """Returns the output of a command that must succeed; if quiet, without a warning."""
    result = subprocess.run(
        command,
        cwd=folder,
        env={**ENVIRONMENT, **settings},
        input=feed,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    assert not (quiet and result.stderr), result.stderr
    return result.stdout


class Installation:
    def __init__(self, prefix, libdir, *pkg_config_options):
        self.prefix = prefix
        self.libraries = prefix / libdir
        self.helpers = prefix / "libexec/jiffy"
        self.jiffy = prefix / "bin/jiffy"
        self.pkg_config = ["pkg-config", *pkg_config_options]

    def flags(self, *options):
        folder = self.libraries / "pkgconfig"
        return shlex.split(run(*self.pkg_config, *options, "jiffy", PKG_CONFIG_PATH=folder))

    def functions(self):
        header = run("cc", "-E", "-P", self.prefix / "include/jiffy.h")
        return set(re.findall(r"\b(jiffy_\w+)\(", header))

    def manual(self, *words):
        folder = self.prefix / "share/man"
        return run("man", "--warnings", "-E", "ascii", "-M", folder, *words, quiet=True)

    def commands(self):
        return re.findall(r"^  ([a-z]+(?: [a-z]+)?)", run(self.jiffy, "--help"), re.M)

    def options(self, command):
        return re.findall(r"(?<= )--[a-z-]+", run(self.jiffy, *command.split(), "--help"))


@pytest.fixture(scope="module")
def base():
    with tempfile.TemporaryDirectory(prefix="jiffy-install-") as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def installed(base):
    clone, prefix = base / "clone", base / "prefix"
    run("git", "clone", "--depth=1", ROOT.as_uri(), clone)
    run("dpkg-buildpackage", "--build=binary", "--no-sign", folder=clone, **QUICK_BUILD)
    for package in base.glob("*.deb"):
        run("dpkg", "--extract", package, base / "unpacked")
    options = [f"--prefix={prefix}", "--libdir=lib64"]
    run("meson", "setup", "--reconfigure", *options, "build/debian", folder=clone)
    run("meson", "install", "-C", "build/debian", folder=clone)
    shutil.rmtree(clone)

    usr = base / "unpacked/usr"
    return {
        "package": Installation(usr, "lib/x86_64-linux-gnu", f"--define-variable=prefix={usr}"),
        "meson": Installation(prefix, "lib64"),
    }


@pytest.fixture(params=WAYS)
def installation(request, installed):
    return installed[request.param]


@pytest.fixture(scope="module")
def example():
    (code,) = re.findall(r"^```c\n(.*?)^```$", (ROOT / "README.md").read_text(), re.M | re.S)
    return code


def build_example(code, installation, linkage, program):
    static = ["--static"] if linkage == "static" else []
    flags = [*installation.flags("--cflags", "--libs", *static), *(["-static"] if static else [])]
    run("cc", "-std=c99", *STRICT, "-xc", "-", "-o", program, *flags, feed=code)
    assert ("libjiffy.so.0" in run("readelf", "--dynamic", program)) == (linkage == "shared")


def copy_package_status(folder):
    """A database for dpkg to check dependencies in, without the slow file lists and triggers."""
    for name in ["info", "updates"]:
        (folder / name).mkdir(parents=True)
    for name in ["status", "info/format"]:
        shutil.copy(Path("/var/lib/dpkg", name), folder / name)
    return folder


@pytest.fixture(scope="module")
def outputs(base, installed, example):
    """Runs each program on one emulated host. Returns what each printed, with its status."""
    work = base / "work"
    work.mkdir()
    steps = {}
    if IS_ROOT:
        options = [f"--admindir={copy_package_status(base / 'dpkg')}", "--force-unsafe-io"]
        steps["dpkg"] = ["dpkg", *options, "--install", *base.glob("*.deb")]
    for way, installation in installed.items():
        is_system = way == "package" and IS_ROOT
        jiffy = "/usr/bin/jiffy" if is_system else installation.jiffy
        search = [] if is_system else ["env", f"LD_LIBRARY_PATH={installation.libraries}"]
        steps[f"{way}-run"] = [jiffy, "run", "--", "sh", "-c", "hostname; exit 3"]
        for linkage in LINKAGES:
            # In a tree that was moved, a static program finds the monitor only from within it.
            is_moved = way == "package" and linkage == "static" and not IS_ROOT
            program = (installation.jiffy.parent if is_moved else work) / f"{way}-{linkage}"
            build_example(example, installation, linkage, program)
            steps[program.name] = [*search, program, "hostname; exit 3"]

    script = f"PATH={ENVIRONMENT['PATH']}\n" + "".join(
        f"({shlex.join(map(str, words))}; echo status $?) 2>&1 | tail >{name}.out\n"
        for name, words in steps.items()
    )
    run(EMULATOR, "emulate", "--fresh", "--offline", "--", "sh", "-c", script, folder=work)
    return {name: (work / f"{name}.out").read_text() for name in steps}


@pytest.mark.parametrize("way", WAYS)
def test_the_installed_command_runs_a_guest(outputs, way):
    assert outputs.get("dpkg", "status 0\n").endswith("status 0\n"), outputs["dpkg"]
    assert outputs[f"{way}-run"].splitlines()[-2:] == ["jiffy", "status 3"], outputs[f"{way}-run"]


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("way", WAYS)
def test_the_readme_example_runs_a_guest(outputs, way, linkage):
    assert outputs[f"{way}-{linkage}"] == "jiffy\n[exit 3]\nstatus 0\n"


def test_the_readme_and_the_manual_show_the_same_example(installed, example):
    assert example == (ROOT / "sdk/examples/pool.c").read_text()
    assert " ".join(example.split()) in " ".join(installed["meson"].manual("libjiffy").split())


def test_each_installation_can_print_its_own_apparmor_profile(installed):
    for installation in installed.values():
        profile = run(installation.prefix / "share/jiffy/allow-namespaces", "--print")
        assert f'"{(installation.helpers / "jiffy-spawn").resolve(strict=True)}"' in profile


def test_packaging_leaves_the_guest_intact(installed):
    folders = [installation.helpers for installation in installed.values()]
    assert filecmp.cmpfiles(*folders, GUEST_FILES, shallow=False)[0] == GUEST_FILES


@pytest.mark.usefixtures("installed")
def test_the_package_names_the_sources_of_what_it_carries(base):
    field = run("dpkg-deb", "--field", *base.glob("jiffy_*.deb"), "Built-Using")
    sources = re.findall(r"(\S+) \(= \d", field)
    notice = (base / "unpacked/usr/share/doc/jiffy/copyright").read_text()
    assert set(sources) == set(re.findall(r"source package (\S+)", notice)) >= {"busybox"}


def test_the_package_has_the_version_of_the_program(base, installed):
    version = run("dpkg-deb", "--field", *base.glob("jiffy_*.deb"), "Version")
    assert run(installed["package"].jiffy, "--version") == f"jiffy {version}"


def test_the_libraries_export_the_header_and_nothing_else(installation):
    def symbols(name, kind):
        listing = run("nm", kind, "--defined-only", installation.libraries / name)
        return set(re.findall(r"^\w+ [^A] (\S+)$", listing, re.M))

    functions = installation.functions()
    assert "jiffy_pool_run" in functions
    assert symbols("libjiffy.a", "--extern-only") == functions
    versioned = symbols("libjiffy.so.0", "--dynamic")
    assert {symbol.partition("@@JIFFY_")[0] for symbol in versioned} == functions
    assert not versioned & functions


@pytest.mark.parametrize("standard", ["c99", "c11", "c++11", "c++20"])
def test_a_strict_program_can_use_the_library(installed, tmp_path, standard):
    code = """#include <jiffy.h>
        #include <stdio.h>
        int main(void) { return puts(jiffy_code_name(JIFFY_ERROR_NOT_FOUND)) < 0; }
    """
    installation, program = installed["meson"], tmp_path / "program"
    language = ["-x", standard.rstrip("0123456789"), f"-std={standard}"]
    flags = installation.flags("--cflags", "--libs")
    run("cc", *language, *STRICT, "-", "-o", program, *flags, feed=code)
    assert run(program, LD_LIBRARY_PATH=installation.libraries) == "not_found\n"


def test_each_function_has_a_manual_page_with_its_true_prototype(installation):
    functions = sorted(installation.functions())
    pages = installation.manual("--where", "3", *functions).splitlines()
    texts = {page: installation.manual("--local-file", page) for page in set(pages)}
    synopses = {
        page: re.search(r"^SYNOPSIS$(.*?)^DESCRIPTION$", text, re.M | re.S)[1]
        for page, text in texts.items()
    }
    for function, page in zip(functions, pages, strict=True):
        assert f"{function}(" in synopses[page]
    flags = installation.flags("--cflags")
    run("cc", *STRICT, *flags, "-fsyntax-only", "-xc", "-", feed="".join(synopses.values()))


def test_the_manual_has_each_command_and_option(installed):
    installation = installed["package"]
    page, commands = installation.manual("1", "jiffy"), installation.commands()
    assert "snapshot create" in commands
    assert [name for name in commands if not re.search(rf"^ {{3,7}}{name}\b", page, re.M)] == []
    commands.remove("serve")  # a program of the wheel's, whose options are in its own help
    options = {option for command in commands for option in installation.options(command)}
    assert set(re.findall(r"--[a-z][a-z-]*", page)) == options | {"--version"}


@pytest.fixture(scope="module")
def complete(base, installed):
    """Presses Tab in a real shell, and returns the line that results."""
    installation, home = installed["meson"], base / "home"
    for name in ["snapshots/default@1x512M", "images/alpine", "sandboxes/work"]:
        (home / name).mkdir(parents=True)
    (home / "images/$(true)alps").mkdir()  # if it were expanded, "al" would have two endings
    share = installation.prefix / "share"
    shells = {
        "bash": ("bash --norc", f". {share}/bash-completion/completions/jiffy"),
        "zsh": ("zsh -f", f"fpath+=({share}/zsh/site-functions); autoload compinit; compinit -uD"),
    }
    # Ctrl-A goes to the start of the line, to print it instead of running it.
    driver = r"""
        zmodload zsh/zpty
        zpty shell $1
        zpty -w shell "$2; set -o emacs; PS1=ready'> '"
        for line in ${@:3}; do
            zpty -r shell seen '*ready> *'
            zpty -w shell $line$'\t\C-aecho line=$?: '
            zpty -r shell seen $'*line=0: *\n'
            print -r -- ${${seen##*line=0: }%%$'\r'*}
        done
    """
    settings = {"HOME": home, "JIFFY_HOME": home, "TERM": "vt100"}
    settings["PATH"] = f"{installation.jiffy.parent}:{ENVIRONMENT['PATH']}"

    def press_tab(shell, lines):
        command = ["timeout", "60", "zsh", "-fc", driver, "zsh", *shells[shell], *lines]
        return run(*command, folder=home, **settings).splitlines()

    return press_tab


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_shell_completes_commands_options_and_names(complete, shell):
    endings = {
        "jiffy sn": "apshot",
        "jiffy snapshot ver": "ify",
        "jiffy start --idle": "-timeout",
        "jiffy run --idle": "",
        "jiffy emulate --fr": "esh",
        "jiffy run --restore u": "ffd",
        "jiffy run --image al": "pine",
        "jiffy run --image=al": "pine",
        "jiffy run --snapshot default@": "1x512M",
        "jiffy run -- ls --ima": "",
        "jiffy snapshot rm other d": "efault@1x512M",
        "jiffy snapshot create d": "",
        "jiffy exec -e A=b -u root w": "ork",
        "jiffy exec work w": "",
        "jiffy cp w": "ork:",
        "jiffy image import new sna": "pshots",
    }
    lines = [line.rstrip("=/") for line in complete(shell, endings)]
    assert lines == [typed + ending for typed, ending in endings.items()]
