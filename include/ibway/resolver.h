/*
 * The resolver: turns a name, IP address, GID or LID into a path record.
 *
 * It touches nothing outside. A driver passes it an event and the time, performs the actions that
 * result, and comes back by the deadline:
 *
 *     ibway_resolver_step(resolver, now, &event);
 *     while (ibway_resolver_take(resolver, &action))
 *         perform(&action);
 *     wake_at(ibway_resolver_deadline(resolver));
 *
 * A driver may step again while it performs an action; the new actions queue behind the rest.
 * Pointers in an event are borrowed for the call. Events about a port, queue pair or transaction
 * that is gone are dropped. Running out of memory aborts. One thread may use a resolver at a time.
 */
#ifndef IBWAY_RESOLVER_H
#define IBWAY_RESOLVER_H

#include <ibway/options.h>

IBWAY_BEGIN_DECLS

#define IBWAY_DEVICE_NAME_SIZE 64
#define IBWAY_MULTICAST_BURST 256

/* A port as it was just read. While it is not active, only its identity is looked at. */
struct ibway_port_info {
    char device[IBWAY_DEVICE_NAME_SIZE];
    uint64_t device_guid;
    uint8_t number;
    uint8_t device_port_count;

    bool active;
    bool ethernet; /* RoCE: no LIDs, no joins, and no SA but the one at `sa_gid` */
    uint16_t lid;
    uint8_t lmc;
    uint16_t sm_lid;
    uint8_t sm_sl;
    uint8_t subnet_timeout; /* an exponent */
    uint8_t mtu_code;
    uint8_t rate_code;
    /* The whole table, aliases included. The first has the subnet's prefix, and sends our packets.
     */
    const struct ibway_gid *gids;
    size_t gid_count;
    const uint16_t *pkeys; /* the whole table, holes included */
    size_t pkey_count;
    bool requires_grh; /* as a virtual function does, even towards the SA */
};

/* What prompted the driver to read a port. The resolver trusts the reading, not the prompt. */
enum ibway_port_prompt {
    IBWAY_PROMPT_NONE, /* a first or routine reading: only a difference has any effect */
    IBWAY_PROMPT_PORT_ACTIVE,
    IBWAY_PROMPT_PORT_ERROR,
    IBWAY_PROMPT_LID_CHANGE,
    IBWAY_PROMPT_GID_CHANGE,
    IBWAY_PROMPT_PKEY_CHANGE,
    IBWAY_PROMPT_SM_CHANGE,
    IBWAY_PROMPT_REREGISTER,
};

enum ibway_lookup_flag {
    /* Unless it is cached, start the lookup but answer IBWAY_NO_DATA now. */
    IBWAY_LOOKUP_NODELAY = 1 << 0,
    /* Bypass the cache, and ask the SA with every field of `hint` that is not zero. */
    IBWAY_LOOKUP_QUERY_SA = 1 << 1,
    /* Ask again for the address and the path, and correct the cache. Nothing unverified is given.
     */
    IBWAY_LOOKUP_CONFIRM = 1 << 2,
};

/* The kernel keeps what it is given, so it gets a confirmed path or an error. */
#define IBWAY_OWNER_KERNEL UINT32_MAX

/*
 * The endpoint is the first, on an active port, that fits all that is given of `port`, `source`
 * and the hint's SGID, SLID and pkey. The hint's QoS class, traffic class and service ID choose
 * among paths.
 */
struct ibway_lookup {
    uint64_t cookie; /* the driver's, returned in the answer */
    uint32_t flags;
    uint32_t port;            /* 0 for any */
    uint64_t max_wait_ns;     /* shortens the deadline that the options give; 0 leaves it */
    struct ibway_addr source; /* IBWAY_ADDR_NONE for any */
    struct ibway_addr target; /* IBWAY_ADDR_NONE takes the hint's DGID, or else its DLID */
    struct ibway_path hint;
    uint32_t owner; /* a user id, or IBWAY_OWNER_KERNEL. Owners take turns, and each has a share */
    /* How many uncached lookups the client still has to make, with this one; 0 if it cannot say. */
    uint32_t batch;
};

/* Why a lookup failed. */
enum ibway_cause {
    IBWAY_CAUSE_NONE,
    IBWAY_CAUSE_BAD_REQUEST,
    IBWAY_CAUSE_TOO_MANY_REQUESTS,
    IBWAY_CAUSE_NOT_CACHED,
    IBWAY_CAUSE_NO_ENDPOINT,
    IBWAY_CAUSE_PORT_DOWN,
    IBWAY_CAUSE_PARTITION_REMOVED,
    IBWAY_CAUSE_NO_QUEUE_PAIR,
    IBWAY_CAUSE_NOT_JOINED,
    IBWAY_CAUSE_MULTICAST_BUDGET,
    IBWAY_CAUSE_NO_OWNER,
    IBWAY_CAUSE_SA_SILENT,
    IBWAY_CAUSE_SA_NO_PATH,
    IBWAY_CAUSE_SA_REFUSED,
    IBWAY_CAUSE_UNSETTLED,
    IBWAY_CAUSE_OFF_LINK,
    IBWAY_CAUSE_NO_UMAD,
    IBWAY_CAUSE_UNCONFIRMED,
    IBWAY_CAUSE_COUNT,
};

struct ibway_cause_info {
    const char *name;   /* one word, such as "no-owner" */
    const char *stage;  /* "request", "source", "join", "address" or "route" */
    const char *reason; /* what happened, and what to check, each as a phrase */
    const char *advice;
    enum ibway_status status;
};

const struct ibway_cause_info *ibway_cause_info(enum ibway_cause cause);

/* Where a path or an address binding came from. */
enum ibway_origin {
    IBWAY_ORIGIN_NONE,
    IBWAY_ORIGIN_LOCAL,
    IBWAY_ORIGIN_PEER,
    IBWAY_ORIGIN_NEIGHBOUR,
    IBWAY_ORIGIN_SA,
    IBWAY_ORIGIN_TABLE,
    IBWAY_ORIGIN_GROUP,
    IBWAY_ORIGIN_PRELOAD,
    IBWAY_ORIGIN_DERIVED, /* from other paths, under `route_prot auto` */
};

const char *ibway_origin_name(enum ibway_origin origin);

struct ibway_answer {
    uint64_t cookie;
    enum ibway_status status;
    enum ibway_cause cause;
    enum ibway_origin origin; /* of the path */
    bool waited;              /* it was not answered from the cache at once */
    bool unverified;          /* a check was due, and gave no verdict */
    bool preloaded;           /* the address or the path came from a file */
    struct ibway_path path;
};

enum ibway_event_type {
    /* Nothing but time has passed. Every other event also runs the timers that are due. */
    IBWAY_EVENT_TICK,
    /* lookup. It is answered exactly once, by its deadline. */
    IBWAY_EVENT_LOOKUP,
    /* port, reading. The first reading adds the port. Its id is the driver's, and not 0. */
    IBWAY_EVENT_PORT,
    /* port. Its addresses and caches go with it. */
    IBWAY_EVENT_PORT_REMOVED,
    /*
     * port, address: a name or an IP. It is kept while the port is down or lacks the partition.
     * A resolver that runs beside the port's daemon adds a made-up GID instead. That is never
     * announced, and hosts answer it without taking its QPN for a restart of the daemon.
     */
    IBWAY_EVENT_ADDRESS_ADDED,
    IBWAY_EVENT_ADDRESS_REMOVED,
    /* qp, qpn: IBWAY_ACTION_OPEN_QP succeeded. */
    IBWAY_EVENT_QP_OPENED,
    /* qp: it could not be opened or attached, or is in error. It will be closed and replaced. */
    IBWAY_EVENT_QP_FAILED,
    /* qp, sent. One for each IBWAY_ACTION_SEND, unless the queue pair is closed first. */
    IBWAY_EVENT_SENT,
    /* qp, packet. */
    IBWAY_EVENT_PACKET,
    /* port, mad: a response from the SA, reassembled if it was a table. Timeouts are not passed. */
    IBWAY_EVENT_SA_RESPONSE,
    /*
     * port, neighbour: the answer to IBWAY_ACTION_FIND_NEIGHBOUR, or news of an IPoIB neighbour
     * entry that has changed. A GID of zero says that the entry has failed.
     */
    IBWAY_EVENT_NEIGHBOUR,
    /* port, neighbour : from a file. A pkey of 0 is for every partition. */
    IBWAY_EVENT_PRELOAD_ADDRESS,
    /* port, path: likewise. Its DGID, DLID, SLID, SL, MTU and rate are used, if the SLID is ours.
     */
    IBWAY_EVENT_PRELOAD_PATH,
    /* address.addr: forgets that destination, or all of them if it is IBWAY_ADDR_NONE. */
    IBWAY_EVENT_FLUSH,
    /* options. Caches and waiting lookups are kept. */
    IBWAY_EVENT_OPTIONS,
    /* port, mad: the request of an IBWAY_ACTION_SEND_SA that could not leave this host. */
    IBWAY_EVENT_SA_FAILED,
    /*
     * port. These enclose one reading of the preload files, with any other events in between. At
     * the end, whatever the files said before and have not said again is forgotten.
     */
    IBWAY_EVENT_PRELOAD_BEGIN,
    IBWAY_EVENT_PRELOAD_END,
    /* port, saved: something that another resolver knew. ibwayd's own, and not for other drivers.
     */
    IBWAY_EVENT_RESTORE,
};

struct ibway_packet {
    const uint8_t *bytes; /* after the GRH */
    size_t size;
    struct ibway_gid sgid;
    uint32_t qpn;
    uint16_t slid;
    uint8_t sl;
    uint8_t path_bits; /* of the LID that it was sent to */
    uint64_t age_ns;   /* how long ago it arrived; 0 but for a simulator's late delivery */
};

struct ibway_saved;

struct ibway_event {
    enum ibway_event_type type;
    uint32_t port;
    uint32_t qp;
    union {
        const struct ibway_lookup *lookup;
        struct {
            const struct ibway_port_info *info;
            enum ibway_port_prompt prompt;
        } reading;
        struct {
            struct ibway_addr addr;
            uint16_t pkey; /* 0 is the partition at index 0 of the port's table */
        } address;
        uint32_t qpn;
        struct {
            uint64_t token;
            bool ok;
        } sent;
        struct ibway_packet packet;
        struct {
            const uint8_t *bytes;
            size_t size;
        } mad;
        struct {
            struct ibway_addr addr;
            uint16_t pkey;
            struct ibway_gid gid;
            bool off_link; /* it is behind an IP gateway, so it can have no entry */
        } neighbour;
        const struct ibway_path *path;
        const struct ibway_resolver_options *options;
        const struct ibway_saved *saved;
    };
};

enum ibway_action_type {
    /* answer. */
    IBWAY_ACTION_ANSWER,
    /* port, qp, open: make a UD queue pair with IBWAY_QKEY. A qp handle is never used twice. */
    IBWAY_ACTION_OPEN_QP,
    /* port, qp: detach and destroy it, sends in flight and all. It may never have opened. */
    IBWAY_ACTION_CLOSE_QP,
    /* port, qp, group: receive from this group, and no longer from the one before. */
    IBWAY_ACTION_ATTACH,
    /* port, qp, send: always with a GRH and IBWAY_QKEY. */
    IBWAY_ACTION_SEND,
    /* port, sa: send once, and accept a response for timeout_ns. A timeout needs no event. */
    IBWAY_ACTION_SEND_SA,
    /* port, neighbour: find this IP address's GID in the IPoIB neighbour table, probing for it. */
    IBWAY_ACTION_FIND_NEIGHBOUR,
    /* port, notice: something that an operator may want in the log. */
    IBWAY_ACTION_NOTICE,
};

/* Where a datagram goes: an address handle's attributes, and the queue pair. */
struct ibway_route {
    struct ibway_gid dgid;
    uint32_t qpn;
    uint32_t flow_label;
    uint16_t dlid;
    uint8_t sl;
    uint8_t path_bits;
    uint8_t rate_code;
    uint8_t hop_limit;
    uint8_t traffic_class;
};

enum ibway_notice {
    IBWAY_NOTICE_PORT_UP,
    IBWAY_NOTICE_PORT_DOWN,
    IBWAY_NOTICE_PORT_CHANGED,
    IBWAY_NOTICE_JOINED,       /* pkey; the value is the MLID */
    IBWAY_NOTICE_JOIN_REFUSED, /* pkey; the value is the SA's status */
    IBWAY_NOTICE_SA_SILENT,
    IBWAY_NOTICE_SA_BACK,
    IBWAY_NOTICE_ADDRESS_CONFLICT, /* pkey, addr, gids */
    IBWAY_NOTICE_PATHS_DIFFER,     /* pkey; the value is the LID of the path that differs */
};

/* A phrase such as "the SA does not answer". */
const char *ibway_notice_text(enum ibway_notice notice);

struct ibway_action {
    enum ibway_action_type type;
    uint32_t port;
    uint32_t qp;
    union {
        struct ibway_answer answer;
        struct {
            uint16_t pkey;
            uint16_t pkey_index;
            uint32_t send_slots; /* no more sends than this are ever in flight */
            uint32_t receive_slots;
        } open;
        struct {
            struct ibway_gid mgid;
            uint16_t mlid;
        } group;
        struct {
            uint64_t token; /* for IBWAY_EVENT_SENT */
            struct ibway_route to;
            uint8_t bytes[IBWAY_MAD_SIZE];
        } send;
        struct {
            struct ibway_route to; /* a DGID of zero means no GRH */
            uint16_t pkey_index;
            uint64_t timeout_ns;
            uint8_t bytes[IBWAY_MAD_SIZE];
        } sa;
        struct {
            struct ibway_addr addr;
            uint16_t pkey;
            bool route_only; /* send no probe, and answer only if it is behind an IP gateway */
        } neighbour;
        struct {
            enum ibway_notice what;
            uint16_t pkey;
            uint32_t value;
            struct ibway_addr addr;
            struct ibway_gid gids[2];
        } notice;
    };
};

struct ibway_resolver;

/* The seed gives transaction ids and jitter, so it must differ at each start. */
struct ibway_resolver *ibway_resolver_new(const struct ibway_resolver_options *options,
                                          uint64_t seed);
/* Drops waiting lookups unanswered, and closes nothing. Remove the ports first to have that. */
void ibway_resolver_free(struct ibway_resolver *resolver);

/* `now_ns` must never go back. */
void ibway_resolver_step(struct ibway_resolver *resolver, uint64_t now_ns,
                         const struct ibway_event *event);
/* Takes the oldest action, or returns false if there is none. */
bool ibway_resolver_take(struct ibway_resolver *resolver, struct ibway_action *action);
/* When to step next if nothing else happens, or IBWAY_NEVER. */
uint64_t ibway_resolver_deadline(const struct ibway_resolver *resolver);

IBWAY_END_DECLS

#endif
