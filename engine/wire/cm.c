/* The codec for the connection manager's datagrams: one table of fields, read in both directions.
 */
#include "engine/base/bytes.h"

#include <glib.h>
#include <ibway/cm_wire.h>
#include <string.h>

#define BASE_VERSION 1
#define METHOD_SEND 0x03
#define HEADER_SIZE 24

#define BIT(kind) (1U << ((kind)-IBWAY_CM_REQ))

enum {
    REQ = BIT(IBWAY_CM_REQ),
    MRA = BIT(IBWAY_CM_MRA),
    REJ = BIT(IBWAY_CM_REJ),
    REP = BIT(IBWAY_CM_REP),
    RTU = BIT(IBWAY_CM_RTU),
    DREQ = BIT(IBWAY_CM_DREQ),
    DREP = BIT(IBWAY_CM_DREP),
    SIDR_REQ = BIT(IBWAY_CM_SIDR_REQ),
    SIDR_REP = BIT(IBWAY_CM_SIDR_REP),
    LAP = BIT(IBWAY_CM_LAP),
    APR = BIT(IBWAY_CM_APR),
    EVERY = BIT(IBWAY_CM_APR + 1) - 1,
};

struct field {
    uint16_t kinds;
    uint16_t first_bit; /* from the start of the datagram */
    uint16_t bits;      /* 0 for bytes that are copied as they are */
    uint16_t member_at;
    uint16_t member_size;
};

/* Offsets are in bytes and bits from the end of the header, as the specification gives them. */
#define NUMBER(kinds, byte, bit, bits, member) \
    { \
        kinds, (HEADER_SIZE + (byte)) * 8 + (bit), bits, \
            offsetof(struct ibway_cm_message, member), \
            sizeof(((struct ibway_cm_message *)0)->member) \
    }
#define BYTES(kinds, byte, member) NUMBER(kinds, byte, 0, 0, member)

static const struct field fields[] = {
    NUMBER(EVERY, -22, 0, 8, class_version),
    NUMBER(EVERY, -16, 0, 64, tid),
    NUMBER(EVERY, -8, 0, 16, kind),
    NUMBER(EVERY, -4, 0, 32, modifier),
    NUMBER(EVERY & ~SIDR_REP, 0, 0, 32, local_id),
    NUMBER(EVERY & ~(REQ | SIDR_REQ | SIDR_REP), 4, 0, 32, remote_id),

    BYTES(REQ, 5, vendor),
    NUMBER(REQ | SIDR_REQ, 8, 0, 64, service_id),
    NUMBER(REQ, 16, 0, 64, ca_guid),
    NUMBER(REQ, 28, 0, 32, qkey),
    NUMBER(REQ, 32, 0, 24, qpn),
    NUMBER(REQ, 35, 0, 8, responder_resources),
    NUMBER(REQ, 36, 0, 24, local_eecn),
    NUMBER(REQ, 39, 0, 8, initiator_depth),
    NUMBER(REQ, 40, 0, 24, remote_eecn),
    NUMBER(REQ, 43, 0, 5, remote_timeout),
    NUMBER(REQ, 43, 5, 2, transport),
    NUMBER(REQ, 43, 7, 1, flow_control),
    NUMBER(REQ, 44, 0, 24, psn),
    NUMBER(REQ, 47, 0, 5, local_timeout),
    NUMBER(REQ, 47, 5, 3, retry_count),
    NUMBER(REQ, 48, 0, 16, pkey),
    NUMBER(REQ, 50, 0, 4, mtu_code),
    NUMBER(REQ, 50, 4, 1, rdc_exists),
    NUMBER(REQ, 50, 5, 3, rnr_retry_count),
    NUMBER(REQ, 51, 0, 4, max_retries),
    NUMBER(REQ, 51, 4, 1, srq),
    NUMBER(REQ, 51, 5, 3, extended_transport),
    NUMBER(REQ, 52, 0, 16, primary.local_lid),
    NUMBER(REQ, 54, 0, 16, primary.remote_lid),
    BYTES(REQ, 56, primary.local_gid),
    BYTES(REQ, 72, primary.remote_gid),
    NUMBER(REQ, 88, 0, 20, primary.flow_label),
    NUMBER(REQ, 91, 2, 6, primary.rate_code),
    NUMBER(REQ, 92, 0, 8, primary.traffic_class),
    NUMBER(REQ, 93, 0, 8, primary.hop_limit),
    NUMBER(REQ, 94, 0, 4, primary.sl),
    NUMBER(REQ, 94, 4, 1, primary.subnet_local),
    NUMBER(REQ, 95, 0, 5, primary.ack_timeout),
    NUMBER(REQ, 96, 0, 16, alternate.local_lid),
    NUMBER(REQ, 98, 0, 16, alternate.remote_lid),
    BYTES(REQ, 100, alternate.local_gid),
    BYTES(REQ, 116, alternate.remote_gid),
    NUMBER(REQ, 132, 0, 20, alternate.flow_label),
    NUMBER(REQ, 135, 2, 6, alternate.rate_code),
    NUMBER(REQ, 136, 0, 8, alternate.traffic_class),
    NUMBER(REQ, 137, 0, 8, alternate.hop_limit),
    NUMBER(REQ, 138, 0, 4, alternate.sl),
    NUMBER(REQ, 138, 4, 1, alternate.subnet_local),
    NUMBER(REQ, 139, 0, 5, alternate.ack_timeout),

    NUMBER(MRA | REJ, 8, 0, 2, subject),
    NUMBER(MRA, 9, 0, 5, service_timeout),
    NUMBER(REJ, 9, 0, 7, info_size),
    NUMBER(REJ, 10, 0, 16, reason),
    BYTES(REJ | APR, 12, info),

    NUMBER(REP, 8, 0, 32, qkey),
    NUMBER(REP | LAP, 12, 0, 24, qpn),
    BYTES(REP, 15, vendor[0]),
    NUMBER(REP, 16, 0, 24, local_eecn),
    BYTES(REP, 19, vendor[1]),
    NUMBER(REP, 20, 0, 24, psn),
    BYTES(REP, 23, vendor[2]),
    NUMBER(REP, 24, 0, 8, responder_resources),
    NUMBER(REP, 25, 0, 8, initiator_depth),
    NUMBER(REP, 26, 0, 5, ack_delay),
    NUMBER(REP, 26, 5, 2, failover),
    NUMBER(REP, 26, 7, 1, flow_control),
    NUMBER(REP, 27, 0, 3, rnr_retry_count),
    NUMBER(REP, 27, 3, 1, srq),
    NUMBER(REP, 28, 0, 64, ca_guid),

    NUMBER(DREQ | SIDR_REP, 8, 0, 24, qpn),

    NUMBER(LAP, 15, 0, 5, remote_timeout),
    NUMBER(LAP, 20, 0, 16, alternate.local_lid),
    NUMBER(LAP, 22, 0, 16, alternate.remote_lid),
    BYTES(LAP, 24, alternate.local_gid),
    BYTES(LAP, 40, alternate.remote_gid),
    NUMBER(LAP, 56, 0, 20, alternate.flow_label),
    NUMBER(LAP, 59, 0, 8, alternate.traffic_class),
    NUMBER(LAP, 60, 0, 8, alternate.hop_limit),
    NUMBER(LAP, 61, 2, 6, alternate.rate_code),
    NUMBER(LAP, 62, 0, 4, alternate.sl),
    NUMBER(LAP, 62, 4, 1, alternate.subnet_local),
    NUMBER(LAP, 63, 0, 5, alternate.ack_timeout),

    NUMBER(APR, 8, 0, 8, info_size),
    NUMBER(APR, 9, 0, 8, reason),

    NUMBER(SIDR_REQ, 4, 0, 16, pkey),

    NUMBER(SIDR_REP, 0, 0, 32, remote_id),
    NUMBER(SIDR_REP, 4, 0, 8, reason),
    NUMBER(SIDR_REP, 5, 0, 8, info_size),
    BYTES(SIDR_REP, 6, vendor[0]),
    BYTES(SIDR_REP, 7, vendor[1]),
    BYTES(SIDR_REP, 11, vendor[2]),
    NUMBER(SIDR_REP, 12, 0, 64, service_id),
    NUMBER(SIDR_REP, 20, 0, 32, qkey),
    BYTES(SIDR_REP, 24, info),
};

/* In the order of their attribute IDs. Private data always fills the end of the datagram. */
static const struct {
    const char *name;
    uint8_t data_size;
} kinds[IBWAY_CM_KIND_COUNT] = {
    {"REQ", 92},   {"MRA", 222},      {"REJ", 148},      {"REP", 196}, {"RTU", 224}, {"DREQ", 220},
    {"DREP", 224}, {"SIDR_REQ", 216}, {"SIDR_REP", 136}, {"LAP", 168}, {"APR", 148},
};

static const char *const reasons[] = {
    [1] = "the peer has no queue pair for it",
    [2] = "the peer has no EE context for it",
    [3] = "the peer is out of resources, or its backlog is full",
    [4] = "the peer gave up waiting",
    [5] = "the peer does not support the request",
    [6] = "the peer knows no such connection",
    [7] = "the communication instance is invalid",
    [8] = "nothing listens on that service ID",
    [9] = "the transport is not supported",
    [10] = "the queue pair is still in an earlier connection",
    [11] = "the reliable datagram channel does not exist",
    [12] = "the path's GID or partition is not the peer's",
    [13] = "the path's LID is not the peer's",
    [14] = "the path's service level is refused",
    [15] = "the path's traffic class is refused",
    [16] = "the path's hop limit is refused",
    [17] = "the path's rate is refused",
    [18] = "the alternate path's GID or partition is not the peer's",
    [19] = "the alternate path's LID is not the peer's",
    [20] = "the alternate path's service level is refused",
    [21] = "the alternate path's traffic class is refused",
    [22] = "the alternate path's hop limit is refused",
    [23] = "the alternate path's rate is refused",
    [24] = "the peer redirects to another port and connection manager",
    [25] = "the peer redirects to another port",
    [26] = "the path's MTU is not supported",
    [27] = "there are too few responder resources",
    [28] = "the peer's application refused",
    [29] = "the RNR retry count is refused",
    [30] = "the communication ID is already in use",
    [31] = "the protocol version is not supported",
    [32] = "the path's flow label is refused",
    [33] = "the alternate path's flow label is refused",
};

static bool is_kind(unsigned kind)
{
    return kind >= IBWAY_CM_REQ && kind <= IBWAY_CM_APR;
}

const char *ibway_cm_kind_name(enum ibway_cm_kind kind)
{
    return is_kind(kind) ? kinds[kind - IBWAY_CM_REQ].name : "?";
}

size_t ibway_cm_data_size(enum ibway_cm_kind kind)
{
    return is_kind(kind) ? kinds[kind - IBWAY_CM_REQ].data_size : 0;
}

const char *ibway_cm_reason_text(unsigned reason)
{
    return reason && reason < G_N_ELEMENTS(reasons) ? reasons[reason] : "the reason is unknown";
}

static uint64_t load(const void *member, size_t size)
{
    switch (size) {
    case 1:
        return *(const uint8_t *)member;
    case 2:
        return *(const uint16_t *)member;
    case 4:
        return *(const uint32_t *)member;
    default:
        return *(const uint64_t *)member;
    }
}

static void store(void *member, size_t size, uint64_t value)
{
    if (size == 1)
        *(uint8_t *)member = (uint8_t)value;
    else if (size == 2)
        *(uint16_t *)member = (uint16_t)value;
    else if (size == 4)
        *(uint32_t *)member = (uint32_t)value;
    else
        *(uint64_t *)member = value;
}

/* Every number lies within the eight bytes that start at its first, and those in the datagram. */
static unsigned shift_of(const struct field *field)
{
    return 64 - field->first_bit % 8 - field->bits;
}

static uint64_t mask_of(const struct field *field)
{
    return UINT64_MAX >> (64 - field->bits);
}

void ibway_cm_encode(const struct ibway_cm_message *message, uint8_t bytes[IBWAY_MAD_SIZE])
{
    size_t data_size = ibway_cm_data_size(message->kind);

    g_assert(is_kind(message->kind));
    memset(bytes, 0, IBWAY_MAD_SIZE);
    bytes[0] = BASE_VERSION;
    bytes[1] = IBWAY_CM_CLASS;
    bytes[3] = METHOD_SEND;
    for (const struct field *field = fields; field < fields + G_N_ELEMENTS(fields); field++) {
        if (!(field->kinds & BIT(message->kind)))
            continue;

        const char *member = (const char *)message + field->member_at;
        uint8_t *at = bytes + field->first_bit / 8;

        if (field->bits) {
            uint64_t value = load(member, field->member_size) & mask_of(field);

            ibway_put64(at, ibway_get64(at) | value << shift_of(field));
        } else {
            memcpy(at, member, field->member_size);
        }
    }
    memcpy(bytes + IBWAY_MAD_SIZE - data_size, message->data, data_size);
}

enum ibway_cm_kind ibway_cm_kind_of(const uint8_t *bytes, size_t size)
{
    if (size < IBWAY_MAD_SIZE || bytes[0] != BASE_VERSION || bytes[1] != IBWAY_CM_CLASS ||
        bytes[3] != METHOD_SEND || !is_kind(ibway_get16(bytes + 16)))
        return IBWAY_CM_NO_MESSAGE;
    return ibway_get16(bytes + 16);
}

bool ibway_cm_decode(struct ibway_cm_message *message, const uint8_t *bytes, size_t size)
{
    enum ibway_cm_kind kind = ibway_cm_kind_of(bytes, size);
    size_t data_size = ibway_cm_data_size(kind);

    memset(message, 0, sizeof(*message));
    if (kind == IBWAY_CM_NO_MESSAGE)
        return false;
    for (const struct field *field = fields; field < fields + G_N_ELEMENTS(fields); field++) {
        if (!(field->kinds & BIT(kind)))
            continue;

        char *member = (char *)message + field->member_at;
        const uint8_t *at = bytes + field->first_bit / 8;

        if (field->bits)
            store(member, field->member_size, ibway_get64(at) >> shift_of(field) & mask_of(field));
        else
            memcpy(member, at, field->member_size);
    }
    memcpy(message->data, bytes + IBWAY_MAD_SIZE - data_size, data_size);
    return message->info_size <= IBWAY_CM_MAX_INFO;
}
