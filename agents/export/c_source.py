"""A program of loops as one C99 file."""

import math
import re
import textwrap
from collections.abc import Iterable

import numpy as np

from agents.export.c_functions import definitions_for, with_prefix
from agents.export.c_loops import LoopWriter, indented, literals
from agents.export.interface import Interface
from agents.export.loops import Program

AVR_FLASH_BYTES = 60_000  # `__flash` reaches the first 64 kB, where a program has other things too


def write(program: Program, name: str, agent_name: str, interface: Interface) -> str:
    """The source of the function `name`. All else that it defines starts with that name too."""
    prefix = f"{name}_"
    constant_macro = f"{prefix.upper()}CONSTANT"
    writer = LoopWriter(program.loops, prefix, constant_macro)
    lines = [line for loop in program.loops for line in writer.lines(loop)]
    if not any("observation[" in line for line in lines):
        lines.insert(0, "(void)observation;")
    if writer.work_size:
        lines.insert(0, f"float work[{writer.work_size}];")
    body = "\n".join(indented(lines))
    summary = [
        f"The deterministic policy of a trained {agent_name}, exported by pendulum-rl.",
        *interface.description(),
        "It is C99, needs only libm and keeps no state.",
        f"Constants: {writer.constant_bytes:,} bytes. Arrays on the stack: {4 * writer.work_size:,} bytes.",
    ]
    signature = f"void {name}(const float *observation, float *action)"
    parts = [
        _comment(summary),
        "#include <math.h>",
        _macros(prefix.upper(), interface),
        f"{signature};",
        _constant_qualifiers(constant_macro, writer.constant_bytes),
        *writer.constant_definitions,
        *(with_prefix(definition, prefix) for definition in definitions_for(body)),
        f"{signature}\n{{\n{with_prefix(body, prefix)}\n}}",
    ]
    return "\n\n".join(parts) + "\n"


def _macros(prefix: str, interface: Interface) -> str:
    """What is unknown has no macro, so that a program which relies on it does not compile."""
    macros = {
        "OBSERVATION_SIZE": str(math.prod(interface.observation_space.shape or ())),
        "ACTION_SIZE": str(math.prod(interface.action_space.shape or ())),
    }
    if interface.period is not None:
        (macros["PERIOD_SECONDS"],) = literals(np.array([interface.period], np.float32))
    if interface.action_limits is not None:
        macros["ACTION_LIMITS"] = (
            "{" + ", ".join(literals(np.array(interface.action_limits, np.float32))) + "}"
        )
    return "\n".join(f"#define {prefix}{macro} {value}" for macro, value in macros.items())


def _constant_qualifiers(macro: str, constant_bytes: int) -> str:
    """An AVR would copy plain constants into its little RAM, and would misread those beyond `__flash`."""
    if constant_bytes <= AVR_FLASH_BYTES:
        on_an_avr = f"#define {macro} static const __flash"
    else:
        on_an_avr = '#error "This policy has too many constants for an AVR"'
    lines = [
        "/* On an AVR, in GNU C, constants stay in flash. All those of the program must fit in 64 kB. */",
        "#if defined(__FLASH) && !defined(__STRICT_ANSI__)",
        on_an_avr,
        "#else",
        f"#define {macro} static const",
        "#endif",
    ]
    return "\n".join(lines)


def _comment(paragraphs: Iterable[str]) -> str:
    """Names and units can hold anything, so only characters that cannot end a comment or a line get in."""
    safe = [re.sub(r"[^\w .,:;()\[\]=+/^%'-]", "_", text, flags=re.ASCII) for text in paragraphs]
    lines = "\n\n".join(textwrap.fill(text, 100, break_on_hyphens=False) for text in safe).splitlines()
    return "\n".join(["/*", *(f" * {line}".rstrip() for line in lines), " */"])
