"""The few functions that OpenCL C lacks. A program gets those that it calls, for each type `T` that it needs."""

from string import Template
from textwrap import dedent

from lamina.backends.opencl.terms import Type

_HELPERS = {
    "floor_div": """
        $T $name($T a, $T b)
        {
            const $T q = a / b;
            return q * b != a && (a ^ b) < ($T)(0) ? q - ($T)(1) : q;
        }""",
    "minimum": """
        // NaN wins, and -0 is less than 0.
        $T $name($T a, $T b)
        {
            return isnan(a) || a < b || (a == b && signbit(a)) ? a : b;
        }""",
    "maximum": """
        // NaN wins, and -0 is less than 0.
        $T $name($T a, $T b)
        {
            return isnan(a) || a > b || (a == b && signbit(b)) ? a : b;
        }""",
    "mul_hi": """
        $T $name($T a, $T b)
        {
        #if $N == 32 && defined(__AVX512BW__) || $N == 16 && defined(__AVX2__)
            return as_$T(__builtin_ia32_pmulhuw$BITS(as_short$N(a), as_short$N(b)));
        #else
            return ($T)(mul_hi(a.lo, b.lo), mul_hi(a.hi, b.hi));
        #endif
        }""",
    "round_to_half": """
        float$N $name($T x)
        {
            ushort$N bits;
            vstore_half${N}_rte(x, 0, (half *)&bits);
            return vload_half$N(0, (half *)&bits);
        }""",
    **{
        f"load_halves_{space}": f"""
        // By way of their bits, since PoCL's own function may assume that they are aligned.
        $T $name(__{space} const half *place)
        {{
            const ushort$N bits = vload$N(0, (__{space} const ushort *)place);
            return vload_half$N(0, (const half *)&bits);
        }}"""
        for space in ("global", "constant", "local", "private")
    },
    **{
        f"store_halves_{space}": f"""
        // By way of their bits, since PoCL's own function may assume that they are aligned.
        void $name($T x, __{space} half *place)
        {{
            ushort$N bits;
            vstore_half${{N}}_rte(x, 0, (half *)&bits);
            vstore$N(bits, 0, (__{space} ushort *)place);
        }}"""
        for space in ("global", "local", "private")
    },
    "divide": """
        // Correctly rounded, which this device's own is not: a quotient of integers, with a bit for any remainder.
        float $name(float a, float b)
        {
            if (!isfinite(a) || !isfinite(b) || a == 0.0f || b == 0.0f)
                return a / (isfinite(b) && b != 0.0f ? copysign(1.0f, b) : b);
            int ea, eb;
            const ulong n = (ulong)(frexp(fabs(a), &ea) * 0x1p24f) << 27;
            const ulong d = (ulong)(frexp(fabs(b), &eb) * 0x1p24f);
            const uint q = (uint)(n / d) | (n % d != 0);
            const int exponent = ea - eb - 27;
            const int dropped = clamp(-149 - exponent, 8 - (int)clz(q), 30);
            const uint rounded = (q + (1u << (dropped - 1)) - 1 + (q >> dropped & 1)) >> dropped;
            const float size = ldexp((float)rounded, exponent + dropped);
            return signbit(a) == signbit(b) ? size : -size;
        }""",
    "sqrt": """
        // Correctly rounded, which this device's own is not: an integer's root, with a bit for any remainder.
        float $name(float x)
        {
            if (!isfinite(x) || x <= 0.0f)
                return sqrt(x);
            int e;
            const float mantissa = frexp(x, &e);
            const ulong n = (ulong)(mantissa * 0x1p24f) << (28 + (e & 1));
            ulong root = (ulong)sqrt((float)n);
            while (root * root > n)
                root--;
            while ((root + 1) * (root + 1) <= n)
                root++;
            return ldexp((float)(uint)(root | (root * root != n)), (e - (e & 1) - 52) / 2);
        }""",
    **{
        f"look_up_{space}": f"""
        // An index's low bits choose from each row of 16 entries, and its high bits among the rows.
        $T $name(__{space} const uchar *table, $T index)
        {{
            $T found[16];
        #if $N == 64 && defined(__AVX512BW__) || $N == 32 && defined(__AVX2__)
            #pragma unroll
            for (int k = 0; k < 16; k++) {{
                const uchar16 row = vload16(k, table);
                const char$N rows = as_char$N(($T)($ROWS));
                found[k] = as_$T(__builtin_ia32_pshufb$BITS(rows, as_char$N(index & (uchar)15)));
            }}
            // Each choice takes the place of a row that is done with.
            #pragma unroll
            for (int k = 0; k < 15; k++) {{
                const uchar bit = k < 8 ? 16 : k < 12 ? 32 : k < 14 ? 64 : 128;
                found[k] = (index & bit) != (uchar)0 ? found[(2 * k + 1) % 16] : found[2 * k % 16];
            }}
        #else
            for (int k = 0; k < $N; k++)
                found[14][k] = table[index[k]];
        #endif
            return found[14];
        }}"""
        for space in ("global", "constant", "local", "private")
    },
    **{
        f"add_to_{space}": f"""
        // The low word and then the high one, with any carry. The total is right once all threads have added theirs.
        void $name(volatile __{space} uint *words, ulong amount)
        {{
            const uint low = (uint)amount;
            const uint high = (uint)(amount >> 32) + (atomic_add(words, low) > ~low);
            if (high)
                atomic_add(words + 1, high);
        }}"""
        for space in ("global", "local")
    },
}


class Helpers:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def name(self, helper: str, type: Type) -> str:
        name = f"lamina_{helper}_{type}"
        parts = {"name": name, "T": type, "N": type.lanes if type.lanes > 1 else "", "BITS": type.bits * type.lanes}
        rows = ", ".join(["row"] * (type.lanes // 16))
        self.definitions[name] = Template(dedent(_HELPERS[helper]).strip()).substitute(parts, ROWS=rows)
        return name
