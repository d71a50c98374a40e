/* Preloaded into a process on glibc, this tracks the bytes that the C heap has handed out.
 * tracemalloc would miss what numpy, BLAS and other native code allocate for themselves. */

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stddef.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static atomic_llong live, peak;

static void *counted(void *block) {
    const long long now = live += (long long)malloc_usable_size(block);
    long long seen = peak;
    while (now > seen && !atomic_compare_exchange_weak(&peak, &seen, now)) {
    }
    return block;
}

/* Starts a new peak, and returns the bytes that are live now. */
long long heap_restart(void) { return peak = live; }

long long heap_peak(void) { return peak; }

void *malloc(size_t size) { return counted(__libc_malloc(size)); }

void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }

void *memalign(size_t alignment, size_t size) { return counted(__libc_memalign(alignment, size)); }

void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void **result, size_t alignment, size_t size) {
    void *block = memalign(alignment, size);
    if (block == NULL) {
        return ENOMEM;
    }
    *result = block;
    return 0;
}

void *realloc(void *block, size_t size) {
    const long long before = (long long)malloc_usable_size(block);
    void *moved = __libc_realloc(block, size);
    if (moved != NULL || size == 0) {
        live -= before;
    }
    return counted(moved);
}

void free(void *block) {
    live -= (long long)malloc_usable_size(block);
    __libc_free(block);
}
