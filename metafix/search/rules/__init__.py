"""The table of edit rules, likeliest first.

To add a rule:

1. Write a function that takes a `Site` and yields a `Rewrite` for each edit, as `expressions.negation` does.
2. Give it a row here: a name, the least that its edits cost, the function, and the nodes that it is offered.
   If it deletes code, list it in `DELETING_RULES` too.
3. Give it an example in `tests/unit/search/test_rules.py`.

Stores keep each rule's record under its name, so a name is never used again for something else.
"""

import ast

from metafix.search.rules import expressions, patterns, statements, values
from metafix.search.rules.patterns import in_patterns
from metafix.search.site import Rule
from metafix.source.syntax import INTERPOLATED

_STRING: tuple[type[ast.expr], ...] = (ast.Constant, *INTERPOLATED)
_COLLECTION = (ast.List, ast.Tuple, ast.Set, ast.Dict)
_SIMPLE_STATEMENT = (ast.Assign, ast.AugAssign, ast.Expr, ast.Return, ast.Raise)

RULES = (
    Rule("comparison", 1.0, expressions.comparison, ast.Compare),
    Rule("connective", 1.0, expressions.connective, ast.BoolOp),
    Rule("flag", 1.5, values.flag, ast.Constant),
    Rule("arithmetic", 1.5, expressions.arithmetic, (ast.BinOp, ast.AugAssign, ast.Assign)),
    Rule("related-name", 1.5, values.related_name, (ast.Name, ast.Attribute, ast.keyword)),
    Rule("date-format", 1.5, patterns.date_format, ast.Constant),
    Rule("separator", 2.0, expressions.separator, ast.Call),
    Rule("number", 2.0, values.number, (ast.Constant, ast.UnaryOp)),
    Rule("negation", 2.0, expressions.negation, ast.expr),
    Rule("error-class", 2.0, statements.error_class, (ast.Raise, ast.Try)),
    Rule("keyword", 2.0, statements.keyword, ast.stmt),
    Rule("unwrap", 2.5, expressions.unwrap, ast.expr),
    Rule("regex-quantifier", 2.5, in_patterns(patterns.quantifier), _STRING),
    Rule("regex-set", 2.5, in_patterns(patterns.character_set), _STRING),
    Rule("regex-anchor", 2.5, in_patterns(patterns.anchor), _STRING),
    Rule("regex-order", 3.0, in_patterns(patterns.item_order), _STRING),
    Rule("variable", 3.0, values.variable, ast.Name),
    Rule("text", 3.0, values.text, _STRING),
    Rule("argument-order", 3.0, expressions.argument_order, ast.Call),
    Rule("operand-order", 3.0, expressions.operand_order, ast.expr),
    Rule("offset", 3.0, expressions.offset, ast.expr),
    Rule("regex-alternative", 3.0, in_patterns(patterns.alternative), _STRING),
    Rule("widen-test", 3.0, statements.widen_test, ast.expr),
    Rule("regex-character", 3.5, in_patterns(patterns.character), _STRING),
    Rule("attribute", 3.5, values.attribute, ast.Attribute),
    Rule("drop-statement", 3.5, statements.drop_statement, ast.stmt),
    Rule("drop-argument", 3.5, expressions.drop_argument, ast.Call),
    Rule("add-argument", 3.5, expressions.add_argument, ast.Call),
    Rule("add-member", 3.5, values.add_member, _COLLECTION),
    Rule("drop-member", 3.5, values.drop_member, _COLLECTION),
    Rule("index", 3.5, expressions.index, ast.Subscript),
    Rule("grouping", 3.5, expressions.grouping, (ast.BinOp, ast.BoolOp)),
    Rule("wrap", 3.5, expressions.wrap, ast.expr),
    Rule("regex-group", 4.0, in_patterns(patterns.group), _STRING),
    Rule("regex-optional-part", 4.0, in_patterns(patterns.optional_part), _STRING),
    Rule("move-statement", 4.5, statements.move_statement, ast.stmt),
    Rule("simpler-value", 4.5, values.simpler_value, ast.expr),
    Rule("clean-text", 5.5, expressions.clean_text, ast.expr),
    Rule("part-of", 5.5, expressions.part_of, (ast.Name, ast.Attribute, ast.Call)),
    Rule("add-statement", 5.5, statements.add_statement, ast.stmt),
    Rule("other-expression", 6.0, values.other_expression, ast.expr),
    Rule("extend-condition", 6.0, statements.extend_condition, ast.expr),
    Rule("filter", 6.0, statements.filter_items, (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)),
    Rule("guard", 6.0, statements.guard, ast.stmt),
    Rule("only-if", 7.0, statements.only_if, _SIMPLE_STATEMENT),
    Rule("other-condition", 7.5, statements.other_condition, ast.expr),
)
DELETING_RULES = frozenset({"drop-statement", "drop-argument", "drop-member", "unwrap"})
