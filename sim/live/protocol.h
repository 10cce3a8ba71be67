/* What `ibway-sim live` exchanges with the preload library, `exec` and `do`, on a unix stream. */
#ifndef SIM_LIVE_PROTOCOL_H
#define SIM_LIVE_PROTOCOL_H

#include <errno.h>
#include <ibway/types.h>
#include <sys/socket.h>

/* Both ends are on one machine, so everything is in host order. The version guards the layout. */
#define LIVE_VERSION 1

/* The socket is in the fabric's folder, and linked into each host's /run. */
#define LIVE_SOCKET ".ibway-fabric.sock"
/* LD_PRELOAD cannot hold a space or a colon, so it names a link in the host's /run. */
#define LIVE_PRELOAD ".ibway-preload.so"
/* Where daemons say that they are ready, as they would to systemd. Linked like the socket. */
#define LIVE_NOTIFY ".ibway-notify.sock"
#define LIVE_HOST_VARIABLE "IBWAY_LIVE_HOST"

#define LIVE_PKEYS 128
#define LIVE_MAX_MTU 4096
#define LIVE_NAME_SIZE 64
/* With this bit set, the Q_Key that is sent is the sending queue pair's own. */
#define LIVE_QKEY_USE_OWN 0x80000000U

/* The comments give what `id`, `value` and the payload hold, and after "->" the reply's. */
enum live_type {
    /* Calls, each answered by one LIVE_REPLY. */
    LIVE_HELLO,        /* value: version; the host's name */
    LIVE_ENTER,        /* value: version; the host's name -> the name as it is spelt; namespaces */
    LIVE_DO,           /* value: version; a statement -> text to show */
    LIVE_LIST_DEVICES, /* -> struct live_device[] */
    LIVE_QUERY_PORT,   /* device, port number -> struct live_port */
    LIVE_ACQUIRE,      /* device, enum live_resource */
    LIVE_CREATE_QP,    /* device -> value: QPN */
    LIVE_MODIFY_QP,    /* QPN; struct live_qp */
    LIVE_DESTROY_QP,   /* QPN */
    LIVE_ATTACH,       /* QPN, MLID; the MGID -> value: how many groups it is in */
    LIVE_DETACH,       /* the same */
    LIVE_OPEN_MAD,     /* device, port number -> value: file */
    LIVE_CLOSE_MAD,    /* file */
    LIVE_REGISTER_MAD, /* file, RMPP version -> value: agent */
    LIVE_UNREGISTER_MAD, /* file, agent */
    LIVE_SEND_MAD,       /* file; struct ib_user_mad and its data */
    /* Notices to the fabric. */
    LIVE_RELEASE,  /* device, enum live_resource */
    LIVE_SEND,     /* QPN, sequence; struct live_route and the data, or nothing if it is doomed */
    LIVE_OVERFLOW, /* QPN: a packet found no receive posted */
    LIVE_SYNCED,   /* value: as in LIVE_SYNC */
    /* From the fabric. */
    LIVE_REPLY,
    LIVE_SENT,     /* QPN, sequence; `error` is an enum ibv_wc_status */
    LIVE_PACKET,   /* QPN; struct live_route and the data */
    LIVE_QP_FATAL, /* QPN */
    LIVE_EVENT,    /* device, port number; `error` is an enum ibv_event_type */
    LIVE_MAD,      /* file; struct ib_user_mad and its data */
    LIVE_SYNC,     /* value: to echo once everything before it has been acted on */
    LIVE_TYPES,
};

struct live_message {
    uint16_t type;
    uint16_t error; /* in a reply: an errno, or for `exec` and `do` an exit status */
    uint32_t size;  /* of the payload that follows */
    uint32_t id;
    uint32_t value;
};

enum live_resource { LIVE_CONTEXT, LIVE_PD, LIVE_MR, LIVE_CQ, LIVE_AH, LIVE_RESOURCES };

/* In the order that they must be entered. */
enum live_namespace { LIVE_NS_USER, LIVE_NS_MOUNT, LIVE_NS_NET, LIVE_NS_UTS, LIVE_NAMESPACES };

struct live_device {
    char name[LIVE_NAME_SIZE];
    uint64_t node_guid;
    uint32_t id; /* new each time that the device appears */
    uint32_t port_count;
};

struct live_port {
    struct ibway_gid gid;
    uint16_t pkeys[LIVE_PKEYS];
    uint32_t lane_mbps;
    uint16_t lid;
    uint16_t sm_lid;
    uint8_t active;
    uint8_t ethernet;
    uint8_t lmc;
    uint8_t sm_sl;
    uint8_t subnet_timeout;
    uint8_t mtu_code;
    uint8_t lanes;
};

struct live_qp {
    uint32_t qkey;
    uint16_t pkey_index;
    uint8_t port;
    uint8_t receives;
};

/* The headers of a datagram. `lid` and `qpn` are the far end's, whichever way it travels. */
struct live_route {
    struct ibway_gid sgid; /* the fabric fills this in */
    struct ibway_gid dgid;
    uint32_t qpn;
    uint32_t qkey;
    uint32_t flow_label;
    uint32_t immediate;
    uint16_t lid;
    uint8_t path_bits; /* of the near end's LID */
    uint8_t sl;
    uint8_t traffic_class;
    uint8_t hop_limit;
    uint8_t global;
    uint8_t has_immediate;
    uint8_t solicited;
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
