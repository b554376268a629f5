/* Which tables of kernels this CPU can run. */
#include "kernels.h"
#include "shuffles.h"

extern const px_kernels px_scalar_kernels, px_avx2_kernels, px_neon_kernels;

#ifdef PX_HAS_AVX2
static bool has_avx2(void) {
#ifdef _MSC_VER
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    const int popcnt_osxsave_avx = 1 << 23 | 1 << 27 | 1 << 28;
    const int bmi_avx2_bmi2 = 1 << 3 | 1 << 5 | 1 << 8;
    return (basic[2] & popcnt_osxsave_avx) == popcnt_osxsave_avx && (_xgetbv(0) & 6) == 6 &&
           (extended[1] & bmi_avx2_bmi2) == bmi_avx2_bmi2;
#else
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt") &&
           __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
#endif
}
#endif

size_t px_available_kernels(const px_kernels **tables) {
    size_t count = 0;
    px_build_shuffles();
    tables[count++] = &px_scalar_kernels;
#if defined(PX_HAS_AVX2)
    if (has_avx2())
        tables[count++] = &px_avx2_kernels;
#elif defined(PX_HAS_NEON)
    tables[count++] = &px_neon_kernels;
#endif
    return count;
}
