/* Which tables of kernels this CPU can run. */
#include "kernels.h"
#include "shuffles.h"

extern const px_kernels px_scalar_kernels, px_avx2_kernels, px_avx512_kernels, px_neon_kernels;

bool px_is_intel;

#ifdef PX_HAS_AVX2
static bool is_intel(void) {
#ifdef _MSC_VER
    int vendor[4];
    __cpuid(vendor, 0);
    return memcmp(&vendor[1], "Genu", 4) == 0;
#else
    __builtin_cpu_init();
    return __builtin_cpu_is("intel");
#endif
}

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

/* VBMI2 packs bytes. It also leaves out the first CPUs with AVX-512, whose clock drops under it. */
static bool has_avx512(void) {
#ifdef _MSC_VER
    int extended[4];
    __cpuidex(extended, 7, 0);
    const unsigned f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    const int vbmi_vbmi2_vpopcntdq = 1 << 1 | 1 << 6 | 1 << 14;
    return (_xgetbv(0) & 0xe6) == 0xe6 && ((unsigned)extended[1] & f_dq_bw_vl) == f_dq_bw_vl &&
           (extended[2] & vbmi_vbmi2_vpopcntdq) == vbmi_vbmi2_vpopcntdq;
#else
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
           __builtin_cpu_supports("avx512vpopcntdq");
#endif
}
#endif

size_t px_available_kernels(const px_kernels **tables) {
    size_t count = 0;
    px_build_shuffles();
    tables[count++] = &px_scalar_kernels;
#if defined(PX_HAS_AVX2)
    px_is_intel = is_intel();
    if (has_avx2())
        tables[count++] = &px_avx2_kernels;
    if (has_avx2() && has_avx512())
        tables[count++] = &px_avx512_kernels;
#elif defined(PX_HAS_NEON)
    tables[count++] = &px_neon_kernels;
#endif
    return count;
}
