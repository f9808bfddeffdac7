"""The names that an exported function can have."""

import re

# Those of C and of C++, which may call the function.
_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t char8_t class
co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype
default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
int long main mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public
register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct
switch template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual
void volatile wchar_t while xor xor_eq
"""
# What the file's one header declares, and the functions that a compiler calls by itself.
_IN_THE_C_LIBRARY = """
acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh double_t erf erfc exp exp2 expm1 fabs fdim
float_t floor fma fmax fmin fmod fpclassify frexp gamma hypot ilogb isfinite isinf isnan isnormal j0 j1 jn
ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround memcpy memmove memset modf nan nearbyint
nextafter nexttoward pow remainder remquo rint round scalbln scalbn signbit sin sinh sqrt square tan tanh
tgamma trunc y0 y1 yn HUGE_VAL INFINITY NAN NULL
"""


def check_name(name: str) -> None:
    """Refuse a name with which the C file would not compile."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"name must be a C identifier: a letter, then letters, digits or underscores; got {name!r}"
        )
    library_names = {stem + suffix for stem in _IN_THE_C_LIBRARY.split() for suffix in ("", "f", "l")}
    if name in _KEYWORDS.split() or name in library_names:
        raise ValueError(f"name cannot be {name!r}, which has a meaning in C or C++ already")
