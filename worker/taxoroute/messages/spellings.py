"""What a class's name or index means by itself, where the other classes of its output cannot
change that. `ScoreReader` has the whole rule.
"""

from dataclasses import dataclass

from taxoroute.messages.score_forms import POSITION_PREFIX, ScoreReader


@dataclass(frozen=True)
class Spellings:
    reader: ScoreReader
    as_positions: bool
    """An output's classes are positions only if all of them are."""
    only_known: bool

    @classmethod
    def like(
        cls, reader: ScoreReader, written: str | int, *, only_known: bool = False
    ) -> "Spellings | None":
        """For outputs that write their classes like this one. None if they need no translation."""
        if type(written) is str and not (reader.prefix or reader.order or only_known):
            return None
        name = str(written).removeprefix(reader.prefix)
        return cls(reader, bool(reader.order) and reader.as_position(name) is not None, only_known)

    def meanings(self, written: list[str | int]) -> list[str | None]:
        """None for a class whose meaning depends on the others."""
        known = {each: self._meaning(each) for each in set(written)}
        return list(map(known.__getitem__, written))

    def _meaning(self, written: str | int) -> str | None:
        reader, name = self.reader, str(written).removeprefix(self.reader.prefix)
        position = reader.as_position(name) if reader.order else None
        if position is None or not reader.order:
            is_plain = not self.as_positions and (not self.only_known or reader.names.knows(name))
            return name if is_plain else None
        may_be_name = reader.prefix != POSITION_PREFIX and name in reader.listed
        if may_be_name or not self.as_positions or position >= len(reader.order):
            return None
        return reader.order[position]
