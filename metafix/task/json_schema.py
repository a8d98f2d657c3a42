"""The task file's JSON Schema, for editors. It comes from the models that load a task, so it cannot drift."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from metafix.task.schema import TaskFile


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # it would only repeat the key


def task_schema() -> dict[str, Any]:
    schema = TaskFile.model_json_schema(schema_generator=_ForEditors)
    needs_a_judge = {"anyOf": [{"required": ["target", "cases"]}, {"required": ["tests"]}]}
    return {"$schema": _ForEditors.schema_dialect, **schema, **needs_a_judge}
