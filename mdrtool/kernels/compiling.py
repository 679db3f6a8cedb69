"""How kernels are compiled. Every numba option is set here.

A `kernel` is called from Python. A `helper` is called from kernels, and a `primitive` is a few
LLVM instructions. Numba would optimise and assemble every helper on its own, and again inside
each caller, which triples the wait on a first run. Here only whole kernels go through that.
"""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import compiler, ir, lowering, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from mdrtool.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba tests a signed index for being negative, which an inner loop avoids by a cast.
unsigned: Any = np.uint64
signed: Any = np.int64

# Callers own all memory, so kernels need neither an allocator nor reference counts.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True}
_FEW_BLOCKS = 12  # of a helper that LLVM may still inline


class Call(NamedTuple):
    """A call of a primitive, for which instructions are wanted."""

    context: Any
    builder: Any
    types: tuple[Any, ...]
    values: tuple[Any, ...]
    result: Any

    def cast(self, position: int, target: Any) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], target)


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk."""
    dispatcher = numba.njit(nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function.__module__, function.__name__)
    load_or_compile = dispatcher.compile

    def in_turn(signature: Any) -> Any:
        with global_compiler_lock, dispatcher._cache.turn(signature, dispatcher.targetctx):
            return load_or_compile(signature)

    dispatcher.compile = in_turn
    return cast(Function, dispatcher)


def helper(function: Function, inline: bool = False) -> Function:
    @cache
    def compiled(*arguments: Any) -> Any:
        flags, context = compiler.Flags(), cpu_target.target_context
        options = {**_OPTIONS, "nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = True
        library = _HelperLibrary(context.codegen(), function.__name__)
        contexts = (cpu_target.typing_context, context)
        result = compiler.compile_extra(
            *contexts, function, arguments, None, flags, {}, library, pipeline_class=_Compiler
        )
        # These hold every stage of the compiler's work.
        result = result._replace(type_annotation=None, metadata=None)
        gc.collect(0)
        return result

    def emit(call: Call) -> Any:
        callee = compiled(*call.types)
        call.context.add_linking_libs([callee.library])
        return call.context.call_internal(
            call.builder, callee.fndesc, callee.signature, call.values
        )

    primitive(lambda *arguments: compiled(*arguments).signature.return_type, function)(emit)
    return function


def inlined(function: Function) -> Function:
    """A helper that is a step of an inner loop."""
    return helper(function, inline=True)


def primitive(
    result: Callable[..., Any], stands_for: Any = None, first_argument: Any = types.Any
) -> Callable[[Callable[[Call], Any]], Callable[..., Any]]:
    """Let kernels call an emitter of instructions, by its own name or as another function.

    `result` maps the types of the arguments to the type returned, or to None if they do not fit.
    """

    def define(emit: Callable[[Call], Any]) -> Callable[..., Any]:
        class Typing(AbstractTemplate):
            key = staticmethod(stands_for or emit)

            def generic(self, arguments: Any, _keywords: Any) -> Any:
                plain = [types.unliteral(argument) for argument in arguments]
                returned = result(*plain)
                return None if returned is None else returned(*plain)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(Call(context, builder, signature.args, values, signature.return_type))

        infer_global(Typing.key, types.Function(Typing))
        lower_builtin(Typing.key, first_argument, types.VarArg(types.Any))(lower)
        return emit

    return define


class _KernelLibrary(JITCodeLibrary):
    """One round of optimisation. The loops are vectors already, and too short to unroll."""

    def finalize(self) -> None:
        self._linking_libraries: list[Any] = _callers_first(self._linking_libraries)
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # A tuple of arrays is passed as hundreds of arguments, and LLVM may drop the unused ones.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """Instructions that wait to be linked into a kernel. Linking sooner would copy them often.

    They wait as bitcode, which takes a fraction of the memory.
    """

    def finalize(self) -> None:
        self._finalized = True
        self._bitcode = super()._get_module_for_linking().as_bitcode()
        self._final_module = self._shared_module = None

    def _get_module_for_linking(self) -> Any:
        return llvm.parse_bitcode(self._bitcode)


def _callers_first(libraries: list[Any]) -> list[Any]:
    """These and all that they call, once each. The linker drops what nothing has called yet."""
    found = []
    for library in dict.fromkeys(libraries):
        found.append(library)
        if isinstance(library, _HelperLibrary):
            found += _callers_first(library._linking_libraries)
    return list(dict.fromkeys(reversed(found)))[::-1]


class _Lowering(lowering.Lower):
    def post_lower(self) -> None:
        """LLVM would inline whatever has one caller, and run out of registers."""
        super().post_lower()
        if not self.flags.forceinline and len(self.function.blocks) > _FEW_BLOCKS:
            self.function.attributes.add("noinline")

    def _find_singly_assigned_variable(self) -> None:
        """What is set once, at the start, stays a value. Each use would load a whole tuple."""
        super()._find_singly_assigned_variable()
        targets = [
            [line.target.name for line in block.find_insts(ir.Assign)]
            for _, block in sorted(self.blocks.items())
        ]
        counts = Counter(chain.from_iterable(targets))
        self._singly_assigned_vars.update(name for name in targets[0] if counts[name] == 1)


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(NativeLowering):
    _name, lowering_class = "lowering_of_kernels", _Lowering


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (steps,) = super().define_pipelines()
        steps.passes = [
            (_LoweringPass if own is NativeLowering else own, name) for own, name in steps.passes
        ]
        steps.finalize()
        return [steps]


class _KernelCompiler(_Compiler):
    def __init__(self, typing_context: Any, context: Any, _library: Any, *rest: Any) -> None:
        library = _KernelLibrary(context.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing_context, context, library, *rest)
