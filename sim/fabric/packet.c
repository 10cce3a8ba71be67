/* What kind a packet is, how it looks to its receiver, and how long it is kept. */
#include "sim/fabric/packet.h"

#include "engine/base/bytes.h"
#include "engine/wire/acm.h"

#define MAD_HEADER_SIZE 24
#define MAD_CLASS_AT 1
#define MAD_METHOD_AT 3
#define MAD_ATTRIBUTE_AT 16
#define CM_CLASS 0x07
#define CM_FIRST_ATTRIBUTE 0x10

const char *packet_kind_name(enum packet_kind kind)
{
    static const char *const names[PACKET_KIND_COUNT] = {
        "datagram",      "addr-query",  "announcement",   "addr-response", "path-query",
        "path-response", "table-query", "table-response", "join",          "join-response",
        "sa-query",      "sa-response", "cm-req",         "cm-mra",        "cm-rej",
        "cm-rep",        "cm-rtu",      "cm-dreq",        "cm-drep",       "cm-sidr-req",
        "cm-sidr-rep",   "cm-lap",      "cm-apr",
    };

    return names[kind];
}

const char *fabric_fate_text(enum fabric_fate fate)
{
    static const char *const texts[FABRIC_FATE_COUNT] = {
        [FABRIC_SENT] = "sent",
        [FABRIC_DELIVERED] = "delivered",
        [FABRIC_LOST] = "lost",
        [FABRIC_DROP_NEXT] = "taken by 'drop next'",
        [FABRIC_SENDER_DOWN] = "the sender's port is down",
        [FABRIC_RECEIVER_DOWN] = "the receiver's port is down",
        [FABRIC_TOO_LONG] = "longer than the MTU",
        [FABRIC_NO_GRH] = "the sender's port requires a GRH",
        [FABRIC_NO_ROUTE] = "no route leads there",
        [FABRIC_WRONG_LID] = "nothing listens at that LID",
        [FABRIC_WRONG_GID] = "the port has another GID",
        [FABRIC_WRONG_QPN] = "the port has no such queue pair",
        [FABRIC_WRONG_QKEY] = "the queue pair has another Q_Key",
        [FABRIC_WRONG_PKEY] = "the partition forbids it",
        [FABRIC_NO_GROUP] = "the port is not in the group",
        [FABRIC_QP_IN_ERROR] = "the queue pair is in error",
        [FABRIC_OVERFLOW] = "the receive queue is full",
        [FABRIC_SA_DOWN] = "the SA is away",
        [FABRIC_SA_OVERLOADED] = "it waited too long at the SA",
        [FABRIC_MALFORMED] = "the SA cannot read it",
        [FABRIC_SA_REFUSED] = "the SA ignores such queries",
    };

    return texts[fate];
}

/* Each kind of SA request is followed by its response in enum packet_kind. */
static enum packet_kind sa_kind(const uint8_t *bytes)
{
    uint16_t attribute = ibway_get16(bytes + MAD_ATTRIBUTE_AT);
    bool response = bytes[MAD_METHOD_AT] & IBWAY_SA_RESPONSE;
    uint8_t method = bytes[MAD_METHOD_AT] & ~IBWAY_SA_RESPONSE;
    enum packet_kind kind = PACKET_SA_QUERY;

    if (attribute == IBWAY_SA_PATH)
        kind = method == IBWAY_SA_GET_TABLE ? PACKET_TABLE_QUERY : PACKET_PATH_QUERY;
    else if (attribute == IBWAY_SA_MEMBER && method == (response ? IBWAY_SA_GET : IBWAY_SA_SET))
        kind = PACKET_JOIN;
    return kind + response;
}

enum packet_kind packet_kind_of(const uint8_t *bytes, size_t size)
{
    struct ibway_acm_message message;

    if (size < MAD_HEADER_SIZE)
        return PACKET_OTHER;
    if (bytes[MAD_CLASS_AT] == IBWAY_SA_CLASS)
        return sa_kind(bytes);
    if (bytes[MAD_CLASS_AT] == CM_CLASS) {
        unsigned offset = ibway_get16(bytes + MAD_ATTRIBUTE_AT) - (unsigned)CM_FIRST_ATTRIBUTE;

        return offset <= PACKET_CM_APR - PACKET_CM_REQ ? PACKET_CM_REQ + offset : PACKET_OTHER;
    }
    if (!ibway_acm_decode(&message, bytes, size))
        return PACKET_OTHER;
    if (message.response)
        return PACKET_ADDR_RESPONSE;
    return ibway_addr_equal(&message.target, &message.source) ? PACKET_ANNOUNCEMENT
                                                              : PACKET_ADDR_QUERY;
}

const struct fabric_packet *fabric_packet_keep(const struct fabric_packet *packet)
{
    IBWAY_OWNER(packet, struct packet, visible)->references++;
    return packet;
}

void fabric_packet_release(const struct fabric_packet *packet)
{
    struct packet *whole = IBWAY_OWNER(packet, struct packet, visible);

    if (--whole->references)
        return;
    g_clear_pointer(&whole->parts, g_rc_box_release);
    g_slist_free(whole->missed_by);
    g_free(whole);
}

struct ibway_packet fabric_packet_received(const struct fabric_packet *packet,
                                           const struct fabric_port *port)
{
    unsigned mask = fabric_packet_is_multicast(packet) ? 0 : (1U << port->lmc) - 1;

    return (struct ibway_packet){
        .bytes = packet->bytes,
        .size = packet->size,
        .sgid = packet->sgid,
        .qpn = packet->source_qpn,
        .slid = packet->slid,
        .sl = packet->to.sl,
        .path_bits = (uint8_t)(packet->to.dlid & mask),
    };
}
