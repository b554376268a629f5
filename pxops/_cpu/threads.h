/* What _team.pyx needs of the compiler, the operating system and the OpenMP runtime. */
#include <fenv.h>
#include <stdint.h>

#ifdef _OPENMP
#include <omp.h>
#define PX_OPENMP 1
#define px_openmp_threads omp_get_max_threads
#define px_team_size omp_get_num_threads
#else
#define PX_OPENMP 0
#define px_openmp_threads() PX_MAX_TEAM
#define px_team_size() 1
#endif

#define PX_MAX_TEAM 1024

/* MSVC has OpenMP 2.0, which lacks it. */
#if defined(_OPENMP) && _OPENMP >= 200805
#define px_thread_limit omp_get_thread_limit
#else
#define px_thread_limit() PX_MAX_TEAM
#endif

#ifdef __linux__
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libomp keeps its first count. If OpenMP binds threads, the caller's affinity is only its place.
 */
static int px_allowed_cpus(void) {
    cpu_set_t cpus;
#ifdef _OPENMP
    if (omp_get_proc_bind())
        return omp_get_num_procs();
#endif
    return sched_getaffinity(0, sizeof cpus, &cpus) ? PX_MAX_TEAM : CPU_COUNT(&cpus);
}

#define px_thread_id() syscall(SYS_gettid)
#define px_is_main_thread() (px_thread_id() == getpid())
/* Linux still counts a thread, against limits too, for a moment after it has been joined. */
#define px_is_counted(thread) (!syscall(SYS_tgkill, getpid(), thread, 0))
#else
#ifdef _OPENMP
#define px_allowed_cpus omp_get_num_procs
#else
#define px_allowed_cpus() PX_MAX_TEAM
#endif
#define px_thread_id() 0
/* It takes the seat like any other, unless it has a pool from the start. */
#define px_is_main_thread() 0
#define px_is_counted(thread) 0
#endif

#include "atomics.h"

/* Rounding, and what becomes of subnormal numbers. On x86 reading all of it is slow, so `control`
 * tells first whether it differs. */
typedef struct {
    fenv_t all;
    unsigned control;
} px_float_mode;

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#define px_control() (_mm_getcsr() >> 6)
#else
#define px_control() 0
#endif

static void px_save_mode(px_float_mode *mode) {
    fegetenv(&mode->all);
    mode->control = px_control();
}

/* Whether it had to. */
static int px_enter_mode(const px_float_mode *mode, px_float_mode *previous) {
    if (mode->control && mode->control == px_control())
        return 0;
    if (previous)
        px_save_mode(previous);
    return !fesetenv(&mode->all);
}

static PX_THREAD_LOCAL int px_stays_serial;
/* The size of this thread's last team, whose workers exist. 0 unless it owns a pool, and -1 if it
 * never may: after a fork, its pool may list workers of the parent, and libgomp would wait for them
 * for ever. */
static PX_THREAD_LOCAL int px_pool;
/* Held by the one thread that may start a team. */
static int64_t px_team_lock;
/* libgomp keeps idle workers for each thread that starts a team. So only the main thread may, and
 * the one that has this seat, until it ends. */
static int64_t px_seat;
static int px_may_be_forked;

static void px_leave_seat(void *seat) {
    px_exchange((int64_t *)seat, 0);
}

/* If pxops started those workers, the child turns teams off, to spare other libraries that wait. An
 * older libgomp has one setting for all threads, so our own teams need it lifted. */
#if defined(_OPENMP) && !defined(_WIN32) && !defined(KMP_VERSION_MAJOR)
#define px_allow_teams(allowed) (px_teams_are_off ? omp_set_max_active_levels(allowed) : (void)0)
#else
#define px_allow_teams(allowed) ((void)0)
#endif

#ifdef _WIN32
#include <windows.h>

static double px_now(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

/* Windows counts it in ticks of 15 ms, which is too coarse. */
#define px_thread_seconds() 0.0
#define px_yield SwitchToThread
/* Windows has no limit like RLIMIT_NPROC to try. */
#define px_room_for(threads, stack_bytes) (threads)

static DWORD px_seat_key;
#define px_holds_seat() (FlsSetValue(px_seat_key, &px_seat) != 0)

/* Windows has no main thread, so this one stands for it. */
static void px_watch_threads(int may_be_forked) {
    px_may_be_forked = may_be_forked;
    px_pool = 1;
    px_seat = (px_seat_key = FlsAlloc(px_leave_seat)) == FLS_OUT_OF_INDEXES;
}
#else
#include <pthread.h>
#include <sched.h>
#include <time.h>

static double px_seconds(clockid_t clock) {
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#define px_now() px_seconds(CLOCK_MONOTONIC)
#define px_thread_seconds() px_seconds(CLOCK_THREAD_CPUTIME_ID)
#define px_yield sched_yield

static pthread_key_t px_seat_key;
#define px_holds_seat() (!pthread_setspecific(px_seat_key, &px_seat))
static int px_teams_are_off;

static void px_in_child(void) {
    px_teams_are_off |= px_pool > 1;
    px_allow_teams(0);
    px_team_lock = px_seat = 0;
    px_pool = -1;
}

static void px_watch_threads(int may_be_forked) {
    px_may_be_forked = may_be_forked;
    px_seat = pthread_key_create(&px_seat_key, px_leave_seat) != 0;
    pthread_atfork(NULL, NULL, px_in_child);
}

static void *px_wait_at_gate(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return (void *)(intptr_t)px_thread_id();
}

/* How many more threads may start. OpenMP ends the process if one cannot, so twice as many are
 * tried first, which leaves room for whatever else starts meanwhile. One caller at a time. */
static int px_room_for(int threads, size_t stack_bytes) {
    static pthread_t trials[2 * PX_MAX_TEAM];
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_attr_t options;
    int count = 0;
    if (pthread_attr_init(&options))
        return 0;
    /* This refuses 0 and other small sizes, and then the default holds, as in libgomp. */
    pthread_attr_setstacksize(&options, stack_bytes);
    pthread_mutex_lock(&gate);
    while (count < 2 * threads && !pthread_create(&trials[count], &options, px_wait_at_gate, &gate))
        count++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < count; i++) {
        void *id = NULL;
        pthread_join(trials[i], &id);
        while (px_is_counted((long)id))
            px_yield();
    }
    pthread_attr_destroy(&options);
    return count / 2;
}
#endif

static int px_owns_pool(void) {
    if (!px_pool && px_is_main_thread())
        px_pool = px_may_be_forked ? -1 : 1;
    else if (!px_pool && !px_exchange(&px_seat, 1))
        px_pool = px_holds_seat();
    return PX_OPENMP && px_pool > 0;
}
