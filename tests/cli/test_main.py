import re
import subprocess
import sys


def test_help_and_reading_a_list_import_nothing_heavy(tmp_path):
    (tmp_path / "list").write_text("0 ||| a ||| f= 1 ||| 1\n")
    code = (
        "import sys; from fairseq_mmvnmt.cli.main import main;"
        f"main(['rescore', 'apply', '--nbest', '{tmp_path}/list']);"
        "print(*{'torch', 'fairseq', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["a"]


def test_the_demo_learns_to_use_the_image(demo):
    _, printed = demo
    assert "synthetic" in printed
    right, none, wrong, _ = map(float, re.findall(r"^ +([\d.]+)%", printed, re.MULTILINE))
    assert right >= 95
    assert 40 <= none <= 50
    assert wrong <= 5
