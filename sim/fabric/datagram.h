/* Unreliable datagram queue pairs on the fabric, and the tap that sees every packet. */
#ifndef IBWAY_SIM_DATAGRAM_H
#define IBWAY_SIM_DATAGRAM_H

#include "sim/fabric/fabric.h"

IBWAY_BEGIN_DECLS

#define FABRIC_LATENCY_NS (2 * IBWAY_US)
#define FABRIC_COMPLETION_NS IBWAY_US
#define FABRIC_FIRST_MLID 0xc000
/* A datagram with this Q_Key only asks whether it would arrive, and is not counted or captured. */
#define FABRIC_PROBE_QKEY 0x8001c0deU

/* What a packet carries, as far as `drop next` tells packets apart. */
enum packet_kind {
    PACKET_OTHER,
    PACKET_ADDR_QUERY,   /* an address request that is not an announcement */
    PACKET_ANNOUNCEMENT, /* an address request whose target is its source */
    PACKET_ADDR_RESPONSE,
    PACKET_PATH_QUERY,
    PACKET_PATH_RESPONSE,
    PACKET_TABLE_QUERY,
    PACKET_TABLE_RESPONSE,
    PACKET_JOIN,
    PACKET_JOIN_RESPONSE,
    PACKET_SA_QUERY, /* any other request to the SA */
    PACKET_SA_RESPONSE,
    PACKET_CM_REQ, /* in the order of their attribute ids, from 0x10 */
    PACKET_CM_MRA,
    PACKET_CM_REJ,
    PACKET_CM_REP,
    PACKET_CM_RTU,
    PACKET_CM_DREQ,
    PACKET_CM_DREP,
    PACKET_CM_SIDR_REQ,
    PACKET_CM_SIDR_REP,
    PACKET_CM_LAP,
    PACKET_CM_APR,
    PACKET_KIND_COUNT,
};

/* Such as "announcement" or "cm-rtu". */
const char *packet_kind_name(enum packet_kind kind);

/* A packet as it was sent. One multicast is one packet, whoever receives it. */
struct fabric_packet {
    struct fabric_port *from; /* NULL if the SA sent it */
    const struct fabric_subnet *subnet;
    struct ibway_route to; /* its path bits are the sender's */
    struct ibway_gid sgid;
    uint64_t sent_ns;
    uint64_t sequence; /* among its sender's packets */
    uint32_t source_qpn;
    uint32_t qkey;
    uint16_t slid; /* with the path bits */
    uint16_t pkey;
    bool grh;
    bool has_immediate;
    bool solicited;
    uint32_t immediate;
    enum packet_kind kind;
    const uint8_t *bytes; /* after the GRH; a table from the SA is whole, and may exceed the MTU */
    size_t size;
};

static inline bool fabric_packet_is_multicast(const struct fabric_packet *packet)
{
    return packet->to.dlid >= FABRIC_FIRST_MLID;
}

/* A packet passed to a callback holds until it returns, unless it is kept. */
const struct fabric_packet *fabric_packet_keep(const struct fabric_packet *packet);
void fabric_packet_release(const struct fabric_packet *packet);
/* The packet as a resolver takes it at this port, with an age of 0. The bytes are borrowed. */
struct ibway_packet fabric_packet_received(const struct fabric_packet *packet,
                                           const struct fabric_port *port);

enum fabric_completion {
    FABRIC_SEND_OK,      /* it left, or was lost: a sender cannot tell */
    FABRIC_SEND_FAILED,  /* `send fail` */
    FABRIC_SEND_FLUSHED, /* the queue pair is in error */
};

/* None is called from within a call on the queue pair, or after it is closed. */
struct fabric_qp_calls {
    /* Returns false if no receive was posted, which counts as an overflow. */
    bool (*receive)(void *data, const struct fabric_packet *packet);
    /* One for each send, in order, and later than the post. May be NULL. */
    void (*sent)(void *data, uint64_t token, enum fabric_completion completion);
    /* It has gone to the error state, where it stays. May be NULL. */
    void (*failed)(void *data);
};

struct fabric_qp_config {
    const struct fabric_qp_calls *calls; /* borrowed */
    void *data;
    uint32_t qkey;
    uint16_t pkey_index;    /* the entry is read for each packet, as hardware does */
    uint32_t receive_depth; /* how many packets wait while it is held */
    uint32_t qpn;           /* 0 for a fresh one, below 0x1000 at first; 1 takes any partition */
    bool bystander;         /* not a daemon's: `qp error` and `send fail` spare it */
};

struct fabric_qp {
    struct fabric_port *port;
    struct fabric_qp_config config; /* a driver may change the Q_Key, pkey index and `bystander` */
    uint32_t qpn;
    bool failed;
};

struct fabric_send {
    uint64_t token;
    struct ibway_route to;
    uint32_t qkey; /* taken as it is */
    bool grh;
    bool has_immediate;
    uint32_t immediate;
    const uint8_t *bytes;
    size_t size;        /* beyond the port's MTU, the send completes and the packet is lost */
    uint8_t sgid_index; /* an entry of the port's table */
    bool solicited;
};

struct fabric_qp *fabric_qp_open(struct fabric *fabric, struct fabric_port *port,
                                 const struct fabric_qp_config *config);
/* Detaches it, and forgets its completions. Packets that have left still arrive. */
void fabric_qp_close(struct fabric_qp *qp);
void fabric_qp_send(struct fabric_qp *qp, const struct fabric_send *send);
/* A multicast arrives only if its port has also joined the group at the SA. */
void fabric_qp_attach(struct fabric_qp *qp, const struct ibway_gid *mgid, uint16_t mlid);
/* False if it was not attached. */
bool fabric_qp_detach(struct fabric_qp *qp, const struct ibway_gid *mgid, uint16_t mlid);
/* While held, packets wait or overflow; on release they are delivered. Completions never wait. */
void fabric_qp_hold(struct fabric_qp *qp, bool held);
/* Ask whenever an address handle would be made. False uses up one of `handle fail N`. */
bool fabric_make_handle(struct fabric_host *host);
/* Ask whenever a program writes to a umad device. False uses up one of `umad fail N`. */
bool fabric_write_mad(struct fabric_host *host);

/* Lazy delivery. */

/* Called as a multicast leaves. By returning true, the driver takes over its delivery. */
typedef bool fabric_fan_out(void *data, const struct fabric_packet *packet);

void fabric_set_fan_out(struct fabric *fabric, fabric_fan_out *fan_out, void *data);
/*
 * When a multicast reaches, or reached, a queue pair; IBWAY_NEVER if it does not. Loss, delay and
 * `drop next` are those of the time it was sent; membership and attachment those of its arrival;
 * and only the partition is that of now. Changes nothing, and tells no tap.
 */
uint64_t fabric_arrival(const struct fabric_packet *packet, const struct fabric_qp *qp);
/* The same by loss, delay and `drop next` alone, whatever the port's groups and queue pairs. */
uint64_t fabric_arrival_at(const struct fabric_packet *packet, const struct fabric_port *port);
/* Treats one queue pair as the fan-out would have. An arrival that is past happens next. */
void fabric_forward(const struct fabric_packet *packet, struct fabric_qp *qp);

/* Taps, which see every packet. */

enum fabric_fate {
    FABRIC_SENT,
    FABRIC_DELIVERED,
    /* The rest are drops. */
    FABRIC_LOST,      /* `loss` */
    FABRIC_DROP_NEXT, /* `drop next` */
    FABRIC_SENDER_DOWN,
    FABRIC_RECEIVER_DOWN,
    FABRIC_TOO_LONG,
    FABRIC_NO_ROUTE,
    FABRIC_WRONG_LID,
    FABRIC_WRONG_GID,
    FABRIC_WRONG_QPN,
    FABRIC_WRONG_QKEY,
    FABRIC_WRONG_PKEY,
    FABRIC_NO_GROUP,
    FABRIC_QP_IN_ERROR,
    FABRIC_OVERFLOW,
    FABRIC_SA_DOWN,
    FABRIC_SA_OVERLOADED,
    FABRIC_MALFORMED,
    FABRIC_NO_GRH,
    FABRIC_SA_REFUSED, /* `sa tables=drop` */
    FABRIC_FATE_COUNT,
};

/* A phrase such as "no port has that LID". */
const char *fabric_fate_text(enum fabric_fate fate);

/*
 * Sees each packet as FABRIC_SENT, and again for each delivery, just before it, or drop. `at` is
 * the port where that happened; NULL for the SA, or where no receiver is known.
 */
typedef void fabric_tap(void *data, const struct fabric_packet *packet, enum fabric_fate fate,
                        const struct fabric_port *at);

/* Adds a tap, which must not change the fabric. */
void fabric_add_tap(struct fabric *fabric, fabric_tap *tap, void *data);
void fabric_remove_tap(struct fabric *fabric, fabric_tap *tap, void *data);

struct fabric_traffic {
    uint64_t fates[FABRIC_FATE_COUNT]; /* overflows are fates[FABRIC_OVERFLOW] */
    uint64_t multicasts;               /* address requests sent to a group */
};

const struct fabric_traffic *fabric_traffic(const struct fabric *fabric);

IBWAY_END_DECLS

#endif
