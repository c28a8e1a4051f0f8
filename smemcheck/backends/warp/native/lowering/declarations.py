"""This module lowers declarations, and works out the types that a snippet names."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from smemcheck.backends.warp.native.cpp import arguments_at
from smemcheck.backends.warp.native.lowering import cpp_types as types
from smemcheck.backends.warp.native.lowering.cpp_types import AUTO, LONG, UNKNOWN, Pointer, Type, constant
from smemcheck.backends.warp.native.lowering.places import (
    Address,
    Alias,
    Braces,
    Closure,
    Local,
    Memory,
    Names,
    Operand,
    Places,
    Rvalue,
)
from smemcheck.backends.warp.native.syntax import Unsupported, field, parse_expression, text_of
from smemcheck.ir import native
from smemcheck.ir.values import INT, ScalarType, Value

if TYPE_CHECKING:
    from tree_sitter import Node

_QUALIFIER = re.compile(r"(?:^|(?<![\w>]))::|\b(?:wp|std)::|\b(?:const|volatile|typename|struct|class|union|enum)\b")
_TEMPLATE = re.compile(r"(\w+?)(?:_t)?\s*<")
_ALIGNAS = re.compile(r"\balignas\s*\(\s*(\d+)")
_RECORDS = ("struct_specifier", "class_specifier", "union_specifier")
_NAMES = ("identifier", "field_identifier", "type_identifier", "primitive_type")
SYNCHRONIZES = re.compile(r"sync|SYNC|barrier|\bbar\.")


class Declarator(NamedTuple):
    name: str
    type: Type
    is_reference: bool = False
    initializer: "Node | None" = None
    arguments: Sequence[str] | None = None  # of a constructor, which the grammar takes for parameters


class Declarations(Places):
    names: Names
    structs: Mapping[str, Mapping[str, str]]  # Warp's own, with the type of each field
    reassigned: set[str]  # the names that something assigns or steps
    shared: dict[int, native.SharedVariable]  # by their place in the text, since a lambda is lowered for each call

    def expression(self, node: "Node") -> Operand:
        raise NotImplementedError

    @contextlib.contextmanager
    def scope(self, names: Names | None = None) -> Iterator[None]:
        outer, self.names = self.names, dict(self.names if names is None else names)
        try:
            yield
        finally:
            self.names = outer

    def expression_in(self, text: str) -> Operand:
        if text.isdigit():
            return Rvalue(INT, constant(int(text)))
        if (node := parse_expression(text)) is None:
            raise Unsupported("text that does not parse")
        span = self.span
        operand = self.expression(node)
        self.span = span
        return operand

    def named_type(self, text: str) -> Type | None:
        """This goes by the text, since the grammar cannot tell the name of a type from that of a variable."""
        text = " ".join(_QUALIFIER.sub(" ", text).split())
        if text.endswith("*"):
            return Pointer(self.named_type(text[:-1]) or UNKNOWN)
        if text in self.names:
            found = self.names[text]
            return found.type if isinstance(found, Alias) else None
        if text in self.structs:
            return types.Record({name: self.named_type(each) or UNKNOWN for name, each in self.structs[text].items()})
        if found_in := re.fullmatch(r"(.+)::\s*(Type|Layout|Shape)", text):
            outer = self.named_type(found_in[1])
            return (outer.element if found_in[2] == "Type" else outer) if isinstance(outer, types.Tile) else None
        if text.startswith("decltype") and text.endswith(")"):
            with self.nested():
                return self.expression_in(text.removeprefix("decltype")).type
        if (template := _TEMPLATE.match(text)) and text.endswith(">"):
            return self._template(template[1], arguments_at(text, template.end() - 1)[0])
        return types.built_in(text)

    def _template(self, family: str, arguments: list[str]) -> Type | None:
        if not arguments or not re.fullmatch(r"array|vec|mat|quat|transform|spatial_\w+|remove_\w+|decay", family):
            return None
        if family == "array":  # a signature adds the rank, which C++ leaves to run time
            element, rank = self.named_type(arguments[0]) or UNKNOWN, "".join(arguments[1:]) or "1"
            return types.WarpArray(element, int(rank)) if rank.isdigit() else None
        element = self.named_type(arguments[-1].rstrip("& ")) or UNKNOWN
        if family.startswith(("remove_", "decay")):
            return element.target if family == "remove_pointer" and isinstance(element, Pointer) else element
        return types.of_warp(family, [self.index(self.expression_in(each)) for each in arguments[:-1]], element)

    def type_of(self, owner: "Node") -> Type:
        """Return the type that a declaration or a descriptor starts with."""
        node = field(owner, "type")
        return self.define(node) if node.child_by_field_name("body") else self.named_type(text_of(node)) or UNKNOWN

    def described(self, descriptor: "Node") -> Declarator:
        return self.declarator(descriptor.child_by_field_name("declarator"), self.type_of(descriptor))

    def define(self, node: "Node") -> Type:
        """Take in the definition of a struct or an enumeration."""
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        kind: Type = INT if node.type == "enum_specifier" else UNKNOWN
        if body is not None and node.type in _RECORDS:
            kind = self._record(node, body)
        elif body is not None:
            following = constant(0)
            for each in body.named_children:
                if given := each.child_by_field_name("value"):
                    following = self.value(self.expression(given), INT)
                self.names[text_of(field(each, "name"))] = Rvalue(INT, following)
                following = self.arithmetic("+", following, constant(1), INT)
        if name is not None:
            self.names[text_of(name)] = Alias(kind)
        return kind

    def _record(self, node: "Node", body: "Node") -> Type:
        fields: dict[str, Type] = {}
        methods: dict[str, object] = {}
        is_plain = True
        for member in body.named_children:
            if member.type != "field_declaration":
                head = member.child_by_field_name("declarator") if member.type == "function_definition" else None
                name = text_of(head).partition("(")[0].strip() if head and head.type == "function_declarator" else ""
                has_result = bool(member.child_by_field_name("type"))
                is_plain &= head is None or has_result
                if name.isidentifier() and has_result and name not in methods and "static" not in _specifiers(member):
                    methods[name] = member
                elif SYNCHRONIZES.search(text_of(member)) or name in methods:
                    raise Unsupported("a constructor, an operator, an overload or a template in a struct")
            elif "static" not in _specifiers(member):
                base, declarators = self.type_of(member), member.children_by_field_name("declarator")
                if not declarators or any(each.type == "bitfield_clause" for each in member.children):
                    raise Unsupported("a struct whose layout is not followed")
                fields |= {each.name: each.type for each in (self.declarator(one, base) for one in declarators)}
                if aligned := _ALIGNAS.search(text_of(member)):  # an empty field rounds the offset up
                    first = self.declarator(declarators[0], base).name
                    fields = _with_field_before(first, types.Record({}, int(aligned[1])), fields)
                    is_plain = False
        wanted = _ALIGNAS.search(text_of(node).partition("{")[0])
        if any(each.type == "base_class_clause" for each in node.children):
            raise Unsupported("a struct whose layout is not followed")
        return types.Record(
            fields, int(wanted[1]) if wanted else 1, node.type == "union_specifier", is_plain, methods=methods
        )

    def declarator(self, node: "Node | None", kind: Type) -> Declarator:
        found = Declarator("", kind)
        while node is not None and node.type not in _NAMES:
            inner = node.child_by_field_name("declarator")
            match node.type.removeprefix("abstract_").removesuffix("_declarator"):
                case "init":
                    found = found._replace(initializer=field(node, "value"))
                case "pointer":
                    found = found._replace(type=Pointer(found.type))
                case "array":
                    size = node.child_by_field_name("size")
                    found = found._replace(type=types.Array(found.type, size and self.index(self.expression(size))))
                case "function":
                    found = found._replace(arguments=list(map(text_of, field(node, "parameters").named_children)))
                case "reference" | "parenthesized" as form:
                    found = found._replace(is_reference=found.is_reference or form == "reference")
                    inner = next(iter(node.named_children), None)
                case _:
                    raise Unsupported("a declaration of a kind that is not followed")
            node = inner
        return found._replace(name=text_of(node) if node else "")

    def alias(self, node: "Node") -> None:
        if node.type == "alias_declaration":
            self.names[text_of(field(node, "name"))] = Alias(self.described(field(node, "type")).type)
            return
        base = self.type_of(node)
        for each in node.children_by_field_name("declarator"):
            declared = self.declarator(each, base)
            self.names[declared.name] = Alias(declared.type)

    def declaration(self, node: "Node") -> Operand:
        """Return the last variable, which a condition tests."""
        base, specifiers = self.type_of(node), _specifiers(node)
        for each in node.children_by_field_name("declarator"):
            declared = self.declarator(each, base)
            if "__shared__" in specifiers:
                found = self._shared(each, declared, is_extern="extern" in specifiers)
            else:
                is_constant = "constexpr" in specifiers or ("const" in specifiers and declared.type is base)
                given = declared.initializer or node.child_by_field_name("value")
                found = self.bind(declared, self._initial(declared, given), is_constant=is_constant)
                if "static" in specifiers and not is_constant and isinstance(found, Local):
                    self.escaped.add(found.variable)  # all threads share it
            self.names[declared.name] = found
        return found

    def _initial(self, declared: Declarator, node: "Node | None") -> Operand | None:
        if declared.arguments is not None:
            return Braces(tuple(map(self.expression_in, declared.arguments)))
        if node is not None and node.type == "argument_list":
            return Braces(tuple(map(self.expression, node.named_children)))
        return node and self.expression(node)

    def bind(self, declared: Declarator, initial: Operand | None, *, is_constant: bool = False) -> Operand:
        """Return what the name of a variable or a parameter stands for."""
        kind = declared.type
        if initial is None:
            return self.temporary(Rvalue(kind, self.compute("unknown", kind)), declared.name)
        if isinstance(initial, Closure) or isinstance(initial.type, types.Tile):
            return initial
        if declared.is_reference and not isinstance(initial, Braces | Address):
            return initial if not isinstance(initial, Rvalue) else self.temporary(initial, declared.name)
        if isinstance(kind, types.Opaque | types.WarpArray) or (isinstance(kind, Pointer) and kind.target is AUTO):
            initial = self.decayed(initial)
            kind = initial.type
        elif isinstance(kind, Pointer) and not isinstance(initial, Braces):
            initial = self.cast_pointer(initial, kind)
        elif isinstance(kind, types.Array) and kind.length is None and isinstance(initial, Braces):
            kind = types.Array(kind.element, constant(len(initial.items)))
        if isinstance(initial, Address) and isinstance(kind, Pointer) and declared.name not in self.reassigned:
            return initial
        rvalue = Rvalue(kind, self.value(initial, kind))
        if is_constant and isinstance(kind, ScalarType):
            return Rvalue(kind, self.snapshot(rvalue.value))
        return self.temporary(rvalue, declared.name)

    def _shared(self, node: "Node", declared: Declarator, *, is_extern: bool) -> Operand:
        kind, lengths = declared.type, list[Value | None]()
        while isinstance(kind, types.Array):
            lengths.append(kind.length)
            kind = kind.element
        row = tuple(int(each.constant or 0) if each else 0 for each in lengths[1:])
        row = row if isinstance(kind, ScalarType) and all(row) else ()
        new = native.SharedVariable(declared.name, self.span, types.smallest_scalar(kind), row, is_extern)
        variable, size = self.shared.setdefault(node.start_byte, new), self.size_of(declared.type)
        address = self.operate(native.SharedAddress, "__shared__", [size] if size else [], LONG, variable=variable)
        return Memory(declared.type, address)


def _specifiers(declaration: "Node") -> set[str]:
    return {
        text_of(each) for each in declaration.children if each.type in ("type_qualifier", "storage_class_specifier")
    }


def _with_field_before(name: str, new: Type, fields: dict[str, Type]) -> dict[str, Type]:
    items = list(fields.items())
    items.insert(list(fields).index(name), (f"before {name}", new))
    return dict(items)
