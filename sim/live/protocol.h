/*
 * What the preload library, `exec` and `do` ask of `ibway-sim live`, on a unix stream. Each request
 * gets one reply, and the server sends nothing else.
 */
#ifndef SIM_LIVE_PROTOCOL_H
#define SIM_LIVE_PROTOCOL_H

#include <errno.h>
#include <ibway/types.h>
#include <sys/socket.h>

/* Both ends are on one machine, so everything is in host order. The version guards the layout. */
#define LIVE_VERSION 2

/* The socket is in the fabric's folder, and linked into each host's /run. */
#define LIVE_SOCKET ".ibway-fabric.sock"
/* LD_PRELOAD cannot hold a space or a colon, so it names a link in the host's /run. */
#define LIVE_PRELOAD ".ibway-preload.so"
/* Where daemons say that they are ready, as they would to systemd. Linked like the socket. */
#define LIVE_NOTIFY ".ibway-notify.sock"
#define LIVE_HOST_VARIABLE "IBWAY_LIVE_HOST"

#define LIVE_DEVICE_FOLDER "/dev/infiniband/"
/* Opens a socket for the kernel's path queries, as though it were a device file. */
#define LIVE_NETLINK_NAME "netlink"
#define LIVE_NAME_SIZE 256
/* The error of a system call that met a lock. The library waits a little, and asks again. */
#define LIVE_TRY_AGAIN ERESTART

/* The comments give what `id` and the payload hold, and after "->" what the reply brings. */
enum live_type {
    LIVE_ENTER, /* value: version; the host's name -> the name as it is spelt; its namespaces */
    LIVE_DO,    /* value: version; a statement -> text to show */
    LIVE_HELLO, /* value: version; struct live_hello -> the process's handle, and the tables */
    /* System calls. Each is answered with a struct live_result. */
    LIVE_OPEN,     /* the name of a device file -> a file */
    LIVE_CLOSE,    /* file */
    LIVE_READ,     /* file; struct live_buffer */
    LIVE_WRITE,    /* file; struct live_buffer */
    LIVE_IOCTL,    /* file; struct live_buffer, whose size is the request */
    LIVE_DOORBELL, /* a queue pair with work that the program cannot do by itself */
    LIVE_MAP,      /* a ring -> the device file that it is in */
    LIVE_CHANNEL,  /* a CQ -> the writing end of its completion channel */
    LIVE_WAKE,     /* a CQ whose completion event is due */
    LIVE_IPOIB,    /* a host's number; struct live_buffer, which gets a struct live_ipoib */
    LIVE_NOTHING,  /* only collects what the server has to say */
    LIVE_REPLY,
    LIVE_TYPES,
};

struct live_message {
    uint16_t type;
    uint16_t error; /* in a reply: an errno, or for `exec` and `do` an exit status */
    uint32_t size;  /* of the payload that follows */
    uint32_t id;
    uint32_t value;
};

struct live_hello {
    uint64_t canary;
    char host[LIVE_NAME_SIZE];
};

/* Memory of the calling program, which the server reads and writes as a kernel would. */
struct live_buffer {
    uint64_t address;
    uint64_t size;
};

/* A host's Ethernet address is these two bytes and then its number. */
#define LIVE_MAC_PREFIX "\x02\x1c"
/* This file is there under `live --ipoib`. */
#define LIVE_IPOIB_MARK "/dev/.ibway/ipoib"

/* The port and the partition of a host's IPoIB interface. */
struct live_ipoib {
    struct ibway_gid gid;
    uint16_t pkey;
};

enum live_file_kind {
    LIVE_FILE_UVERBS = 1,
    LIVE_FILE_ASYNC_EVENTS,
    LIVE_FILE_COMPLETION_EVENTS,
    LIVE_FILE_UMAD,
    LIVE_FILE_RDMA_CM,
    LIVE_FILE_NETLINK,
    LIVE_FILE_ROUTING, /* a real routing socket, of which the server knows nothing */
};

struct live_result {
    uint64_t value;            /* what the system call returns */
    uint64_t fd_address;       /* where the program expects the number of a new file's descriptor */
    uint64_t device;           /* that file's device number */
    uint32_t file;             /* its id, or 0 */
    uint32_t kind;             /* its enum live_file_kind */
    bool aborts;               /* the program has broken a rule of --strict */
    char said[LIVE_NAME_SIZE]; /* a line for its standard error, or nothing */
};

/* In the order that they must be entered. */
enum live_namespace {
    LIVE_NS_USER,
    LIVE_NS_MOUNT,
    LIVE_NS_NET,
    LIVE_NS_UTS,
    LIVE_NS_IPC,
    LIVE_NAMESPACES
};

/* For the ends that may block. Both are false once the other end has gone. */
static inline bool live_write(int fd, struct live_message message, const void *payload)
{
    struct iovec parts[] = {{&message, sizeof(message)}, {(void *)payload, message.size}};
    struct msghdr out = {.msg_iov = parts, .msg_iovlen = 2};

    while (parts[0].iov_len + parts[1].iov_len > 0) {
        ssize_t sent = sendmsg(fd, &out, MSG_NOSIGNAL);

        if (sent < 0 && errno != EINTR)
            return false;
        for (struct iovec *part = parts; sent > 0; part++) {
            size_t step = (size_t)sent < part->iov_len ? (size_t)sent : part->iov_len;

            part->iov_base = (char *)part->iov_base + step;
            part->iov_len -= step;
            sent -= (ssize_t)step;
        }
    }
    return true;
}

static inline bool live_read(int fd, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(fd, (char *)bytes + done, size - done, 0);

        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

#endif
