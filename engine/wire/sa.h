/* Subnet administration datagrams, and the records that ibway asks for. */
#ifndef IBWAY_SA_H
#define IBWAY_SA_H

#include <ibway/types.h>

IBWAY_BEGIN_DECLS

#define IBWAY_SA_CLASS 0x03
/* With the subnet's prefix, this makes the GID by which a GRH names the SA. */
#define IBWAY_SA_GUID UINT64_C(0x0200000000000002)
#define IBWAY_SA_HEADER_SIZE 56
#define IBWAY_SA_SEGMENT_SIZE (IBWAY_MAD_SIZE - IBWAY_SA_HEADER_SIZE)

enum ibway_sa_method {
    IBWAY_SA_GET = 0x01,
    IBWAY_SA_SET = 0x02,
    IBWAY_SA_GET_TABLE = 0x12,
    IBWAY_SA_DELETE = 0x15,
    IBWAY_SA_RESPONSE = 0x80, /* added to the request's method, but a Set is answered as a Get */
};

enum ibway_sa_attribute {
    IBWAY_SA_CLASS_PORT_INFO = 0x01,
    IBWAY_SA_SWITCH_INFO = 0x14,
    IBWAY_SA_LINK = 0x20,
    IBWAY_SA_PATH = 0x35,
    IBWAY_SA_MEMBER = 0x38,
};

enum ibway_sa_status {
    IBWAY_SA_BUSY = 0x0001,
    IBWAY_SA_UNSUPPORTED = 0x000c,
    IBWAY_SA_NO_RESOURCES = 0x0100,
    IBWAY_SA_INVALID = 0x0200,
    IBWAY_SA_NO_RECORDS = 0x0300,
    IBWAY_SA_TOO_MANY_RECORDS = 0x0400,
    IBWAY_SA_INVALID_GID = 0x0500,
    IBWAY_SA_MISSING_COMPONENTS = 0x0600,
};

#define IBWAY_RMPP_ACTIVE 0x01

struct ibway_sa_header {
    uint8_t method;
    uint16_t status;
    uint64_t tid; /* the kernel owns the top 32 bits */
    uint16_t attribute;
    uint32_t modifier;
    uint8_t rmpp_version;
    uint8_t rmpp_type;
    uint8_t rmpp_flags; /* with the response time above them */
    uint8_t rmpp_status;
    uint32_t rmpp_segment;
    uint32_t rmpp_length;
    uint64_t sm_key;
    uint32_t record_size; /* in bytes, a multiple of 8; 0 in requests and errors */
    uint64_t components;
};

void ibway_sa_header_encode(const struct ibway_sa_header *header,
                            uint8_t bytes[IBWAY_SA_HEADER_SIZE]);
/* False unless the bytes begin with a whole SA header of version 2. */
bool ibway_sa_header_decode(struct ibway_sa_header *header, const uint8_t *bytes, size_t size);

#define IBWAY_PATH_SIZE 64

enum ibway_path_component {
    IBWAY_PATH_SERVICE_ID = 3 << 0,
    IBWAY_PATH_DGID = 1 << 2,
    IBWAY_PATH_SGID = 1 << 3,
    IBWAY_PATH_DLID = 1 << 4,
    IBWAY_PATH_SLID = 1 << 5,
    IBWAY_PATH_RAW_TRAFFIC = 1 << 6,
    IBWAY_PATH_FLOW_LABEL = 1 << 8,
    IBWAY_PATH_HOP_LIMIT = 1 << 9,
    IBWAY_PATH_TRAFFIC_CLASS = 1 << 10,
    IBWAY_PATH_REVERSIBLE = 1 << 11,
    IBWAY_PATH_COUNT = 1 << 12,
    IBWAY_PATH_PKEY = 1 << 13,
    IBWAY_PATH_QOS_CLASS = 1 << 14,
    IBWAY_PATH_SL = 1 << 15,
    IBWAY_PATH_MTU_SELECTOR = 1 << 16,
    IBWAY_PATH_MTU = 1 << 17,
    IBWAY_PATH_RATE_SELECTOR = 1 << 18,
    IBWAY_PATH_RATE = 1 << 19,
    IBWAY_PATH_LIFE_SELECTOR = 1 << 20,
    IBWAY_PATH_LIFE = 1 << 21,
    IBWAY_PATH_PREFERENCE = 1 << 22,
};

void ibway_path_encode(const struct ibway_path *path, uint8_t bytes[IBWAY_PATH_SIZE]);
void ibway_path_decode(struct ibway_path *path, const uint8_t bytes[IBWAY_PATH_SIZE]);
/* The mask that asks for every field that is not zero. */
uint64_t ibway_path_components(const struct ibway_path *path);

#define IBWAY_MEMBER_SIZE 56

enum ibway_member_component {
    IBWAY_MEMBER_MGID = 1 << 0,
    IBWAY_MEMBER_PORT_GID = 1 << 1,
    IBWAY_MEMBER_QKEY = 1 << 2,
    IBWAY_MEMBER_MLID = 1 << 3,
    IBWAY_MEMBER_MTU_SELECTOR = 1 << 4,
    IBWAY_MEMBER_MTU = 1 << 5,
    IBWAY_MEMBER_TRAFFIC_CLASS = 1 << 6,
    IBWAY_MEMBER_PKEY = 1 << 7,
    IBWAY_MEMBER_RATE_SELECTOR = 1 << 8,
    IBWAY_MEMBER_RATE = 1 << 9,
    IBWAY_MEMBER_LIFE_SELECTOR = 1 << 10,
    IBWAY_MEMBER_LIFE = 1 << 11,
    IBWAY_MEMBER_SL = 1 << 12,
    IBWAY_MEMBER_FLOW_LABEL = 1 << 13,
    IBWAY_MEMBER_HOP_LIMIT = 1 << 14,
    IBWAY_MEMBER_SCOPE = 1 << 15,
    IBWAY_MEMBER_JOIN_STATE = 1 << 16,
    IBWAY_MEMBER_PROXY_JOIN = 1 << 17,
};

/* An MCMemberRecord, in host order. */
struct ibway_member {
    struct ibway_gid mgid;
    struct ibway_gid port_gid;
    uint32_t qkey;
    uint32_t flow_label;
    uint16_t mlid;
    uint16_t pkey;
    uint8_t mtu; /* these three keep their selector */
    uint8_t rate;
    uint8_t packet_life;
    uint8_t traffic_class;
    uint8_t sl;
    uint8_t hop_limit;
    uint8_t scope;
    uint8_t join_state;
    bool proxy_join;
};

void ibway_member_encode(const struct ibway_member *member, uint8_t bytes[IBWAY_MEMBER_SIZE]);
void ibway_member_decode(struct ibway_member *member, const uint8_t bytes[IBWAY_MEMBER_SIZE]);

/* ClassPortInfo has its second capability mask in the top 27 bits of this word. */
#define IBWAY_CLASS_PORT_INFO_MASK2_AT 4
#define IBWAY_CLASS_PORT_INFO_QOS (1U << (5 + 1))

/*
 * A port learns the fabric's size from two Gets: the LinkRecord from its own LID names its switch,
 * and that switch's SwitchInfoRecord holds the highest LID. These are the fields' offsets.
 */
#define IBWAY_LINK_SIZE 8
#define IBWAY_LINK_FROM_LID_AT 0
#define IBWAY_LINK_FROM_PORT_AT 2
#define IBWAY_LINK_TO_PORT_AT 3
#define IBWAY_LINK_TO_LID_AT 4
#define IBWAY_LINK_COMPONENT_FROM_LID 1

#define IBWAY_SWITCH_INFO_SIZE 24
#define IBWAY_SWITCH_INFO_LID_AT 0
#define IBWAY_SWITCH_INFO_LINEAR_CAP_AT 4
#define IBWAY_SWITCH_INFO_LINEAR_TOP_AT 10
#define IBWAY_SWITCH_INFO_COMPONENT_LID 1

IBWAY_END_DECLS

#endif
