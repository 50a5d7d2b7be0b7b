"""The examples and docs/extending.md, used as a reader would: from a folder of their own."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import inspection

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/extending.md").read_text()
METHOD, TEST, STEPS, BANK, DATA_SET, FROM_PYTHON = re.findall(r"```python\n(.*?)```", PAGE, re.S)

pytestmark = pytest.mark.slow


def python(line, status=0):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, *line.split()], env=environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def aurocs(path):
    with open(path, newline="") as file:
        rows = [
            x for x in csv.DictReader(file) if (x["metric"], x["subset"]) == ("image_auroc", "all")
        ]
    return {(x["dataset"], x["method"]): float(x["value"]) for x in rows if x["value"]}


@pytest.fixture
def steel(write_image, surface):
    root = Path("DATA/steel")
    for number in range(45):
        write_image(root / f"reference/{number}.png", surface(number))
    for number in range(3):
        write_image(root / f"passed/{number}.png", surface(50 + number))
        image = surface(60 + number, spot=(20, 20))
        write_image(root / f"scratched/{number}.png", image)
        write_image(root / f"outlines/{number}.png", (image == 255) * image)
    return root


def test_the_example_files_give_a_row_and_a_second_process_finds_it_cached(steel):
    for name in ("my_method.py", "my_data_set.py"):
        shutil.copy(ROOT / "examples" / name, name)
    lines = [f"reference/{number}.png,train,good," for number in range(45)]
    lines += [f"passed/{number}.png,test,good," for number in range(3)]
    lines += [f"scratched/{number}.png,test,scratch,outlines/{number}.png" for number in range(3)]
    (steel / "labels.csv").write_text("\n".join(["image,split,kind,mask", *lines]))
    line = "-m benchmarks leaderboard --methods my_method:METHOD --data_sets my_data_set:DATA_SET"
    line += " --data_dir DATA --output_dir out"
    assert "0 of 1 runs are cached" in python(line)
    assert aurocs("out/leaderboard.csv") == {("steel", "my_method:METHOD"): 1}
    assert "1 of 1 runs are cached" in python(line)


@pytest.mark.parametrize("name", ["example", "page", "network", "bank"])
def test_each_method_keeps_the_contract(write_modules, example, name):
    texts = {"example": example("my_method.py"), "page": METHOD}
    texts |= {"network": METHOD.replace("METHOD = ", f"{STEPS}\nMETHOD = "), "bank": METHOD + BANK}
    write_modules({"blur.py": texts[name]})
    exec(TEST + "test_contract()", {})
    assert inspection.registry.find_method("blur:METHOD").title


def test_the_pages_objects_work_from_a_script(steel):
    shutil.copytree(steel / "reference", "photos/good")
    Path("script.py").write_text("\n".join([METHOD, DATA_SET, FROM_PYTHON, "print(*pages)"]))
    page = Path(python("script.py").splitlines()[-1])
    assert aurocs(page.with_suffix(".csv")) == {("steel", "<blur_residual>"): 1}


def test_a_file_that_hides_a_package_is_named():
    Path("classifiers.py").touch()
    (line,) = python("-m benchmarks --list", status=1).splitlines()
    assert line.endswith("classifiers.py hides flawbench's package classifiers; rename it")
