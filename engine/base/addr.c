/* GIDs, and the addresses that name a destination. */
#include "engine/base/bytes.h"

#include <arpa/inet.h>
#include <glib.h>
#include <ibway/types.h>
#include <string.h>

struct ibway_gid ibway_gid_make(uint64_t prefix, uint64_t guid)
{
    struct ibway_gid gid;

    ibway_put64(gid.raw, prefix);
    ibway_put64(gid.raw + 8, guid);
    return gid;
}

uint64_t ibway_gid_prefix(const struct ibway_gid *gid)
{
    return ibway_get64(gid->raw);
}

uint64_t ibway_gid_guid(const struct ibway_gid *gid)
{
    return ibway_get64(gid->raw + 8);
}

bool ibway_gid_equal(const struct ibway_gid *a, const struct ibway_gid *b)
{
    return memcmp(a->raw, b->raw, sizeof(a->raw)) == 0;
}

bool ibway_gid_is_zero(const struct ibway_gid *gid)
{
    return ibway_gid_equal(gid, &(struct ibway_gid){0});
}

static size_t defined_length(unsigned type, const void *bytes)
{
    switch (type) {
    case IBWAY_ADDR_NAME:
        return strnlen(bytes, IBWAY_ADDR_SIZE);
    case IBWAY_ADDR_IPV4:
        return 4;
    case IBWAY_ADDR_IPV6:
    case IBWAY_ADDR_GID:
        return 16;
    case IBWAY_ADDR_LID:
        return 2;
    default:
        return 0;
    }
}

bool ibway_addr_set(struct ibway_addr *addr, unsigned type, const void *bytes)
{
    size_t length = defined_length(type, bytes);

    memset(addr, 0, sizeof(*addr));
    if (!length)
        return false;
    addr->type = (uint8_t)type;
    addr->length = (uint8_t)length;
    memcpy(addr->bytes, bytes, length);
    return true;
}

bool ibway_addr_parse(struct ibway_addr *addr, const char *text)
{
    uint8_t ip[16];

    if (inet_pton(AF_INET, text, ip) == 1)
        return ibway_addr_set(addr, IBWAY_ADDR_IPV4, ip);
    if (inet_pton(AF_INET6, text, ip) == 1)
        return ibway_addr_set(addr, IBWAY_ADDR_IPV6, ip);
    return ibway_addr_set(addr, IBWAY_ADDR_NAME, strlen(text) <= IBWAY_ADDR_SIZE ? text : "");
}

struct ibway_addr ibway_addr_of_gid(const struct ibway_gid *gid)
{
    struct ibway_addr addr;

    ibway_addr_set(&addr, IBWAY_ADDR_GID, gid->raw);
    return addr;
}

struct ibway_addr ibway_addr_of_lid(uint16_t lid)
{
    struct ibway_addr addr = {.type = IBWAY_ADDR_LID, .length = 2};

    ibway_put16(addr.bytes, lid);
    return addr;
}

struct ibway_gid ibway_addr_gid(const struct ibway_addr *addr)
{
    struct ibway_gid gid;

    memcpy(gid.raw, addr->bytes, sizeof(gid.raw));
    return gid;
}

uint16_t ibway_addr_lid(const struct ibway_addr *addr)
{
    return ibway_get16(addr->bytes);
}

bool ibway_addr_is_ip(const struct ibway_addr *addr)
{
    return addr->type == IBWAY_ADDR_IPV4 || addr->type == IBWAY_ADDR_IPV6;
}

static uint8_t folded_byte(const struct ibway_addr *addr, size_t index)
{
    uint8_t byte = addr->bytes[index];

    return addr->type == IBWAY_ADDR_NAME && byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

/* These two read nothing past `length`, so they also serve addresses that are stored short. */
bool ibway_addr_equal(const struct ibway_addr *a, const struct ibway_addr *b)
{
    if (a->type != b->type || a->length != b->length)
        return false;
    for (size_t i = a->length; i-- > 0;)
        if (a->bytes[i] != b->bytes[i] && folded_byte(a, i) != folded_byte(b, i))
            return false;
    return true;
}

uint32_t ibway_addr_hash(const struct ibway_addr *addr)
{
    uint32_t hash = 2166136261U ^ addr->type; /* FNV-1a */

    for (size_t i = 0; i < addr->length; i++)
        hash = (hash ^ folded_byte(addr, i)) * 16777619U;
    return hash;
}

const char *ibway_addr_format(const struct ibway_addr *addr, char text[IBWAY_ADDR_TEXT_SIZE])
{
    switch (addr->type) {
    case IBWAY_ADDR_IPV4:
        return inet_ntop(AF_INET, addr->bytes, text, IBWAY_ADDR_TEXT_SIZE);
    case IBWAY_ADDR_IPV6:
    case IBWAY_ADDR_GID:
        return inet_ntop(AF_INET6, addr->bytes, text, IBWAY_ADDR_TEXT_SIZE);
    case IBWAY_ADDR_LID:
        g_snprintf(text, IBWAY_ADDR_TEXT_SIZE, "%u", ibway_addr_lid(addr));
        return text;
    default:
        memcpy(text, addr->bytes, addr->length);
        text[addr->length] = '\0';
        return text;
    }
}

const char *ibway_gid_format(const struct ibway_gid *gid, char text[IBWAY_ADDR_TEXT_SIZE])
{
    return inet_ntop(AF_INET6, gid->raw, text, IBWAY_ADDR_TEXT_SIZE);
}
