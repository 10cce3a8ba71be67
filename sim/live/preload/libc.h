/* The functions that this library stands in front of. */
#ifndef SIM_LIVE_PRELOAD_LIBC_H
#define SIM_LIVE_PRELOAD_LIBC_H

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#define INTERPOSED __attribute__((visibility("default")))

/* The next definition of a function: the C library's, or that of a later preloaded library. */
#define LIBC(name) \
    (__extension__({ \
        static void *_Atomic next_##name; \
        if (!next_##name) \
            next_##name = dlsym(RTLD_NEXT, #name); \
        (__typeof__(&(name)))next_##name; \
    }))

/* Tells open files apart, as a descriptor's number may be closed and reused unseen. 0 for none. */
static inline ino_t libc_inode(int fd)
{
    struct stat status;

    return LIBC(fstat)(fd, &status) == 0 ? status.st_ino : 0;
}

#endif
