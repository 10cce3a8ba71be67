/* The codec for ibacm's address resolution datagram. */
#include "engine/wire/acm.h"

#include "engine/base/bytes.h"

#include <glib.h>
#include <string.h>

enum {
    AT_BASE_VERSION = 0,
    AT_CLASS = 1,
    AT_CLASS_VERSION = 2,
    AT_METHOD = 3,
    AT_STATUS = 4,
    AT_CONTROL = 6,
    AT_TID = 8,
    AT_TARGET_TYPE = 16, /* each type is followed by a length */
    AT_SOURCE_TYPE = 18,
    AT_GROUP_COUNT = 20,
    AT_PORT_FLAGS = 21, /* with the epoch below them */
    AT_PORT_RATE = 22,
    AT_PORT_MTU = 23,
    AT_TARGET = 24,
    AT_SOURCE = 88,
    AT_GROUPS = 152,
};

enum { METHOD_REQUEST = 0x01, METHOD_RESPONSE = 0x81, CONTROL_RESOLVE = 1, MAX_GROUP_COUNT = 10 };

enum { FLAG_VIRTUAL = 0x80, FLAG_JUST_CHANGED = 0x40 };

static void put_addr(uint8_t *type_and_length, uint8_t *bytes, const struct ibway_addr *addr)
{
    type_and_length[0] = addr->type;
    type_and_length[1] = addr->type ? IBWAY_ADDR_SIZE : 0;
    memcpy(bytes, addr->bytes, addr->length);
}

void ibway_acm_encode(const struct ibway_acm_message *message, uint8_t bytes[IBWAY_MAD_SIZE])
{
    size_t groups = MIN(message->group_count, IBWAY_ACM_MAX_GROUPS);

    memset(bytes, 0, IBWAY_MAD_SIZE);
    bytes[AT_BASE_VERSION] = 1;
    bytes[AT_CLASS] = IBWAY_ACM_CLASS;
    bytes[AT_CLASS_VERSION] = 1;
    bytes[AT_METHOD] = message->response ? METHOD_RESPONSE : METHOD_REQUEST;
    bytes[AT_STATUS] = message->status;
    ibway_put16(bytes + AT_CONTROL, CONTROL_RESOLVE);
    ibway_put64(bytes + AT_TID, message->tid);
    put_addr(bytes + AT_TARGET_TYPE, bytes + AT_TARGET, &message->target);
    put_addr(bytes + AT_SOURCE_TYPE, bytes + AT_SOURCE, &message->source);
    bytes[AT_GROUP_COUNT] = (uint8_t)groups;
    bytes[AT_PORT_FLAGS] = (message->port.is_virtual ? FLAG_VIRTUAL : 0) |
                           (message->port.just_changed ? FLAG_JUST_CHANGED : 0) |
                           message->port.epoch % IBWAY_ACM_EPOCHS;
    bytes[AT_PORT_RATE] = message->port.rate_code;
    bytes[AT_PORT_MTU] = message->port.mtu_code;
    memcpy(bytes + AT_GROUPS, message->groups, groups * sizeof(struct ibway_gid));
}

bool ibway_acm_decode(struct ibway_acm_message *message, const uint8_t *bytes, size_t size)
{
    if (size < IBWAY_MAD_SIZE || bytes[AT_BASE_VERSION] != 1 ||
        bytes[AT_CLASS] != IBWAY_ACM_CLASS || bytes[AT_CLASS_VERSION] != 1 ||
        (bytes[AT_METHOD] != METHOD_REQUEST && bytes[AT_METHOD] != METHOD_RESPONSE) ||
        ibway_get16(bytes + AT_CONTROL) != CONTROL_RESOLVE ||
        bytes[AT_GROUP_COUNT] > MAX_GROUP_COUNT)
        return false;

    *message = (struct ibway_acm_message){
        .response = bytes[AT_METHOD] == METHOD_RESPONSE,
        .status = bytes[AT_STATUS],
        .tid = ibway_get64(bytes + AT_TID),
        .group_count = MIN(bytes[AT_GROUP_COUNT], IBWAY_ACM_MAX_GROUPS),
    };
    if (ibway_rate_mbps(bytes[AT_PORT_RATE]) && ibway_mtu_bytes(bytes[AT_PORT_MTU]))
        message->port = (struct ibway_acm_port){
            .rate_code = bytes[AT_PORT_RATE],
            .mtu_code = bytes[AT_PORT_MTU],
            .epoch = bytes[AT_PORT_FLAGS] % IBWAY_ACM_EPOCHS,
            .is_virtual = bytes[AT_PORT_FLAGS] & FLAG_VIRTUAL,
            .just_changed = bytes[AT_PORT_FLAGS] & FLAG_JUST_CHANGED,
        };
    memcpy(message->groups, bytes + AT_GROUPS, message->group_count * sizeof(struct ibway_gid));
    return message->response ||
           (ibway_addr_set(&message->target, bytes[AT_TARGET_TYPE], bytes + AT_TARGET) &&
            ibway_addr_set(&message->source, bytes[AT_SOURCE_TYPE], bytes + AT_SOURCE));
}

struct ibway_gid ibway_acm_mgid(uint16_t pkey, uint8_t rate_code, uint8_t mtu_code)
{
    struct ibway_gid mgid = {{0xff, 0x15, 0x40, 0x01, [7] = rate_code, [8] = mtu_code}};

    ibway_put16(mgid.raw + 4, pkey | IBWAY_PKEY_FULL);
    return mgid;
}
