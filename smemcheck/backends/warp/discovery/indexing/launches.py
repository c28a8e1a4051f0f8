"""This module works out where the source launches each kernel, and with what."""

from collections.abc import Iterable

from msgspec.structs import replace

from smemcheck.backends.warp.discovery.indexing.constants import Constants
from smemcheck.backends.warp.discovery.indexing.index import Index, Name
from smemcheck.backends.warp.discovery.summaries.summary import Definition, LaunchSite, Value
from smemcheck.backends.warp.sites import SourceLaunch
from smemcheck.model.kernel import LARGEST_BLOCK


class Launches:
    def __init__(self, index: Index, files: Iterable[str]) -> None:
        self._index = index
        self._constants, self._defaults = Constants(index, defaults=False), Constants(index, defaults=True)
        self._sites: dict[Name, list[LaunchSite]] = {}  # by the name that is launched, and each that it is an alias of
        self._folded_sites: dict[Name, tuple[SourceLaunch, ...]] = {}
        for file in files:
            for site in index.summary(file).launches:
                for name in index.origins(file, site.kernels):
                    self._sites.setdefault(name, []).append(site)

    def of(self, name: Name) -> tuple[SourceLaunch, ...]:
        if name not in self._folded_sites:
            self._folded_sites[name] = tuple(map(self._folded, self._sites.get(name, ())))
        return self._folded_sites[name]

    def by_global_name(self, file: str) -> dict[str, tuple[SourceLaunch, ...]]:
        names = [each for each in self._index.summary(file).bindings if "." not in each]
        return {each: sites for each in names if (sites := self.of(Name(file, each)))}

    def of_definition(self, kernel: Definition, others: Iterable[Definition]) -> tuple[SourceLaunch, ...]:
        """A launch of a factory's result counts for the factory's kernel, if it has just one."""
        sites = self.of(Name(kernel.span.file, kernel.binding))
        factory = kernel.factory
        if factory and sum(bool(each.factory and each.factory.binding == factory.binding) for each in others) == 1:
            sites += tuple(each for each in self.of(Name(kernel.span.file, factory.binding)) if each not in sites)
        if not kernel.nested:
            return sites
        # Which of the factory's kernels a site launches is not known, so its numbers may be for other sizes.
        return tuple(replace(each.without_sizes(), dim=each.dim and (None,) * len(each.dim)) for each in sites)

    def in_file(self, file: str) -> list[int]:
        """Return the constant block_dim of each of a file's launches."""
        block_dims = (_block_dim(self._defaults, site) for site in self._index.summary(file).launches)
        return [each for each in block_dims if each]

    def _is_of_a_variable(self, site: LaunchSite) -> bool:
        bindings = map(self._index.binding, self._index.origins(site.span.file, site.kernels))
        return any(each.role == "variable" and each.value is None and len(each.aliases) > 1 for each in bindings)

    def _folded(self, site: LaunchSite) -> SourceLaunch:
        file = site.span.file
        certain, usual = _block_dim(self._constants, site), _block_dim(self._defaults, site)
        arguments = {at: self._constants.fold(file, value) for at, value in site.arguments.items()}
        shapes = {at: self._extents(file, each) for at, each in site.shapes.items() if each.operator != "like"}
        copies = {at: self._global(file, each.items[0]) for at, each in site.shapes.items() if each.operator == "like"}
        dim, tiled = self._extents(file, site.dim), site.tiled
        # A plain launch whose rows are its blocks is a tiled one by another name.
        is_named_alike = bool(site.block_dim.reference) and site.dim.items[-1:] == [site.block_dim]
        if not tiled and dim and len(dim) > 1 and (is_named_alike or (usual and dim[-1] == usual)):
            dim, tiled = dim[:-1], True
        return SourceLaunch(
            tiled=tiled,
            is_by_hand=tiled and not site.tiled,
            is_on_cpu=site.is_on_cpu,
            block_dim=usual,
            overridable=usual != certain,
            differentiated=site.differentiated,
            is_certain=not self._is_of_a_variable(site),
            span=site.span,
            dim=dim,
            arguments={at: value for at, value in arguments.items() if isinstance(value, int)},
            sliced=tuple(site.sliced),
            gradients=site.gradients,
            shapes={at: each for at, each in shapes.items() if each},
            copies={at: each for at, each in copies.items() if each},
            repeats=site.repeats,
            pinned=None if site.pins_the_rest else tuple(site.pinned),
        )

    def _extents(self, file: str, value: Value) -> tuple[int | None, ...] | None:
        folded = self._constants.fold(file, value)
        axes = (folded,) if isinstance(folded, int) or self._constants.is_integer(file, value) else folded
        return tuple(each if isinstance(each, int) else None for each in axes) if isinstance(axes, tuple) else None

    def _global(self, file: str, value: Value) -> tuple[str, str] | None:
        """Only one that is assigned once still has its value when the launch comes."""
        name = self._index.resolve(file, value.reference) if value.reference else None
        return (name.file, name.binding) if name and self._index.binding(name).value is not None else None


def _block_dim(constants: Constants, site: LaunchSite) -> int | None:
    block_dim = constants.fold(site.span.file, site.block_dim)
    return block_dim if isinstance(block_dim, int) and 0 < block_dim <= LARGEST_BLOCK else None
