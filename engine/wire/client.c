/* The codec of ibacm's client protocol. */
#include "engine/wire/client.h"

#include "engine/base/bytes.h"
#include "engine/wire/sa.h"

#include <string.h>

#define VERSION 1
#define OPCODE_MASK 0x0f
#define OPCODE_ACK 0x80

#define FLAG_SOURCE 0x1U
#define FLAG_TARGET 0x2U
#define FLAG_NODELAY (1U << 30)
#define FLAG_QUERY_SA (1U << 31)
/* For connection management and for data, in both directions. */
#define PATH_FLAGS 0x2bU
#define TYPE_PATH 0x10

#define HEADER IBWAY_CLIENT_HEADER_SIZE
#define ENTRY IBWAY_CLIENT_ENTRY_SIZE

enum { AT_VERSION, AT_OPCODE, AT_STATUS, AT_DATA, AT_LENGTH = 6, AT_TRANSACTION = 8 };
enum { ENTRY_TYPE = 4, ENTRY_VALUE = 8 };
enum {
    ENDPOINT_PORT = 8,
    ENDPOINT_PORT_COUNT = 9,
    ENDPOINT_PKEY = 12,
    ENDPOINT_ADDRESS_COUNT = 14,
    ENDPOINT_PROVIDER = 16,
    ENDPOINT_ADDRESSES = 80,
};

static uint16_t get_host16(const uint8_t *at)
{
    uint16_t value;

    memcpy(&value, at, sizeof value);
    return value;
}

static uint32_t entry_flags(const uint8_t *entry)
{
    uint32_t flags;

    memcpy(&flags, entry, sizeof flags);
    return flags;
}

static uint16_t entry_type(const uint8_t *entry)
{
    return get_host16(entry + ENTRY_TYPE);
}

static void start_entry(uint8_t *entry, uint32_t flags, uint16_t type)
{
    memcpy(entry, &flags, sizeof flags);
    memcpy(entry + ENTRY_TYPE, &type, sizeof type);
    ibway_put16(entry + ENTRY_TYPE + sizeof type, 0);
}

static void put_address(uint8_t *entry, uint32_t flags, const struct ibway_addr *addr)
{
    start_entry(entry, flags, addr->type);
    memcpy(entry + ENTRY_VALUE, addr->bytes, IBWAY_ADDR_SIZE);
}

static void put_path(uint8_t *entry, uint32_t flags, const struct ibway_path *path)
{
    start_entry(entry, flags, TYPE_PATH);
    ibway_path_encode(path, entry + ENTRY_VALUE);
}

int ibway_client_frame(const uint8_t *bytes, size_t size)
{
    if (size > AT_VERSION && bytes[AT_VERSION] != VERSION)
        return -1;
    if (size < HEADER)
        return 0;

    unsigned opcode = bytes[AT_OPCODE] & OPCODE_MASK;
    unsigned length = opcode == IBWAY_CLIENT_RESOLVE ? get_host16(bytes + AT_LENGTH)
                                                     : ibway_get16(bytes + AT_LENGTH);

    if (opcode < IBWAY_CLIENT_RESOLVE || opcode > IBWAY_CLIENT_ENDPOINT || length < HEADER ||
        length > IBWAY_CLIENT_MAX_REQUEST)
        return -1;
    return size >= length ? (int)length : 0;
}

static enum ibway_status decode_path(struct ibway_client_request *request, const uint8_t *entry,
                                     size_t count)
{
    struct ibway_lookup *lookup = &request->lookup;

    if (entry_flags(entry) & FLAG_QUERY_SA) {
        request->echo.query_sa = request->echo.has_entry = true;
        memcpy(request->echo.entry, entry, ENTRY);
        if (count != 1)
            return IBWAY_INVALID;
        lookup->flags = IBWAY_LOOKUP_QUERY_SA;
    } else if (entry_flags(entry) & FLAG_NODELAY) {
        lookup->flags = IBWAY_LOOKUP_NODELAY;
    }
    ibway_path_decode(&lookup->hint, entry + ENTRY_VALUE);
    if (!request->echo.query_sa && !lookup->hint.dlid && ibway_gid_is_zero(&lookup->hint.dgid))
        return IBWAY_BAD_TARGET;
    return IBWAY_OK;
}

/* One end of a lookup, and the statuses that blame it. */
struct end {
    enum ibway_status bad_address;
    enum ibway_status bad_type;
};

static enum ibway_status decode_end(struct ibway_addr *addr, const uint8_t *entry, struct end end)
{
    uint16_t type = entry_type(entry);

    if (addr->type != IBWAY_ADDR_NONE)
        return end.bad_address;
    if (type == IBWAY_ADDR_NONE || type > IBWAY_ADDR_LID)
        return end.bad_type;
    return ibway_addr_set(addr, type, entry + ENTRY_VALUE) ? IBWAY_OK : end.bad_address;
}

static const struct end source_end = {IBWAY_BAD_SOURCE, IBWAY_BAD_SOURCE_TYPE};
static const struct end target_end = {IBWAY_BAD_TARGET, IBWAY_BAD_TARGET_TYPE};

static enum ibway_status decode_addresses(struct ibway_lookup *lookup, const uint8_t *entry,
                                          size_t count)
{
    enum ibway_status status = IBWAY_OK;

    for (; count > 0 && status == IBWAY_OK; count--, entry += ENTRY) {
        uint32_t flags = entry_flags(entry);

        if (flags & FLAG_SOURCE)
            status = decode_end(&lookup->source, entry, source_end);
        if (flags & FLAG_TARGET && status == IBWAY_OK) {
            status = decode_end(&lookup->target, entry, target_end);
            lookup->flags = flags & FLAG_NODELAY ? IBWAY_LOOKUP_NODELAY : 0;
        }
        if (!(flags & (FLAG_SOURCE | FLAG_TARGET)) && entry_type(entry) == TYPE_PATH)
            ibway_path_decode(&lookup->hint, entry + ENTRY_VALUE);
    }
    if (status == IBWAY_OK && lookup->target.type == IBWAY_ADDR_NONE)
        return IBWAY_BAD_TARGET_TYPE;
    return status;
}

static enum ibway_status decode_counters(struct ibway_client_request *request, const uint8_t *bytes,
                                         size_t size)
{
    const uint8_t *entry = bytes + HEADER;

    request->echo.endpoint = request->endpoint = bytes[AT_DATA + 1];
    if (request->endpoint || size < HEADER + ENTRY || !(entry_flags(entry) & FLAG_SOURCE))
        return IBWAY_OK;
    return decode_end(&request->lookup.source, entry, source_end) == IBWAY_OK ? IBWAY_OK
                                                                              : IBWAY_BAD_SOURCE;
}

enum ibway_status ibway_client_decode(struct ibway_client_request *request, const uint8_t *bytes,
                                      size_t size)
{
    size_t count = (size - HEADER) / ENTRY;

    memset(request, 0, sizeof *request);
    request->echo.opcode = bytes[AT_OPCODE] & OPCODE_MASK;
    memcpy(request->echo.transaction, bytes + AT_TRANSACTION, sizeof request->echo.transaction);

    if (request->echo.opcode == IBWAY_CLIENT_COUNTERS)
        return decode_counters(request, bytes, size);
    if (request->echo.opcode == IBWAY_CLIENT_ENDPOINT) {
        request->echo.endpoint = request->endpoint = bytes[AT_DATA];
        request->port_number = bytes[AT_DATA + 1];
        return request->endpoint ? IBWAY_OK : IBWAY_INVALID;
    }
    if (size != HEADER + count * ENTRY)
        return IBWAY_INVALID;
    if (count > 0 && entry_type(bytes + HEADER) == TYPE_PATH)
        return decode_path(request, bytes + HEADER, count);
    return decode_addresses(&request->lookup, bytes + HEADER, count);
}

bool ibway_client_needs_source(const struct ibway_client_request *request)
{
    return request->lookup.source.type == IBWAY_ADDR_NONE &&
           ibway_addr_is_ip(&request->lookup.target);
}

void ibway_client_set_source(struct ibway_client_request *request, const struct ibway_addr *source)
{
    request->lookup.source = *source;
    request->echo.has_entry = true;
    put_address(request->echo.entry, FLAG_SOURCE, source);
}

/* No client reads this bit, but ibacm leaves it off whatever its provider answers, and so do we. */
static bool acknowledges(const struct ibway_client_echo *echo, enum ibway_status status)
{
    return echo->opcode != IBWAY_CLIENT_RESOLVE || echo->query_sa || status == IBWAY_INVALID ||
           status >= IBWAY_BAD_SOURCE;
}

static size_t put_header(uint8_t *bytes, const struct ibway_client_echo *echo,
                         enum ibway_status status, size_t size)
{
    uint16_t length = (uint16_t)size;

    memset(bytes, 0, AT_TRANSACTION);
    bytes[AT_VERSION] = VERSION;
    bytes[AT_OPCODE] = echo->opcode | (acknowledges(echo, status) ? OPCODE_ACK : 0);
    bytes[AT_STATUS] = (uint8_t)status;
    bytes[AT_DATA + (echo->opcode == IBWAY_CLIENT_COUNTERS)] = echo->endpoint;
    if (echo->opcode == IBWAY_CLIENT_RESOLVE)
        memcpy(bytes + AT_LENGTH, &length, sizeof length);
    else
        ibway_put16(bytes + AT_LENGTH, length);
    memcpy(bytes + AT_TRANSACTION, echo->transaction, sizeof echo->transaction);
    return size;
}

size_t ibway_client_encode_failure(const struct ibway_client_echo *echo, enum ibway_status status,
                                   uint8_t reply[IBWAY_CLIENT_SHORT_REPLY])
{
    if (!echo->query_sa)
        return put_header(reply, echo, status, HEADER);
    memcpy(reply + HEADER, echo->entry, ENTRY);
    return put_header(reply, echo, status, HEADER + ENTRY);
}

size_t ibway_client_encode_path(const struct ibway_client_echo *echo, const struct ibway_path *path,
                                uint8_t reply[IBWAY_CLIENT_SHORT_REPLY])
{
    put_path(reply + HEADER, echo->query_sa ? entry_flags(echo->entry) : PATH_FLAGS, path);
    if (echo->query_sa || !echo->has_entry)
        return put_header(reply, echo, IBWAY_OK, HEADER + ENTRY);
    memcpy(reply + HEADER + ENTRY, echo->entry, ENTRY);
    return put_header(reply, echo, IBWAY_OK, HEADER + 2 * ENTRY);
}

size_t ibway_client_encode_counters(const struct ibway_client_echo *echo,
                                    const uint64_t counters[IBWAY_ACM_COUNTERS],
                                    uint8_t reply[IBWAY_CLIENT_SHORT_REPLY])
{
    size_t size = put_header(reply, echo, IBWAY_OK, HEADER + IBWAY_ACM_COUNTERS * sizeof *counters);

    reply[AT_DATA] = IBWAY_ACM_COUNTERS;
    for (size_t i = 0; i < IBWAY_ACM_COUNTERS; i++)
        ibway_put64(reply + HEADER + i * sizeof *counters, counters[i]);
    return size;
}

size_t ibway_client_encode_endpoint(const struct ibway_client_echo *echo, const char *provider,
                                    const struct ibway_port_info *port, uint16_t pkey,
                                    const struct ibway_addr *addresses, size_t address_count,
                                    uint8_t reply[IBWAY_CLIENT_MAX_REPLY])
{
    const size_t room = (IBWAY_CLIENT_MAX_REPLY - HEADER - ENDPOINT_ADDRESSES) / IBWAY_ADDR_SIZE;
    size_t count = address_count < room ? address_count : room;
    size_t size = ENDPOINT_ADDRESSES + count * IBWAY_ADDR_SIZE;
    uint8_t *body = reply + HEADER;

    memset(body, 0, size);
    ibway_put64(body, port->device_guid);
    body[ENDPOINT_PORT] = port->number;
    body[ENDPOINT_PORT_COUNT] = port->device_port_count;
    ibway_put16(body + ENDPOINT_PKEY, pkey);
    ibway_put16(body + ENDPOINT_ADDRESS_COUNT, (uint16_t)count);
    memcpy(body + ENDPOINT_PROVIDER, provider, strnlen(provider, IBWAY_PROVIDER_NAME_SIZE - 1));
    for (size_t i = 0; i < count; i++) {
        char text[IBWAY_ADDR_TEXT_SIZE];

        /* ib_acme prints these as strings, so each keeps a NUL. */
        ibway_addr_format(&addresses[i], text);
        text[IBWAY_ADDR_SIZE - 1] = '\0';
        memcpy(body + ENDPOINT_ADDRESSES + i * IBWAY_ADDR_SIZE, text, strlen(text) + 1);
    }
    return put_header(reply, echo, IBWAY_OK, HEADER + size);
}

size_t ibway_client_encode_lookup(const struct ibway_lookup *lookup, uint64_t transaction,
                                  uint8_t request[IBWAY_CLIENT_MAX_REQUEST])
{
    struct ibway_client_echo echo = {.opcode = IBWAY_CLIENT_RESOLVE};
    struct ibway_path path = lookup->hint;
    uint32_t flags = lookup->flags & IBWAY_LOOKUP_NODELAY ? FLAG_NODELAY : 0;
    uint8_t *entry = request + HEADER;

    if (lookup->target.type == IBWAY_ADDR_NAME || ibway_addr_is_ip(&lookup->target)) {
        if (lookup->source.type != IBWAY_ADDR_NONE) {
            put_address(entry, FLAG_SOURCE, &lookup->source);
            entry += ENTRY;
        }
        put_address(entry, FLAG_TARGET | flags, &lookup->target);
        entry += ENTRY;
        if (ibway_path_components(&path)) {
            put_path(entry, 0, &path);
            entry += ENTRY;
        }
    } else {
        if (lookup->target.type == IBWAY_ADDR_GID)
            path.dgid = ibway_addr_gid(&lookup->target);
        else if (lookup->target.type == IBWAY_ADDR_LID)
            path.dlid = ibway_addr_lid(&lookup->target);
        put_path(entry, lookup->flags & IBWAY_LOOKUP_QUERY_SA ? FLAG_QUERY_SA : flags, &path);
        entry += ENTRY;
    }
    memcpy(echo.transaction, &transaction, sizeof transaction);
    return put_header(request, &echo, IBWAY_OK, (size_t)(entry - request));
}

enum ibway_status ibway_client_decode_reply(const uint8_t *bytes, size_t size,
                                            uint64_t *transaction, struct ibway_path *path)
{
    memcpy(transaction, bytes + AT_TRANSACTION, sizeof *transaction);
    /* ibacm passes on errno values, which are no status of the protocol's. */
    if (bytes[AT_STATUS] != IBWAY_OK)
        return bytes[AT_STATUS] <= IBWAY_BAD_TARGET_TYPE ? bytes[AT_STATUS] : IBWAY_INVALID;
    if (size < HEADER + ENTRY || entry_type(bytes + HEADER) != TYPE_PATH)
        return IBWAY_INVALID;
    ibway_path_decode(path, bytes + HEADER + ENTRY_VALUE);
    return IBWAY_OK;
}
