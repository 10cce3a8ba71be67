/* Counts heap allocations, through AddressSanitizer's hooks or else in front of glibc's malloc. */
#include "allocations.h"

#include <stdlib.h>

static _Thread_local struct allocations seen;

static void note(size_t size)
{
    seen.count++;
    seen.last_size = size;
}

struct allocations allocations_take(void)
{
    struct allocations taken = seen;

    seen = (struct allocations){0};
    return taken;
}

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define SANITIZED
#endif
#endif

#if defined(SANITIZED) || defined(__SANITIZE_ADDRESS__)

void on_allocation(void *block, size_t size) __asm__("__sanitizer_malloc_hook");

void on_allocation(void *block, size_t size)
{
    (void)block;
    note(size);
}

#else

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *block, size_t size) __asm__("__libc_realloc");

void *malloc(size_t size)
{
    note(size);
    return libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    note(count * size);
    return libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    note(size);
    return libc_realloc(block, size);
}

#endif
