import ast
import asyncio
import importlib.metadata
import inspect
import pathlib
import re
import subprocess
import sys
import time

import numpy as np
import pytest

import shmq

ROOT = pathlib.Path(__file__).parents[2]


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.S)


BLOCKS = {
    f"{page.name}-{number}": code
    for page in ROOT.glob("docs/*.md")
    for number, code in enumerate(blocks_of(page))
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


def test_the_readme_example_loses_nothing_when_it_is_killed_and_restarted(scratch):
    (code,) = blocks_of(ROOT / "README.md")
    command = [sys.executable, "-c", code.replace('"shop"', repr(str(scratch / "shop")))]
    orders = shmq.Store(scratch / "shop").stream("orders")
    billing = orders.group("billing")
    users = [f"{number:04096}" for number in range(99)]  # Their lines fill a pipe.
    for user in users:
        orders.add({"user": user})

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        printed = first.stdout.readline()
        first.kill()
        printed += first.stdout.read()
    assert 0 < printed.count("\n") < len(users)

    rest = scratch / "rest"
    with rest.open("w") as output, subprocess.Popen(command, stdout=output) as second:
        try:
            deadline = time.monotonic() + 30
            while orders.info().length < len(users) + 2 or billing.info().lag or billing.pending():
                assert time.monotonic() < deadline, "it leaves entries unfinished"
                time.sleep(0.01)
        finally:
            second.kill()
    lines = {*printed.splitlines(), *rest.read_text().splitlines()}
    assert lines >= {f"charging user {user}" for user in [*users, "42"]}


def test_the_stubs_are_current(tmp_path):
    if not importlib.metadata.version("nanobind").startswith("2.12."):
        pytest.skip("another version of nanobind wrote them")
    stubgen = [sys.executable, "-m", "nanobind.stubgen", "--include-private", "--quiet"]
    subprocess.run([*stubgen, "-m", "shmq._native", "-o", tmp_path / "new.pyi"], check=True)
    kept = (ROOT / "python/shmq/_native.pyi").read_text()
    assert kept == (tmp_path / "new.pyi").read_text(), "run tools/dev stubs"
