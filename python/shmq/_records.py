"""What the plain result types share."""


def describe(record: object) -> str:
    kind = type(record)
    names = [name for name, member in vars(kind).items() if isinstance(member, property)]
    return f"{kind.__name__}({', '.join(f'{name}={getattr(record, name)!r}' for name in names)})"
