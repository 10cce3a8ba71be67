/* The trace: a line for each statement, packet and answer, for a person to read. */
#include "engine/wire/acm.h"
#include "sim/connect/connect.h"
#include "sim/run/run.h"

#include <inttypes.h>

const char *duration_text(uint64_t ns, char text[DURATION_TEXT_SIZE])
{
    static const struct {
        uint64_t ns;
        const char *name;
    } units[] = {{IBWAY_SECOND, "s"}, {IBWAY_MS, "ms"}, {IBWAY_US, "us"}, {1, "ns"}};
    size_t unit = 0;

    while (ns && ns < units[unit].ns)
        unit++;

    uint64_t thousandths = ns % units[unit].ns * 1000 / units[unit].ns;
    int length = g_snprintf(text, DURATION_TEXT_SIZE, "%" PRIu64 ".%03" PRIu64, ns / units[unit].ns,
                            thousandths);

    while (text[length - 1] == '0')
        length--;
    length -= text[length - 1] == '.';
    g_strlcpy(text + length, units[unit].name, DURATION_TEXT_SIZE - (size_t)length);
    return text;
}

void run_trace(const struct run *run, const char *who, const char *format, ...)
{
    if (!run->trace)
        return;

    uint64_t now_ns = fabric_now(run->fabric);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    /* Addresses in packets can hold anything. */
    for (char *at = text; *at; at++)
        if (g_ascii_iscntrl(*at))
            *at = '?';
    fprintf(run->trace, "%4" PRIu64 ".%06" PRIu64 "  %-10s %s\n", now_ns / IBWAY_SECOND,
            now_ns % IBWAY_SECOND / IBWAY_US, who ? who : "--", text);
}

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

static char *destination_of(const struct run *run, const struct fabric_packet *packet)
{
    const struct fabric_port *port = fabric_port_by_lid(run->fabric, packet->to.dlid);

    if (fabric_packet_is_multicast(packet))
        return g_strdup_printf("the group of partition 0x%04x", packet->pkey | IBWAY_PKEY_FULL);
    if (packet->from && packet->to.qpn == 1 && packet->to.dlid == fabric_sm_lid(run->fabric))
        return g_strdup("the SA");
    if (!port || !port->host)
        return g_strdup_printf("LID %u, QP %#x", packet->to.dlid, packet->to.qpn);
    return g_strdup_printf("%s (LID %u, QP %#x)", port->host->name, packet->to.dlid,
                           packet->to.qpn);
}

void run_trace_packet(void *run, const struct fabric_packet *packet, enum fabric_fate fate,
                      const struct fabric_port *at)
{
    /* Every member hears a multicast, so only those that miss one are worth a line. */
    if (fate == FABRIC_DELIVERED && (!at || fabric_packet_is_multicast(packet)))
        return;

    g_autofree char *what = describe(packet);
    g_autofree char *to = destination_of(run, packet);

    if (fate == FABRIC_SENT)
        run_trace(run, name_of(packet->from), "sends %s to %s", what, to);
    else if (fate == FABRIC_DELIVERED)
        run_trace(run, name_of(at), "gets %s from %s", what, name_of(packet->from));
    else
        run_trace(run, at ? name_of(at) : NULL, "%s %s from %s: %s", at ? "misses" : "dropped",
                  what, name_of(packet->from), fabric_fate_text(fate));
}
