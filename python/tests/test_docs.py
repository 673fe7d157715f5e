import ast
import asyncio
import importlib.metadata
import inspect
import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest

import shmq

ROOT = pathlib.Path(__file__).parents[2]
BLOCKS = {
    f"{page.name}-{number}": code
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
}


@pytest.mark.parametrize("code", BLOCKS.values(), ids=BLOCKS)
def test_each_example_runs(code, scratch, monkeypatch):
    monkeypatch.chdir(scratch)
    store = shmq.Store("./shop")
    orders = store.stream("orders")
    orders.add({"user": "42"})
    names = {"shmq": shmq, "np": np, "store": store, "orders": orders, "charge": print}
    code = code.replace('Store("shop")', 'Store("./shop")')
    # A loop that would wait for ever ends after its first turn.
    code = re.sub(r"( +)(\S.*)  # \.\.\.and so on\n", r"\1\2\n\1break\n", code)
    result = eval(compile(code, "docs", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(result):
        asyncio.run(result)


def test_the_stubs_are_current(tmp_path):
    if not importlib.metadata.version("nanobind").startswith("2.12."):
        pytest.skip("another version of nanobind wrote them")
    stubgen = [sys.executable, "-m", "nanobind.stubgen", "--include-private", "--quiet"]
    subprocess.run([*stubgen, "-m", "shmq._native", "-o", tmp_path / "new.pyi"], check=True)
    kept = (ROOT / "python/shmq/_native.pyi").read_text()
    assert kept == (tmp_path / "new.pyi").read_text(), "run tools/dev stubs"
