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

#if defined(_OPENMP) && defined(__linux__)
#include <sched.h>

/* libomp keeps its first count. If OpenMP binds threads, the caller's affinity is only its place.
 */
static int px_allowed_cpus(void) {
    cpu_set_t cpus;
    if (omp_get_proc_bind() || sched_getaffinity(0, sizeof cpus, &cpus))
        return omp_get_num_procs();
    return CPU_COUNT(&cpus);
}
#elif defined(_OPENMP)
#define px_allowed_cpus omp_get_num_procs
#else
#define px_allowed_cpus() 1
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

/* Held by the one thread that may start a region. */
static int64_t px_team_lock;

typedef void *(*px_routine)(void *);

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
#else
#include <time.h>

static double px_seconds(clockid_t clock) {
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#define px_now() px_seconds(CLOCK_MONOTONIC)
#define px_thread_seconds() px_seconds(CLOCK_THREAD_CPUTIME_ID)
#endif

#define PX_MAX_TEAM 1024

#if defined(_OPENMP) && !defined(_WIN32)
#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Whether a fork may have left the first thread with an OpenMP pool that lists workers of the
 * parent. libgomp would wait for them for ever. */
static int px_inherited_pool;

static int px_has_stale_pool(void) {
#ifdef SYS_gettid
    return px_inherited_pool && syscall(SYS_gettid) == getpid();
#else
    return px_inherited_pool;
#endif
}

/* The size of this thread's last team, whose workers exist. */
static PX_THREAD_LOCAL int px_started;

/* Looked up at run time, since an older libgomp, which torch may have loaded, lacks it. */
static int (*px_pause)(int);

static PX_THREAD_LOCAL int px_pool_is_released;

static void px_before_fork(void) {
    const int pause_soft = 1;
    px_started = 0;
    px_pool_is_released = !px_has_stale_pool() && px_pause && !px_pause(pause_soft);
}

static void px_in_child(void) {
    px_inherited_pool = !px_pool_is_released;
    px_team_lock = 0;
}

static void px_watch_forks(int was_forked) {
    Dl_info runtime;
    void *handle = NULL;
    if (dladdr((void *)omp_get_max_threads, &runtime))
        handle = dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (handle)
        px_pause = (int (*)(int))dlsym(handle, "omp_pause_resource_all");
    px_inherited_pool = was_forked;
    pthread_atfork(px_before_fork, NULL, px_in_child);
}

static void *px_nothing(void *argument) {
    return argument;
}

/* libgomp ends the process if it cannot start a thread, as under a memory cap. So try first. */
static int px_startable(int team) {
    pthread_t threads[PX_MAX_TEAM];
    int known = px_started && !px_has_stale_pool() ? px_started : 1, count = 0;
    int wanted = team - known + px_has_stale_pool();
    while (count < wanted && !pthread_create(&threads[count], NULL, px_nothing, NULL))
        count++;
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    if (count < wanted)
        return known;
    return px_started = team;
}

/* A new thread has a pool of its own. Returns whether the routine ran. */
static int px_on_new_thread(px_routine routine, void *argument) {
    pthread_t thread;
    return !pthread_create(&thread, NULL, routine, argument) && !pthread_join(thread, NULL);
}
#else
#define px_has_stale_pool() 0
#define px_watch_forks(was_forked) ((void)(was_forked))
#define px_startable(team) (team)
#define px_on_new_thread(routine, argument) 0
#endif
