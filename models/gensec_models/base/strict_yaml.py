"""A YAML parser for hand-written settings files, with fewer surprises than PyYAML's YAML 1.1 rules.

- `010` is the integer ten, not octal; `1e-3` is a float, not a string; `1:30` is a string, not a base-60 number.
- A duplicate key is an error.
- Nesting depth and alias expansion are limited, so that a small file cannot exhaust memory.
"""

import re
from typing import Any, NoReturn

import yaml
from yaml.nodes import MappingNode, Node, ScalarNode

MAX_NESTING_DEPTH = 32
MAX_ALIASED_VALUES = 10_000
"""Maximum total number of values that a file's aliases may expand to."""

_INT_TAG = "tag:yaml.org,2002:int"
_FLOAT_TAG = "tag:yaml.org,2002:float"
_DECIMAL_INTEGER = re.compile(r"[-+]?\d+")
_SCIENTIFIC_FLOAT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")


class _StrictLoader(yaml.SafeLoader):
    """PyYAML's safe loader with the rules of this module."""

    def __init__(self, content: bytes | str, is_pyyaml_output: bool) -> None:
        super().__init__(content)
        self._is_pyyaml_output = is_pyyaml_output
        self._depth = 0
        self._value_count = 0
        self._aliased_value_count = 0
        self._value_counts_by_node: dict[Node, int] = {}

    def _raise_error(self, problem: str, line_index: int | None = None) -> NoReturn:
        """Raise a YAMLError for the zero-based `line_index`, by default the parser's current line."""
        if line_index is None:
            line_index = self.line
        raise yaml.YAMLError(f"{problem}, in line {line_index + 1}")

    def _count_alias(self, node: Node) -> None:
        """Add the values that an alias of `node` expands to, and enforce their limit."""
        # A node without a count is still being composed, so the alias is recursive and expands without end.
        value_count = self._value_counts_by_node.get(node, MAX_ALIASED_VALUES + 1)
        self._value_count += value_count
        self._aliased_value_count += value_count
        if self._aliased_value_count > MAX_ALIASED_VALUES:
            self._raise_error(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")

    def _check_unique_keys(self, node: MappingNode) -> None:
        """Raise a YAMLError if a scalar key occurs twice in the mapping."""
        key_names = set()
        for key, _ in node.value:
            if not isinstance(key, ScalarNode):
                continue
            if key.value in key_names:
                self._raise_error(f"duplicate key {key.value}", key.start_mark.line)
            key_names.add(key.value)

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Node:
        """Compose the next node, enforcing the limits on depth and aliases and the uniqueness of keys."""
        is_alias = self.check_event(yaml.AliasEvent)
        previous_value_count = self._value_count
        if self._depth > MAX_NESTING_DEPTH:
            self._raise_error(f"values are nested more than {MAX_NESTING_DEPTH} levels deep")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None
        if is_alias:
            self._count_alias(node)
            return node
        self._value_count += 1
        self._value_counts_by_node[node] = self._value_count - previous_value_count
        if isinstance(node, MappingNode):
            self._check_unique_keys(node)
        return node

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """Return the tag of an untagged node, with this module's rules for numbers."""
        is_unquoted_scalar = kind is ScalarNode and implicit[0]
        if is_unquoted_scalar and not self._is_pyyaml_output:
            if _DECIMAL_INTEGER.fullmatch(value):
                return _INT_TAG
            if _SCIENTIFIC_FLOAT.fullmatch(value):
                return _FLOAT_TAG
        tag: str = super().resolve(kind, value, implicit)
        is_base_60_number = tag in (_INT_TAG, _FLOAT_TAG) and ":" in value
        return self.DEFAULT_SCALAR_TAG if is_base_60_number else tag

    def construct_yaml_int(self, node: ScalarNode) -> int:
        """Parse an integer as decimal, unless it has the prefix `0x` or `0b`."""
        has_base_prefix = re.search("[xb]", node.value)
        return int(node.value, 0 if has_base_prefix else 10)


_StrictLoader.add_constructor(_INT_TAG, _StrictLoader.construct_yaml_int)


def parse_strict_yaml(content: bytes | str, *, is_pyyaml_output: bool = False) -> Any:
    """Parse one YAML document into Python values.

    Args:
        content: The document.
        is_pyyaml_output: Whether PyYAML wrote the document. PyYAML leaves strings such as `09` and `12e4` unquoted,
            so with this flag they are read as strings rather than numbers.

    Raises:
        yaml.YAMLError: If the syntax is invalid, a key is duplicated, or a limit is exceeded.
        ValueError: If a scalar is invalid for its type, such as an impossible date.
    """
    return _StrictLoader(content, is_pyyaml_output).get_single_data()
