"""Results that a notebook can show."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rig_nb_widgets.views import Drawable


class Viewable(ABC):
    """A result that says what to draw of it. The widgets are imported only when it is shown."""

    __slots__ = ()

    @abstractmethod
    def view(self) -> Drawable: ...

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from rig_nb_widgets.views import render

        return render(self.view())._repr_mimebundle_()
