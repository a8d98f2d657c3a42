"""What earlier releases promised."""

import yaml
from places import FIXTURES

RELEASED = yaml.safe_load((FIXTURES / "released.yaml").read_text())


def assert_released_keys(name, printed):
    """Assert that a printed JSON object, and those inside it, have every key that was released."""
    assert set(RELEASED["json"][name]) <= set(printed), name
    for key, value in printed.items():
        if f"{name}.{key}" in RELEASED["json"] and value:
            for each in value if isinstance(value, list) else [value]:
                assert_released_keys(f"{name}.{key}", each)
