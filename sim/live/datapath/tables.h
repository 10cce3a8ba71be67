/*
 * What the server publishes about verbs objects, in memory that every program maps read-only.
 *
 * With these tables a program can carry out its own work requests, as an adapter would, without
 * asking the server. Only the server writes here, so both sides can trust what they read.
 */
#ifndef SIM_LIVE_DATAPATH_TABLES_H
#define SIM_LIVE_DATAPATH_TABLES_H

#include <ibway/types.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>

/* A handle is a record's index, with a count of the record's uses above it. No handle is 0. */
#define TABLE_RECORDS (1U << 18)
#define TABLE_DATAGRAM_ROUTES (1U << 14)
/* Stands for the server wherever the handle of a process is expected. */
#define SERVER_PROCESS 1U
/* A memory key is a record's index, with this many bits below it that the program may choose. */
#define KEY_TAG_BITS 8

#define MAX_SGE 32
#define MAX_INLINE 1024
#define MAX_MESSAGE (1U << 30)
#define MAX_MTU 4096
/* With this bit set, the Q_Key that is sent is the sending queue pair's own. */
#define QKEY_USE_OWN 0x80000000U

enum record_kind {
    RECORD_PROCESS = 1,
    RECORD_CONTEXT,
    RECORD_RING,
    RECORD_PD,
    RECORD_MR,
    RECORD_MW,
    RECORD_AH,
    RECORD_CQ,
    RECORD_SRQ,
    RECORD_QP,
    RECORD_KINDS,
};

/* How to reach the memory of a process. */
struct address_space {
    uint32_t process;
    int32_t pid;
    /*
     * A page at a random address, which only this process has. Every transfer touches it first, so
     * a transfer fails whole if the process has run another program, or its id has been reused.
     */
    uint64_t canary;
};

struct context_record {
    struct address_space space;
    uint32_t page; /* a ring's handle; it holds a struct context_page */
};

/* Where a ring is in its context's device file. The copy in the ring itself is not trusted. */
struct ring_record {
    uint64_t offset;
    uint32_t size;
    uint32_t entry_log2;
    uint32_t mask;
    uint32_t depth;
};

/* A memory region, or a window as it is bound now. */
struct memory_record {
    uint64_t address; /* in the process */
    uint64_t iova;    /* what work requests call that address */
    uint64_t length;
    uint32_t key;
    uint32_t pd;
    uint32_t access;
    uint32_t qp; /* the only one that may use a window of type 2; otherwise 0 */
};

struct cq_record {
    uint64_t user_handle;
    uint32_t ring;
    bool has_channel;
    bool
        frees_on_poll; /* slots of work queues come free when it is polled, not when it is filled */
    bool overrun;
};

struct srq_record {
    uint32_t ring;
    uint32_t pd;
    uint32_t limit;
};

/* The model's word that packets get from one queue pair to another, until something changes. */
struct route {
    uint32_t epoch; /* it holds while this is the tables' own; never if it is 0 */
    uint32_t peer;
    uint32_t peer_changes;
    uint16_t tally; /* where in the sender's context page its traffic is counted */
    uint16_t mtu;
    uint16_t slid; /* these three as the peer sees them */
    uint8_t sl;
    uint8_t path_bits;
};

struct qp_record {
    uint32_t qpn;
    uint32_t changes; /* counts modifications and changes of state */
    uint32_t pd;
    uint32_t send_ring;
    uint32_t receive_ring; /* 0 with an SRQ */
    uint32_t srq;
    uint32_t send_cq;
    uint32_t receive_cq;
    uint32_t access; /* what the peer may do */
    uint16_t pkey_index;
    uint8_t type;
    uint8_t state;
    bool signal_all;
    struct route route; /* unused for UD */
};

/* All that decides where a datagram goes. */
struct destination {
    uint32_t qp; /* the sender */
    uint32_t qp_changes;
    uint32_t ah;
    uint32_t qpn;
    uint32_t qkey;
};

struct datagram_route {
    struct destination destination;
    struct route route;
    bool global;
    struct ibv_grh grh;
};

struct record {
    uint32_t handle; /* 0 while it is free */
    uint32_t kind;
    uint32_t context;
    union {
        struct context_record as_context;
        struct ring_record ring;
        struct memory_record memory;
        struct cq_record cq;
        struct srq_record srq;
        struct qp_record qp;
        struct datagram_route datagram;
    };
};

struct table_slot {
    _Alignas(64) atomic_uint sequence; /* odd while the server writes */
    struct record record;
};

struct tables {
    atomic_uint epoch; /* rises at each change of the fabric */
    bool strict;
    struct table_slot records[TABLE_RECORDS];
    struct table_slot datagram_routes[TABLE_DATAGRAM_ROUTES];
};

static inline uint32_t handle_index(uint32_t handle)
{
    return handle % TABLE_RECORDS;
}

/* For the server alone. */
void table_write(struct table_slot *slot, const struct record *record);

/* Each copies a record whole. They are false if there is none, or the server is writing it. */
bool table_read(const struct tables *tables, uint32_t handle, enum record_kind kind,
                struct record *record);
bool table_read_key(const struct tables *tables, uint32_t key, struct record *record);
bool table_read_route(const struct tables *tables, const struct destination *destination,
                      struct record *record);

/* False only if the object is certainly gone. */
bool table_has(const struct tables *tables, uint32_t handle);
/* Where among the datagram routes this one belongs. It replaces any other there. */
uint32_t table_route_index(const struct destination *destination);

#endif
