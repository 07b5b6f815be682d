"""Makes an image into what E2B's clients expect: a user with sudo, bash and Python."""

import sys

from .._sandbox import AsyncSandbox, AsyncSnapshot
from ..builder._steps import Stage, Steps
from ..options import BuildOptions
from ..results import Output, printable
from ._catalog import BASE, discard
from ._settings import DEFAULT_BASE, Settings
from ._stock import TYPICAL_COMMAND

USER = "user"

# It needs none of the tools for accounts, which differ from image to image.
_ADD_USER = r"""
name=$1 id=1000
touch /etc/passwd /etc/group
if ! cut -d: -f1 /etc/passwd | grep -qxF -- "$name"; then
    while cut -d: -f3 /etc/passwd /etc/group | grep -qx $id; do id=$((id + 1)); done
    echo "$name:x:$id:$id::/home/$name:/bin/bash" >>/etc/passwd
    echo "$name:x:$id:" >>/etc/group
    [ ! -e /etc/shadow ] || echo "$name:*:1:0:::::" >>/etc/shadow
    mkdir -p "/home/$name"
    [ ! -d /etc/skel ] || cp -a /etc/skel/. "/home/$name"
    chown -R "$id:$id" "/home/$name"
fi
mkdir -p /etc/sudoers.d
echo "$name ALL=(ALL:ALL) NOPASSWD: ALL" >"/etc/sudoers.d/jiffy-$name"
chmod 440 "/etc/sudoers.d/jiffy-$name"
"""
_CHECK = """
for program in /bin/bash python3; do
    command -v $program >/dev/null || { echo "the image has no $program"; exit 1; }
done
command -v python >/dev/null || ln -s "$(command -v python3)" /usr/bin/python
"""
_INSTALL = """
apt-get update && apt-get install -y --no-install-recommends sudo && rm -rf /var/lib/apt/lists/*
pip install --no-cache-dir matplotlib numpy pandas
"""


async def _as_root(
    steps: Steps, stage: Stage, title: str, *script: str, is_online: bool = False
) -> None:
    command = ["/bin/sh", "-ec", *script]
    await steps.take(
        stage,
        title,
        command,
        lambda sandbox: steps.run(sandbox, command, stage.env, "/", "0:0"),
        is_online=is_online,
    )


async def add_user(steps: Steps, stage: Stage, name: str) -> None:
    """Makes it the stage's user. As in E2B, it is created if need be, and may use sudo."""
    if name != "root":
        await _as_root(steps, stage, f"adding the user {name}", _ADD_USER, "-", name)
    stage.user = name


def _show(output: Output) -> None:
    print(*(printable(line) for line in output.text.splitlines()), sep="\n", file=sys.stderr)


async def make_base(settings: Settings, reference: str) -> None:
    """An image, from which builds start; and a snapshot of it, with its interpreter running."""
    options: BuildOptions = {"kernel": settings.kernel, "unsafe_without": settings.unsafe_without}
    options |= {
        "on_progress": lambda line: print(f"jiffy: {line}", file=sys.stderr),
        "on_output": _show,
    }
    options |= {"allow": settings.allow or ["*"], "memory": settings.memory}
    steps = Steps(options)
    stage = await steps.begin(reference)
    if reference == DEFAULT_BASE:
        await _as_root(
            steps, stage, "installing sudo, matplotlib, numpy and pandas", _INSTALL, is_online=True
        )
    await _as_root(steps, stage, "looking for bash and Python", _CHECK)
    await add_user(steps, stage, USER)
    stage.cwd, stage.entrypoint, stage.command = "", [], []
    await steps.save(stage, BASE)

    async def start_interpreter(sandbox: AsyncSandbox) -> None:
        (await sandbox.run_code("", timeout=600)).check()

    steps.say(f"storing the snapshot {BASE}")
    await discard({BASE})
    snapshot = await AsyncSnapshot.create(
        BASE,
        BASE,
        setup=start_interpreter,
        warm=TYPICAL_COMMAND,
        cpus=settings.cpus,
        memory=settings.memory,
        kernel=settings.kernel,
        unsafe_without=settings.unsafe_without,
    )
    snapshot.close()
