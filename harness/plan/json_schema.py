"""The JSON Schema of a matrix file, for editors.

Pydantic describes the values that the loader ends with. An editor sees what people write, typed
by YAML's rules, so each part is widened to the forms that the loader takes.
"""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import docstring_parser
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from harness.model.section import Section
from harness.plan.schema import BenchSettings, Matrix

Schema = dict[str, Any]
_DEFINITIONS = "#/definitions/"
_NULL: Schema = {"type": "null"}
_OTHER_WORDS = {"windows": "windows-latest", "macos": "macos-latest", "linux": "ubuntu-latest"}


class _WithDocstrings(GenerateJsonSchema):
    """Pydantic's `use_attribute_docstrings` would parse our source at every command's start."""

    def model_schema(self, schema: ModelSchema) -> Schema:
        described = super().model_schema(schema)
        model = schema["cls"]
        docstrings = dict(_docstrings(model))
        for name, field in model.model_fields.items():
            if docstring := docstrings.get(name):
                described["properties"][field.alias or name]["description"] = inspect.cleandoc(
                    docstring
                )
        return described


def _docstrings(model: type) -> Iterator[tuple[str, str | None]]:
    """Of its fields, inherited ones included. `BenchSettings` is generated, and has no source."""
    for section in reversed(model.__mro__):
        if issubclass(section, Section) and section is not BenchSettings:
            for field in docstring_parser.parse_from_object(section).params:
                yield field.arg_name, field.description


def json_schema() -> Schema:
    strict = Matrix.model_json_schema(
        ref_template=_DEFINITIONS + "{model}", schema_generator=_WithDocstrings
    )
    sections = {
        name: _section(section, _DEFINITIONS + name)
        for name, section in strict.pop("$defs").items()
    }
    sections["Node"]["type"] = ["object", "string"]  # A path alone.
    top = _section(strict, "#")
    for key in ("include", "exclude"):
        top["properties"][key] = sections["Axes"]["properties"][key]
    gates = {"properties": {"gates": sections["Claim"]["properties"]["gates"]}}
    gates_alone = {"type": "object", **gates, "required": ["gates"], "additionalProperties": False}
    top["properties"]["claims"]["anyOf"][0]["additionalProperties"]["anyOf"].append(gates_alone)
    top["patternProperties"] = {
        **top.get("patternProperties", {}),
        "^x[-_]": {"description": "Ignored, so it can hold anchors."},
    }
    # Draft 7 is the one that every editor knows.
    draft = "http://json-schema.org/draft-07/schema#"
    return {"$schema": draft, **top, "type": "object", "definitions": sections}


def _section(strict: Schema, pointer: str) -> Schema:
    required = strict.get("required", ())
    properties = {
        key: _property(value, optional=key not in required)
        for key, value in strict["properties"].items()
    }
    # As patterns, so that an editor offers each key once.
    respelt = {
        f"^{re.sub('[-_]', '[-_]', key)}$": {"$ref": f"{pointer}/properties/{key}"}
        for key in properties
        if re.search("[-_]", key)
    }
    section = {**strict, "type": ["object", "null"], "properties": properties}
    return section | ({"patternProperties": respelt} if respelt else {})


def _property(strict: Schema, *, optional: bool) -> Schema:
    notes = {key: strict[key] for key in ("description", "default") if key in strict}
    if notes.get("default") in (None, "", []) or "$ref" in strict:
        notes.pop("default", None)
    forms = _forms(
        {k: v for k, v in strict.items() if k not in {"title", "description", "default"}}
    )
    # A key with no value stands for its default.
    return notes | _any_of([*forms, _NULL] if optional and _NULL not in forms else forms)


def _forms(strict: Schema) -> list[Schema]:
    """The ways to write one value."""
    if "anyOf" in strict:
        return [form for each in strict["anyOf"] for form in _forms(each)]
    if "enum" in strict:
        words = strict["enum"]
        others = [_OTHER_WORDS.get(word, word.replace("_", "-")) for word in words]
        return [{"enum": list(dict.fromkeys([*words, *others]))}]
    match strict.get("type"):
        case "array":
            single = _forms(strict["items"])
            filled = {"minItems": 1} if strict.keys() & {"minLength", "minItems"} else {}
            return [{"type": "array", "items": _any_of(single), **filled}, *single]
        case "object":
            parts = strict.keys() & {"additionalProperties", "propertyNames"}
            return [strict | {part: _any_of(_forms(strict[part])) for part in parts}]
        case "string":  # To YAML, the version 3.11 is a number.
            kept = {key: value for key, value in strict.items() if key != "format"}
            return [kept | {"type": ["string", "number"]}]
    return [strict]


def _any_of(forms: list[Schema]) -> Schema:
    return {"anyOf": forms} if forms[1:] else forms[0]
