/* What pages.pxi needs of Linux. Elsewhere no page counts as missing. */
#include <stdint.h>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>

static void *px_page_of(const char *place) {
    return (void *)((uintptr_t)place & ~((uintptr_t)getpagesize() - 1));
}

static int px_is_missing(const char *place) {
    unsigned char state;
    return !mincore(px_page_of(place), 1, &state) && !(state & 1);
}

/* MADV_POPULATE_WRITE, which older headers lack. A kernel before 5.14 refuses it, harmlessly. */
static void px_populate(const char *place, size_t bytes) {
    madvise(px_page_of(place), (size_t)(place - (char *)px_page_of(place)) + bytes, 23);
}
#else
#define px_is_missing(place) 0
#define px_populate(place, bytes) ((void)0)
#endif
