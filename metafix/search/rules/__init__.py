"""The table of edit rules, likeliest first."""

import ast

from metafix.search.rule import Rule
from metafix.search.rules import calls, conditions, operators, patterns, settings, statements, values
from metafix.search.rules.patterns import in_patterns
from metafix.source.syntax import INTERPOLATED

_STRING: tuple[type[ast.expr], ...] = (ast.Constant, *INTERPOLATED)
_COLLECTION = (ast.List, ast.Tuple, ast.Set, ast.Dict)
_SIMPLE_STATEMENT = (ast.Assign, ast.AugAssign, ast.Expr, ast.Return, ast.Raise)

RULES = (
    Rule("comparison", 1.0, operators.comparison, ast.Compare),
    Rule("connective", 1.0, operators.connective, ast.BoolOp),
    Rule("flag", 1.5, values.flag, ast.Constant),
    Rule("arithmetic", 1.5, operators.arithmetic, (ast.BinOp, ast.AugAssign, ast.Assign)),
    Rule("related-name", 1.5, calls.related_name, (ast.Name, ast.Attribute, ast.keyword)),
    Rule("date-format", 1.5, settings.date_format, ast.Constant),
    Rule("option", 2.0, settings.option, ast.Call),
    Rule("separator", 2.0, settings.separator, ast.Call),
    Rule("number", 2.0, values.number, (ast.Constant, ast.UnaryOp)),
    Rule("negation", 2.0, operators.negation, ast.expr),
    Rule("error-class", 2.0, conditions.error_class, (ast.Raise, ast.Try)),
    Rule("keyword", 2.0, statements.keyword, ast.stmt),
    Rule("unwrap", 2.5, operators.unwrap, ast.expr),
    Rule("regex-flags", 2.5, patterns.flags, ast.Call),
    Rule("regex-quantifier", 2.5, in_patterns(patterns.quantifier), _STRING),
    Rule("regex-set", 2.5, in_patterns(patterns.character_set), _STRING),
    Rule("regex-anchor", 2.5, in_patterns(patterns.anchor), _STRING),
    Rule("regex-order", 3.0, in_patterns(patterns.item_order), _STRING),
    Rule("variable", 3.0, values.variable, ast.Name),
    Rule("text", 3.0, values.text, _STRING),
    Rule("argument-order", 3.0, calls.argument_order, ast.Call),
    Rule("operand-order", 3.0, operators.operand_order, ast.expr),
    Rule("offset", 3.0, operators.offset, ast.expr),
    Rule("regex-alternative", 3.0, in_patterns(patterns.alternative), _STRING),
    Rule("widen-test", 3.0, conditions.widen_test, ast.expr),
    Rule("regex-character", 3.5, in_patterns(patterns.character), _STRING),
    Rule("attribute", 3.5, values.attribute, ast.Attribute),
    Rule("drop-statement", 3.5, statements.drop_statement, ast.stmt),
    Rule("drop-argument", 3.5, calls.drop_argument, ast.Call),
    Rule("add-argument", 3.5, calls.add_argument, ast.Call),
    Rule("add-member", 3.5, values.add_member, _COLLECTION),
    Rule("drop-member", 3.5, values.drop_member, _COLLECTION),
    Rule("index", 3.5, values.index, ast.Subscript),
    Rule("grouping", 3.5, operators.grouping, (ast.BinOp, ast.BoolOp)),
    Rule("wrap", 3.5, calls.wrap, ast.expr),
    Rule("regex-group", 4.0, in_patterns(patterns.group), _STRING),
    Rule("regex-optional-part", 4.0, in_patterns(patterns.optional_part), _STRING),
    Rule("move-statement", 4.5, statements.move_statement, ast.stmt),
    Rule("member-order", 4.5, values.member_order, _COLLECTION),
    Rule("simpler-value", 4.5, values.simpler_value, ast.expr),
    Rule("vary-condition", 5.0, conditions.vary_condition, (ast.Compare, ast.Call)),
    Rule("exchange", 5.0, values.exchange, (ast.If, ast.While, *_SIMPLE_STATEMENT)),
    Rule("rewrap", 5.0, calls.rewrap, (ast.Subscript, ast.Call)),
    Rule("default", 5.0, calls.default, ast.expr),
    Rule("clean-text", 5.5, calls.clean_text, ast.expr),
    Rule("part-of", 5.5, values.part_of, ast.expr),
    Rule("add-statement", 5.5, statements.add_statement, ast.stmt),
    Rule("other-expression", 6.0, values.other_expression, ast.expr),
    Rule("extend-condition", 6.0, conditions.extend_condition, ast.expr),
    Rule("filter", 6.0, conditions.filter_items, (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)),
    Rule("guard", 6.0, conditions.guard, ast.stmt),
    Rule("missing-term", 6.5, operators.missing_term, ast.expr),
    Rule("unless-empty", 6.5, conditions.unless_empty, ast.expr),
    Rule("only-if", 7.0, conditions.only_if, _SIMPLE_STATEMENT),
    Rule("other-condition", 7.5, conditions.other_condition, ast.expr),
    Rule("catch", 7.5, conditions.catch, _SIMPLE_STATEMENT),
)
