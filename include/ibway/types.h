/* The values that every part of ibway shares: times, GIDs, addresses, paths and statuses. */
#ifndef IBWAY_TYPES_H
#define IBWAY_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define IBWAY_BEGIN_DECLS extern "C" {
#define IBWAY_END_DECLS }
#else
#define IBWAY_BEGIN_DECLS
#define IBWAY_END_DECLS
#endif

#define IBWAY_PRINTF(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))

IBWAY_BEGIN_DECLS

/* Time is monotonic nanoseconds in a uint64_t, from any origin. */
#define IBWAY_US UINT64_C(1000)
#define IBWAY_MS (1000 * IBWAY_US)
#define IBWAY_SECOND (1000 * IBWAY_MS)
#define IBWAY_MINUTE (60 * IBWAY_SECOND)
#define IBWAY_NEVER UINT64_MAX

#define IBWAY_MAD_SIZE 256
#define IBWAY_QKEY 0x80010000U
#define IBWAY_MULTICAST_QPN 0xffffffU
#define IBWAY_MAX_UNICAST_LID 0xbfff
#define IBWAY_PKEY_FULL 0x8000
#define IBWAY_PKEY_DEFAULT 0x7fff

/* The release, such as "0.1.0". */
const char *ibway_version(void);

static inline bool ibway_same_partition(uint16_t a, uint16_t b)
{
    return (a | IBWAY_PKEY_FULL) == (b | IBWAY_PKEY_FULL);
}

/* Timeouts on the fabric are exponents: 4.096 us x 2^exponent. */
static inline uint64_t ibway_timeout_ns(uint8_t exponent)
{
    return UINT64_C(4096) << (exponent & 0x1f);
}

struct ibway_gid {
    uint8_t raw[16];
};

struct ibway_gid ibway_gid_make(uint64_t prefix, uint64_t guid);
uint64_t ibway_gid_prefix(const struct ibway_gid *gid);
uint64_t ibway_gid_guid(const struct ibway_gid *gid);
bool ibway_gid_equal(const struct ibway_gid *a, const struct ibway_gid *b);
bool ibway_gid_is_zero(const struct ibway_gid *gid);

/* The values are those on the wire. */
enum ibway_addr_type {
    IBWAY_ADDR_NONE = 0,
    IBWAY_ADDR_NAME = 1,
    IBWAY_ADDR_IPV4 = 2,
    IBWAY_ADDR_IPV6 = 3,
    IBWAY_ADDR_GID = 4,
    IBWAY_ADDR_LID = 5,
};

#define IBWAY_ADDR_SIZE 64
#define IBWAY_ADDR_TEXT_SIZE (IBWAY_ADDR_SIZE + 1)

/*
 * Anything that names a destination. Bytes are in network order, and zero from `length` on. A
 * name keeps its letter case, but compares and hashes without it.
 */
struct ibway_addr {
    uint8_t type; /* enum ibway_addr_type */
    uint8_t length;
    uint8_t bytes[IBWAY_ADDR_SIZE];
};

/*
 * Takes the bytes that `type` defines: 4, 16, 16 or 2, or a name up to its NUL or 64th byte.
 * Returns false, leaving IBWAY_ADDR_NONE, for an unknown type or an empty name.
 */
bool ibway_addr_set(struct ibway_addr *addr, unsigned type, const void *bytes);
/* An IPv4 or IPv6 address if the text is one, or else a name. False if empty or too long. */
bool ibway_addr_parse(struct ibway_addr *addr, const char *text);
struct ibway_addr ibway_addr_of_gid(const struct ibway_gid *gid);
struct ibway_addr ibway_addr_of_lid(uint16_t lid);
struct ibway_gid ibway_addr_gid(const struct ibway_addr *addr);
uint16_t ibway_addr_lid(const struct ibway_addr *addr);
bool ibway_addr_is_ip(const struct ibway_addr *addr);
bool ibway_addr_equal(const struct ibway_addr *a, const struct ibway_addr *b);
uint32_t ibway_addr_hash(const struct ibway_addr *addr);
/* Both return `text`. A name comes out as it is: escape it before showing it. */
const char *ibway_addr_format(const struct ibway_addr *addr, char text[IBWAY_ADDR_TEXT_SIZE]);
const char *ibway_gid_format(const struct ibway_gid *gid, char text[IBWAY_ADDR_TEXT_SIZE]);

/* MTU, rate and packet lifetime travel as a 2-bit selector above a 6-bit code. */
enum ibway_selector {
    IBWAY_SELECT_GREATER = 0,
    IBWAY_SELECT_LESS = 1,
    IBWAY_SELECT_EXACTLY = 2,
    IBWAY_SELECT_BEST = 3,
};

static inline uint8_t ibway_exactly(uint8_t code)
{
    return (uint8_t)(IBWAY_SELECT_EXACTLY << 6 | code);
}

static inline uint8_t ibway_code_of(uint8_t selected)
{
    return selected & 0x3f;
}

static inline uint8_t ibway_selector_of(uint8_t selected)
{
    return selected >> 6;
}

/* Rate codes are not in order of speed: compare their Mb/s. All return 0 for an unknown value. */
uint32_t ibway_rate_mbps(uint8_t rate_code);
uint8_t ibway_rate_code(uint32_t mbps);
/* The fastest code that a link can carry. Lanes run at 2500, 5000, 10000, 14000, 25000... Mb/s. */
uint8_t ibway_link_rate_code(unsigned lanes, uint32_t lane_mbps);
unsigned ibway_mtu_bytes(uint8_t mtu_code);
uint8_t ibway_mtu_code(unsigned bytes);

/* A PathRecord, in host order. */
struct ibway_path {
    uint64_t service_id;
    struct ibway_gid dgid;
    struct ibway_gid sgid;
    uint16_t dlid;
    uint16_t slid;
    uint32_t flow_label;
    bool raw_traffic;
    uint8_t hop_limit;
    uint8_t traffic_class;
    bool reversible;
    uint8_t path_count;
    uint8_t sl;
    uint16_t pkey;
    uint16_t qos_class;
    uint8_t mtu; /* these three keep their selector */
    uint8_t rate;
    uint8_t packet_life;
    uint8_t preference;
};

/* The values are those of ibacm's client protocol. */
enum ibway_status {
    IBWAY_OK = 0,
    IBWAY_NO_MEMORY = 1,
    IBWAY_INVALID = 2,
    IBWAY_NO_DATA = 3,
    IBWAY_NOT_CONNECTED = 5,
    IBWAY_TIMED_OUT = 6,
    IBWAY_BAD_SOURCE = 7,
    IBWAY_BAD_SOURCE_TYPE = 8,
    IBWAY_BAD_TARGET = 9,
    IBWAY_BAD_TARGET_TYPE = 10,
};

/* "ok", "nomem", "invalid", "nodata", "notconn", "timeout", "bad-source" or "bad-target". */
const char *ibway_status_name(enum ibway_status status);

IBWAY_END_DECLS

#endif
