"""The functions that a C file defines for itself, since libm lacks them or a microcontroller's libm does."""

import re

# Each passes NaN on, as torch does; `fmaxf` would turn it into a limit. Each calls only those above it.
_SOURCE = """
float larger(float a, float b) { return a > b || a != a ? a : b; }

float smaller(float a, float b) { return a < b || a != a ? a : b; }

float square(float x) { return x * x; }

float sign(float x) { return x > 0.0f ? 1.0f : x < 0.0f ? -1.0f : x; }

float round_to_even(float x)
{
    const float rounded = roundf(x);
    return fabsf(rounded - x) == 0.5f ? 2.0f * roundf(0.5f * x) : rounded;
}

float wrapped(float x, float low, float count) { return x - count * floorf((x - low) / count); }

float integer_power(float x, float exponent)
{
    const float power = powf(x, exponent);
    /* A small libm may give 8.999999 for the square of 3. */
    return exponent >= 0.0f && exponent == floorf(exponent) ? roundf(power) : truncf(power);
}

float log_1_plus(float x)
{
    const float sum = 1.0f + x;
    /* The second factor undoes the rounding of the sum. */
    return sum == 1.0f ? x : x > 1.0f ? logf(sum) : logf(sum) * (x / (sum - 1.0f));
}

float arc_sinh(float x)
{
    const float size = fabsf(x);
    return sign(x) * log_1_plus(size + size * (size / (1.0f + hypotf(1.0f, size))));
}

float error_function(float x)
{
    /* Its series near 0, and elsewhere formula 7.1.26 of Abramowitz and Stegun. */
    const float s = x * x;
    const float t = 1.0f / (1.0f + 0.3275911f * fabsf(x));
    const float rest = 1.4214137f + t * (-1.453152f + t * 1.0614054f);
    if (s < 0.16f)
        return 1.1283792f * x * (1.0f + s * (-1.0f / 3 + s * (0.1f + s * (-1.0f / 42 + s / 216))));
    return sign(x) * (1.0f - t * (0.2548296f + t * (-0.28449672f + t * rest)) * expf(-s));
}

float relu(float x) { return x < 0.0f ? 0.0f : x; }

float leaky_relu(float x, float slope) { return x < 0.0f ? slope * x : x; }

float elu(float x, float alpha) { return x < 0.0f ? alpha * tanhf(0.5f * x) * (expf(x) + 1.0f) : x; }

float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

float softplus(float x) { return x > 20.0f ? x : log_1_plus(expf(x)); }

float softsign(float x) { return x / (1.0f + fabsf(x)); }

float mish(float x) { return x * tanhf(softplus(x)); }

float hard_swish(float x) { return x < -3.0f ? 0.0f : x > 3.0f ? x : x * (x + 3.0f) / 6.0f; }
"""
DEFINITIONS = {re.split(r"[ (]", text)[1]: text for text in _SOURCE.strip().split("\n\n")}
_CALL = re.compile(rf"\b({'|'.join(DEFINITIONS)})\(")


def with_prefix(code: str, prefix: str) -> str:
    """With `prefix` before the name of each of these functions."""
    return _CALL.sub(rf"{prefix}\1(", code)


def definitions_for(code: str) -> list[str]:
    """Those of the functions that `code` calls, and of those that they call."""
    needed = set(_CALL.findall(code))
    for name in reversed(DEFINITIONS):
        if name in needed:
            needed.update(_CALL.findall(DEFINITIONS[name]))
    return [f"static inline {text}" for name, text in DEFINITIONS.items() if name in needed]
