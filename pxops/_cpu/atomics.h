/* Atomic operations on int64_t, and variables of which each thread has its own. */
#ifndef PX_ATOMICS_H
#define PX_ATOMICS_H
#include <stdint.h>

#ifdef _MSC_VER
#include <intrin.h>
#define px_fetch_add _InterlockedExchangeAdd64
#define px_fetch_or _InterlockedOr64
#define px_exchange _InterlockedExchange64
#define PX_THREAD_LOCAL __declspec(thread)
#else
#define px_fetch_add(place, value) __atomic_fetch_add(place, value, __ATOMIC_RELAXED)
#define px_fetch_or(place, value) __atomic_fetch_or(place, value, __ATOMIC_RELAXED)
#define px_exchange(place, value) __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL)
#define PX_THREAD_LOCAL __thread
#endif

#endif
