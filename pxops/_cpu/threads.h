/* What _team.pyx needs of the compiler, the operating system and the OpenMP runtime. */
#include <stdint.h>

#ifdef _OPENMP
#include <omp.h>
#define PX_OPENMP 1
#define px_openmp_threads omp_get_max_threads
#define px_team_size omp_get_num_threads
#else
#define PX_OPENMP 0
#define px_openmp_threads() 1
#define px_team_size() 1
#endif

#define PX_MAX_TEAM 1024

/* MSVC has OpenMP 2.0, which lacks it. */
#if defined(_OPENMP) && _OPENMP >= 200805
#define px_thread_limit omp_get_thread_limit
#else
#define px_thread_limit() PX_MAX_TEAM
#endif

#if defined(_OPENMP) && defined(__linux__)
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libomp keeps its first count. If OpenMP binds threads, the caller's affinity is only its place.
 */
static int px_allowed_cpus(void) {
    cpu_set_t cpus;
    if (omp_get_proc_bind() || sched_getaffinity(0, sizeof cpus, &cpus))
        return omp_get_num_procs();
    return CPU_COUNT(&cpus);
}

/* If OpenMP binds threads, each one that leads a team goes to the first place, where the main
 * thread is. Asking for its place has that done now, and then it is given all places. */
static void px_unbind(void) {
    int ids[CPU_SETSIZE];
    cpu_set_t cpus;
    if (omp_get_place_num() < 0)
        return;
    CPU_ZERO(&cpus);
    for (int place = 0; place < omp_get_num_places(); place++) {
        omp_get_place_proc_ids(place, ids);
        for (int i = 0; i < omp_get_place_num_procs(place); i++)
            CPU_SET(ids[i], &cpus);
    }
    sched_setaffinity(0, sizeof cpus, &cpus);
}

#define px_thread_id() syscall(SYS_gettid)
/* Linux still counts a thread, against limits too, for a moment after it has been joined. */
#define px_is_counted(thread) (!syscall(SYS_tgkill, getpid(), thread, 0))
#else
#ifdef _OPENMP
#define px_allowed_cpus omp_get_num_procs
#else
#define px_allowed_cpus() 1
#endif
#define px_unbind() ((void)0)
#define px_thread_id() 0
#define px_is_counted(thread) 0
#endif

#ifdef _MSC_VER
#include <intrin.h>
#define PX_THREAD_LOCAL __declspec(thread)
#define px_fetch_add _InterlockedExchangeAdd64
#define px_exchange _InterlockedExchange64
#else
#define PX_THREAD_LOCAL __thread
#define px_fetch_add(place, value) __atomic_fetch_add(place, value, __ATOMIC_RELAXED)
#define px_exchange(place, value) __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL)
#endif

static PX_THREAD_LOCAL int px_stays_serial;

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
#define px_room_for(threads, stack_bytes) (threads)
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
