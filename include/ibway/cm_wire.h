/* The connection manager's datagrams (InfiniBand specification, volume 1, chapter 12). */
#ifndef IBWAY_CM_WIRE_H
#define IBWAY_CM_WIRE_H

#include <ibway/types.h>

IBWAY_BEGIN_DECLS

#define IBWAY_CM_CLASS 0x07
#define IBWAY_CM_CLASS_VERSION 2
#define IBWAY_CM_MAX_DATA 224
#define IBWAY_CM_MAX_INFO 72
#define IBWAY_PERMISSIVE_LID 0xffff

/* The values are the attribute IDs. */
enum ibway_cm_kind {
    IBWAY_CM_NO_MESSAGE = 0,
    IBWAY_CM_REQ = 0x10,
    IBWAY_CM_MRA,
    IBWAY_CM_REJ,
    IBWAY_CM_REP,
    IBWAY_CM_RTU,
    IBWAY_CM_DREQ,
    IBWAY_CM_DREP,
    IBWAY_CM_SIDR_REQ,
    IBWAY_CM_SIDR_REP,
    IBWAY_CM_LAP,
    IBWAY_CM_APR,
};

#define IBWAY_CM_KIND_COUNT (IBWAY_CM_APR - IBWAY_CM_REQ + 1)

/* What an MRA or a REJ answers. */
enum ibway_cm_subject { IBWAY_CM_ABOUT_REQ, IBWAY_CM_ABOUT_REP, IBWAY_CM_ABOUT_OTHER };

/* The reasons that ibway gives. ibway_cm_reason_text() knows the others too. */
enum ibway_cm_reason {
    IBWAY_REJ_NO_QP = 1,
    IBWAY_REJ_NO_RESOURCES = 3,
    IBWAY_REJ_TIMEOUT = 4,
    IBWAY_REJ_INVALID_ID = 6,
    IBWAY_REJ_INVALID_SERVICE = 8,
    IBWAY_REJ_INVALID_TRANSPORT = 9,
    IBWAY_REJ_STALE = 10,
    IBWAY_REJ_INVALID_GID = 12,
    IBWAY_REJ_INVALID_LID = 13,
    IBWAY_REJ_INVALID_ALTERNATE_GID = 18,
    IBWAY_REJ_INVALID_ALTERNATE_LID = 19,
    IBWAY_REJ_INVALID_MTU = 26,
    IBWAY_REJ_CONSUMER = 28,
    IBWAY_REJ_DUPLICATE_ID = 30,
    IBWAY_REJ_INVALID_VERSION = 31,
};

enum ibway_apr_status {
    IBWAY_APR_LOADED = 0,
    IBWAY_APR_INVALID_ID = 1,
    IBWAY_APR_REJECTED = 3,
    IBWAY_APR_IS_CURRENT = 5,
    IBWAY_APR_INVALID_QPN = 6,
    IBWAY_APR_INVALID_LID = 7,
    IBWAY_APR_INVALID_GID = 8,
};

enum ibway_sidr_status {
    IBWAY_SIDR_FOUND = 0,
    IBWAY_SIDR_UNSUPPORTED = 1,
    IBWAY_SIDR_REJECTED = 2,
    IBWAY_SIDR_NO_QP = 3,
    IBWAY_SIDR_INVALID_VERSION = 5,
};

/* A path as a REQ or a LAP carries it. "Local" is the sender's end. */
struct ibway_cm_wire_path {
    struct ibway_gid local_gid;
    struct ibway_gid remote_gid;
    uint32_t flow_label;
    uint16_t local_lid;
    uint16_t remote_lid;
    uint8_t rate_code;
    uint8_t traffic_class;
    uint8_t hop_limit;
    uint8_t sl;
    uint8_t subnet_local;
    uint8_t ack_timeout;
};

/* Any message, in host order. Fields that its kind lacks are zero. Timeouts are exponents. */
struct ibway_cm_message {
    uint16_t kind; /* enum ibway_cm_kind */
    uint8_t class_version;
    uint32_t modifier;
    uint64_t tid;
    uint32_t local_id;  /* the sender's communication ID, or a SIDR_REQ's request ID */
    uint32_t remote_id; /* the receiver's, or the request ID that a SIDR_REP answers */

    uint64_t service_id;
    uint64_t ca_guid;
    uint32_t qkey;
    uint32_t qpn; /* the sender's, but the receiver's in a DREQ or a LAP */
    uint32_t local_eecn;
    uint32_t remote_eecn;
    uint32_t psn; /* where the receiver is to start sending */
    uint16_t pkey;
    uint8_t vendor[3];
    uint8_t responder_resources;
    uint8_t initiator_depth;
    uint8_t remote_timeout; /* how soon the receiver should answer */
    uint8_t local_timeout;  /* how soon the sender will */
    uint8_t max_retries;
    uint8_t transport; /* 0 is RC */
    uint8_t extended_transport;
    uint8_t flow_control;
    uint8_t retry_count;
    uint8_t rnr_retry_count;
    uint8_t mtu_code;
    uint8_t rdc_exists;
    uint8_t srq;
    uint8_t ack_delay;
    uint8_t failover; /* 0 is accepted */
    struct ibway_cm_wire_path primary;
    struct ibway_cm_wire_path alternate; /* a REQ has none if its local LID is 0 */

    uint8_t subject; /* enum ibway_cm_subject */
    uint8_t service_timeout;
    uint16_t reason; /* a REJ's, or the status of an APR or a SIDR_REP */
    uint8_t info_size;
    uint8_t info[IBWAY_CM_MAX_INFO];
    uint8_t data[IBWAY_CM_MAX_DATA]; /* private data: ibway_cm_data_size() bytes, zero-padded */
};

/* The kind must be valid. Values are cut to their fields' widths. */
void ibway_cm_encode(const struct ibway_cm_message *message, uint8_t bytes[IBWAY_MAD_SIZE]);
/* False unless the bytes are a whole CM message. Any class version passes. */
bool ibway_cm_decode(struct ibway_cm_message *message, const uint8_t *bytes, size_t size);
/* The kind alone, or IBWAY_CM_NO_MESSAGE if the header is not that of a CM message. */
enum ibway_cm_kind ibway_cm_kind_of(const uint8_t *bytes, size_t size);

/* "REQ", "SIDR_REP" and so on, and the room for private data; "?" and 0 for any other value. */
const char *ibway_cm_kind_name(enum ibway_cm_kind kind);
size_t ibway_cm_data_size(enum ibway_cm_kind kind);
/* A phrase such as "nothing listens on that service ID". */
const char *ibway_cm_reason_text(unsigned reason);

IBWAY_END_DECLS

#endif
