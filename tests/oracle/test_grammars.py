"""Grammars beside jsonschema, pydantic and re: what a model may write is valid, and what is valid may be written."""

import datetime
import enum
import itertools
import json
import random
import re
import uuid
from ipaddress import IPv4Address, IPv6Address
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from openai.types.responses import Response

from harness import BIN, run


def probe(jobs):
    """For each (kind, source, texts, walks): (verdicts, random matches), or the message of a refusal."""
    return json.loads(run(BIN / "grammar_probe", stdin=json.dumps(jobs)).stdout)


def is_valid(schema, value):
    validator = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    return validator(schema, format_checker=validator.FORMAT_CHECKER).is_valid(value)


def check(schemas, values, *, walks=30, complete=True, kind="schema"):
    """Returns the schemas that were refused. If `complete`, each valid one of `values` must match."""
    texts = [json.dumps(value, ensure_ascii=i % 2 == 0, indent=[None, 2][i % 3 == 0]) for i, value in enumerate(values)]
    refused = []
    results = probe([[kind, json.dumps(schema), texts, walks] for schema in schemas])
    for schema, result in zip(schemas, results, strict=True):
        if isinstance(result, str):
            refused.append((schema, result))
            continue
        for value, matched in zip(values, result[0], strict=True):
            if matched or complete:
                assert matched == is_valid(schema, value), (schema, value)
        for text in result[1]:
            assert is_valid(schema, json.loads(text)), (schema, text)
    return refused


def test_numeric_bounds():
    bounds = [-1000, -12.5, -1, -0.03, 0, 0.001, 0.1, 1, 9, 10, 99.99, 100, 2**53]
    values = sorted({round(bound + step, 4) for bound in bounds for step in (-10, -1, -0.001, 0, 0.001, 1, 10)})
    values = [int(value) if value == int(value) else value for value in values]
    schemas = [
        {"type": kind, name: bound}
        for kind in ("integer", "number")
        for name in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
        for bound in bounds
    ]
    schemas += [{"type": "number", "exclusiveMinimum": a, "maximum": b} for a, b in itertools.combinations(bounds, 2)]
    schemas += [{"type": "integer", "multipleOf": step, "minimum": -20, "maximum": 5000} for step in (1, 3, 10, 3600)]
    schemas += [{"type": "number", "multipleOf": step, "minimum": -99, "maximum": 99} for step in (0.25, 0.5, 2.5)]
    schemas += [{"type": "number", "minimum": 1e-30, "maximum": 1.7976931348623157e308}]
    assert not check(schemas, values, walks=8)
    assert not check([{"type": "number", "minimum": 0, "maximum": 1}], [1e-05, -1e-05, 1e20])


PATTERNS = [
    *(r"\d-\w", r"^a|b$", r"^(a|b)*$", r"(^|-)a($|-)", r"^$", r"", r"^[^ab]{2,3}$", r"^a{2}b?$", r"^.é", r"^[\w-]+?$"),
    *(
        r"^(?!a)(?!.*--).+$",
        r"^(?=.*1)(?=.*a).{3}$",
        r"a(?!b)",
        r"^(?:a|-1)+$",
        r'^["\\]\x41?$',
        r"^[😀-😎é]$",
        r"^a{$",
    ),
    *(r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", r"(a*)*b", r"^\S\s\S$", r"^(^a)?b", r"^[a\-1]\.?$", r"$^"),
]


def test_patterns_with_lengths():
    values = ["".join(text) for length in range(4) for text in itertools.product('ab1- é😀"\\', repeat=length)]
    limits = [{}, {"minLength": 2, "maxLength": 3}]
    jobs = [
        ["schema", json.dumps({"type": "string", "pattern": pattern, **limit}), [], 10]
        for pattern in PATTERNS
        for limit in limits
    ]
    for job in jobs:
        job[2] = [json.dumps(value, ensure_ascii=i % 2 == 0) for i, value in enumerate(values)]
    for job, result in zip(jobs, probe(jobs), strict=True):
        schema = json.loads(job[1])
        search = re.compile(schema["pattern"].replace(r"\S\s\S", r"(?u:\S\s\S)"), re.ASCII).search
        expected = [bool(search(value)) and len(value) >= schema.get("minLength", 0) for value in values]
        if isinstance(result, str):
            assert "no value" in result and not any(expected), (schema, result)
            continue
        assert [v for v, a, b in zip(values, result[0], expected, strict=True) if a != b] == [], schema
        for text in map(json.loads, result[1]):
            assert search(text) and schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", 999), schema


class Hue(enum.StrEnum):
    TEAL = "teal"
    RUST = "rust"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, pydantic.Field(ge=0, le=9)] = 9


class Dog(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    kind: Literal["dog"]
    hues: set[Hue]


class Tree(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")] | None
    place: tuple[float, bool] | None = None
    counts: dict[Hue, pydantic.PositiveInt] = {}
    children: list["Tree"] = pydantic.Field([], max_length=2)


class Stamps(pydantic.BaseModel):
    day: datetime.date
    moment: datetime.datetime
    span: datetime.timedelta
    id: uuid.UUID
    v4: IPv4Address
    v6: IPv6Address


@pytest.mark.parametrize("kind", ["schema", "tool"])
def test_pydantic_reads_what_its_schemas_allow(kind):
    leaf = Tree(pet=Dog(kind="dog", hues={Hue.RUST, Hue.TEAL}), place=(-1.5e-7, True), counts={Hue.TEAL: 3})
    tree = Tree(pet=Cat(kind="cat"), children=[leaf, Tree(pet=None, children=[leaf])])
    texts = [tree.model_dump_json(), tree.model_dump_json(indent=4)]
    [(verdicts, walks)] = probe([[kind, json.dumps(Tree.model_json_schema()), texts, 200]])
    assert all(verdicts) and len(walks) > 50
    for text in walks:
        Tree.model_validate_json(text)


@pytest.mark.parametrize("kind", ["schema", "tool"])
def test_a_large_schema(kind):
    schema = Response.model_json_schema()
    assert len(schema["$defs"]) > 50
    assert not check([schema], [{}], walks=3, kind=kind)


def test_formats():
    schemas = Stamps.model_json_schema()["properties"]
    for (name, schema), (_, walks) in zip(
        schemas.items(), probe([["schema", json.dumps(schema), [], 100] for schema in schemas.values()]), strict=True
    ):
        assert len(walks) > 20
        for text in walks if name != "span" else []:  # a random duration overflows Python's
            pydantic.TypeAdapter(Stamps.model_fields[name].annotation).validate_json(text)
        assert all(is_valid(schema, json.loads(text)) for text in walks)

    days = [
        f"{year}-{month:02}-{day:02}"
        for year in (1900, 2000, 2023, 2024)
        for month in range(14)
        for day in (0, 28, 29, 30, 31)
    ]
    assert not check([{"type": "string", "format": "date"}], days)
    samples = {
        "email": "first.last+tag@mail.example.org",
        "uri": "https://example.org:8080/a%20b/c?d=e&f#g",
        "uri-reference": "../a/b?c",
        "hostname": "a-b.example.org",
        "duration": "P1DT2H30M",
        "time": "23:59:01.25+02:00",
        "ipv6": "fe80::1:2",
        "json-pointer": "/a~1b/0",
    }
    jobs = [
        ["schema", json.dumps({"format": name}), [json.dumps(text), '"no way"'], 0] for name, text in samples.items()
    ]
    assert [verdicts for verdicts, _ in probe(jobs)] == [[True, False]] * len(samples)


SCALARS = [None, True, False, 0, 1, 2, -3, 1.5, "", "a", "b", "ab", "abc"]
MEMBERS: list[object] = [1, "a", None, [], {"a": 1}]
VALUES: list[object] = [
    *SCALARS,
    *([], [1], ["a"], [1, 1], [1, "a"], ["a", "b"], [None, 1, 2], [[]], {}),
    *({key: value} for key in "abc" for value in MEMBERS),
    *({"a": a, "b": b} for a in (1, "a") for b in (2, "b", True)),
    {"a": 1, "b": 1, "c": 1},
]


def random_schema(rng, depth, negation):
    """Objects always say what other keys may hold, and types are always named, so that nothing valid is left out."""
    if rng.random() < 0.08:
        return rng.choice([True, False, {}] + [{"$ref": "#/$defs/list"}] * 2)

    def sub():
        return random_schema(rng, depth - 1, negation)

    def several():
        return [sub() for _ in range(rng.randint(1, 3))]

    makers = {
        "enum": lambda: rng.sample(VALUES, 6),
        "minimum": lambda: rng.choice([0, 1, 1.5]),
        "exclusiveMaximum": lambda: rng.choice([1, 2]),
        "multipleOf": lambda: 2,
        "minLength": lambda: rng.randint(0, 2),
        "maxLength": lambda: rng.randint(0, 2),
        "pattern": lambda: rng.choice(["^a", "b", "^[ab]{2}"]),
        "minItems": lambda: rng.randint(0, 2),
        "maxItems": lambda: rng.randint(0, 2),
        "required": lambda: rng.sample("ab", rng.randint(1, 2)),
        "minProperties": lambda: 1,
        "maxProperties": lambda: rng.randint(0, 2),
        "propertyNames": lambda: rng.choice([{"enum": ["a", "c"]}, {"maxLength": 1}, {"pattern": "^[ab]"}]),
        "dependentRequired": lambda: {"a": ["b"]},
    }
    if depth > 0:
        makers |= {
            "items": sub,
            "prefixItems": several,
            "anyOf": several,
            "allOf": several,
            "additionalProperties": sub,
        }
        makers |= {"properties": lambda: {"a": sub(), "b": sub()}, "patternProperties": lambda: {"^[bc]": sub()}}
    if depth > 0 and negation:
        makers |= {"not": sub, "oneOf": several, "if": sub, "dependentSchemas": lambda: {"b": sub()}}
    schema = {name: makers[name]() for name in rng.sample(sorted(makers), rng.randint(0, 4))}
    schema["type"] = rng.sample(
        ["null", "boolean", "integer", "number", "string", "array", "object"], rng.randint(2, 6)
    )
    if "if" in schema:
        schema |= {name: sub() for name in rng.sample(["then", "else"], rng.randint(1, 2))}
    if "properties" in schema or "patternProperties" in schema:
        schema.setdefault("additionalProperties", True)
    return schema


def random_schemas(count, negation):
    rng = random.Random(7)
    definitions = {"list": {"type": ["array", "integer"], "items": {"$ref": "#/$defs/list"}}}
    return [{"$defs": definitions, "allOf": [random_schema(rng, 2, negation)]} for _ in range(count)]


@pytest.mark.parametrize("count", [150, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("negation", [False, True])
def test_random_schemas_allow_only_valid_values(count, negation):
    refused = check(random_schemas(count, negation), VALUES, walks=10, complete=False)
    assert len(refused) < count / 3
    for schema, message in refused:
        assert "no value" in message
        assert negation or not any(is_valid(schema, value) for value in VALUES), schema


@pytest.mark.parametrize("count", [150, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("negation", [False, True])
def test_tools_allow_every_valid_value(count, negation):
    schemas = random_schemas(count, negation)
    tools = [{"$defs": schema["$defs"], "properties": {"x": schema["allOf"][0]}} for schema in schemas]
    texts = [json.dumps({"x": value}) for value in VALUES]
    for schema, (verdicts, _) in zip(schemas, probe([["tool", json.dumps(t), texts, 2] for t in tools]), strict=True):
        for value, matched in zip(VALUES, verdicts, strict=True):
            if not (matched and negation):
                assert matched == is_valid(schema, value), (schema, value)


def test_alternatives_as_people_write_them():
    def closed(**properties):
        return {"type": "object", "properties": properties, "additionalProperties": False}

    number, text = {"type": "integer"}, {"type": "string"}
    schemas = [
        {"oneOf": [{"type": "integer"}, {"type": "number", "minimum": 1}, text]},
        {"oneOf": [{"const": value, "title": "A choice"} for value in VALUES[:20]]},
        {"oneOf": [closed(a=number), closed(b=text)]},
        {**closed(a=number, b=number), "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"anyOf": [{"not": {}}, text]},
        {"type": ["string", "integer", "boolean"], "not": {"enum": ["a", 1, True]}},
        {**closed(a=True, b=True), "if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}},
        {"type": "array", "items": {"enum": ["a", "b", 1]}, "uniqueItems": True, "minItems": 1},
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "type": "array",
            "items": [number],
            "additionalItems": text,
        },
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "type": "number",
            "minimum": 1,
            "exclusiveMinimum": True,
        },
        {
            "$defs": {"a/b c": number, "t": {"$anchor": "t", **text}},
            "anyOf": [{"$ref": "#/$defs/a~1b%20c"}, {"$ref": "#t"}],
        },
        {"$id": "https://example.org/node", **closed(a={"anyOf": [number, {"$ref": "https://example.org/node"}]})},
    ]
    assert not check(schemas, VALUES)
