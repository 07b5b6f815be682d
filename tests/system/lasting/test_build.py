"""jiffy build, and Buildah beside it."""

import signal

import pytest
from dockerfiles import ARGUMENTS, CONTEXTS, Link, write
from harness import PROGRAMS, assert_refused, finish, succeeded, wait_until

SMALL = "--memory=128M"
# What a runtime provides, or leaves behind as a place to mount on.
NOT_OF_THE_IMAGE = "proc sys dev run lost+found etc/hosts etc/hostname etc/resolv.conf etc/mtab"
PRUNE = " ".join(f"-path ./{path} -prune -o" for path in NOT_OF_THE_IMAGE.split())
SURVEY = f"""
b=/bin/busybox
$b find . {PRUNE} -print0 | $b xargs -0 $b stat -c '%N %F %a %u:%g'
$b find . {PRUNE} -type f -print0 | $b xargs -0 $b md5sum
"""


def build(jiffy, context, *options, name="built"):
    return jiffy.call("build", "-t", name, SMALL, *options, context)


def steps_run(result):
    succeeded(result)
    return [
        line
        for line in result.stderr.decode().splitlines()
        if "RUN" in line and "cached" not in line
    ]


@pytest.mark.long  # .ci/run runs it all the same
def test_a_rebuild_runs_only_what_has_changed_and_a_failure_stores_nothing(jiffy, folder):
    start = "FROM probe\nCOPY word /\nRUN cp /word /first; sleep 999 &\nENV WORD=set\n"
    write(folder, {"word": "one\n", "Dockerfile": f"{start}RUN echo $WORD >/last"})
    assert len(steps_run(build(jiffy, folder))) == 2
    write(folder, {"word": "one\n", "Dockerfile": f"{start}RUN ! pidof sleep && echo too >/last"})
    (step,) = steps_run(build(jiffy, folder))
    assert "too" in step
    assert (
        jiffy.run_output("cat /first /last; echo $WORD", "--image=built", SMALL)
        == "one\ntoo\nset\n"
    )

    write(folder, {"Dockerfile": f"{start}\nRUN echo it went $((6 * 7)) wrong >&2; exit 3"})
    failed = build(jiffy, folder, name="failed")
    assert_refused(failed, "Dockerfile:6", "exit 3", "status 3", "42 wrong", after_progress=True)
    assert b"\nit went 42 wrong\n" in failed.stderr and "failed" not in jiffy.output("image", "ls")


@pytest.mark.long
def test_a_changed_file_and_no_cache_run_steps_again_and_prune_frees_them(jiffyvm, jiffy, folder):
    def run(**options):
        said = []
        jiffyvm.images.build("again", folder, memory="128M", on_progress=said.append, **options)
        return [line.split()[0] for line in said if line.startswith(("RUN", "COPY"))]

    write(
        folder,
        {
            "a": "1",
            "b": "",
            ".dockerignore": "b",
            "Dockerfile": "FROM probe\nCOPY . /c\nRUN <<END\n#!/bin/rm /c/Dockerfile\nEND",
        },
    )
    assert run() == ["COPY", "RUN"]
    write(folder, {"a": "1", "b": "changed"})
    assert run() == []
    (folder / "a").chmod(0o755)
    assert run() == run(no_cache=True) == ["COPY", "RUN"]
    assert "cache@" in jiffy.output("prune")
    assert jiffy.run_output("ls /c", "--image=again", SMALL) == "a\n"


@pytest.mark.long
def test_a_step_reaches_only_what_is_allowed(jiffy, world, folder):
    write(
        folder,
        {"Dockerfile": "FROM probe\nRUN wget -q good.test/hello\nRUN wget -q evil.test/hello"},
    )
    assert_refused(build(jiffy, folder), "Dockerfile:2", after_progress=True)
    assert_refused(build(jiffy, folder, "--allow=good.test"), "Dockerfile:3", after_progress=True)
    write(folder, {"Dockerfile": "FROM probe\nRUN --network=none wget -q good.test/hello"})
    assert_refused(build(jiffy, folder, "--allow=good.test"), "Dockerfile:2", after_progress=True)
    assert [host for host, _ in world.http.seen] == ["good.test"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("COPY absent /", "not in the context"),
        ("COPY ../../etc/passwd /", "not in the context"),
        ("COPY outside /", "link to nothing inside"),
        ("COPY outside/passwd /", "link to nothing inside"),
        ("COPY hidden /", ".dockerignore"),
        ("COPY a b /c", "end with a slash"),
        ("COPY --chown=nobody-here a /", "nobody-here"),
        ("COPY --chmod=u+x a /", "octal"),
        ("COPY --from=probe /absent /", "/absent"),
        ("RUN --network=host true", "default or none"),
        ("COPY --from=5 a /", "no earlier stage"),
        ("ADD https://example.test/a /", "fetch it in a RUN"),
        ("RUN --mount=type=secret,id=a,required true", "--secret"),
    ],
)
def test_a_wrong_line_is_named(jiffyvm, folder, line, phrase):
    files = {"a": "", "b": "", "hidden": "", ".dockerignore": "hidden", "outside": Link("/etc")}
    write(folder, files | {"Dockerfile": f"FROM probe\n{line}"})
    with pytest.raises(jiffyvm.JiffyError, match=f"Dockerfile:2: .*: .*{phrase}"):
        jiffyvm.images.build("wrong", folder, memory="128M")


@pytest.mark.long
def test_an_interrupted_build_leaves_no_vm(jiffy, folder):
    write(folder, {"Dockerfile": "FROM probe\nRUN echo ready >&2; sleep 999"})
    building = jiffy.start("build", "-t", "cut", SMALL, folder)
    assert b"ready\n" in building.stderr
    building.send_signal(signal.SIGINT)
    assert finish(building).returncode != 0
    wait_until(lambda: not jiffy.json("ps", "--all"))
    assert "cut" not in jiffy.output("image", "ls")


@pytest.fixture(scope="module")
def references(jiffy):
    """What Buildah has made of each context, and of the image "base" that both start from."""
    jiffy.output("image", "import", "base", PROGRAMS / "references/base")
    return PROGRAMS / "references"


def survey(jiffyvm, image):
    with jiffyvm.Sandbox(image, memory="128M") as box, box.checkpoint() as snapshot:
        listing = box.run(["/bin/busybox", "sh", "-ec", SURVEY], user="0", cwd="/").check().stdout
        info = snapshot.info
    return set(listing.splitlines()), (
        info.env,
        info.cwd or "/",
        info.user,
        info.entrypoint,
        info.command,
    )


@pytest.mark.long
@pytest.mark.time_limit(900)
@pytest.mark.parametrize("kind", CONTEXTS)
def test_the_same_files_and_settings_as_buildah(jiffy, jiffyvm, references, folder, kind):
    context = write(folder / "context", CONTEXTS[kind])
    jiffyvm.images.add("theirs", references / kind)
    succeeded(build(jiffy, context, *ARGUMENTS.get(kind, []), name="ours"))
    (our_files, ours), (their_files, theirs) = survey(jiffyvm, "ours"), survey(jiffyvm, "theirs")
    assert len(their_files) > 6
    differences = f"only ours: {our_files - their_files}; only theirs: {their_files - our_files}"
    assert our_files == their_files, differences
    assert ours == theirs
