/* Which of the process's descriptors are files of the live fabric. */
#ifndef SIM_LIVE_PRELOAD_DESCRIPTORS_H
#define SIM_LIVE_PRELOAD_DESCRIPTORS_H

#include "sim/live/protocol.h"

#include <sys/types.h>

struct descriptor {
    enum live_file_kind kind;
    uint32_t file; /* 0 for a netlink socket that has not asked for queries */
    uint32_t context;
    uint32_t process; /* the handle of the process that opened it */
    dev_t device;
    ino_t inode;
    bool at_end; /* the program has been told that the fabric has gone */
};

/* NULL for any other descriptor, which costs no lock and no system call. */
struct descriptor *descriptor_find(int fd);
/*
 * The same, for a descriptor of that kind, without the system call that checks whether it has been
 * closed unseen. This is for the data path.
 */
struct descriptor *descriptor_expect(int fd, enum live_file_kind kind);
/* Notes the file that a call has made. False, with the descriptor closed, if its number is too
 * high. */
bool descriptor_add(int fd, const struct live_result *result);
/* Notes that `copy` now stands for whatever `fd` does. */
void descriptor_copy(int fd, int copy);
/* Call before the descriptor is closed. With a file's last one, the server closes the file. */
void descriptor_remove(int fd);
void descriptors_remove_range(unsigned first, unsigned last);
/*
 * Reads the pipe behind a descriptor. Under Linux, a call goes on waiting if another thread closes
 * its file, and so does this. It returns 0 only if the fabric has gone.
 */
ssize_t descriptor_read(int fd, uint32_t file, void *bytes, size_t size);
/* In the child of a fork, where the parent's files can only be closed. */
void descriptors_after_fork(void);

#endif
