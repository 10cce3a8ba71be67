/* Turns an SA request into its response. */
#include "engine/base/bytes.h"
#include "sim/fabric/sa_records.h"
#include "sim/fabric/site_policy.h"

#include <string.h>

#define CAPABILITIES 0x2602
#define CAPABILITY_2_QOS 0x2
#define RESPONSE_TIME_EXPONENT 16

/* Of OpenSM's second mask, only the bit for QoS is modelled. */
static uint16_t answer_class_port_info(struct query *query)
{
    if (query->header.method != IBWAY_SA_GET)
        return IBWAY_SA_UNSUPPORTED;

    uint8_t *record = query_add_record(query);

    record[0] = 1; /* the base version */
    record[1] = 2; /* the class version */
    ibway_put16(record + 2, CAPABILITIES);
    ibway_put32(record + 4, (policy_has_qos(query->requester->subnet) ? CAPABILITY_2_QOS : 0) << 5 |
                                RESPONSE_TIME_EXPONENT);
    return 0;
}

static uint16_t find_records(struct query *query)
{
    switch (query->header.attribute) {
    case IBWAY_SA_CLASS_PORT_INFO:
        query->record_size = IBWAY_SA_SEGMENT_SIZE;
        return answer_class_port_info(query);
    case IBWAY_SA_PATH:
        query->record_size = IBWAY_PATH_SIZE;
        return query_is_reading(query) ? answer_paths(query) : IBWAY_SA_UNSUPPORTED;
    case IBWAY_SA_MEMBER:
        query->record_size = IBWAY_MEMBER_SIZE;
        return answer_members(query);
    case IBWAY_SA_LINK:
        query->record_size = IBWAY_LINK_SIZE;
        return answer_links(query);
    case IBWAY_SA_SWITCH_INFO:
        query->record_size = IBWAY_SWITCH_INFO_SIZE;
        return answer_switches(query);
    default:
        return query_is_reading(query) ? answer_nodes(query) : IBWAY_SA_UNSUPPORTED;
    }
}

size_t sa_answer(struct fabric *fabric, const struct fabric_port *requester, const uint8_t *request,
                 size_t size, GByteArray *response)
{
    uint8_t mad[IBWAY_MAD_SIZE] = {0};
    struct query query = {fabric, requester, .record = mad + IBWAY_SA_HEADER_SIZE,
                          .response = response};
    struct ibway_sa_header *header = &query.header;

    g_byte_array_set_size(response, 0);
    if (!ibway_sa_header_decode(header, request, size) || header->method & IBWAY_SA_RESPONSE)
        return 0;
    memcpy(mad, request, MIN(size, sizeof mad));
    g_byte_array_set_size(response, IBWAY_SA_HEADER_SIZE);
    header->status = find_records(&query);
    if (!header->status && header->method == IBWAY_SA_GET && query.records != 1)
        header->status = query.records ? IBWAY_SA_TOO_MANY_RECORDS : IBWAY_SA_NO_RECORDS;

    /* An error is the request sent back. */
    if (header->status) {
        query.records = 0;
        g_byte_array_set_size(response, 0);
        g_byte_array_append(response, mad, sizeof mad);
    } else if (header->method == IBWAY_SA_GET_TABLE) {
        header->rmpp_flags = IBWAY_RMPP_ACTIVE;
    }
    header->record_size = query.records && header->attribute != IBWAY_SA_CLASS_PORT_INFO
                              ? (uint32_t)query.record_size
                              : 0;
    header->method =
        (header->method == IBWAY_SA_SET ? IBWAY_SA_GET : header->method) | IBWAY_SA_RESPONSE;
    header->sm_key = 0;
    ibway_sa_header_encode(header, response->data);
    return query.records;
}
