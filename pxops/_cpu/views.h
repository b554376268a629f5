/* Typed memoryviews over memory that is already known, for _views.pxd.
 *
 * Acquiring a view from an array takes the GIL and 0.2 microseconds, and refuses bfloat16 and
 * datetime64. A view whose owner is None is never reference counted, so it can be made for each
 * block on any thread. Bounds checks still apply to it.
 */
#include <stdint.h>

#define PX_VIEW(data, rows, columns, down, across)                                                 \
    ((__Pyx_memviewslice){(struct __pyx_memoryview_obj *)Py_None,                                  \
                          (char *)(data),                                                          \
                          {rows, columns},                                                         \
                          {down, across},                                                          \
                          {-1, -1}})

#ifdef __GNUC__
#define PX_ANYWHERE __attribute__((aligned(1), may_alias))
#else
#define PX_ANYWHERE
#endif

/* Elements of an array, which need not be aligned. */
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
typedef struct PX_ANYWHERE {
    char bytes[16];
} px_u128;
