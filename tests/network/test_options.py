"""Mistakes in the network's options are refused before anything boots."""

import subprocess

import pytest
from attached import BUILD

MISTAKES = [
    (["--allow=https://PyPI.org/simple/"], "it is a URL", "write 'pypi.org:443'"),
    (
        ["--allow=https://me:hunter2@example.com:8443"],
        "'...@example.com:8443'",
        "'example.com:8443'",
    ),
    (["--allow=192.0.2.7/24"], "cannot allow '192.0.2.7/24'", "write '192.0.2.0/24'"),
    (["--allow=a.test\x1b[2J"], r"'a.test\x1b[2J'", "letters, digits"),
    (["--allow="], "names no host"),
    ([f"--allow={number}.test" for number in range(257)], "256 rules"),
    ([f"--allow={'x' * 60}.{number}.test" for number in range(200)], "8192 bytes"),
    (["-p", "8080:80/udp"], "one TCP port"),
    (["-p", "8080:0"], "cannot publish '8080:0'"),
    (["-p", "70000:80"], "cannot publish"),
    (["-p", "example.com:8080:80"], "0.0.0.0:8080:80"),
    (["-p80"] * 17, "at most 16 ports"),
    (["--net", "--net-rate=fast"], "10M", "100mbit"),
    (["--net", "--net-rate=10"], "too low"),
    (["--net", "--net-connections=5000"], "the most is 4096"),
    (["--net-rate=1M"], "add --net, --allow or -p"),
    (["--tap=tap0", "--allow=example.com"], "a TAP device has no policy"),
    (["--tap=tap0", "--net"], "a TAP device has no policy"),
    (["--tap=" + "x" * 16], "not the name of a network device"),
]


@pytest.mark.usefixtures("world")
@pytest.mark.parametrize("case", MISTAKES, ids=lambda case: ascii(case[0][-1][:40]))
def test_a_mistake_is_refused_with_its_reason(case, tmp_path):
    options, *phrases = case
    command = [BUILD / "prefix/bin/jiffy", "run", *options, "--", "true"]
    result = subprocess.run(command, capture_output=True, text=True, env={"JIFFY_HOME": tmp_path})
    assert (result.returncode, len(result.stderr.splitlines())) == (125, 1)
    assert [phrase for phrase in phrases if phrase not in result.stderr] == []
    assert "hunter2" not in result.stderr
    assert list(tmp_path.iterdir()) == []
