"""A few ids to look at, of the many that share a fault."""

MOST_EXAMPLES = 3


class NewestIds:
    """The newest ids, whose source records are the likeliest to exist. Any order gives the same."""

    __slots__ = ("_newest",)

    def __init__(self) -> None:
        self._newest: list[tuple[int, str]] = []

    def add(self, time: int, id_: str) -> None:
        if len(self._newest) < MOST_EXAMPLES or (time, id_) > self._newest[-1]:
            same = [each for each in self._newest if each[1] == id_]  # Several models may share it.
            others = [each for each in self._newest if each[1] != id_]
            newest = max([*same, (time, id_)])
            self._newest = sorted([*others, newest], reverse=True)[:MOST_EXAMPLES]

    def ids(self) -> list[str]:
        return [id_ for _, id_ in self._newest]
