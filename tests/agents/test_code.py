"""`run.code` is the fix, and not what the answer quotes beside it."""

import pytest

import rig_nb as rig

PROMPT = "This cell failed:\n\n````python\nimport pandas as pd\ntotal = df['Price'].sum()\n````"
FIX = "total = df['price'].sum()"


def py(code, language="python"):
    return f"\n\n```{language}\n{code}\n```\n\n"


def code_of(answer):
    return rig.prompt(PROMPT, rig.FakeModel([answer])).code


@pytest.mark.parametrize("language", ["python", ""])
@pytest.mark.parametrize(
    ("lead_in", "beside"),
    [
        ("The error says:", "KeyError: 'Price'"),
        ("It failed with", "Traceback (most recent call last):\n  Cell, line 2\nKeyError: 'Price'"),
        ("Look here:", "total = df['Price'].sum()"),
        ("Look here:", "total = df['Price'].sum( )  # <- a capital P"),
        ("You get:", "42.5"),
        ("You get:", "{'price': [1, 2]}"),
        ("You get:", "   price\n0      1\n1      2"),
        ("You get:", "Total: 42"),
        ("**Output:**", "np.float64(42.5)"),
        ("Columns are case sensitive. Instead of:", "df['Price']"),
        ("### ❌ Wrong", "df.Price.sum()"),
        ("Look:", "# Before\ndf.Price.sum()"),
        ("Alternatively, rename it:", "df = df.rename(columns=str.title)"),
        ("Once more:", FIX),
    ],
)
def test_what_is_shown_beside_the_fix_is_left_out(lead_in, beside, language):
    other, fix = lead_in + py(beside, language), "Use this:" + py(FIX, language)
    assert code_of(other + fix) == code_of(fix + other) == FIX


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("First:" + py("import numpy as np") + "Then:" + py(FIX), f"import numpy as np\n\n{FIX}"),
        ("The line:" + py(FIX) + "In full:" + py(f"df = load()\n{FIX}"), f"df = load()\n{FIX}"),
        ("Install it:" + py("pip install pandas", "") + py("%pip install x\n!ls"), "%pip install x\n!ls"),
        ("It is right as it is:" + py("total = df['Price'].sum()"), "total = df['Price'].sum()"),
        (py(">>> for n in x:\n...     print(n)\n1"), "for n in x:\n    print(n)"),
        ("To print the output:" + py("print(total)") + py("await save()"), "print(total)\n\nawait save()"),
        (py("# Wrong\n# a = 1\n# Right\na = 2") + py("b = 3"), "# Wrong\n# a = 1\n# Right\na = 2\n\nb = 3"),
        ("```python\ndef cut(short,", "def cut(short,"),
        ("No code." + py("rm x", "sh") + py("KeyError: 'x'"), ""),
    ],
)
def test_the_steps_of_one_fix_are_kept(answer, code):
    assert code_of(answer) == code


@pytest.mark.parametrize("fix", ["if a:\n    b()\n    c()", "if a:\n    c()\nb()", "if a:\nc()"])
def test_a_fix_may_use_only_the_broken_lines(fix):
    broken = "if a:\n    b()\nc()"
    assert rig.prompt(broken, rig.FakeModel([py(broken) + py(fix)])).code == fix
