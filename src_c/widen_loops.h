/* Promoting numbers. NumPy's own loops can only write to a buffer, which costs another pass. */

#define DEFINE_WIDEN(from, Source, read, to, Target, parts)                                        \
    static void widen_##from##_##to(char *out, const char *source, size_t n) {                     \
        for (size_t i = 0; sizeof(Source) <= sizeof(Target) && i < n; i++) {                       \
            Source own;                                                                            \
            memcpy(&own, source + i * sizeof own, sizeof own);                                     \
            const Target wide = (Target)(read own), zero = 0;                                      \
            memcpy(out + parts * i * sizeof wide, &wide, sizeof wide);                             \
            memcpy(out + (parts * i + 1) * sizeof wide, &zero, (parts - 1) * sizeof wide);         \
        }                                                                                          \
    }
#define NAME_WIDEN(from, Source, read, to, Target, parts) widen_##from##_##to,

// clang-format off
#define EACH_SOURCE(F, ...)                                                                        \
    F(i8, int8_t, , __VA_ARGS__) F(i16, int16_t, , __VA_ARGS__) F(i32, int32_t, , __VA_ARGS__)     \
    F(i64, int64_t, , __VA_ARGS__) F(u8, uint8_t, , __VA_ARGS__) F(u16, uint16_t, , __VA_ARGS__)   \
    F(u32, uint32_t, , __VA_ARGS__) F(u64, uint64_t, , __VA_ARGS__) F(f32, float, , __VA_ARGS__)   \
    F(f64, double, , __VA_ARGS__) F(truth, uint8_t, !!, __VA_ARGS__)
#define EACH_PAIR(F)                                                                               \
    EACH_SOURCE(F, i16, int16_t, 1) EACH_SOURCE(F, i32, int32_t, 1) EACH_SOURCE(F, i64, int64_t, 1) \
    EACH_SOURCE(F, f32, float, 1) EACH_SOURCE(F, f64, double, 1)                                   \
    EACH_SOURCE(F, c64, float, 2) EACH_SOURCE(F, c128, double, 2)
// clang-format on
EACH_PAIR(DEFINE_WIDEN)
