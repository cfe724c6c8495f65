import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rig_nb as rig
from rig_nb.flags.parser import parse, parse_line_prompt
from rig_nb.flags.table import FLAGS
from rig_nb_providers.types.errors import InputError

quick = settings(derandomize=True, deadline=None, database=None)

FIGURE = object()
VARIABLES = {
    "n": 9,
    "best": "gpt-4o",
    "both": np.array(["a", "b"]),
    "area": len,
    "fig": FIGURE,
    "cfg": {"k": 1},
}


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("-m {best} --model=c -m {both}", {"model": ["gpt-4o", "c", "a", "b"]}),
        ('--system "reply in $n, {n}"', {"system": "reply in $n, {n}"}),
        ('--system="a b" -c', {"system": "a b", "continue_": True}),
        ("-s don't", {"system": "don't"}),
        ("-s 'don't do it' --raw", {"system": "don't do it", "raw": True}),
        ('-s "say “hi” or \\"ho\\" now"', {"system": 'say “hi” or "ho" now'}),
        ("—system\u00a0“a b” –t 0 --dry–run", {"system": "a b", "temperature": 0, "dry_run": True}),
        ('-s "half curly”', {"system": "half curly"}),
        ('-s "-x" --chat=-y', {"system": "-x", "chat": "-y"}),
        (
            r'-a C:\new\a.png -a "\\host\my files\b.pdf"',
            {"attach": [r"C:\new\a.png", r"\\host\my files\b.pdf"]},
        ),
        ("-a fig -a {fig} -T area", {"attach": [FIGURE, FIGURE], "tools": [len]}),
        ("--max_tokens 1,000 --budget $0.50 --repeat {n}", {"max_tokens": 1000, "budget": 0.5, "repeat": 9}),
        ('--schema {"type": "object", "title": "a } b"}', {"schema": '{"type": "object", "title": "a } b"}'}),
        ('--schema "topic {labels}" # the usual', {"schema": "topic {labels}"}),
        (
            '-p a=1 -p b=low -p c=["x", "y z"] -p d="5"',
            {"params": {"a": 1, "b": "low", "c": ["x", "y z"], "d": "5"}},
        ),
        ("""-p a='{"b": null}' -p c=True -p d={n}""", {"params": {"a": {"b": None}, "c": True, "d": 9}}),
        (
            "--data fig --data={n} --data a=cfg['k'] --data cfg",
            {"data": {"fig": FIGURE, "n": 9, "a": 1, "k": 1}},
        ),
        ("-a fig --each df --pack auto", {"attach": ["fig"], "each": "df", "pack": "auto"}),
        (
            '--each df --judge a="Is: kind" --judge "b: 1=1" --judge cfg --judge "It is so: yes" --judge c={best}',
            {
                "each": "df",
                "judge": {"a": "Is: kind", "b": "1=1", "k": 1, "passes": "It is so: yes", "c": "gpt-4o"},
            },
        ),
        ("--no-stream --search", {"stream": False, "search": True}),
        ("-p {cfg} --param=x=NaN", {"params": {"k": 1, "x": "NaN"}}),
    ],
)
def test_prompt_lines(line, options):
    parsed = parse(line, "prompt", VARIABLES)
    assert (parsed.options, parsed.words) == (options, [])


def test_an_extract_line():
    parsed = parse(
        '-a fig {df} --no-dedupe --truth a="True a" --truth b=2 --examples cfg', "extract", VARIABLES
    )
    assert parsed.words == ["df"]
    truth = {"a": "True a", "b": "2"}
    assert parsed.options == {"attach": ["fig"], "dedupe": False, "truth": truth, "examples": {"k": 1}}


@pytest.mark.parametrize(
    ("line", "split"),
    [("--split df", True), ("df --split", True), ("--split 2,000 df", 2000), ("df --split={n}", 9)],
)
def test_a_value_that_may_be_left_out(line, split):
    parsed = parse(line, "extract", VARIABLES)
    assert (parsed.options, parsed.words) == ({"split": split}, ["df"])


def test_no_two_flags_share_a_name():
    names = [name for flag in FLAGS for name in flag.names]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--modle a", "Did you mean --model"),
        ("--temp 1", "Did you mean --temperature"),
        ("-x", "no flag -x"),
        ("--sample 3", "flag of %%extract"),
        ("--data cfg['k']", "needs a name"),
        ("--each df --pack all", "from 1 up or auto"),
        ('--judge "a b" --judge "c d"', "name of its own"),
        ("-m", "needs a value"),
        ("-m --raw", "needs a value"),
        ("--chat= --raw", "needs a value"),
        ("--model = a", "without the ="),
        ("--raw=1", "takes no value"),
        ("-t 1 -t 2", "twice"),
        ("-t -1", "from 0 up"),
        ("-t 0,5", "such as 0.5"),
        ("--budget nan", "from 0 up"),
        ("--repeat 2.5", "whole number"),
        ("--reasoning hgh", "Did you mean high"),
        ("--reasoning {both}", "one of"),
        ("-o my-answer", "name for a variable"),
        ("-o class", "name for a variable"),
        ("-m {bst}", "Did you mean best"),
        ("-T aera", "Did you mean area"),
        ("-p top_p", "KEY=VALUE"),
        ("-p stop=['a']", "not valid JSON"),
        ('-s "open', "not closed"),
        ('--schema {"a": 1', "not closed"),
        ("a " * 1000, "more than 500"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_say_what_to_do(line, message):
    with pytest.raises(InputError, match=message):
        parse(line, "prompt", VARIABLES)


@pytest.mark.parametrize(
    ("line", "options", "prompt"),
    [
        ("-m a  what's  \"this, --raw {n}?", {"model": ["a"]}, "what's  \"this, --raw {n}?"),
        ("-5 squared?", {}, "-5 squared?"),
        ("-c # of cats", {"continue_": True}, "# of cats"),
        ("-- --force means?", {}, "--force means?"),
        ("--raw", {"raw": True}, ""),
    ],
)
def test_a_one_line_prompt_is_kept_verbatim(line, options, prompt):
    parsed, rest = parse_line_prompt(line, VARIABLES)
    assert (parsed.options, rest) == (options, prompt)


@quick
@given(st.text("ab -=\\'$#[é,"), st.sampled_from(['""', "“”"]), st.sampled_from([" ", "=", "\u00a0"]))
def test_a_quoted_value_arrives_as_typed(value, quotes, gap):
    line = f"--system{gap}{quotes[0]}{value}{quotes[1]} --raw"
    assert parse(line, "prompt", {}).options == {"system": value, "raw": True}


PIECES = [*" =\"'“”\\{}[]—-#1a.\u200b", *[" -p ", " -s ", " -t ", " -m ", " -o ", " -a ", " --reasoning "]]
PIECES += [" --repeat ", " --truth ", "{n}", "{both}", "{cfg}", "fig", "a="]
PIECES += [" --data ", " --judge ", " --each ", " --split", " --pack ", "auto"]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from(["prompt", "extract"]))
def test_any_line_is_parsed_or_refused(line, magic):
    try:
        assert set(parse(line, magic, VARIABLES).options) <= {flag.keyword for flag in FLAGS}
        assert line.endswith(parse_line_prompt(line, VARIABLES)[1])
    except InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("flag", FLAGS, ids=lambda flag: flag.name)
def test_every_flag_has_its_keyword(flag):
    of_the_magic = {"into", "raw", "code", "each"}
    functions = {
        None: [rig.prompt, rig.extract],
        "prompt": [rig.prompt, rig.generate],
        "extract": [rig.extract, rig.evaluate],
        "rows": [rig.generate, rig.evaluate],
    }[flag.magic]
    assert flag.keyword in of_the_magic.union(*(inspect.signature(f).parameters for f in functions))
