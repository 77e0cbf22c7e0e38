"""Small changes that keep most of an input's structure, so that it gets past the first checks."""

import copy
import re
from collections import defaultdict

INTEGERS = [
    0,
    0,
    1,
    1,
    -1,
    -1,
    2,
    -2,
    3,
    4,
    5,
    7,
    8,
    9,
    33,
    64,
    65,
    255,
    1000,
    2**16,
    2**31 - 1,
    2**31,
    -(2**31),
    2**32,
]
INTEGERS += [2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -1.0, 1.5, 1e-45, 1e-320, 3e38, 1e308, float("inf"), float("-inf"), float("nan")]
TEXTS = ["", " ", "a/b", "x", "N", "out", "0", "-1", "\u00b2", "\u00e9\n", "\0", '"', "%s{}", "x" * 300]
_NUMERALS = [*map(str, INTEGERS), str(2**64), "9" * 40, "0.0", "0.5", "-1.5", "1.0e39", "1.0e999", "0x7FC00000"]
_TOKEN = re.compile(
    r'\s+|"[^"\n]{0,40}"|\d+\.\d*(?:e[+-]?\d+)?|\d+|(?<=[\d?])x|[%@#!^]?[^\W\d][\w.]*|%\d+|->|[<>=!+*/-]=|\*\*|//|.'
)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def damaged(data, rng):
    """Bytes that were cut off, zeroed, changed or repeated."""
    start = rng.randrange(len(data) + 1) if rng.random() < 0.7 else rng.randrange(min(len(data), 200) + 1)
    end = rng.choice([start + 1, start + 1, start + 8, start + 512, len(data)])
    part = data[start:end]
    return data[:start] + rng.choice([b"", bytes(len(part)), rng.randbytes(len(part)), part * 2]) + data[end:]


class Tokens:
    """Changes text by putting in what follows the same token elsewhere: in the text itself, or in the examples."""

    def __init__(self, examples):
        self.examples = [_TOKEN.findall(text) for text in examples]
        self.lines = [line for text in examples for line in text.splitlines(keepends=True)]
        self.places = defaultdict(list)
        for tokens in self.examples:
            for place in _places(tokens):
                self.places[_context(tokens, place)].append((tokens, place))

    def mutated(self, text, rng):
        tokens = _TOKEN.findall(text)
        if not (places := _places(tokens)):
            return "".join(rng.choice(self.examples))
        if rng.random() < 0.15:
            return self._with_other_lines(text.splitlines(keepends=True), rng)
        start = rng.choice(places)
        end, context = _end(tokens, start, rng), _context(tokens, start)
        others = self.places.get(context)
        if not others or rng.random() < 0.5:
            others = [(tokens, place) for place in places if _context(tokens, place) == context]
        match rng.choice(["number", "token", "token", "phrase", "phrase", "count", "any"]):
            case "number" if numbers := [place for place in places if tokens[place][0].isdigit()]:
                _replace(tokens, rng.choice(numbers), rng.choice(_NUMERALS), rng)
            case "token":
                old, found = tokens[start], (source[place] for source, place in rng.choices(others, k=20))
                alike = (token for token in found if token != old and _sort(token) == _sort(old))
                _replace(tokens, start, next(alike, rng.choice(_NUMERALS)), rng)
            case "count":
                end += tokens[end : end + 1] == [","]
                tokens[start:end] = tokens[start:end] * rng.choice([0, 0, 2, 3, 40])
            case "any":
                text = rng.choice(TEXTS)
                tokens[start:end] = [rng.choice([text, f'"{text}"', rng.choice(rng.choice(self.examples))])]
            case _:
                source, place = rng.choice(others)
                tokens[start:end] = source[place : _end(source, place, rng)]
        return "".join(tokens)

    def _with_other_lines(self, lines, rng):
        line = lines.pop(k := rng.randrange(len(lines)))
        lines[k:k] = rng.choice([[], [], [line, line], [line, rng.choice(self.lines)], [rng.choice(self.lines)]])
        lines[(k := rng.randint(0, len(lines))) : k] = rng.choice([[], [], [line]])
        return "".join(lines)


def _replace(tokens, place, new, rng):
    """Often wherever it occurs, which keeps types and extents in agreement."""
    old, is_everywhere = tokens[place], rng.random() < 0.5
    tokens[:] = (new if k == place or (is_everywhere and token == old) else token for k, token in enumerate(tokens))


def _places(tokens):
    return [k for k, token in enumerate(tokens) if not token.isspace() and token not in ")]}>,=:->"]


def _sort(token):
    return "a" if token[0].isalnum() else token[0]


def _context(tokens, place):
    before = next((token for token in tokens[max(place - 2, 0) : place][::-1] if token.strip(" ")), "\n")
    return "\n" if before.isspace() else before if before[0] not in "%0123456789" else "%"


def _end(tokens, start, rng):
    """Of a phrase whose brackets match."""
    opened, is_short = [], rng.random() < 0.5
    for end in range(start, len(tokens)):
        token = tokens[end]
        if not opened and end > start and (token[0] in ",)]}>\n" or (is_short and token not in _CLOSERS)):
            return end
        if token in _CLOSERS and (token != "<" or not tokens[end - 1].isspace()):
            opened.append(_CLOSERS[token])
        elif opened[-1:] == [token]:
            opened.pop()
    return len(tokens)


def _slots(value):
    """Each container within a JSON value, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _slots(value[key])


class Values:
    """Changes JSON by putting in odd values, or those that the examples have under the same key."""

    def __init__(self, examples):
        self.by_key, self.objects = defaultdict(list), []
        for owner, key in (slot for example in examples for slot in _slots(example)):
            self.by_key[key].append(owner[key])
            self.objects += [owner] * isinstance(owner, dict)

    def mutated(self, value, rng):
        root = [value]
        slots = defaultdict(list)  # by key, so that a rare one is changed as often as a common one
        for owner, key in _slots(root):
            slots[key].append((owner, key))
        owner, key = rng.choice(rng.choice([*slots.values(), *[slots[0]] * (len(slots) // 3)]))
        if isinstance(owner, list):
            key = rng.randrange(len(owner))
        old = owner[key]
        match rng.choice(["known", "known", "near", "odd", "odd", "wrapped", "removed", "added"]):
            case "known" if key in self.by_key:
                owner[key] = copy.deepcopy(rng.choice(self.by_key[key]))
            case "near":
                alike = [each[k] for places in slots.values() for each, k in places if type(each[k]) is type(old)]
                owner[key] = copy.deepcopy(rng.choice(alike))
            case "wrapped":
                owner[key] = rng.choice([[old], [old, old], {"value": old}])
            case "removed" if owner is not root:
                del owner[key]
            case "added" if isinstance(owner, dict):
                name, added = rng.choice([*rng.choice(self.objects).items()])
                owner[name] = copy.deepcopy(added)
            case _:
                alike = {int: INTEGERS, float: FLOATS, str: TEXTS}.get(type(old), [True, False])
                owner[key] = rng.choice(rng.choice([alike, alike, INTEGERS, [None, True, [], {}, "x", 0.5, 2**70]]))
        return root[0]


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _messages(inner)


class Fields:
    """Changes a protobuf message in place, by putting in odd values, or those that the same field has elsewhere."""

    def __init__(self, examples):
        self.known = self._by_field(examples)

    @staticmethod
    def _by_field(messages):
        known = defaultdict(list)
        for message in (inner for root in messages for inner in _messages(root)):
            for field, value in message.ListFields():
                known[field] += value if field.is_repeated else [value]
        return known

    def mutate(self, root, rng):
        message = rng.choice([*_messages(root)])
        present = [field for field, _ in message.ListFields()]
        field = rng.choice(present if present and rng.random() < 0.85 else message.DESCRIPTOR.fields)
        known = rng.choice([self.known, self._by_field([root])]).get(field)
        value = rng.choice(known) if known and (field.message_type or rng.random() < 0.6) else _odd(field, rng)
        old = getattr(message, field.name)
        if rng.random() < 0.1 or (field.message_type and not known):
            message.ClearField(field.name)
        elif field.is_repeated:
            items, place = copy.deepcopy([*old, value]), rng.randint(0, len(old))
            items[place : place + rng.randint(0, 1)] = rng.choice([[], items[-1:], items[-1:]])
            message.ClearField(field.name)
            getattr(message, field.name).extend(items[:-1])
        elif field.message_type:
            old.CopyFrom(copy.deepcopy(value))
        elif field.name == "raw_data" and old and rng.random() < 0.8:
            word = rng.choice(INTEGERS).to_bytes(8, "little", signed=True)[: len(old)]
            place = 8 * rng.randrange(max(len(old) // 8, 1))
            message.raw_data = old[:place] + word + old[place + 8 :]
        else:
            setattr(message, field.name, value)


def _odd(field, rng):
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    choices = {
        field.TYPE_STRING: TEXTS,
        field.TYPE_BYTES: [b"\xff", *(text.encode() for text in TEXTS)],
        field.TYPE_FLOAT: FLOATS,
        field.TYPE_DOUBLE: FLOATS,
        field.TYPE_INT64: INTEGERS,
    }
    return rng.choice(choices.get(field.type, range(30)))
