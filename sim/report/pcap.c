/* Writes packets as whole InfiniBand frames in ERF records, the only form that tshark 4.0 reads. */
#include "sim/report/pcap.h"

#include "engine/base/bytes.h"
#include "engine/wire/sa.h"
#include "sim/input.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define PCAP_NANOSECOND_MAGIC 0xa1b23c4dU
#define LINK_TYPE_ERF 197
#define ERF_HEADER_SIZE 16
#define ERF_TYPE_INFINIBAND 21
#define ERF_VARYING_LENGTH 0x04

#define LRH_SIZE 8
#define GRH_SIZE 40
#define BTH_SIZE 12
#define DETH_SIZE 8
#define IMMEDIATE_SIZE 4
#define ICRC_SIZE 4
#define VCRC_SIZE 2
#define MAX_PAYLOAD_SIZE 4096
#define MAX_FRAME_SIZE (MAX_PAYLOAD_SIZE + 128)

#define NEXT_IS_BTH 2
#define NEXT_IS_GRH 3
#define GRH_NEXT_IS_BTH 0x1b
#define OPCODE_UD_SEND 0x64
#define OPCODE_UD_SEND_IMMEDIATE 0x65

#define RMPP_DATA 1
#define RMPP_FIRST 0x02
#define RMPP_LAST 0x04
#define RMPP_SA_HEADER_SIZE 20 /* which each segment repeats, and its length counts */

struct pcap_writer {
    FILE *file;
    char *path;
};

struct pcap_writer *pcap_open(const char *path, GError **error)
{
    /* In this machine's byte order, which readers learn from the magic number. */
    const struct {
        uint32_t magic;
        uint16_t major, minor;
        uint32_t zone, accuracy, snap_length, link_type;
    } header = {PCAP_NANOSECOND_MAGIC, 2, 4, 0, 0, UINT16_MAX, LINK_TYPE_ERF};
    FILE *file = fopen(path, "wbe");

    if (!file) {
        input_fail(error, "%s: cannot write the file: %s", path, g_strerror(errno));
        return NULL;
    }

    struct pcap_writer *writer = g_new(struct pcap_writer, 1);

    *writer = (struct pcap_writer){file, g_strdup(path)};
    fwrite(&header, sizeof header, 1, file);
    return writer;
}

void pcap_flush(struct pcap_writer *writer)
{
    fflush(writer->file);
}

bool pcap_close(struct pcap_writer *writer, GError **error)
{
    bool ok = !ferror(writer->file);

    if (fclose(writer->file) != 0 || !ok)
        ok = input_fail(error, "%s: cannot write the file: %s", writer->path, g_strerror(errno));
    g_free(writer->path);
    g_free(writer);
    return ok;
}

static void put_grh(uint8_t *at, const struct fabric_packet *packet, size_t payload_length)
{
    const struct ibway_route *to = &packet->to;

    ibway_put32(at, 6U << 28 | (uint32_t)to->traffic_class << 20 | (to->flow_label & 0xfffff));
    ibway_put16(at + 4, (uint16_t)payload_length);
    at[6] = GRH_NEXT_IS_BTH;
    at[7] = to->hop_limit;
    memcpy(at + 8, packet->sgid.raw, sizeof packet->sgid.raw);
    memcpy(at + 24, to->dgid.raw, sizeof to->dgid.raw);
}

/* `frame` starts zeroed, and its two checksums stay so. Returns its size. */
static size_t build_frame(uint8_t *frame, const struct fabric_packet *packet,
                          const uint8_t *payload, size_t size)
{
    size_t padding = -size % 4;
    size_t headers = BTH_SIZE + DETH_SIZE + (packet->has_immediate ? IMMEDIATE_SIZE : 0);
    size_t transport_size = headers + size + padding + ICRC_SIZE;
    size_t routing_size = LRH_SIZE + (packet->grh ? GRH_SIZE : 0);
    uint8_t *bth = frame + routing_size;

    frame[1] = (uint8_t)(packet->to.sl << 4 | (packet->grh ? NEXT_IS_GRH : NEXT_IS_BTH));
    ibway_put16(frame + 2, packet->to.dlid);
    ibway_put16(frame + 4, (uint16_t)((routing_size + transport_size) / 4));
    ibway_put16(frame + 6, packet->slid);
    if (packet->grh)
        put_grh(frame + LRH_SIZE, packet, transport_size);
    bth[0] = packet->has_immediate ? OPCODE_UD_SEND_IMMEDIATE : OPCODE_UD_SEND;
    bth[1] = (uint8_t)(padding << 4);
    ibway_put16(bth + 2, packet->pkey);
    ibway_put32(bth + 4, packet->to.qpn);
    ibway_put32(bth + 8, (uint32_t)packet->sequence & 0xffffff);
    ibway_put32(bth + BTH_SIZE, packet->qkey);
    ibway_put32(bth + BTH_SIZE + 4, packet->source_qpn);
    if (packet->has_immediate)
        ibway_put32(bth + BTH_SIZE + DETH_SIZE, packet->immediate);
    memcpy(bth + headers, payload, size);
    return routing_size + transport_size + VCRC_SIZE;
}

static void write_frame(FILE *file, const struct fabric_packet *packet, const uint8_t *payload,
                        size_t size)
{
    uint8_t record[ERF_HEADER_SIZE + MAX_FRAME_SIZE] = {0};
    size_t frame_size =
        build_frame(record + ERF_HEADER_SIZE, packet, payload, MIN(size, MAX_PAYLOAD_SIZE));
    uint32_t length = (uint32_t)(ERF_HEADER_SIZE + frame_size);
    uint64_t seconds = packet->sent_ns / IBWAY_SECOND, ns = packet->sent_ns % IBWAY_SECOND;
    const uint32_t header[] = {(uint32_t)seconds, (uint32_t)ns, length, length};
    /* ERF's time is in fixed point, and is its one little-endian field. */
    uint64_t stamp = GUINT64_TO_LE(seconds << 32 | (ns << 32) / IBWAY_SECOND);

    memcpy(record, &stamp, sizeof stamp);
    record[8] = ERF_TYPE_INFINIBAND;
    record[9] = ERF_VARYING_LENGTH;
    ibway_put16(record + 10, (uint16_t)length);
    ibway_put16(record + 14, (uint16_t)frame_size);
    fwrite(header, sizeof header, 1, file);
    fwrite(record, length, 1, file);
}

/* The model carries a response whole and short. The wire has full MADs, and a table in segments. */
static void write_response(FILE *file, const struct fabric_packet *packet,
                           struct ibway_sa_header *header)
{
    size_t data = packet->size - IBWAY_SA_HEADER_SIZE;
    size_t segments = MAX(1, (data + IBWAY_SA_SEGMENT_SIZE - 1) / IBWAY_SA_SEGMENT_SIZE);
    bool segmented = header->rmpp_flags & IBWAY_RMPP_ACTIVE;

    for (size_t i = 0; i < segments; i++) {
        size_t offset = i * IBWAY_SA_SEGMENT_SIZE;
        size_t size = MIN(data - offset, IBWAY_SA_SEGMENT_SIZE);
        bool first = i == 0, last = i == segments - 1;
        uint8_t mad[IBWAY_MAD_SIZE] = {0};

        if (segmented) {
            header->rmpp_version = 1;
            header->rmpp_type = RMPP_DATA;
            header->rmpp_flags =
                IBWAY_RMPP_ACTIVE | (first ? RMPP_FIRST : 0) | (last ? RMPP_LAST : 0);
            header->rmpp_segment = (uint32_t)i + 1;
            header->rmpp_length = (uint32_t)(first  ? data + segments * RMPP_SA_HEADER_SIZE
                                             : last ? size + RMPP_SA_HEADER_SIZE
                                                    : 0);
        }
        ibway_sa_header_encode(header, mad);
        memcpy(mad + IBWAY_SA_HEADER_SIZE, packet->bytes + IBWAY_SA_HEADER_SIZE + offset, size);
        write_frame(file, packet, mad, sizeof mad);
    }
}

static void on_packet(void *data, const struct fabric_packet *packet, enum fabric_fate fate,
                      G_GNUC_UNUSED const struct fabric_port *at)
{
    const struct pcap_writer *writer = data;
    struct ibway_sa_header header;

    if (fate != FABRIC_SENT || packet->qkey == FABRIC_PROBE_QKEY)
        return;
    if (!packet->from && ibway_sa_header_decode(&header, packet->bytes, packet->size))
        write_response(writer->file, packet, &header);
    else
        write_frame(writer->file, packet, packet->bytes, packet->size);
}

void pcap_record(struct pcap_writer *writer, struct fabric *fabric)
{
    fabric_add_tap(fabric, on_packet, writer);
}
