/* The trace: a line for each statement, packet and answer, for a person to read. */
#include "sim/run/trace.h"

#include "engine/wire/acm.h"
#include "sim/connect/connect.h"

#include <inttypes.h>

static const char *name_of(const struct fabric_port *port)
{
    return port && port->host ? port->host->name : "SA";
}

static void describe_request(GString *text, const struct ibway_acm_message *message)
{
    char address[IBWAY_ADDR_TEXT_SIZE];

    if (!message->response)
        g_string_append_printf(text, " for %s", ibway_addr_format(&message->target, address));
    g_string_append_printf(text, " #%04x", (uint16_t)message->tid);
}

static void describe_sa(GString *text, const struct fabric_packet *packet,
                        const struct ibway_sa_header *header)
{
    size_t size = packet->size - IBWAY_SA_HEADER_SIZE;
    char address[IBWAY_ADDR_TEXT_SIZE];
    struct ibway_path path;

    if (header->status) {
        g_string_append_printf(text, " with status 0x%04x", header->status);
    } else if (packet->kind == PACKET_TABLE_RESPONSE) {
        g_string_append_printf(text, " of %zu paths", size / IBWAY_PATH_SIZE);
    } else if ((packet->kind == PACKET_PATH_QUERY || packet->kind == PACKET_PATH_RESPONSE) &&
               size >= IBWAY_PATH_SIZE) {
        ibway_path_decode(&path, packet->bytes + IBWAY_SA_HEADER_SIZE);
        g_string_append(text, " for");
        if (!ibway_gid_is_zero(&path.dgid))
            g_string_append_printf(text, " %s", ibway_gid_format(&path.dgid, address));
        if (path.dlid)
            g_string_append_printf(text, " LID %u", path.dlid);
    }
    g_string_append_printf(text, " #%04x", (uint16_t)header->tid);
}

static char *describe(const struct fabric_packet *packet)
{
    GString *text = g_string_new(packet_kind_name(packet->kind));
    struct ibway_acm_message message;
    struct ibway_sa_header header;

    if (ibway_acm_decode(&message, packet->bytes, packet->size))
        describe_request(text, &message);
    else if (ibway_sa_header_decode(&header, packet->bytes, packet->size))
        describe_sa(text, packet, &header);
    else
        connections_describe(text, packet->bytes, packet->size);
    return g_string_free(text, FALSE);
}

static char *destination_of(const struct fabric_packet *packet)
{
    const struct fabric_port *port =
        fabric_addressee(packet->subnet, packet->to.dlid, packet->grh ? &packet->to.dgid : NULL);

    if (fabric_packet_is_multicast(packet))
        return g_strdup_printf("the group of partition 0x%04x", packet->pkey | IBWAY_PKEY_FULL);
    if (packet->from && packet->to.qpn == 1 && packet->to.dlid == packet->subnet->sm_lid)
        return g_strdup("the SA");
    if (!port || !port->host)
        return g_strdup_printf("LID %u, QP %#x", packet->to.dlid, packet->to.qpn);
    return g_strdup_printf("%s (LID %u, QP %#x)", port->host->name, packet->to.dlid,
                           packet->to.qpn);
}

void run_trace_packet(void *data, const struct fabric_packet *packet, enum fabric_fate fate,
                      const struct fabric_port *at)
{
    const struct run *run = data;

    /* Every member hears a multicast, so only those that miss one are worth a line. */
    if (fate == FABRIC_DELIVERED && (!at || fabric_packet_is_multicast(packet)))
        return;

    g_autofree char *what = describe(packet);
    g_autofree char *to = destination_of(packet);

    if (fate == FABRIC_SENT)
        journal_trace(&run->journal, name_of(packet->from), "sends %s to %s", what, to);
    else if (fate == FABRIC_DELIVERED)
        journal_trace(&run->journal, name_of(at), "gets %s from %s", what, name_of(packet->from));
    else
        journal_trace(&run->journal, at ? name_of(at) : NULL, "%s %s from %s: %s",
                      at ? "misses" : "dropped", what, name_of(packet->from),
                      fabric_fate_text(fate));
}
