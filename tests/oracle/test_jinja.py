"""Hearth's Jinja beside Python's, under transformers' settings. Where Python raises, Hearth must refuse."""

import itertools
import json
import random

import pytest
from transformers.utils.chat_template_utils import _compile_jinja_template

from harness import BIN, ROOT, run

TEMPLATES = ROOT.parent / "shared" / "data" / "chat-templates"


def in_python(source, variables):
    # One published template was written for llama.cpp, which writes a generator as JSON. So does Hearth.
    source = source.replace("| map(attribute='function') | tojson", "| map(attribute='function') | list | tojson")
    try:
        return _compile_jinja_template(source).render(**variables)
    except Exception:
        return None


def compare(jobs):
    """Returns how many of the jobs render."""
    results = json.loads(run(BIN / "text_probe", "render", stdin=json.dumps(jobs)).stdout)
    differences = []
    for (source, variables), ours in zip(jobs, results, strict=True):
        expected = in_python(source, variables)
        if (ours if isinstance(ours, str) else None) != expected:
            differences.append({"source": source[:200], "ours": ours, "python": expected})
    assert not differences, json.dumps(differences[:3], indent=1, ensure_ascii=False)
    return sum(isinstance(result, str) for result in results)


def tool(name, properties, **more):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


def typed(kind, **more):
    return {"type": kind, "description": f'A "{kind}" <é> & it\'s so.', **more}


PLAIN_TOOLS = [tool("peek", {"path": typed("string"), "lines": typed("integer")}, description="Reads\na file.")]
RICH_TOOLS = [
    *PLAIN_TOOLS,
    tool(
        "put",
        {
            "mode": typed("string", enum=["new", "add"], default="new"),
            "tags": typed("array", items={"type": "string"}),
            "rows": typed("array", items=typed("object", properties={"x": typed("number")}, required=["x"])),
            "owner": typed("object", properties={"id": typed("integer", nullable=True)}),
            "ratio": typed("number", minimum=0.5),
            "force": typed("boolean", default=False),
        },
        description="Writes.",
    ),
]
ODD_TOOLS = [
    tool("now", {}),
    tool("odd", {"type": {"type": ["string", "null"]}, "items": {"oneOf": [typed("string"), typed("integer")]}}),
]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, arguments):
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number, name, content):
    return say("tool", content, tool_call_id=f"call0000{number}", name=name)


SYSTEM, USER = say("system", " Be brief. "), say("user", "Größe of 日本?\n")
PEEK = call(1, "peek", {"path": 'a "b".txt', "lines": 5})
PUT = call(2, "put", {"tags": ["x", "é"], "owner": {"id": None}, "ratio": 1.0, "force": True})
CONVERSATIONS = [
    [USER],
    [SYSTEM, USER, say("assistant", "Big."), say("user", "More /no_think")],
    [USER, say("assistant", "<think>\nHm.\n</think>\n\nBig."), USER, say("assistant", "So.", reasoning_content="Why")],
    [SYSTEM, USER, say("assistant", "", tool_calls=[PEEK]), result(1, "peek", "alpha")],
    [USER, say("assistant", None, tool_calls=[PEEK]), result(1, "peek", '{"a": 1}'), say("assistant", "Ok."), USER],
    [
        USER,
        say("assistant", "On it.", tool_calls=[PEEK, PUT], reasoning_content="Both."),
        result(1, "peek", "alpha"),
        result(2, "put", "done"),
    ],
    [
        USER,
        say("assistant", "", tool_calls=[call(1, "peek", '{"path": "a"}')], thinking="Look."),
        result(1, "peek", ""),
    ],
    [say(role, [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}]) for role in ("system", "user")],
    [say("developer", "Tabs."), USER, USER, SYSTEM],
]
SETTINGS = [
    {"add_generation_prompt": True},
    {"add_generation_prompt": False, "enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    {"add_generation_prompt": True, "enable_thinking": False, "thinking": False},
]


@pytest.mark.skipif(not TEMPLATES.is_dir(), reason=f"no published templates in {TEMPLATES}")
def test_published_templates():
    # One template also wants `functions` and `datetime`.
    constants = {"bos_token": "<s>", "eos_token": "</s>", "functions": "[]", "datetime": "today"}
    for path in sorted(TEMPLATES.glob("*.jinja")):
        source = path.read_text()
        cases = itertools.product(CONVERSATIONS, [None, PLAIN_TOOLS, RICH_TOOLS, ODD_TOOLS], SETTINGS)
        jobs = [(source, {"messages": said, "tools": tools, **more, **constants}) for said, tools, more in cases]
        assert compare(jobs) > 0, path.name


VARIABLES = {
    "s": "  Héllo, wörld-wide\tweb \u00a0",
    "n": 7,
    "x": -2.5,
    "nil": None,
    "l": [3, 1, 2, 1],
    "w": ["b", "A", "a", "it's", 'q"\n\x7f\u200b😀'],
    "d": {"b": 1, "a": [True, None, 1e-7, 1e16, {}], "items": "own", "C": {"k": []}},
    "rows": [{"k": "x", "v": {"n": 2}}, {"k": "y", "v": {"n": 1}}, {"k": "x", "v": {"n": 3}, "on": True}],
    "big": {str(i): i for i in range(40)},
}

EXPRESSIONS = r"""
s; n; x; nil; l; w; d; missing; [missing]; (1,); (); 1, 2; {1: 2, 'a': (3, 4), 1: 5}; 1_000; 1.5e3; 'a' "b"
'\x41\u00e9\101\q\'\n'; "}}"; {'a': {'b': 1}}; -n ** 2; 2 ** -1; 2 ** 3 ** 2; -7 // 2; -7 % 3; x % 2; x // 2; n / 2
1 / 0; true + 1; 1 + 2 * 3 ~ 4; 2 * 3 ~ 4; 'a' + 1; 'ab' * 2; 2 * l; l + w; l + (1,); nil ~ missing ~ 1; missing + 1
1 < n < 9; 1 < n < 3; 1 == 1.0 == true; l < [3, 2]; 'a' < 1; nil == missing; d == d; (1,) == [1]; big['33']; big.x
'll' in s; 1 in s; 'a' in d; 4 not in l; 1 in missing; 1 in nil; not n in l; not not s; 0 or '' or l; n and ''
1 if nil; 1 if nil else 2 if n else 3; missing.a; missing[0]; nil.a; nil[0]; n.a; d.zz.a; l[9]; l[-1]; l.0; l['a']
d['items']; d.items is callable; d['keys'] is callable; rows.2.v.n; s[3]; s[-4]; s[2:9]; s[::-2]; s[-5:]; s[9:2]
l[::-1]; l[1:-1]; l[:99]; l[3:0:-2]; l[nil:2]; l[::0]; missing[1:]; missing()
s.strip(); s.lstrip(' Hé'); s.rstrip(); s.split(); s.split(None, 1); s.split('l'); s.split('l', 1); s.split('')
s.rsplit('l', 1); s.rsplit(None, 1); ''.split(','); 'a,'.split(','); 'a\r\nb\n\nc\n'.splitlines(); s.upper(); s.lower()
s.title(); s|title; 'éA b'.capitalize(); 'Straße'|upper; s.startswith('  H'); s.endswith(('x', '\u00a0'))
s.startswith('H', 2); s.find('w'); s.find('w', 10); s.rfind('w'); s.find('?'); s.count('l'); s.replace('l', 'LL', 2)
'aé'.replace('', '-'); s.removeprefix('  '); s.removesuffix('x'); '-'.join(w); '{} {}{{}}'.format(1, l)
'{1}{a}{0}'.format(1, 2, a=nil); '{} {}'.format(1); '%s is %d%% %r' % ('a', 5, 'b'); '%s'|format(l); '%s %s' % 1
d.get('b'); d.get('z'); d.get('z', 0); d.keys()|list; d.values()|list; d.items()|list; l.index(2); l.count(1)
l.append(1); l.pop(); d.update({}); range(3)|list; range(9, 2, -3)|list; range(200000); dict(a=1); dict(d, b=2)
raise_exception('no'); strftime_now('%Y-%m') | length; namespace(a=1).a; namespace({'a': 2})['a']
x|abs; -n|abs; missing|default(1); nil|default(1); ''|d('z', true); s|length; d|count; missing|length; nil|length
d|dictsort; d|dictsort(true); big|dictsort(by='value', reverse=true)|first; d|items|list; missing|items|list
l|items|list; l|first; l|last; []|first; s|list; d|list; nil|list; l|join; rows|join(', ', 'k'); l|max; w|min; l|sum
l|reverse|list; s|reverse; l|sort; w|sort(reverse=true); rows|sort(attribute='v.n'); w|unique|list
w|map('upper')|list; rows|map(attribute='on', default=0)|list; w|map('replace', 'a', 'z')|list; l|select('odd')|list
l|reject('gt', 1)|list; [0, 1]|select|list; rows|selectattr('on')|list; rows|rejectattr('k', 'in', ['x'])|list
rows|selectattr('on', 'undefined')|list; 1 if []|select; nil|selectattr('a')|list; l|select('nonsense')|list
' 12 '|int; '1.9'|int; 'z'|int(4); x|int; nil|int; '1e3'|float; n|float; x|round; 2.567|round(2); x|round(0, 'ceil')
'a\n\nb\n'|indent; 'a\n\nb'|indent('>', true, true); s|trim; nil|trim; 'xax'|trim('x'); n|string + 'a'; n|replace(7, 8)
'<' + '<'|safe + '"'; '<'|safe ~ '<'; '<&'|e|e; d|tojson; w|tojson; w|tojson(ensure_ascii=true); d|tojson(indent=2)
d|tojson(separators=(',', ':'), sort_keys=true); {1: nil}|tojson; missing|tojson; n|nonsense; 1 if n else n|nonsense
n is divisibleby 7; n is divisibleby(2); n is not even; n is in [7]; n is eq 7; nil is sameas none; 1 is sameas true
rows|max(attribute='k'); 'ab' is lower; 'A1' is upper; '1' is lower; rows|sum('v.n')
"""
TESTS = "defined undefined none boolean true false integer float number string mapping iterable sequence callable"
SUBJECTS = "missing nil true 0 x s l d (l|select) range"

STATEMENTS = [
    "{% for a in l %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.first }}{{ loop.last }}{{ loop.length }}"
    "{{ loop.previtem }}|{{ loop.nextitem }}{{ loop.cycle('a', 'b') }};{% endfor %}",
    "{% for a in l if a > 1 %}{{ a }}/{{ loop.length }}{% else %}none{% endfor %}",
    "{% for a in missing %}x{% else %}none{% endfor %}",
    "{% for a in nil %}{% endfor %}",
    "{% for k, (a, b) in {'k': [1, 2]}.items() %}{{ k }}{{ a }}{{ b }}{% endfor %}",
    "{% for a, b in [[1]] %}{% endfor %}",
    "{% for a in l %}{% if a == 1 %}{% continue %}{% elif a == 2 %}{% break %}{% endif %}{{ a }}{% endfor %}",
    "{% for a in l %}{% for b in l %}{% break %}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% break %}",
    "{% for a in range(9, -3, -4) %}{{ loop.previtem }}<{{ a }}>{{ loop.nextitem }}/{{ loop|length }};{% endfor %}",
    "{% for a in range(2, 2) %}x{% else %}none{% endfor %}{% for a in range(5) if a is odd %}{{ a }}{% endfor %}",
    "{% macro range(k) %}ab{% endmacro %}{% for a in range(5) %}{{ a }}{% endfor %}",
    "{% for a in range(200000) %}{% break %}{% endfor %}",
    "{% set ns = namespace(t=0) %}{% macro f() %}{% set ns.t = ns.t + 1 %}{% endmacro %}"
    "{% for a in l %}{{ f() }}{% endfor %}{% for a in l %}.{% endfor %}{{ ns.t }}",
    "{% for a in l %}{% for b in l %}{% if a == 2 %}{{ b }}{% endif %}{% endfor %}{% endfor %}",
    "{% for a in l %}{% if loop.last %}end{% endif %}{% endfor %}",
    "{% for a in l %}{{ t }}{% set t = a %}{% endfor %}{% for a, b in [[1, 2], [1]] %}{% endfor %}",
    "{% set a = 'x' * 1100 + 'a' %}{% set b = a + 'b' %}{% set c = a + 'c' %}{% set e = b ~ n %}"
    "{{ [a[-2:], b[-2:], c[-2:], e[-2:], (e + e)|length, (b + '')[-1]] }}",
    "{% set t = 0 %}{% for a in l %}{% set t = t + a %}{{ t }}{% endfor %}{{ t }}{{ a }}",
    "{% set ns = namespace(t=0) %}{% for a in l %}{% set ns.t = ns.t + a %}{% endfor %}{{ ns.t }}",
    "{% set d.b = 2 %}",
    "{% if n %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}",
    "{% set t | trim | upper %} a{% set n = 1 %}{{ n }} {% endset %}[{{ t }}{{ n }}]",
    "{% filter upper | replace('A', n) %}abc{% endfilter %}",
    "{% with a = 1, n = 2 %}{{ a + n }}{% endwith %}{{ n }}",
    "{% generation %}a{% endgeneration %}",
    "{% macro f(a, b=a * 2, c=nil) %}{{ a }}{{ b }}{{ c }}{{ late }}{% endmacro %}{% set late = 5 %}"
    "{{ f(1) }} {{ f(1, c=3) }} {{ f(b=1) }} {{ f(2)|length }}",
    "{% macro f(k) %}{% if k %}{{ f(k - 1) }}{{ k }}{% endif %}{% endmacro %}{{ f(30) }}",
    "{% macro f() %}[{{ a }}]{% endmacro %}{% for a in l %}{{ f() }}{% endfor %}",
    "{% for a in l %}{% macro f() %}{{ a }}{% endmacro %}{{ f() }}{% endfor %}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(z=2) }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "a\r\n  {% if n %}\r\nb\r{% endif %}\r\n{{ 'c\r\nd' }}\r\n\r\n",
    "{% if n %}",
    "{% endif %}",
    "{{ n ",
    "{{ 'a }}",
    "{{ (n }}",
    "{{ }}",
    "{% include 'other' %}",
]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_expressions_and_statements():
    expressions = [each for line in EXPRESSIONS.strip().splitlines() for each in line.split("; ")]
    expressions += [f"{subject} is {test}" for subject in SUBJECTS.split() for test in TESTS.split()]
    sources = ["{{ " + each + " }}" for each in expressions] + STATEMENTS
    assert compare([(source, VARIABLES) for source in sources]) > 300


def test_white_space_around_any_tags():
    draw = random.Random(1)

    def space():
        return "".join(draw.choices(["", " ", "\t", "\n", "x", "\u00a0"], [3, 3, 1, 3, 1, 1], k=3))

    def tag(opening, inside, closing):
        left, right = draw.choices(["", "-", "+"], [3, 1, 1], k=2)
        if right == "+" and (closing == "}}" or inside == "raw"):
            right = ""
        return f"{space()}{opening}{left} {inside} {right}{closing}{space()}"

    pieces = [
        lambda: tag("{{", "1", "}}"),
        lambda: tag("{#", "note", "#}"),
        lambda: tag("{%", "if true", "%}") + tag("{%", "endif", "%}"),
        lambda: tag("{%", "raw", "%}") + "{{ a }}" + tag("{%", "endraw", "%}"),
    ]
    assert compare([("".join(piece() for piece in draw.choices(pieces, k=3)), {}) for _ in range(400)]) == 400
