/* The elements of an array, which need not be aligned. */
#include <stdint.h>

#ifdef __GNUC__
#define PX_ANYWHERE __attribute__((aligned(1), may_alias))
#else
#define PX_ANYWHERE
#endif

typedef int8_t PX_ANYWHERE px_i8;
typedef int16_t PX_ANYWHERE px_i16;
typedef int32_t PX_ANYWHERE px_i32;
typedef int64_t PX_ANYWHERE px_i64;
typedef uint8_t PX_ANYWHERE px_u8;
typedef uint16_t PX_ANYWHERE px_u16;
typedef uint32_t PX_ANYWHERE px_u32;
typedef uint64_t PX_ANYWHERE px_u64;
typedef float PX_ANYWHERE px_f32;
typedef double PX_ANYWHERE px_f64;
typedef struct {
    px_f32 real, imag;
} px_c64;
typedef struct {
    px_f64 real, imag;
} px_c128;
