/* The codecs for the SA's header, PathRecord and MCMemberRecord. */
#include "engine/wire/sa.h"

#include "engine/base/bytes.h"

#include <string.h>

enum { SA_CLASS_VERSION = 2, FLOW_LABEL_MASK = 0xfffff };

void ibway_sa_header_encode(const struct ibway_sa_header *header,
                            uint8_t bytes[IBWAY_SA_HEADER_SIZE])
{
    memset(bytes, 0, IBWAY_SA_HEADER_SIZE);
    bytes[0] = 1;
    bytes[1] = IBWAY_SA_CLASS;
    bytes[2] = SA_CLASS_VERSION;
    bytes[3] = header->method;
    ibway_put16(bytes + 4, header->status);
    ibway_put64(bytes + 8, header->tid);
    ibway_put16(bytes + 16, header->attribute);
    ibway_put32(bytes + 20, header->modifier);
    bytes[24] = header->rmpp_version;
    bytes[25] = header->rmpp_type;
    bytes[26] = header->rmpp_flags;
    bytes[27] = header->rmpp_status;
    ibway_put32(bytes + 28, header->rmpp_segment);
    ibway_put32(bytes + 32, header->rmpp_length);
    ibway_put64(bytes + 36, header->sm_key);
    ibway_put16(bytes + 44, (uint16_t)(header->record_size / 8));
    ibway_put64(bytes + 48, header->components);
}

bool ibway_sa_header_decode(struct ibway_sa_header *header, const uint8_t *bytes, size_t size)
{
    if (size < IBWAY_SA_HEADER_SIZE || bytes[0] != 1 || bytes[1] != IBWAY_SA_CLASS ||
        bytes[2] != SA_CLASS_VERSION)
        return false;

    *header = (struct ibway_sa_header){
        .method = bytes[3],
        .status = ibway_get16(bytes + 4),
        .tid = ibway_get64(bytes + 8),
        .attribute = ibway_get16(bytes + 16),
        .modifier = ibway_get32(bytes + 20),
        .rmpp_version = bytes[24],
        .rmpp_type = bytes[25],
        .rmpp_flags = bytes[26],
        .rmpp_status = bytes[27],
        .rmpp_segment = ibway_get32(bytes + 28),
        .rmpp_length = ibway_get32(bytes + 32),
        .sm_key = ibway_get64(bytes + 36),
        .record_size = ibway_get16(bytes + 44) * 8U,
        .components = ibway_get64(bytes + 48),
    };
    return true;
}

void ibway_path_encode(const struct ibway_path *path, uint8_t bytes[IBWAY_PATH_SIZE])
{
    ibway_put64(bytes, path->service_id);
    memcpy(bytes + 8, path->dgid.raw, 16);
    memcpy(bytes + 24, path->sgid.raw, 16);
    ibway_put16(bytes + 40, path->dlid);
    ibway_put16(bytes + 42, path->slid);
    ibway_put32(bytes + 44, (uint32_t)path->raw_traffic << 31 |
                                (path->flow_label & FLOW_LABEL_MASK) << 8 | path->hop_limit);
    bytes[48] = path->traffic_class;
    bytes[49] = (uint8_t)(path->reversible << 7 | (path->path_count & 0x7f));
    ibway_put16(bytes + 50, path->pkey);
    ibway_put16(bytes + 52, (uint16_t)(path->qos_class << 4 | (path->sl & 0xf)));
    bytes[54] = path->mtu;
    bytes[55] = path->rate;
    bytes[56] = path->packet_life;
    bytes[57] = path->preference;
    memset(bytes + 58, 0, IBWAY_PATH_SIZE - 58);
}

void ibway_path_decode(struct ibway_path *path, const uint8_t bytes[IBWAY_PATH_SIZE])
{
    *path = (struct ibway_path){
        .service_id = ibway_get64(bytes),
        .dlid = ibway_get16(bytes + 40),
        .slid = ibway_get16(bytes + 42),
        .raw_traffic = bytes[44] >> 7,
        .flow_label = ibway_get32(bytes + 44) >> 8 & FLOW_LABEL_MASK,
        .hop_limit = bytes[47],
        .traffic_class = bytes[48],
        .reversible = bytes[49] >> 7,
        .path_count = bytes[49] & 0x7f,
        .pkey = ibway_get16(bytes + 50),
        .qos_class = ibway_get16(bytes + 52) >> 4,
        .sl = bytes[53] & 0xf,
        .mtu = bytes[54],
        .rate = bytes[55],
        .packet_life = bytes[56],
        .preference = bytes[57],
    };
    memcpy(path->dgid.raw, bytes + 8, 16);
    memcpy(path->sgid.raw, bytes + 24, 16);
}

uint64_t ibway_path_components(const struct ibway_path *path)
{
    const struct {
        uint64_t value;
        uint64_t component;
    } fields[] = {
        {path->service_id, IBWAY_PATH_SERVICE_ID},
        {!ibway_gid_is_zero(&path->dgid), IBWAY_PATH_DGID},
        {!ibway_gid_is_zero(&path->sgid), IBWAY_PATH_SGID},
        {path->dlid, IBWAY_PATH_DLID},
        {path->slid, IBWAY_PATH_SLID},
        {path->raw_traffic, IBWAY_PATH_RAW_TRAFFIC},
        {path->flow_label, IBWAY_PATH_FLOW_LABEL},
        {path->hop_limit, IBWAY_PATH_HOP_LIMIT},
        {path->traffic_class, IBWAY_PATH_TRAFFIC_CLASS},
        {path->reversible, IBWAY_PATH_REVERSIBLE},
        {path->path_count, IBWAY_PATH_COUNT},
        {path->pkey, IBWAY_PATH_PKEY},
        {path->qos_class, IBWAY_PATH_QOS_CLASS},
        {path->sl, IBWAY_PATH_SL},
        {ibway_selector_of(path->mtu), IBWAY_PATH_MTU_SELECTOR},
        {ibway_code_of(path->mtu), IBWAY_PATH_MTU},
        {ibway_selector_of(path->rate), IBWAY_PATH_RATE_SELECTOR},
        {ibway_code_of(path->rate), IBWAY_PATH_RATE},
        {ibway_selector_of(path->packet_life), IBWAY_PATH_LIFE_SELECTOR},
        {ibway_code_of(path->packet_life), IBWAY_PATH_LIFE},
        {path->preference, IBWAY_PATH_PREFERENCE},
    };
    uint64_t components = 0;

    for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++)
        components |= fields[i].value ? fields[i].component : 0;
    return components;
}

void ibway_member_encode(const struct ibway_member *member, uint8_t bytes[IBWAY_MEMBER_SIZE])
{
    memcpy(bytes, member->mgid.raw, 16);
    memcpy(bytes + 16, member->port_gid.raw, 16);
    ibway_put32(bytes + 32, member->qkey);
    ibway_put16(bytes + 36, member->mlid);
    bytes[38] = member->mtu;
    bytes[39] = member->traffic_class;
    ibway_put16(bytes + 40, member->pkey);
    bytes[42] = member->rate;
    bytes[43] = member->packet_life;
    ibway_put32(bytes + 44, (uint32_t)member->sl << 28 |
                                (member->flow_label & FLOW_LABEL_MASK) << 8 | member->hop_limit);
    bytes[48] = (uint8_t)(member->scope << 4 | (member->join_state & 0xf));
    bytes[49] = (uint8_t)(member->proxy_join << 7);
    memset(bytes + 50, 0, IBWAY_MEMBER_SIZE - 50);
}

void ibway_member_decode(struct ibway_member *member, const uint8_t bytes[IBWAY_MEMBER_SIZE])
{
    *member = (struct ibway_member){
        .qkey = ibway_get32(bytes + 32),
        .mlid = ibway_get16(bytes + 36),
        .mtu = bytes[38],
        .traffic_class = bytes[39],
        .pkey = ibway_get16(bytes + 40),
        .rate = bytes[42],
        .packet_life = bytes[43],
        .sl = bytes[44] >> 4,
        .flow_label = ibway_get32(bytes + 44) >> 8 & FLOW_LABEL_MASK,
        .hop_limit = bytes[47],
        .scope = bytes[48] >> 4,
        .join_state = bytes[48] & 0xf,
        .proxy_join = bytes[49] >> 7,
    };
    memcpy(member->mgid.raw, bytes, 16);
    memcpy(member->port_gid.raw, bytes + 16, 16);
}
