"""Debian's Docker and Podman run Jiffy with the commands that docs/containers.md prints."""

import dataclasses
import json
import os
import re
import shlex
import shutil
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE
from typing import Any

import harness
import pytest
from confined import (
    JAILED_PROGRAMS,
    MANUAL,
    MARKS,
    PYTHON_PROGRAM,
    assert_is_in_the_whole_jail,
    copy_python_package,
    dropped_walls,
    installed_runtimes,
    message,
    mounted,
    running,
)
from harness import ORDINARY_ID, Jiffy, assert_refused, fields, finish, succeeded, wait_until

pytestmark = MARKS

KVM_GROUP = 54323
IMAGE = "localhost/host"
RUN = "jiffy run --snapshot base"

# Shows the refusal, and then takes the risk that it offers.
REFUSE_AND_DARE = f"""
{RUN} -- true 2>/tmp/refusal; cat /tmp/refusal >&2
{RUN} $(sed 's/.*accept the risk with //' /tmp/refusal) -- echo ran
"""


def recipe(introduction: str) -> str:
    """The manual's first command after those words. The tests need no sudo."""
    block = re.search(r"(?m)(^    .*\n)+", MANUAL[MANUAL.index(introduction) :])[0]
    return block.strip().removeprefix("sudo ")


@dataclasses.dataclass(frozen=True)
class Host:
    """Runs commands in the folder of the profiles, as the manual says to."""

    clones: Jiffy
    environment: dict[str, str]

    def shell(self, command: str, **given: Any) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [*self.clones.wrapper, "sh", "-c", f"exec {command}"],
            cwd=self.clones.prefix / "share/jiffy",
            env={**os.environ, **self.environment},
            **{"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **given},
        )
        harness.started.append(process)
        return process

    def start(self, command: str, script: str) -> subprocess.Popen[bytes]:
        """Fills in IMAGE, and puts a script in place of what follows it.

        The image is nearly empty, and borrows the host's /usr: a real one would take minutes to
        import. The container has no network.
        """
        prefix, home = self.clones.prefix, self.clones.home
        image = (
            f"--interactive --network none -v /usr:/usr:ro -v {prefix}:{prefix}:ro "
            f"-v {home}:/state -e JIFFY_HOME=/state -e PATH={prefix}/bin:/usr/bin "
            f"-e PYTHONPATH={copy_python_package(prefix)} {IMAGE}"
        )
        return self.shell(f"{command.partition('IMAGE')[0]} {image} sh -c {shlex.quote(script)}")

    def run(self, command: str, script: str) -> subprocess.CompletedProcess[bytes]:
        return finish(self.start(command, script))


@pytest.fixture(scope="module")
def archive(workspace: Path, base: Jiffy) -> Iterator[Path]:
    """The image's files. Meanwhile the host is an ordinary Debian: /dev/kvm is for its group."""
    root = workspace / "image"
    for name in ("etc", "tmp", "usr"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    with tarfile.open(workspace / "image.tar", "w") as file:
        file.add(root, ".")
    os.chown("/dev/kvm", 0, KVM_GROUP)
    os.chmod("/dev/kvm", 0o660)
    with installed_runtimes(), mounted("-t", "tmpfs", "run", "/run"):
        succeeded(finish(Host(base, {}).shell(recipe("load the container's profile"))))
        yield workspace / "image.tar"
    os.chmod("/dev/kvm", 0o666)


@pytest.fixture(scope="module")
def docker(workspace: Path, base: Jiffy, archive: Path) -> Iterator[Host]:
    folder = workspace / "docker"
    folder.mkdir()
    (folder / "daemon.json").write_text("{}")
    host = Host(base, {"DOCKER_HOST": f"unix://{folder}/socket", "DOCKER_CONFIG": str(folder)})
    options = [f"--host=unix://{folder}/socket", f"--config-file={folder}/daemon.json"]
    options += [f"--data-root={folder}/data", "--bridge=none", "--iptables=false"]
    with (folder / "log").open("w") as log:
        daemon = subprocess.Popen(["dockerd", *options], stdout=log, stderr=log)
    try:
        wait_until(lambda: daemon.poll() is not None or "API listen" in Path(log.name).read_text())
        assert daemon.poll() is None, Path(log.name).read_text()
        succeeded(finish(host.shell(f"docker import {archive} {IMAGE}")))
        yield host
    finally:
        daemon.terminate()
        daemon.wait()


def set_up_podman(clones: Jiffy, folder: Path, archive: Path) -> Host:
    """The emulated host has no systemd."""
    (folder / "containers.conf").write_text(
        '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\nruntime = "crun"\n'
    )
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/data"\nrunroot = "/run/{folder.name}"\n'
    )
    environment = {
        "HOME": str(folder),
        "XDG_RUNTIME_DIR": f"/run/{folder.name}",
        "CONTAINERS_CONF": f"{folder}/containers.conf",
        "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
    }
    host = Host(clones, environment)
    succeeded(finish(host.shell(f"podman import {archive} {IMAGE}")))
    return host


@pytest.fixture(scope="module")
def podman(workspace: Path, base: Jiffy, archive: Path) -> Host:
    (workspace / "podman").mkdir()
    return set_up_podman(base, workspace / "podman", archive)


@pytest.fixture
def rootless_podman(workspace: Path, base: Jiffy, archive: Path, folder: Path) -> Iterator[Host]:
    with open("/etc/passwd", "a") as users:
        users.write(f"ordinary:x:{ORDINARY_ID}:{ORDINARY_ID}::{folder}:/bin/sh\n")
    for kind in ("uid", "gid"):
        Path(f"/etc/sub{kind}").write_text("ordinary:200000:65536\n")
        # On an ordinary user's emulated host, the originals would run as nobody.
        os.chmod(shutil.copyfile(f"/usr/bin/new{kind}map", workspace / f"new{kind}map"), 0o4755)
    runtime = Path("/run", folder.name)
    runtime.mkdir(0o700)
    for owned in (folder, runtime):
        os.chown(owned, ORDINARY_ID, ORDINARY_ID)
    user = base.sharing_snapshot(folder / "home").as_ordinary_user(userfaultfd=False)
    yield set_up_podman(
        user.but(wrapper=(*user.wrapper[:-1], f"--groups={KVM_GROUP}")), folder, archive
    )


def check_recipe(host: Host, command: str) -> str:
    """A shell, the command and Python work, and the jail is whole. Returns the monitor's uid."""
    assert command.endswith("IMAGE jiffy run -- uname -a")
    script = f"{RUN} -- uname -a | cut -d ' ' -f 1 && python3 -c {shlex.quote(PYTHON_PROGRAM)}"
    container = host.start(command, script)
    assert container.stdout.readline() == b"Linux\n", finish(container)
    assert container.stdout.readline() == b"ready\n", finish(container)
    for name in JAILED_PROGRAMS:
        assert_is_in_the_whole_jail(running(name))
    uid = fields(running("jiffy-vmm") / "status")["Uid"].split()[0]
    succeeded(finish(container))
    return uid


def offered_options(refusal: str) -> str:
    return re.search(r"start the container with((?: --\S+ [^\s,]+)+)", refusal)[1]


def test_dockers_recipe_gives_the_whole_jail(docker: Host) -> None:
    assert int(check_recipe(docker, recipe("With Docker:"))) > 0x70000000


def test_dockers_recipe_for_an_ordinary_user_does_too(docker: Host, folder: Path) -> None:
    clones = docker.clones.sharing_snapshot(folder)
    for owned, _, _ in os.walk(folder):
        os.chown(owned, 1000, 1000)
    host = dataclasses.replace(docker, clones=clones)
    assert check_recipe(host, recipe("With Docker, as an ordinary user")) == "1000"


def test_podmans_recipe_gives_the_whole_jail(podman: Host) -> None:
    assert int(check_recipe(podman, recipe("With Podman, as root"))) > 0x70000000


def test_rootless_podmans_recipe_does_too(rootless_podman: Host) -> None:
    assert check_recipe(rootless_podman, recipe("With rootless Podman")) == str(ORDINARY_ID)


def test_a_default_docker_container_is_told_the_recipe(docker: Host) -> None:
    default = "docker run --rm --device /dev/kvm"
    result = docker.run(default, REFUSE_AND_DARE)
    assert succeeded(result) == "ran\n"
    refusal = message(result)
    assert "user wall" in refusal
    assert "the container's seccomp and AppArmor profiles forbid it" in refusal
    assert f"copy the files in {docker.clones.prefix}/share/jiffy to" in refusal
    assert recipe("load the container's profile") in refusal
    words = recipe("With Docker:").partition("IMAGE")[0].replace("\\", "").split()
    assert (default + offered_options(refusal)).split() == words


def test_a_container_without_the_device_or_its_group_is_told_what_to_add(docker: Host) -> None:
    command = recipe("With Docker:").partition("IMAGE")[0]
    without_device = command.replace("--device /dev/kvm", "")
    assert_refused(docker.run(without_device, f"{RUN} -- true"), "with --device /dev/kvm")
    stranger = docker.run(f"{command} --user 1000", "jiffy boot --kernel /usr/bin/true")
    assert_refused(stranger, '--group-add "$(stat -c %g /dev/kvm)"')


def test_a_default_podman_container_lacks_only_the_apparmor_profile(podman: Host) -> None:
    default = "podman run --rm --device /dev/kvm"
    result = podman.run(default, REFUSE_AND_DARE)
    assert succeeded(result) == "ran\n"
    assert "the container's AppArmor profile forbids it" in message(result)
    assert dropped_walls(message(result)) == ["root"]
    cured = default + offered_options(message(result))
    assert succeeded(podman.run(cured, f"{RUN} -- echo ran")) == "ran\n"


def test_root_without_capabilities_is_told_which_to_add(podman: Host) -> None:
    command = recipe("With Podman, as root").partition("IMAGE")[0] + "--cap-drop ALL"
    result = podman.run(command, f"{RUN} -- true")
    assert_refused(result, "uid wall", "CAP_SETUID")
    cured = f"{command} --device /dev/userfaultfd{offered_options(message(result))}"
    assert succeeded(podman.run(cured, f"{RUN} --restore uffd -- echo ran")) == "ran\n"


def allowed_calls(profile: dict[str, Any], *, always: bool) -> set[str]:
    return {
        name
        for rule in profile["syscalls"]
        if rule["action"] == "SCMP_ACT_ALLOW" and not (always and rule.get("args"))
        for name in rule["names"]
    }


def test_the_seccomp_profile_adds_only_the_jails_calls_to_the_defaults(docker: Host) -> None:
    container = docker.start("docker run --rm", "echo ready; cat")
    assert container.stdout.readline() == b"ready\n", finish(container)
    (bundle,) = Path("/run/docker/containerd/daemon").glob("io.containerd.runtime.*/moby/*")
    dockers = json.loads((bundle / "config.json").read_text())["linux"]["seccomp"]
    finish(container)
    podmans = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
    ours = json.loads((docker.clones.prefix / "share/jiffy/seccomp.json").read_text())

    assert ours["defaultAction"] == "SCMP_ACT_ERRNO"
    everything, free = allowed_calls(ours, always=False), allowed_calls(ours, always=True)
    added = everything - allowed_calls(dockers, always=False)
    assert added == {"mount", "umount2", "pivot_root", "unshare"}
    assert free - allowed_calls(dockers, always=True) == {"pivot_root"}
    assert everything <= allowed_calls(podmans, always=False)


# With every capability, and with no seccomp filter, so that only the profile stands in the way.
GUARDED = """
try() { if sh -c "$1" 2>/dev/null; then echo "$1"; fi; }
try 'mount -t tmpfs other /tmp'
try 'ip link set lo down'
try 'echo changed >/proc/sys/kernel/domainname'
try 'echo changed >/proc/self/comm'
"""


def test_the_apparmor_profile_allows_no_other_mount_or_capability(docker: Host) -> None:
    def allowed(profile: str) -> list[str]:
        options = "--cap-add ALL --security-opt seccomp=unconfined"
        options += f" --security-opt systempaths=unconfined --security-opt apparmor={profile}"
        return succeeded(docker.run(f"docker run --rm {options}", GUARDED)).splitlines()

    assert len(allowed("unconfined")) == GUARDED.count("try '")
    assert allowed("jiffy-container") == ["echo changed >/proc/self/comm"]


# One line for each thing that programs expect, as far as it does not depend on the machine.
SURVEY = """
for path in /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/pts/ptmx /dev/shm \
    /dev/pts /dev/mqueue /tmp /etc/hosts /etc/hostname; do stat -c '%n %A %u %t:%T' $path; done
for path in /dev/fd /dev/stdin /dev/stdout /dev/stderr /dev/core /etc/mtab; do
    echo $path $(readlink $path)
done
echo ptmx $(stat -Lc %A /dev/ptmx)
for path in /proc /sys /dev/pts /dev/shm /dev/mqueue; do stat -fc '%n %T' $path; done
echo umask $(umask), lo $(cat /sys/class/net/lo/flags)
echo own name $(grep -cw $(hostname) /etc/hosts) $(grep -cx $(hostname) /etc/hostname)
echo localhost $(grep -c '^127.0.0.1.*localhost' /etc/hosts)
echo signals $(grep -e SigBlk -e SigIgn /proc/self/status), nice $(cut -d ' ' -f 19 /proc/self/stat)
echo reopened >/dev/stdout
"""


@pytest.mark.parametrize("user", ["0", "65534:65534"])
def test_a_guest_has_what_a_podman_container_has(podman: Host, user: str) -> None:
    survey = f"exec busybox sh -c {shlex.quote(SURVEY)}"
    container = succeeded(podman.run(f"podman run --rm --user {user} IMAGE", survey))
    guest = podman.clones.run_output(SURVEY, f"--user={user}")
    pairs = list(zip(guest.splitlines(), container.splitlines(), strict=True))
    assert len(pairs) > 25
    assert not (differences := [pair for pair in pairs if pair[0] != pair[1]]), str(differences)
