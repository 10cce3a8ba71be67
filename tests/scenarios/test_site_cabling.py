"""One cluster's cabling, read from each format that sites have it in."""
import json
import re

import pytest

from project import ROOT
from simulator import sim

SITE = ROOT / "scenarios" / "site"
CAMPUS = SITE / "campus"
DUMPS = ["ibnetdiscover.txt", "iblinkinfo.txt", "iblinkinfo-line.txt", "opensm-subnet.lst"]


def read(data, *flags):
    return sim("topology", "/dev/stdin", *flags, input=data.decode("latin-1"), encoding="latin-1")


def listing(data, flag="--ports"):
    result = read(data, flag)
    assert (result.returncode, result.stderr) == (0, "")
    return [tuple(line.split()) for line in result.stdout.splitlines()[1:]]


@pytest.mark.parametrize("name", DUMPS[1:])
@pytest.mark.parametrize("flag, count", [("--ports", 8), ("--cables", 16)])
def test_every_dump_gives_the_same_hosts_links_lids_and_rates(name, flag, count):
    expected = sorted(listing((CAMPUS / DUMPS[0]).read_bytes(), flag))
    assert len(expected) == count
    assert sorted(listing((CAMPUS / name).read_bytes(), flag)) == expected


def test_slurms_file_gives_the_same_hosts_on_the_same_leaves():
    def leaves(name):
        return {(row[0], row[3]) for row in listing((CAMPUS / name).read_bytes(), "--cables")
                if "spine" not in row[0] + row[3]}
    assert leaves("topology.conf") == leaves(DUMPS[0])
    assert len(leaves("topology.conf")) == 8


@pytest.mark.parametrize("name", [*DUMPS, "topology.conf"])
def test_a_file_reads_the_same_however_it_was_saved(name):
    text = (CAMPUS / name).read_text()
    spaced = re.sub(r"(?<=[0-9)\]}]) (?=[A-Z{])", " \t ", text)
    for saved in [text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16"),
                  text.rstrip("\n").encode(), spaced.encode(),
                  ("# from the SM\n\n" + text.replace("\n", "\n\n  # a note\n  ")).encode()]:
        assert listing(saved) == listing(text.encode())


@pytest.mark.parametrize("name", DUMPS[1:])
def test_a_file_that_is_cut_off_is_never_a_smaller_fabric(name):
    data = (CAMPUS / name).read_bytes().replace(b"SPD=10", b"SPD=50")
    line_ends = [found.end() for found in re.finditer(b"\n", data)]
    for size in {*line_ends, *range(0, len(data), 97), *range(line_ends[-2], len(data))}:
        result = read(data[:size], "--cables")
        if result.returncode == 0:
            assert result.stdout == read(data, "--cables").stdout, size
        else:
            assert result.returncode == 2 and re.match(r"/dev/stdin:\d+: ", result.stderr), size


@pytest.mark.parametrize("name, ports", [
    ("link-speed-as-a-suffix.net", [("a", "mlx5_0", "4xDDR"), ("b", "mlx5_0", "4xDDR")]),
    ("ndr-links.net", [("a", "mlx5_0", "4xNDR"), ("b", "mlx5_0", "4xNDR")]),
    ("three-word-descriptions.net",
     [("db1", "HCA-1", "4xSDR"), ("web1", "mlx5_0", "4xSDR"), ("web1", "mlx5_1", "4xSDR")]),
])
def test_ibsim_files_as_people_write_them(name, ports):
    assert [(row[1], row[2], row[-1]) for row in listing((SITE / name).read_bytes())] == ports


@pytest.mark.parametrize("words, link", [
    ("4X 14.0625 Gbps", "4xFDR"), ("4X 10.0 Gbps (FDR10)", "4xFDR10"), ("2X 53.125 Gbps", "2xHDR"),
    ("4X 106.25 Gbps", "4xNDR"), ("1X 2.5 Gbps", "1xSDR")])
def test_both_ports_of_an_adapter_stay_together_in_iblinkinfo(words, link):
    state = f"==( {words} Active/  LinkUp)==>"
    text = "".join(
        [f'0x20 "sw" 9 {n}[  ] {state} 0x{0x10 + n:x} {n} {n}[  ] "a mlx4_0" ( )\n'
         for n in (1, 2)]
        + [f'0x{0x10 + n:016x} "  a mlx4_0" {n} {n}[  ] {state} 0x20 9 {n}[  ] "sw" ( )\n'
           for n in (1, 2)])
    assert [(*row[1:4], row[-1]) for row in listing(text.encode())] == [
        ("a", "mlx4_0", "1", link), ("a", "mlx4_0", "2", link)]


def test_slurms_file_may_have_rails_directors_and_continued_lines():
    text = (b"SwitchName=a Nodes=n[1-600] \\\n  LinkSpeed=100 # a director\n"
            b"SWITCHNAME = b NODES = n[1-2]\nSwitchName=top Switches=a,b\n")
    counts = json.loads(read(text, "--json").stdout)
    assert (counts["hosts"], counts["adapter_ports"]) == (600, 602)


@pytest.mark.parametrize("text, line, cause", [
    ('Switch 2 "s"\n[1] "a"[1] e=16\nHca 1 "a"\n[1] "s"[1]\n', 2, "unknown speed code"),
    ('Switch 2 "s"\n[1] "a"[1] 4xDRD\nHca 1 "a"\n[1] "s"[1]\n', 2, "did you mean 'DDR'"),
    ("SwitchName=a Nodes=n[1-2]\nSwitchName=top Switches=a,b\n", 2, "the switch b has no line"),
    ("SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\n", 2, "SwitchName=top Switches="),
    ("SwitchName=a Nodes=n[1-\n", 1, "a '[' is not closed"),
    ("SwitchName=a Node=n1\n", 1, "did you mean 'Nodes'"),
    ("SwitchName=a Nodes=n1 \\\n", 1, "cut off"),
    ("SwitchName=a Nodes=n1\n  n2\n", 2, "unknown setting 'n2'"),
    ("BlockName=a Nodes=n1\n", 1, "BlockName"),
    ("SwitchName=a Nodes=n[1-50000]\n", 1, "49151"),
])
def test_bad_cabling_is_refused_with_its_line_and_cause(text, line, cause):
    result = read(text.encode())
    assert result.returncode == 2
    assert result.stderr.startswith(f"/dev/stdin:{line}: ") and cause in result.stderr
